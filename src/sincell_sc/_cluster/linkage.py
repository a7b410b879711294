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


def linkage_labels(distances: np.ndarray, linkage: str, k: int) -> np.ndarray:
    """Return the `k` clusters left after the first n - k merges, from a square matrix of `distances`."""
    from scipy.cluster import hierarchy
    from scipy.spatial.distance import squareform

    method, root = LINKAGES[linkage]
    condensed = squareform(distances, checks=False)
    n_cells = len(distances)
    merged = hierarchy.linkage(np.sqrt(condensed) if root else condensed, method)[: n_cells - k, :2].astype(np.int64)
    formed = np.repeat(n_cells + np.arange(n_cells - k), 2)
    return component_labels(2 * n_cells - k, merged.ravel(), formed)[:n_cells]
