"""The clusterings that other libraries compute: scikit-learn's k-means and leidenalg's Leiden."""

from functools import cache

import numpy as np
from scipy import sparse
from threadpoolctl import ThreadpoolController

from .._compute.runner import in_threads


def kmeans_labels(points: np.ndarray, k: int, rng: np.random.Generator, n_starts: int) -> np.ndarray:
    """Return the labels of the best of `n_starts` fits. There are fewer than `k` clusters if fewer points differ."""
    from sklearn.cluster import KMeans

    if len(np.unique(points[:, 0])) < k:  # one column nearly always shows that enough points differ
        k = min(k, len(np.unique(points, axis=0)))
    openmp = _openmp()

    def fit(seed: int) -> KMeans:
        with openmp.limit(limits=1):  # the number of threads would change how the sums round
            return KMeans(k, n_init=1, random_state=seed).fit(points)

    fits = in_threads(fit, rng.integers(2**32, size=n_starts).tolist())
    return min(fits, key=lambda each: each.inertia_).labels_.astype(np.int64)


def leidenalg_labels(graph: sparse.csr_array, resolution: float, seed: int) -> np.ndarray:
    """Return what `scanpy.tl.leiden(flavor="leidenalg")` does: edges are directed, and it iterates to convergence."""
    import igraph
    import leidenalg

    edges = graph.tocoo()
    linked = edges.data != 0
    network = igraph.Graph(graph.shape[0], np.column_stack(edges.coords)[linked].tolist(), directed=True)
    partition = leidenalg.find_partition(
        network,
        leidenalg.RBConfigurationVertexPartition,
        weights=edges.data[linked].tolist(),
        n_iterations=-1,
        seed=seed % 2**31,  # leidenalg 0.10 takes a C int
        resolution_parameter=resolution,
    )
    return np.array(partition.membership, np.int64)


@cache
def _openmp() -> ThreadpoolController:
    """Return the OpenMP libraries; the first call must follow the import of scikit-learn."""
    return ThreadpoolController().select(user_api="openmp")
