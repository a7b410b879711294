"""Log offsets from the counts of all genes; NaN for a cell without counts."""

import numpy as np

from .._matrix import Matrix
from .._stats.tmm import tmm_factors


def depth_offsets(counts: Matrix) -> np.ndarray:
    """Return the log library sizes."""
    depth = np.asarray(counts.sum(axis=1)).ravel()
    return np.log(np.where(depth > 0, depth, np.nan))


def tmm_offsets(counts: Matrix) -> np.ndarray:
    """Return the log of the library sizes times the TMM factors."""
    return depth_offsets(counts) + np.log(tmm_factors(counts))


NORMALIZATIONS = {"tmm": tmm_offsets, "depth": depth_offsets}
