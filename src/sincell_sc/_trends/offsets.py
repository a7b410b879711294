"""Log offsets from the counts of all genes; NaN for a cell without counts."""

import numpy as np

from .._matrix import Matrix
from .._stats.tmm import tmm_factors
from .spline import Spline, place_knots

_TREND_KNOTS = 4


def depth_offsets(counts: Matrix) -> np.ndarray:
    """Return the log library sizes."""
    depth = np.asarray(counts.sum(axis=1)).ravel()
    return np.log(np.where(depth > 0, depth, np.nan))


def tmm_offsets(counts: Matrix) -> np.ndarray:
    """Return the log of the library sizes times the TMM factors."""
    return depth_offsets(counts) + np.log(tmm_factors(counts))


def detrended_offsets(counts: Matrix) -> np.ndarray:
    """Return TMM offsets whose factors have lost their trend with the library size.

    TMM compares only the counts above 0, which overrates shallow cells. A trajectory that follows depth, as one in
    noise tends to, would turn that error into a trend of every gene.
    """
    depth, factors = depth_offsets(counts), np.log(tmm_factors(counts))
    cells = np.flatnonzero(np.isfinite(depth))
    if len(cells) and np.ptp(depth[cells]) > 1e-6:
        basis = Spline(place_knots(depth[cells], 0 * cells, _TREND_KNOTS)).basis(depth[cells])
        factors[cells] -= basis @ np.linalg.lstsq(basis, factors[cells])[0]
    return depth + factors


NORMALIZATIONS = {"tmm": tmm_offsets, "tmm_detrended": detrended_offsets, "depth": depth_offsets}
