"""Agglomerative clustering under the names that R's `hclust` gives the linkages."""

import numpy as np

from .._graph import component_labels

#: SciPy's name for each linkage, and whether it takes the root of the distances to agree with R.
LINKAGES = {
    "ward.D": ("ward", True),
    "ward.D2": ("ward", False),
    "single": ("single", False),
    "complete": ("complete", False),
    "average": ("average", False),
    "mcquitty": ("weighted", False),
    "median": ("median", True),
    "centroid": ("centroid", True),
}


def cut_linkage(condensed: np.ndarray, linkage: str, counts: list[int]) -> list[np.ndarray]:
    """Return for each k of `counts` the clusters left after the first n - k merges of one tree."""
    from scipy.cluster import hierarchy

    method, root = LINKAGES[linkage]
    merges = hierarchy.linkage(np.sqrt(condensed) if root else condensed, method)[:, :2].astype(np.int64).ravel()
    n_cells = len(merges) // 2 + 1
    formed = n_cells + np.arange(len(merges)) // 2
    return [
        component_labels(2 * n_cells - k, merges[: 2 * (n_cells - k)], formed[: 2 * (n_cells - k)])[:n_cells]
        for k in counts
    ]
