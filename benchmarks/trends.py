"""The speed and memory of gene trends, beside tradeSeq. `--full` adds tradeSeq's slower models at 20,000 cells."""

import os
import sys
import tempfile
import time
from pathlib import Path

import anndata as ad
import numpy as np
from harness import best_time, has_r, in_fresh_process, row, run_r, simulated
from scipy import sparse
from trends_helpers import GIVEN, cells, counts, infer_lineages

import sincell_sc as scs

MODELS = {"plain": {}, "covariates": {"covariates": "batch"}, "conditions": {"condition": "condition"}}
WITH_TMM = GIVEN | {"offset": "tmm"}


def data(n_cells, n_genes, n_lineages=2, mean=1.0, as_sparse=True):
    """Return counts in which three genes in ten follow a wave along the lineages."""
    obs, rng, parts = cells(n_cells, n_lineages), np.random.default_rng(0), []
    level, phase = rng.normal(np.log(mean) - 0.5, 1, n_genes), rng.uniform(0, 6, (n_lineages + 1, n_genes))
    size = rng.uniform(0.3, 1, n_genes) * (rng.random(n_genes) < 0.3)
    for start in range(0, n_cells, 2000):
        part = obs[start : start + 2000]
        wave = size * np.sin(5 * part[["time"]].to_numpy() + phase[part["lineage"]])
        parts.append(sparse.csr_matrix(counts(part, level + wave, seed=start).X))
    matrix = sparse.vstack(parts, format="csr")
    return ad.AnnData(matrix if as_sparse else matrix.toarray(), obs=obs)


def tradeseq_per_gene(adata, model, n_genes):
    with tempfile.TemporaryDirectory() as folder:
        paths = Path(folder) / "cells.csv", Path(folder) / "counts.csv"
        adata.obs.to_csv(paths[0], index=False)
        adata[:, :n_genes].to_df().to_csv(paths[1], index=False)
        return run_r(Path(__file__).with_suffix(".R"), *paths, model) / n_genes


def per_gene(adata, **options):
    return best_time(lambda: scs.tl.trends(adata, n_jobs=1, **options), budget=3) / adata.n_vars


def fits(full):
    """`tl.trends` is timed whole, TMM included; tradeSeq is given the offsets, and fits the first genes alone."""
    row("Fit, one core", "Cells", "Sparse, ms a gene", "Dense", "tradeSeq (genes timed)", "Ratio", header=True)
    for n_cells, n_genes, n_peer in (2660, 1000, 30), (20_000, 500, 6):
        adata, as_dense = (data(n_cells, n_genes, as_sparse=form) for form in (True, False))
        for model, options in MODELS.items():
            ours, dense = (1000 * per_gene(each, **WITH_TMM, **options) for each in (adata, as_dense))
            if has_r("tradeSeq") and (full or model == "plain" or n_cells < 10_000):
                peer = 1000 * tradeseq_per_gene(adata, model, n_peer)
                row(model, f"{n_cells:,}", ours, dense, f"{peer:,.0f} ({n_peer})", peer / max(ours, dense))
            else:
                row(model, f"{n_cells:,}", ours, dense, "–", "–")


def steps():
    adata = infer_lineages(simulated("fork", n_cells=2660, n_genes=2000), n_clusters=7)
    row("2,660 cells x 2,000 genes, all cores", "Seconds", header=True)
    calls = {
        "`tl.trends`, as given": lambda: scs.tl.trends(adata, hold_out=False),
        "`tl.trends`, genes held out of the lineages": lambda: scs.tl.trends(adata),
        "`tl.trend_test`, association": lambda: scs.tl.trend_test(adata),
        "`tl.trend_test`, pattern": lambda: scs.tl.trend_test(adata, "pattern"),
        "`tl.trend_knots`": lambda: scs.tl.trend_knots(adata),
        "`tl.trend_clusters`, 500 genes": lambda: scs.tl.trend_clusters(adata),
        "`get.trends`, 100 genes": lambda: scs.get.trends(adata, adata.var_names[:100]),
    }
    for name, call in calls.items():
        row(name, best_time(call, budget=3))


def fit_and_test(n_cells, n_genes, n_lineages):
    adata, start = data(n_cells, n_genes, n_lineages, mean=0.5), time.perf_counter()
    scs.tl.trends(adata, **WITH_TMM)
    middle = time.perf_counter()
    scs.tl.trend_test(adata)
    return middle - start, time.perf_counter() - middle, adata.X.nnz / (n_cells * n_genes)


def whole_jobs():
    row("In a new process, all cores", "Fit, s", "Association test, s", "Peak GB", header=True)
    (fit, test, density), peak = in_fresh_process(fit_and_test, 100_000, 2000, 5)
    row(f"100,000 cells x 2,000 genes x 5 lineages, {density:.0%} above zero", fit, test, peak)
    with tempfile.TemporaryDirectory() as folder:
        os.environ["NUMBA_CACHE_DIR"] = folder
        (fit, test, _), peak = in_fresh_process(fit_and_test, 500, 100, 2)
    row("The first call after installing, which compiles", fit, test, peak)


if __name__ == "__main__":
    fits("--full" in sys.argv)
    steps()
    whole_jobs()
