"""Cells whose place says more about the experiment than about their state. They recur in every resample."""

import numpy as np

from .._space import Expression, Points
from .components import Profiles, centred, noise_variance, principal_axes, standardized
from .sampling import FITTED_CELLS, shuffled_cells

#: Why a cell is set aside, by its code. Other cells have the code -1.
REASONS = ("nearly empty", "damaged", "doublet")

_EMPTY = 0.15  # of the median cell's genes; small cell types have a fifth or more
_FEWEST_CELLS = 100  # among fewer, a cell has too few of its like to be judged by
_FEWEST_GENES = 200  # a panel's genes say too little about depth
_COMPONENTS = 20
_LIKE_SHARE = 0.05  # of the cells; more than a cluster of damaged ones has
_LIKE_CELLS = 30
_MITO_QUARTILES = 4.5  # distances from the median to the lower quartile, which damage does not move
_MITO_EXCESS = 0.4  # log ratio: half as much again as its like
_DOUBLET_NEIGHBORS = 30
_DOUBLET_SHARE = 0.7  # half would be chance, since as many sums are made as there are cells
_UNLIKE_PARENTS = 2.2  # typical distances to a neighbour; a doublet of like cells makes no branch
_DEPTH_WEIGHT = 1.5  # of a log ratio of genes detected, in those distances


def find_artefacts(data: Expression, n_detected: np.ndarray, mito_share: np.ndarray | None) -> np.ndarray:
    """Return each cell's code in `REASONS`, from logarithms of normalised counts."""
    reasons = np.where(n_detected < _EMPTY * np.median(n_detected), 0, -1)
    cells = shuffled_cells(data)
    cells = cells[reasons[cells] < 0][:FITTED_CELLS]
    if len(cells) < _FEWEST_CELLS or data.n_genes < _FEWEST_GENES:
        return reasons

    profiles = Profiles.of(data, cells)
    scores, loadings = principal_axes(centred(standardized(profiles.values)))
    signal_share = 1 - noise_variance(scores) / np.maximum(scores.var(axis=0), 1e-30)
    loadings = (loadings * np.maximum(signal_share, 0))[:, :_COMPONENTS]
    points = profiles.project(data, loadings)
    if mito_share is not None:
        reasons[(reasons < 0) & _damaged(points, cells, mito_share, n_detected)] = 1
    if not profiles.values.all(axis=0).mean() > 0.5:  # without zeros the values are not counts that add up
        reasons[(reasons < 0) & _doublets(data, points, cells, profiles, loadings)] = 2
    return reasons


def _damaged(points: np.ndarray, cells: np.ndarray, mito_share: np.ndarray, n_detected: np.ndarray) -> np.ndarray:
    """Find cells that have lost cytoplasm: richer in mitochondrial RNA than cells like them, and poorer in genes."""
    reference = Points(points[cells])
    like = cells[reference.query(points[cells], max(_LIKE_CELLS, round(_LIKE_SHARE * len(cells))))[0]]
    nearest = reference.query(points, 1)[0][:, 0]
    log_share = np.log(mito_share + 0.1 * np.median(mito_share) + 1e-9)
    excess = log_share - np.quantile(log_share[like], 0.25, axis=1)[nearest]
    low, usual = np.quantile(excess, [0.25, 0.5])
    poor = n_detected < np.quantile(n_detected[like], 0.75, axis=1)[nearest]
    return poor & (excess > usual + max(_MITO_QUARTILES * (usual - low), _MITO_EXCESS))


def _doublets(
    data: Expression, points: np.ndarray, cells: np.ndarray, profiles: Profiles, loadings: np.ndarray
) -> np.ndarray:
    """Find cells among sums of two unlike cells, in their state and their depth (Wolock et al. 2019)."""
    first, second = np.random.default_rng(0).integers(len(cells), size=(2, len(cells)))
    counts = np.expm1(profiles.values)
    sums = counts[first]
    sums += counts[second]
    sums *= 0.5
    np.log1p(sums, out=sums)
    own = points[cells]
    step = np.median(Points(own).nearest(_DOUBLET_NEIGHBORS // 2)[1][:, -1])
    unlike = np.linalg.norm(own[first] - own[second], axis=1) > _UNLIKE_PARENTS * step

    matrix = data.matrix
    detected = np.count_nonzero(matrix, axis=1) if isinstance(matrix, np.ndarray) else np.diff(matrix.indptr)
    real = np.column_stack([points, _DEPTH_WEIGHT * step * np.log1p(detected)])
    depth = _DEPTH_WEIGHT * step * np.log1p(np.count_nonzero(sums, axis=1))
    made = np.column_stack([standardized(sums) @ loadings.astype(np.float32), depth])
    # A state that these axes do not resolve lies between the others too, but has no more genes than they have.
    found = detected > np.median(detected)
    neighbors, _ = Points(np.vstack([real[cells], made])).query(real[found], _DOUBLET_NEIGHBORS)
    found[found] = np.append(np.zeros(len(cells), bool), unlike)[neighbors].mean(axis=1) >= _DOUBLET_SHARE
    return found
