"""A million cells, in memory and from a backed file; and what a second worker gains.

python benchmarks/scale.py [atlas] [workers]
"""

import sys
import tempfile
import time
import warnings
from pathlib import Path

import anndata as ad
from harness import best_time, in_fresh_process, row, simulated

import sincell_sc as scs

ATLAS_CELLS = 1_000_000


def save_atlas(path):
    adata = simulated("tree", n_cells=ATLAS_CELLS, n_genes=2000, mean_count=0.13, sparse=True)
    del adata.layers["counts"]
    adata.write_h5ad(path)
    return adata.X.nnz


def main_job(path, backed):
    adata, times = ad.read_h5ad(path, backed=backed), [time.perf_counter()]
    for step in (
        lambda: scs.tl.hierarchy(adata),
        lambda: scs.tl.support(adata),
        lambda: scs.pl.hierarchy(adata, color="true_branch").figure.savefig(path.with_suffix(".png")),
    ):
        step()
        times.append(time.perf_counter())
    return [times[step + 1] - times[step] for step in range(3)]


def atlas():
    with tempfile.TemporaryDirectory() as folder:
        n_values, _ = in_fresh_process(save_atlas, path := Path(folder) / "atlas.h5ad")
        name = f"{ATLAS_CELLS:,} x 2,000, {n_values:,} values"
        row(name, "Hierarchy (s)", "Support (s)", "Figure (s)", "Peak (GB)", header=True)
        for backed in (None, "r"):
            times, peak = in_fresh_process(main_job, path, backed)
            row("Backed" if backed else "In memory", *times, peak)


def prepared(n_cells):
    warnings.simplefilter("ignore")
    adata = simulated("tree", n_cells=n_cells, n_genes=1000, mean_count=0.3, sparse=True)
    adata.obs["stage"] = (2 * adata.obs["true_edge"] + (adata.obs["true_position"] > 0.5)).astype(str)
    scs.pp.reduce(adata, n_comps=10, scale=False, key_added="pca")
    scs.tl.hierarchy(adata)
    return adata


#: Each call with its number of cells, and a number of iterations that takes one worker about ten seconds.
RESAMPLINGS = {
    "tl.support(a, n_iter={}, null=False": (10_000, 60),
    'tl.support(a, method="cells", n_iter={}, null=False': (10_000, 50),
    'tl.support(a, method="replicates", n_iter={}, null=False': (10_000, 30),
    "tl.gene_set_association(a, [*a.var_names[:100]], n_iter={}": (300, 2000),
    "tl.structure(a, n_iter={}": (10_000, 7000),
    "tl.branches(a, n_iter={}": (10_000, 250),
    "tl.branches(a, n_iter={} ": (100_000, 70),
    'tl.lineages(a, "stage", start=a.obs["stage"][a.uns["root_cell"]], n_iter={}': (10_000, 1000),
    'tl.cluster(a, use_rep="X_pca", n_iter={}': (10_000, 200),
    'tl.cluster(a, method="kmeans", k=8, use_rep="X_pca", n_iter={}': (10_000, 500),
    "tl.nmf(a, k=5, n_runs={}": (10_000, 34),
}


def resampling_time(call, n_jobs):
    (n_cells, n_iter), names = RESAMPLINGS[call], {"tl": scs.tl}
    names["a"] = prepared(n_cells)
    eval(f"{call.format(19 if 'structure' in call else 2)}, n_jobs=1)", names)
    return best_time(lambda: eval(f"{call.format(n_iter)}, n_jobs={n_jobs})", names), 1)


def workers():
    """Each time comes from a new process, so that it includes the start of any workers."""
    row("Call", "Cells", "One worker (s)", "Two workers (s)", "Ratio", header=True)
    for call, (n_cells, n_iter) in RESAMPLINGS.items():
        one, two = (in_fresh_process(resampling_time, call, n_jobs)[0] for n_jobs in (1, 2))
        row(f"`{call.format(n_iter).strip()})`", f"{n_cells:,}", one, two, one / two)


if __name__ == "__main__":
    for part in sys.argv[1:] or ["workers", "atlas"]:
        {"atlas": atlas, "workers": workers}[part]()
