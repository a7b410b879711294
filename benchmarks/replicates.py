"""Speed and memory of replicate support and gene-set association. `--full` runs 1,000 sets on 5,000 cells in full."""

import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from harness import best_time, cpu_time, has_r, in_fresh_process, row, run_r, shared, simulated

import sincell_sc as scs


def time_points():
    adata = scs.datasets.myoblasts()
    return [adata[adata.obs["hours"] == hours, adata.var["vignette"]].copy() for hours in ("0", "24", "48", "72")]


def support_job(parts, n_jobs):
    for adata in parts:
        scs.tl.hierarchy(adata, method="mst", reduction="ica", n_jobs=n_jobs)
        scs.tl.support(adata, n_jobs=n_jobs)
        scs.tl.support(adata, method="replicates", fraction=1, n_jobs=n_jobs)


def sincell_seconds(parts, n_iter, cores):
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder) / f"{i}.csv" for i in range(len(parts))]
        for adata, path in zip(parts, paths, strict=True):
            adata.to_df().to_csv(path)
        return run_r(Path(__file__).with_suffix(".R"), n_iter, cores, *paths)


def case_study(full):
    row("4 time points, each 100 subsamplings and 100 full replacements", "Ours, s", "R, s", "Ratio", header=True)
    parts = time_points()
    support_job(parts, 1)
    for cores in sorted({1, os.cpu_count()}) if full else [1]:
        ours = best_time(lambda cores=cores: support_job(parts, cores))
        theirs = sincell_seconds(parts, 100, cores) if has_r("sincell") else None
        row(f"{cores} core" + "s" * (cores > 1), ours, *((theirs, theirs / ours) if theirs else ("not installed", "")))
    if not full:
        row("all cores", best_time(lambda: support_job(parts, None)), "with --full", "")


def large_support(n_genes, options):
    adata = simulated(n_cells=20_000, n_genes=n_genes, mean_count=0.15, sparse=True)
    del adata.layers["counts"]
    scs.tl.hierarchy(adata)
    start = time.perf_counter()
    scs.tl.support(adata, method="replicates", n_iter=2, **options)
    return (time.perf_counter() - start) / 2


def memory(full):
    row("Replicate support, 20,000 sparse cells", "Seconds an iteration", "Peak GB (target: under 2)", header=True)
    others = [(2000, {}), (2000, {"model": "negative_binomial", "order": 3}), (20_000, {})]
    for n_genes, options in [(2000, {"fraction": 1})] + others * full:
        name = ", ".join([f"{n_genes:,} genes", *(f"{option}={value}" for option, value in options.items())])
        row(name, *in_fresh_process(large_support, n_genes, options))


def time_sets(name, adata, sets, **options):
    seconds = cpu_time(scs.tl.gene_set_association, adata, sets, **options)
    table = scs.get.gene_set_association(adata)
    row(name, f"{len(table):,}", f"{table.attrs['total_draws']:,}", seconds)
    return seconds


def gene_sets(full):
    row("Gene-set association, default recipe", "Sets tested", "Draws", "CPU seconds", header=True)
    if reactome := shared("data/reactome.gmt"):
        adata = scs.datasets.myoblasts()
        scs.tl.hierarchy(adata)
        time_sets("Reactome on the myoblasts", adata, reactome)
        if full:
            time_sets("the same with min_size=10", adata, reactome, min_size=10)
    adata, rng = simulated(n_cells=5000, n_genes=2000), np.random.default_rng(0)
    scs.tl.hierarchy(adata)
    sets = {f"set{i}": rng.choice(adata.var_names, rng.integers(50, 200), replace=False) for i in range(1000)}
    time_sets("1,000 random sets on 5,000 cells", adata, sets)
    # By default few of them, with the stopping rule of the full job.
    some, n_iter = (sets, 1000) if full else (dict(list(sets.items())[:20]), 100)
    fast, slow = (
        time_sets(f'{len(some):,} of them, statistic="{statistic}"', adata, some, n_iter=n_iter, statistic=statistic)
        for statistic in ("recovery", "similarity")
    )
    row("Ratio of the last two", "", "", slow / fast)


if __name__ == "__main__":
    for part in (case_study, memory, gene_sets):
        part("--full" in sys.argv)
