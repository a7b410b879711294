"""Log offsets from the counts of all genes; NaN for a cell without counts."""

import numpy as np
from scipy import special

from .._matrix import Matrix, take_columns
from .._stats.pools import pool_cells, steady_depth
from .._stats.tmm import tmm_factors
from .spline import Spline, place_knots
from .trajectory import Assignment

_TREND_KNOTS = 4
_STRETCHES, _MANY_CELLS = 6, 4000  # of each lineage; twice as many where the cells would show a finer drift
_PARTS, _JUDGED_GENES = 10, 2000  # parts of a stretch, which serve as its replicates
_LEAST_LEVEL = 1 / 3
_EQUAL_DEPTH = 1e-6  # log depths within this range leave no trend to fit
_F_QUANTILE = 0.95  # genes count as level unless they differ at the usual 5%


def depth_offsets(counts: Matrix) -> np.ndarray:
    """Return the log library sizes."""
    depth = np.asarray(counts.sum(axis=1)).ravel()
    return np.log(np.where(depth > 0, depth, np.nan))


def tmm_offsets(counts: Matrix) -> np.ndarray:
    """Return the log of the library sizes times the TMM factors."""
    return depth_offsets(counts) + np.log(tmm_factors(counts))


def detrended(offsets: np.ndarray, counts: Matrix, assignment: Assignment) -> np.ndarray:
    """Return `tmm_offsets` without their two biases."""
    return _without_drift(_without_depth_trend(offsets, depth_offsets(counts)), counts, assignment)


def levels_genes(corrected: np.ndarray, plain: np.ndarray, counts: Matrix, assignment: Assignment) -> bool:
    """Say whether clearly more genes are level under the `corrected` offsets than under the `plain` ones.

    Where few genes are level under either, as in a panel of markers, there is nothing to correct by.
    """
    cells = assignment.cells
    (_, part) = _stretches(assignment, _STRETCHES * _PARTS)
    parts, part = np.unique(part, return_inverse=True)
    stretch = np.unique(parts // _PARTS, return_inverse=True)[1]
    genes = np.arange(0, counts.shape[1], counts.shape[1] // _JUDGED_GENES + 1)
    pooled = _pool(take_columns(counts, genes), cells, part)
    after, before = (_are_level(pooled, np.bincount(part, np.exp(each[cells])), stretch) for each in (corrected, plain))
    gained = (after & ~before).sum()
    lost = (before & ~after).sum()
    return bool(after.sum() >= _LEAST_LEVEL * len(after) and gained - lost > 2 * np.sqrt(gained + lost))


def _without_depth_trend(offsets: np.ndarray, depth: np.ndarray) -> np.ndarray:
    """Return TMM offsets whose factors have lost their trend with the library size.

    TMM compares only the counts above 0, which overrates shallow cells. A trajectory that follows depth, as one in
    noise tends to, would turn that error into a trend of every gene.
    """
    factors = offsets - depth
    cells = np.flatnonzero(np.isfinite(depth))
    if len(cells) and np.ptp(depth[cells]) > _EQUAL_DEPTH:
        basis = Spline(place_knots(depth[cells], 0 * cells, _TREND_KNOTS)).basis(depth[cells])
        factors[cells] -= basis @ np.linalg.lstsq(basis, factors[cells])[0]
    return depth + factors


def _without_drift(offsets: np.ndarray, counts: Matrix, assignment: Assignment) -> np.ndarray:
    """Shift `offsets` smoothly along each lineage, so that the steady genes are level.

    One cell has too few counts for TMM to trim the genes that change. Its factors drift by a percent or two, which
    with enough cells is a significant trend of every other gene. Pooled cells do tell the two kinds apart.
    """
    cells = assignment.cells
    is_large = len(cells) >= _MANY_CELLS * len(np.unique(assignment.lineage[cells]))
    time = assignment.time[cells]
    (members, stretch) = _stretches(assignment, _STRETCHES * (1 + is_large))
    stretch = np.unique(stretch, return_inverse=True)[1]
    pooled = _pool(counts, cells, stretch)
    drift = np.log(steady_depth(pooled) / np.bincount(stretch, np.exp(offsets[cells])))
    middle = np.bincount(stretch, time) / np.bincount(stretch)
    shifted = offsets.copy()
    for own in members:
        used = np.unique(stretch[own])
        shifted[cells[own]] += np.interp(time[own], middle[used], drift[used] - drift.mean())
    return shifted


def _are_level(pooled: np.ndarray, depth: np.ndarray, stretch: np.ndarray) -> np.ndarray:
    """Say which genes differ no more between the stretches than between the parts of one, by an F test."""
    member = stretch == np.arange(stretch.max() + 1)[:, None]
    local = (member @ pooled / (member @ depth)[:, None])[stretch]
    overall = pooled.sum(axis=0) / depth.sum()
    between = depth @ (local - overall) ** 2
    within = depth @ (pooled / depth[:, None] - local) ** 2
    df_between = len(member) - 1
    df_within = len(stretch) - len(member)
    return between * df_within <= within * df_between * special.fdtri(df_between, df_within, _F_QUANTILE)


def _stretches(assignment: Assignment, n_stretches: int) -> tuple[list[np.ndarray], np.ndarray]:
    """Return each lineage's positions in `assignment.cells`, and each cell's stretch, numbered through the lineages."""
    lineage = assignment.lineage[assignment.cells]
    time = assignment.time[assignment.cells]
    members = [np.flatnonzero(lineage == code) for code in np.unique(lineage)]
    stretch = lineage * n_stretches
    for own in members:
        stretch[own] += np.searchsorted(np.sort(time[own]), time[own]) * n_stretches // len(own)
    return members, stretch


def _pool(counts: Matrix, cells: np.ndarray, pool: np.ndarray) -> np.ndarray:
    """Return the sums of the `cells` in each pool, for the genes that have any count."""
    pooled = pool_cells(counts, cells, pool)
    return pooled[:, pooled.any(axis=0)]


#: What each named offset starts from. `detrended` needs the trajectory, and is applied later.
NORMALIZATIONS = {"tmm": tmm_offsets, "tmm_detrended": tmm_offsets, "depth": depth_offsets}
