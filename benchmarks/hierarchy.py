"""Building a hierarchy and 100 gene subsamplings, beside R sincell, both on two cores, warm.

At 3,000 cells R runs the build and two iterations, one a core, and the other 98 are extrapolated from those.
Without R the baseline is a plain NumPy and SciPy loop, extrapolated the same way.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from harness import best_time, has_r, in_fresh_process, row, run_r, shared, simulated
from scipy.sparse.csgraph import minimum_spanning_tree, shortest_path
from scipy.spatial.distance import pdist, squareform
from scipy.stats import spearmanr

import sincell_sc as scs

ITERATIONS = 100
RECIPES = {
    "ICA-2 + MST": ({"method": "mst", "reduction": "ica"}, "ICA", "MST"),
    "PCA-10 + MST": ({"method": "mst", "n_comps": 10}, "PCA:10", "MST"),
    "PCA-10 + SST": ({"method": "sst", "n_comps": 10, "cluster": "mutual_knn"}, "PCA:10", "SST"),
    "PCA-10 + IMC": ({"method": "imc", "n_comps": 10}, "PCA:10", "IMC"),
    "Euclidean + MST": ({"method": "mst", "reduction": None}, "euclidean", "MST"),
    "L1 + MST": ({"method": "mst", "reduction": None, "metric": "l1"}, "L1", "MST"),
    "Pearson + MST": ({"method": "mst", "reduction": None, "metric": "pearson"}, "pearson", "MST"),
}


def make(n_cells):
    if n_cells == 271:
        adata = scs.datasets.myoblasts()
        return adata[:, adata.var["vignette"]].copy()
    sparse = n_cells > 3000
    return simulated(
        "tree", n_cells=n_cells, n_genes=2000, noise="high", sparse=sparse, mean_count=0.2 if sparse else None
    )


def job(adata, recipe, n_iter=ITERATIONS):
    adata.X *= 1.001  # other values, so that no repeat inherits the last one's cross-products
    scs.tl.hierarchy(adata, **recipe)
    scs.tl.support(adata, n_iter=n_iter, n_jobs=2)


def ours(n_cells, recipe):
    adata = make(n_cells)
    job(adata[:600].copy(), recipe, 2)
    return best_time(lambda: job(adata, recipe), repeats=5, budget=4)


def plain(adata):
    def paths(values):
        scores = np.linalg.svd(values - values.mean(axis=0), full_matrices=False)[0][:, :10]
        return squareform(shortest_path(minimum_spanning_tree(squareform(pdist(scores))), directed=False), checks=False)

    reference, start = paths(adata.X), time.perf_counter()
    spearmanr(reference, paths(adata.X[:, ::2]))
    return (time.perf_counter() - start) * ITERATIONS / 2


def sincell(script, table, n_cells, space, graph):
    if n_cells < 1000:
        return run_r(script, table, space, graph, ITERATIONS, 2)
    both = run_r(script, table, space, graph, 2, 2)
    build = run_r(script, table, space, graph, 0, 2)
    return build + (both - build) * ITERATIONS / 2


def main(sizes):
    script = shared("peers/sincell_time.R") if has_r("sincell") else None
    row(
        "Input",
        "Recipe",
        "Ours (s)",
        "Ours (GB)",
        "R sincell (s)" if script else "Plain loop (s)",
        "Ratio",
        header=True,
    )
    for n_cells in sizes:
        if n_cells > 3000:
            row(f"{n_cells:,} x 2,000 sparse", "default, with its null", *in_fresh_process(ours, n_cells, {}), "", "")
            continue
        adata = make(n_cells)
        with tempfile.TemporaryDirectory() as folder:
            adata.to_df().to_csv(table := Path(folder) / "values.csv")
            for name, (recipe, space, graph) in list(RECIPES.items())[n_cells > 1000 :]:
                seconds, memory = in_fresh_process(ours, n_cells, recipe)
                peer = sincell(script, table, n_cells, space, graph) if script else plain(adata)
                row(f"{n_cells:,} x {adata.n_vars:,}", name, seconds, memory, peer, peer / seconds)


if __name__ == "__main__":
    main([int(size) for size in sys.argv[1:]] or [271, 3000, 20_000])
