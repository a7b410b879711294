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

ATLAS_CELLS, ATLAS_ITERATIONS = 1_000_000, 4


def save_atlas(path):
    adata = simulated("tree", n_cells=ATLAS_CELLS, n_genes=2000, mean_count=0.13, sparse=True)
    del adata.layers["counts"]
    adata.write_h5ad(path)
    return adata.X.nnz


def main_job(path, backed):
    adata, times = ad.read_h5ad(path, backed=backed), [time.perf_counter()]
    for step in (
        lambda: scs.tl.hierarchy(adata),
        lambda: scs.tl.support(adata, n_iter=ATLAS_ITERATIONS),
        lambda: scs.pl.hierarchy(adata, color="true_branch").figure.savefig(path.with_suffix(".png")),
    ):
        step()
        times.append(time.perf_counter())
    return [times[step + 1] - times[step] for step in range(3)]


def atlas():
    with tempfile.TemporaryDirectory() as folder:
        n_values, _ = in_fresh_process(save_atlas, path := Path(folder) / "atlas.h5ad")
        name, steps = f"{ATLAS_CELLS:,} x 2,000, {n_values:,} values", f"Support, {ATLAS_ITERATIONS} iterations (s)"
        row(name, "Hierarchy (s)", steps, "Figure (s)", "Peak (GB)", header=True)
        for backed in (None, "r"):
            times, peak = in_fresh_process(main_job, path, backed)
            row("Backed" if backed else "In memory", *times, peak)


def workers():
    warnings.simplefilter("ignore")
    adata = simulated("tree", n_cells=10_000, n_genes=1000, mean_count=0.3, sparse=True)
    adata.obs["stage"] = (2 * adata.obs["true_edge"] + (adata.obs["true_position"] > 0.5)).astype(str)
    scs.pp.reduce(adata, n_comps=10, scale=False, key_added="pca")
    scs.tl.hierarchy(adata)
    seeds, start = iter(range(99)), adata.obs["stage"][adata.uns["root_cell"]]
    jobs = {
        "`tl.support`, genes": lambda n, **jobs: scs.tl.support(adata, n_iter=24 * n + 1, null=False, **jobs),
        "`tl.support`, cells": lambda n, **jobs: scs.tl.support(
            adata, method="cells", n_iter=16 * n + 1, null=False, **jobs
        ),
        "`tl.structure`": lambda n, **jobs: scs.tl.structure(adata, n_iter=2000 * n + 19, **jobs),
        "`tl.branches`": lambda n, **jobs: scs.tl.branches(adata, n_iter=80 * n + 1, rng=next(seeds), **jobs),
        "`tl.lineages`": lambda n, **jobs: scs.tl.lineages(adata, "stage", start=start, n_iter=400 * n + 1, **jobs),
        "`tl.cluster`": lambda n, **jobs: scs.tl.cluster(adata, use_rep="X_pca", n_iter=30 * n + 1, **jobs),
        "`tl.nmf`": lambda n, **jobs: scs.tl.nmf(adata, k=5, n_runs=32 * n + 2, **jobs),
    }
    row("10,000 x 1,000 sparse", "One worker (s)", "Two workers (s)", "Ratio", header=True)
    for name, job in jobs.items():
        job(0, n_jobs=1)
        one, two = (best_time(lambda job=job, n_jobs=n_jobs: job(1, n_jobs=n_jobs), 1) for n_jobs in (1, 2))
        row(name, one, two, one / two)


if __name__ == "__main__":
    for part in sys.argv[1:] or ["workers", "atlas"]:
        {"atlas": atlas, "workers": workers}[part]()
