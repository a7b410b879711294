"""The default analysis beside scanpy's way from genes to a pseudotime, and beside Palantir; warm, on all cores.

python benchmarks/trajectory.py [peers] [wide]
"""

import contextlib
import io
import sys
import time
import warnings
from functools import partial

from harness import has_module, in_fresh_process, row, simulated

import sincell_sc as scs


def ours(adata):
    scs.tl.hierarchy(adata)
    scs.tl.structure(adata)
    scs.tl.branches(adata)
    scs.tl.pseudotime(adata, adata.uns["root_cell"])


def with_scanpy(adata, **leiden):
    import scanpy as sc

    sc.pp.pca(adata)
    sc.pp.neighbors(adata)
    sc.tl.leiden(adata, **leiden)
    sc.tl.paga(adata)
    sc.tl.diffmap(adata)
    adata.uns["iroot"] = adata.obs_names.get_loc(adata.uns["root_cell"])
    sc.tl.dpt(adata)


def with_palantir(adata):
    import palantir
    import scanpy as sc

    sc.pp.pca(adata)
    with contextlib.redirect_stdout(io.StringIO()):
        palantir.utils.run_diffusion_maps(adata)
        palantir.utils.determine_multiscale_space(adata)
        palantir.core.run_palantir(adata, adata.uns["root_cell"])


def seconds(job, n_cells, n_genes=2000):
    """Time a job after a run on other data."""
    warnings.simplefilter("ignore")
    for size, width in ((9000, 300), (n_cells, n_genes)):  # scanpy compiles its search above 8,192 cells
        adata = simulated("tree", n_cells=size, n_genes=width, mean_count=0.2, sparse=True, rng=int(width != n_genes))
        del adata.layers["counts"]
        start = time.perf_counter()
        job(adata)
    return time.perf_counter() - start


def peers():
    jobs = {
        "scanpy": with_scanpy,
        "scanpy, with igraph's Leiden": partial(with_scanpy, flavor="igraph", n_iterations=2),
    }
    jobs |= {"Palantir": with_palantir} if has_module("palantir") else {}
    row("Cells", "Ours (s)", "Ours (GB)", "Peer", "Peer (s)", "Peer (GB)", "Ratio", header=True)
    for n_cells in (10_000, 50_000):
        own = in_fresh_process(seconds, ours, n_cells)
        for name, job in jobs.items():
            theirs = in_fresh_process(seconds, job, n_cells)
            row(f"{n_cells:,}", *own, name, *theirs, theirs[0] / own[0])


def wide():
    row("4,000 cells", "2,000 genes (s)", "20,000 genes (s)", "Ratio", header=True)
    few, many = (in_fresh_process(seconds, ours, 4000, n_genes)[0] for n_genes in (2000, 20_000))
    row("None marked variable", few, many, many / few)


if __name__ == "__main__":
    for part in sys.argv[1:] or ["peers", "wide"]:
        {"peers": peers, "wide": wide}[part]()
