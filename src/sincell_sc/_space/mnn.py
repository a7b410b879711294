"""Batch correction of coordinates through mutual nearest neighbours, after fastMNN (Haghverdi et al. 2018)."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._matrix import blocks
from .space import Points

_SHIFT_CELLS = 1000  # of each side; enough to estimate one vector
_MAX_SHIFTS = 8
_SETTLED = 0.1  # a shift below this share of a pair's length is the last
_OUTLYING = 1.5  # times the median gap between the two neighbourhoods of a pair


class Merged(NamedTuple):
    """Corrected coordinates, and which cells found a partner in another batch."""

    coordinates: np.ndarray
    paired: np.ndarray


def correct_batches(coordinates: np.ndarray, batch_codes: np.ndarray, n_landmarks: int | None = None) -> np.ndarray:
    """Return `coordinates` with every batch moved onto the largest. A batch may be empty, or very small."""
    return merge_batches(coordinates, batch_codes, n_landmarks=n_landmarks).coordinates


def merge_batches(
    coordinates: np.ndarray, batch_codes: np.ndarray, k: int = 20, n_landmarks: int | None = None
) -> Merged:
    """Move each batch in turn onto those merged before: first as a whole, then each cell as its neighbours need.

    fastMNN also flattens the cells along the direction of the batch effect. That is left out, because it erases a
    branch or a trajectory that runs the same way, and does so even where there is no batch effect.

    With `n_landmarks`, pairs are sought among so many cells of each side, which keeps the time linear.
    """
    corrected = np.array(coordinates, np.float64, order="C")
    paired = np.zeros(len(coordinates), bool)
    merged, *others = merge_order(corrected, batch_codes)
    for cells in others:
        few, others_few = (corrected[_spread(corrected, each, _SHIFT_CELLS)] for each in (merged, cells))
        corrected[cells] += _common_shift(few, others_few, k)
        stay, move = (_spread(corrected, each, n_landmarks) for each in (merged, cells))
        fixed = Points(corrected[stay])
        moving = Points(corrected[move])
        first, second = _alike(fixed, moving, *mutual_pairs(fixed, moving, k), k)
        corrected[cells] += _local_shifts(fixed.coordinates, moving.coordinates, first, second, corrected[cells], k)
        paired[stay[first]] = paired[move[second]] = True
        merged = np.concatenate([merged, cells])
    return Merged(corrected, paired)


def merge_order(coordinates: np.ndarray, batch_codes: np.ndarray) -> list[np.ndarray]:
    """Return the cells of each batch: the largest first, then always the one whose mean is nearest to a merged one's.

    Batches that form a chain, such as time points, are thus merged with those that they share cells with.
    """
    members = [np.flatnonzero(batch_codes == code) for code in np.unique(batch_codes)]
    means = np.array([coordinates[cells].mean(axis=0) for cells in members])
    order = [int(np.argmax([len(cells) for cells in members]))]
    gap = np.full(len(members), np.inf)
    while len(order) < len(members):
        gap = np.minimum(gap, np.linalg.norm(means - means[order[-1]], axis=1))
        gap[order] = np.inf
        order.append(int(gap.argmin()))
    return [members[batch] for batch in order]


def mutual_pairs(fixed: Points, moving: Points, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the cells of `fixed` and of `moving` that are among each other's `k` nearest, pair by pair."""
    forward, _ = fixed.query(moving.coordinates, min(k, fixed.n_cells))
    listed = np.flatnonzero(np.bincount(forward.ravel()))
    backward = np.full((fixed.n_cells, min(k, moving.n_cells)), -1)
    backward[listed], _ = moving.query(fixed.coordinates[listed], backward.shape[1])
    mutual = np.zeros(forward.shape, bool)
    own = np.arange(moving.n_cells)[:, None]
    for column in backward.T.copy():
        mutual |= column[forward] == own
    return forward[mutual], np.nonzero(mutual)[0]


def neighbor_matrix(index: np.ndarray, n_cells: int, weights: np.ndarray | None = None) -> sparse.csr_array:
    """Return lists of neighbours among `n_cells` cells as a sparse matrix of their `weights`, or of ones."""
    values = np.ones(index.size) if weights is None else weights.ravel()
    return sparse.csr_array((values, index.ravel(), np.arange(len(index) + 1) * index.shape[1]), (len(index), n_cells))


def _spread(coordinates: np.ndarray, cells: np.ndarray, size: int | None) -> np.ndarray:
    """Return up to `size` of `cells`, evenly spaced along the first axis: their order does not matter."""
    if size is None or len(cells) <= size:
        return cells
    return cells[np.argsort(coordinates[cells, 0])[np.linspace(0, len(cells) - 1, size).astype(int)]]


def _common_shift(reference: np.ndarray, batch: np.ndarray, k: int) -> np.ndarray:
    """Return the mean difference of the pairs, found again after each move: the first pairs join facing edges only."""
    fixed = Points(reference)
    shift = np.zeros(batch.shape[1])
    for _ in range(_MAX_SHIFTS):
        first, second = mutual_pairs(fixed, Points(batch + shift), k)
        differences = reference[first] - batch[second] - shift
        step = differences.mean(axis=0)
        shift += step
        if step @ step <= _SETTLED**2 * np.vdot(differences, differences) / len(first):
            break
    return shift


def _alike(
    fixed: Points, moving: Points, first: np.ndarray, second: np.ndarray, k: int
) -> tuple[np.ndarray, np.ndarray]:
    """Drop the pairs whose cells have unlike neighbourhoods in their own batches: they join different cell types."""
    (own, own_radius) = _neighborhoods(fixed, first, k)
    (other, other_radius) = _neighborhoods(moving, second, k)
    parts = blocks(len(first), own.shape[1], 2**18)
    gap = np.concatenate([np.linalg.norm(own[first[part]] - other[second[part]], axis=1) for part in parts])
    radius = own_radius[first] + other_radius[second]
    gap /= np.maximum(radius, 1e-3 * radius.mean() or 1)
    kept = gap <= _OUTLYING * np.median(gap)
    return first[kept], second[kept]


def _neighborhoods(space: Points, cells: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the centre and the radius of each cell's `k` nearest, filled in for `cells` alone."""
    cells = np.flatnonzero(np.bincount(cells))
    index, distance = space.query(space.coordinates[cells], min(k, space.n_cells))
    centres = np.zeros_like(space.coordinates)
    radii = np.zeros(space.n_cells)
    centres[cells] = neighbor_matrix(index, space.n_cells) @ space.coordinates / index.shape[1]
    radii[cells] = distance[:, -1]
    return centres, radii


def _local_shifts(
    reference: np.ndarray, batch: np.ndarray, first: np.ndarray, second: np.ndarray, places: np.ndarray, k: int
) -> np.ndarray:
    """Return for each of `places` the mean difference across the pairs near it.

    Pairs chosen by their end in the batch, as in fastMNN, point towards the middle of a cell type and would take a
    third of its variance. Those chosen by their other end point outwards, so both count alike.
    """
    inwards = _to_partners(batch, second, reference, first, places, k)
    return (inwards - _to_partners(reference, first, batch, second, places, k)) / 2


def _to_partners(
    own: np.ndarray, own_ends: np.ndarray, other: np.ndarray, other_ends: np.ndarray, places: np.ndarray, k: int
) -> np.ndarray:
    """Return the mean step from `own` to `other` over the pairs of the `k` paired cells nearest to each place."""
    cells, row, n_partners = np.unique(own_ends, return_inverse=True, return_counts=True)
    partners = sparse.csr_array((1 / n_partners[row], (row, other_ends)), (len(cells), len(other)))
    index, distance = Points(own[cells]).query(places, min(k, len(cells)))
    bandwidth = np.maximum(3 * distance[:, index.shape[1] // 2, None], np.finfo(float).tiny)
    weights = n_partners[index] * (1 - (np.minimum(distance, bandwidth) / bandwidth) ** 3) ** 3
    weights /= weights.sum(axis=1, keepdims=True)
    return neighbor_matrix(index, len(cells), weights) @ (partners @ other - own[cells])
