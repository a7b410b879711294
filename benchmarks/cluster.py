"""Time `tl.cluster` without and with support, against scanpy's Leiden and scikit-learn's k-means run once.

`--full` takes 50,000 cells in place of 20,000.
"""

import sys
from functools import partial

import scanpy as sc
from harness import best_time, row, simulated
from sklearn.cluster import KMeans

import sincell_sc as scs


def simulate(n_cells):
    adata = simulated("clusters", n_clusters=10, n_cells=n_cells, n_genes=600, noise="high")
    scs.pp.reduce(adata, n_comps=30, scale=False, key_added="pca")
    return adata


def scanpy_leiden(adata):
    sc.pp.neighbors(adata, n_neighbors=20)
    sc.tl.leiden(adata, resolution=0.8, flavor="igraph", n_iterations=2)


def main(sizes):
    timed = partial(best_time, repeats=2, budget=2)
    warm = simulate(8_500)  # enough for scanpy to compile its approximate search
    scs.tl.cluster(warm, method="kmeans", k=2, n_iter=1)
    scanpy_leiden(warm)
    row("Clustering of 30 PCs", "Cells", "Seconds", "With 30 iterations", "Peer, once", "Seconds", "Ratio", header=True)
    for n_cells in sizes:
        adata = simulate(n_cells)
        peers = {
            "Leiden": ({}, "scanpy, with its neighbours", partial(scanpy_leiden, adata)),
            "k-means": (
                {"method": "kmeans", "k": 10},
                "scikit-learn, 10 starts",
                partial(KMeans(10, n_init=10, random_state=0).fit, adata.obsm["X_pca"]),
            ),
        }
        for name, (options, peer, call) in peers.items():
            alone, supported = (timed(partial(scs.tl.cluster, adata, n_iter=n, **options)) for n in (0, 30))
            theirs = timed(call)
            row(name, f"{n_cells:,}", alone, supported, peer, theirs, theirs / alone)

    row("Sweep with 30 iterations", "Cells", "Seconds", header=True)
    adata = simulate(sizes[0])
    sweeps = {"Leiden, 8 resolutions": {"resolution": "auto"}, "k-means, 11 k": {"method": "kmeans"}}
    for name, options in (sweeps | {"Ward, 11 k": {"method": "ward.D2"}}).items():
        row(name, f"{sizes[0]:,}", timed(partial(scs.tl.cluster, adata, **options)))


if __name__ == "__main__":
    main((5_000, 50_000 if "--full" in sys.argv else 20_000))
