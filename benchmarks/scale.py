"""A million cells, in memory and backed; what thinned replays cost in accuracy; and what a second worker gains.

python benchmarks/scale.py [atlas] [thinning] [workers]
"""

import sys
import tempfile
import time
import warnings
from pathlib import Path
from unittest.mock import patch

import anndata as ad
from harness import best_time, cpu_time, in_fresh_process, row, simulated

import sincell_sc as scs

ATLAS_CELLS = 1_000_000


def save_atlas(path):
    adata = simulated("tree", n_cells=ATLAS_CELLS, n_genes=2000, mean_count=0.2, sparse=True)
    del adata.layers["counts"]
    adata.write_h5ad(path)
    return adata.X.nnz


def main_job(path, backed):
    adata, times = ad.read_h5ad(path, backed=backed), [time.process_time()]
    for step in (
        lambda: scs.tl.hierarchy(adata),
        lambda: scs.tl.support(adata),
        lambda: scs.pl.hierarchy(adata, color="true_branch").figure.savefig(path.with_suffix(".png")),
    ):
        step()
        times.append(time.process_time())
    return [times[step + 1] - times[step] for step in range(3)]


def one_call(path, backed):
    adata = ad.read_h5ad(path, backed=backed)
    return cpu_time(lambda: scs.tl.trajectory(adata, root=adata.uns["root_cell"], verbose=False))


def atlas():
    with tempfile.TemporaryDirectory() as folder:
        n_values, _ = in_fresh_process(save_atlas, path := Path(folder) / "atlas.h5ad")
        name = f"{ATLAS_CELLS:,} x 2,000, {n_values:,} values"
        row(name, "Hierarchy (CPU s)", "Support", "Figure", "Peak (GB)", "`tl.trajectory`", "Its peak", header=True)
        for backed in (None, "r"):
            times, peak = in_fresh_process(main_job, path, backed)
            row("Backed" if backed else "In memory", *times, peak, *in_fresh_process(one_call, path, backed))


def thinning(n_iter=24):
    """Compare the mean support with that of replays that place every cell."""
    row("Data", "Method", "Full", "Thinned", "Standard error of the gap", "Times faster", header=True)
    tree = simulated("tree", n_cells=100_000, n_genes=2000, mean_count=0.2, sparse=True)
    fork = simulated("fork", n_cells=40_000, n_genes=400, mean_count=1, n_batches=4, sparse=True)
    for name, adata, batch_key in (("tree", tree, None), ("fork in four batches", fork, "batch")):
        scs.tl.hierarchy(adata, batch_key=batch_key)
        for method in ("genes", "cells", "replicates"):
            row(f"{name}, {adata.n_obs:,} x {adata.n_vars:,}", method, *full_and_thinned(adata, method, n_iter))


def full_and_thinned(adata, method, n_iter):
    seconds, found = [], []
    for limit in (adata.n_obs, 0):
        with patch("sincell_sc._hierarchy.thinning.THINNED_ABOVE", limit):
            seconds.append(cpu_time(scs.tl.support, adata, method=method, n_iter=n_iter, null=False))
        found.append(scs.get.support(adata, method=method)["similarity"])
    return found[0].mean(), found[1].mean(), (found[1] - found[0]).sem(), seconds[0] / seconds[1]


def prepared(n_cells, mean_count=0.3):
    warnings.simplefilter("ignore")
    adata = simulated("tree", n_cells=n_cells, n_genes=1000, mean_count=mean_count, sparse=True)
    adata.obs["stage"] = (2 * adata.obs["true_edge"] + (adata.obs["true_position"] > 0.5)).astype(str)
    adata.obs["half"] = (adata.obs["true_time"] > adata.obs["true_time"].median()).astype(str)
    scs.tl.markers(adata, "stage")
    scs.pp.reduce(adata, n_comps=10, scale=False, key_added="pca")
    scs.tl.hierarchy(adata)
    return adata


#: Each call with its number of cells, and a size that takes one worker about twelve seconds.
RESAMPLINGS = [
    ("tl.support(a, n_iter={}, null=False)", 10_000, 80),
    ('tl.support(a, method="cells", n_iter={}, null=False)', 10_000, 66),
    ('tl.support(a, method="replicates", n_iter={}, null=False)', 10_000, 50),
    ('tl.gene_set_association(a, sets["0"], n_iter={})', 300, 2500),
    ("tl.structure(a, n_iter={})", 10_000, 10_000),
    ("tl.branches(a, n_iter={})", 10_000, 340),
    ("tl.branches(a, n_iter={})", 100_000, 90),
    ('tl.lineages(a, "stage", start=first, n_iter={})', 10_000, 2900),
    ('tl.cluster(a, use_rep="X_pca", n_iter={})', 10_000, 600),
    ('tl.cluster(a, method="kmeans", k=8, use_rep="X_pca", n_iter={})', 10_000, 900),
    ("tl.nmf(a, k=5, n_runs={})", 10_000, 40),
    ('tl.markers(a, "half", method="scde", max_cells={})', 5000, 400),
    ('tl.enrichment(a, sets, method="bootstrap", n_iter={})', 10_000, 150),
]


def resampling_time(call, n_cells, n_iter, n_jobs):
    adata = prepared(n_cells, 20 if "scde" in call else 0.3)
    sets = {str(start): list(adata.var_names[start : start + 100]) for start in range(0, 1000, 100)}
    names = {"tl": scs.tl, "a": adata, "sets": sets, "first": adata.obs["stage"][adata.uns["root_cell"]]}
    eval(f"{call.format(min(20, n_iter // 4))[:-1]}, n_jobs=1)", names)
    return best_time(lambda: eval(f"{call.format(n_iter)[:-1]}, n_jobs={n_jobs})", names), 1)


def workers():
    """Each time comes from a new process, so that it includes the start of any workers."""
    row("Call", "Cells", *["N", "One worker (s)", "Ratio to two"] * 2, header=True)
    for call, n_cells, n_most in RESAMPLINGS:
        cells = []
        for n_iter in (n_most // 2, n_most):
            one, two = (in_fresh_process(resampling_time, call, n_cells, n_iter, n_jobs)[0] for n_jobs in (1, 2))
            cells += [f"{n_iter:,}", one, one / two]
        row(f"`{call.format('N')}`", f"{n_cells:,}", *cells)


if __name__ == "__main__":
    for part in sys.argv[1:] or ["workers", "thinning", "atlas"]:
        {"atlas": atlas, "thinning": thinning, "workers": workers}[part]()
