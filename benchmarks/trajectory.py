"""The default pipeline beside Palantir and beside scanpy's PAGA and DPT, on two cores, warm.

python benchmarks/trajectory.py [CELLS ...]
"""

import contextlib
import io
import sys
import time
import warnings

from harness import has_module, in_fresh_process, row, simulated

import sincell_sc as scs


def whole(adata):
    scs.tl.hierarchy(adata)
    scs.tl.structure(adata)
    scs.tl.branches(adata)
    scs.tl.pseudotime(adata, adata.uns["root_cell"])


def without_resampling(adata):
    scs.tl.hierarchy(adata)
    scs.tl.pseudotime(adata, adata.uns["root_cell"], n_iter=0)


def with_palantir(adata):
    import palantir

    with contextlib.redirect_stdout(io.StringIO()):
        palantir.utils.run_diffusion_maps(adata)
        palantir.utils.determine_multiscale_space(adata)
        palantir.core.run_palantir(adata, adata.uns["root_cell"])


def with_scanpy(adata):
    import scanpy as sc

    sc.pp.neighbors(adata)
    sc.tl.diffmap(adata)
    sc.tl.paga(adata, "true_branch")
    adata.uns["iroot"] = adata.obs_names.get_loc(adata.uns["root_cell"])
    sc.tl.dpt(adata)


def seconds(job, n_cells):
    """Time a job after a run on other data. The peers get their PCA, and PAGA its clusters, for free."""
    warnings.simplefilter("ignore")
    for size in (9000 if job is with_scanpy else 1000, n_cells):  # scanpy compiles its search above 8,192 cells
        adata = simulated("tree", n_cells=size, n_genes=2000, mean_count=0.2, sparse=True, rng=int(size != n_cells))
        del adata.layers["counts"]
        if job in {with_palantir, with_scanpy}:
            scs.pp.reduce(adata, n_comps=50, scale=False, key_added="pca")
        start = time.perf_counter()
        job(adata)
    return time.perf_counter() - start


def main(sizes):
    row("Job", "Cells", "Ours (s)", "Ours (GB)", "Peer", "Peer (s)", "Peer (GB)", "Ratio", header=True)
    peers = {
        whole: ("Palantir", with_palantir) if has_module("palantir") else ("scanpy, as a baseline", with_scanpy),
        without_resampling: ("scanpy neighbors, diffmap, PAGA, DPT", with_scanpy),
    }
    names = {
        whole: "Hierarchy, verdict, branches, pseudotime with intervals",
        without_resampling: "Hierarchy, pseudotime",
    }
    for n_cells in sizes:
        for job, (name, peer) in peers.items():
            ours, theirs = (in_fresh_process(seconds, each, n_cells) for each in (job, peer))
            row(names[job], f"{n_cells:,}", *ours, name, *theirs, theirs[0] / ours[0])


if __name__ == "__main__":
    main([int(size) for size in sys.argv[1:]] or [10_000, 50_000])
