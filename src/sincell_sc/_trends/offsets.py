"""Log offsets from the counts of all genes; NaN for a cell without counts."""

import numpy as np
from scipy import sparse

from .._matrix import Matrix, dense, row_blocks
from .._stats.tmm import tmm_factors
from .spline import Spline, place_knots
from .trajectory import Assignment

_TREND_KNOTS = 4
_STRETCHES = 6  # of each lineage
_REWEIGHTINGS = 10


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


def without_drift(offsets: np.ndarray, counts: Matrix, assignment: Assignment) -> np.ndarray:
    """Shift `offsets` smoothly along each lineage, so that the steady genes are level.

    One cell has too few counts for TMM to trim the genes that change. Its factors drift by a percent or two, which
    with enough cells is a significant trend of every other gene. Pooled cells do tell the two kinds apart.
    """
    cells = assignment.cells
    lineage, time = assignment.lineage[cells], assignment.time[cells]
    members, stretch = [np.flatnonzero(lineage == code) for code in np.unique(lineage)], lineage * _STRETCHES
    for own in members:
        stretch[own] += np.searchsorted(np.sort(time[own]), time[own]) * _STRETCHES // len(own)
    stretch = np.unique(stretch, return_inverse=True)[1]
    pooling = sparse.csc_array((np.ones(len(cells)), (stretch, cells)), (stretch.max() + 1, len(offsets)))
    pooled = np.asarray(sum(dense(pooling[:, part].tocsr() @ counts[part]) for part in row_blocks(counts)))

    drift = np.log(_steady_depth(pooled[:, pooled.any(axis=0)]) / np.bincount(stretch, np.exp(offsets[cells])))
    middle, shifted = np.bincount(stretch, time) / np.bincount(stretch), offsets.copy()
    for own in members:
        used = np.unique(stretch[own])
        shifted[cells[own]] += np.interp(time[own], middle[used], drift[used] - drift.mean())
    return shifted


def _steady_depth(pooled: np.ndarray) -> np.ndarray:
    """Return each row's total, in which a gene that departs from it more than most do counts that much less."""
    depth = pooled.sum(axis=1)
    for _ in range(_REWEIGHTINGS):
        expected = np.outer(depth / depth.sum(), pooled.sum(axis=0))
        departure = ((pooled - expected) ** 2 / expected).sum(axis=0)
        depth = pooled @ (1 / np.maximum(departure, max(np.median(departure), 1e-9)))
    return depth


NORMALIZATIONS = {"tmm": tmm_offsets, "tmm_detrended": detrended_offsets, "depth": depth_offsets}
