"""How often a sweep of `tl.cluster` finds clusters where there are none, and the true ones where there are."""

import anndata as ad
import numpy as np
from harness import row, simulated

import sincell_sc as scs

N_SETS, N_CELLS, N_ITER = 10, 600, 10


def genes(topology, noise):
    return lambda seed: simulated(topology, n_cells=N_CELLS, noise=noise, rng=seed)


def gaussians(sizes, gap=0.0, stretch=1.0):
    """Clusters of unit spread in 20 dimensions, `gap` apart."""

    def draw(seed):
        truth = np.repeat(np.arange(len(sizes)), sizes)
        points = np.random.default_rng(seed).normal(size=(len(truth), 20)) + gap / 2**0.5 * np.eye(20)[truth]
        points[:, -1] *= stretch
        adata = ad.AnnData(obsm={"X_pca": points})
        if len(sizes) > 1:
            adata.obs["true_cluster"] = truth
        return adata

    return draw


CASES = {
    "Noise and depth": genes("none", "high"),
    "One correlated cloud": genes("cloud", "low"),
    "One Gaussian, 8 times as long as wide": gaussians([N_CELLS], stretch=8),
    "A line": genes("line", "low"),
    "A fork": genes("fork", "low"),
    "Five types, low noise": genes("clusters", "low"),
    "Five types, high noise": genes("clusters", "high"),
    **{f"Three Gaussians {gap} sd apart": gaussians([200] * 3, gap) for gap in (3, 4, 5)},
    "Types of 400, 180 and 20 cells, 10 sd apart": gaussians([400, 180, 20], 10),
}


def outcome(adata, **options):
    """Return whether clusters were found, whether they are the true ones, and the best stability and support."""
    scs.tl.cluster(adata, n_iter=N_ITER, **options)
    found = scs.get.cluster(adata).attrs
    right = (
        "true_cluster" in adata.obs and scs.get.cluster_table(adata, "true_cluster").attrs["adjusted_rand_index"] > 0.75
    )
    tables = [table for value in found["values"] if len(table := scs.get.cluster(adata, value=value)) > 1]
    return (
        found["chosen"] is not None,
        right,
        *(max(table[name].max() for table in tables) for name in ("stability", "support")),
    )


if __name__ == "__main__":
    columns = [f"{name}: {what}" for name in ("Leiden", "k-means") for what in ("clusters found", "the true ones")]
    row(f"Of {N_SETS} sets", *columns, "Best stability", "Best support", header=True)
    for name, draw in CASES.items():
        sets = [draw(seed) for seed in range(100, 100 + N_SETS)]
        results = np.array([[outcome(adata, resolution="auto"), outcome(adata, method="kmeans")] for adata in sets])
        counts = results[:, :, :2].sum(axis=0).astype(int).astype(object)
        if "true_cluster" not in sets[0].obs:
            counts[:, 1] = "-"
        row(name, *counts.ravel(), *(f"{value:.2f}" for value in results[:, :, 2:].mean(axis=(0, 1))))
