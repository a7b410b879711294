"""`tl.lineages` beside R slingshot (if installed), and its growth in time and memory.

python benchmarks/lineages.py [--full]
"""

import os
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData
from harness import best_time, has_r, in_fresh_process, row, run_r

import sincell_sc as scs

SLINGSHOT = """
suppressMessages(library(slingshot))
cells <- read.csv(commandArgs(TRUE)[1])
x <- as.matrix(cells[names(cells) != "cluster"])
cat(system.time(slingshot(x, as.character(cells$cluster), start.clus = "0"))[["elapsed"]], "\\n")
"""


def tree(n_cells, n_dims=10):
    """Three lineages on five edges, each edge cut into two clusters."""
    rng = np.random.default_rng(0)
    starts = 10 * np.array([[0, 0, 0], [1, 0, 0], [1, 0, 0], [1.5, 0.9, 0], [1.5, 0.9, 0]])
    steps = 10 * np.array([[1, 0, 0], [0.5, -0.9, 0], [0.5, 0.9, 0], [0.3, 0.5, 0.8], [0.3, 0.5, -0.8]])
    edge, position = rng.integers(5, size=n_cells), rng.random(n_cells)
    points = rng.normal(0, 0.8, (n_cells, n_dims))
    points[:, :3] += starts[edge] + position[:, None] * steps[edge]
    obs = pd.DataFrame({"cluster": pd.Categorical(2 * edge + (position > 0.5))}).rename(index=str)
    return AnnData(obs=obs, obsm={"X_pca": points, "X_other": points[:, [0, 1]] ** 2})


def fit(adata, n_iter=0, **options):
    with warnings.catch_warnings(action="ignore"):
        scs.tl.lineages(adata, "cluster", start=0, n_iter=n_iter, **options)


def slingshot_seconds(adata):
    with tempfile.TemporaryDirectory() as folder:
        script, cells = Path(folder) / "time.R", Path(folder) / "cells.csv"
        script.write_text(SLINGSHOT)
        pd.DataFrame(adata.obsm["X_pca"]).assign(cluster=adata.obs["cluster"].to_numpy()).to_csv(cells, index=False)
        return run_r(script, cells)


def timed(n_cells, n_iter, warm=True):
    """Return the seconds of one call, and its rounds of smoothing."""
    if warm:
        fit(tree(300), min(n_iter, 1))
    adata, start = tree(n_cells), time.perf_counter()
    fit(adata, n_iter)
    return time.perf_counter() - start, scs.get.lineages(adata).attrs["convergence"]["n_iter"]


def main(full):
    row("One fit, 10 dimensions, 3 lineages", "Seconds", "R slingshot", "Ratio", "Target", header=True)
    for n_cells, target in ((2_660, 25), (20_000, 50)):
        adata = tree(n_cells)
        ours = best_time(lambda adata=adata: fit(adata), 5)
        peer = slingshot_seconds(adata) if has_r("slingshot") else None
        row(f"{n_cells:,} cells", ours, *((peer, peer / ours) if peer else ("not installed", "")), target)

    row("Call", "Cells", "Seconds", "Rounds", "Peak GB", header=True)
    sizes = [(100_000, 0), (1_000_000, 0), (2_660, 100), (20_000, 100), (100_000, 100)] + [(1_000_000, 100)] * full
    for n_cells, n_iter in sizes:
        (seconds, rounds), peak = in_fresh_process(timed, n_cells, n_iter)
        row("With support and intervals" if n_iter else "One fit", f"{n_cells:,}", seconds, rounds, peak)
    new = tree(100_000)
    row("Placing new cells", "100,000", best_time(lambda: scs.tl.place_on_lineages(new, adata)), "", "")
    row("Curves in another basis", "20,000", best_time(lambda: scs.get.lineage_curves(adata, basis="other")), "", "")
    with tempfile.TemporaryDirectory() as os.environ["NUMBA_CACHE_DIR"]:
        (seconds, rounds), peak = in_fresh_process(timed, 2_660, 100, False)
    row("First call ever, with compiling and support", "2,660", seconds, rounds, peak)


if __name__ == "__main__":
    main("--full" in sys.argv)
