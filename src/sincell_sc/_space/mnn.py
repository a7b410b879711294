"""Batch correction of coordinates through mutual nearest neighbours, after fastMNN (Haghverdi et al. 2018)."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._matrix import blocks
from .space import Points
from .tangents import Side, find_patches, leading_space

_SHIFT_CELLS = 1000  # of each side; enough to estimate one vector
_MAX_SHIFTS = 8
_SETTLED = 0.1  # a shift below this share of a pair's length is the last
_LEAST_SEEN = 0.25  # a batch moves only in directions that lie across the cells at this share of its pairs
_BROAD = 5  # or that the pairs share although they vary this many times as much in another direction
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

    Only what lies across the local directions of the cells counts as a batch effect. Otherwise batches that cover
    different stretches of a trajectory, as sampling days do, would slide along it onto each other.

    fastMNN also flattens the cells along the direction of the batch effect. That is left out, because it erases a
    branch or a trajectory that runs the same way, and does so even where there is no batch effect.

    With `n_landmarks`, pairs are sought among so many cells of each side, which keeps the time linear.
    """
    corrected = np.array(coordinates, np.float64, order="C")
    paired = np.zeros(len(coordinates), bool)
    merged, *others = merge_order(corrected, batch_codes)
    space = leading_space(corrected)

    def side(cells: np.ndarray) -> Side:
        return Side(corrected[cells], batch_codes[cells].astype(np.int64))

    for cells in others:
        few, others_few = (_spread(corrected, each, _SHIFT_CELLS) for each in (merged, cells))
        corrected[cells] += _common_shift(side(few), side(others_few), space, k)
        stay, move = (_spread(corrected, each, n_landmarks) for each in (merged, cells))
        fixed = Points(corrected[stay])
        moving = Points(corrected[move])
        first, second = _alike(fixed, moving, *mutual_pairs(fixed, moving, k), k)
        ends = fixed.coordinates[first], moving.coordinates[second]
        steps = find_patches(side(few), side(others_few), *ends, space).across(ends[0] - ends[1])
        # Pairs chosen by their end in the batch, as in fastMNN, point towards the middle of a cell type and would take
        # a third of its variance. Those chosen by their other end point outwards, so both count alike.
        sides = (fixed.coordinates, first), (moving.coordinates, second)
        corrected[cells] += sum(_mean_step(*each, steps, corrected[cells], k) for each in sides) / 2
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


def _common_shift(reference: Side, batch: Side, space: np.ndarray, k: int) -> np.ndarray:
    """Return the shift that best closes the pairs across their cells' directions, by least squares.

    The pairs are found again after each move, since the first ones join facing edges only.
    """
    fixed = Points(reference.coordinates)
    shift = np.zeros(len(space))
    breadth = 0.0
    for _ in range(_MAX_SHIFTS):
        first, second = mutual_pairs(fixed, Points(batch.coordinates + shift), k)
        ends = reference.coordinates[first], batch.coordinates[second]
        differences = ends[0] - ends[1] - shift
        patches = find_patches(reference, batch, *ends, space)
        seen, axes = np.linalg.eigh(patches.mean_projection())
        free = seen > _LEAST_SEEN
        step = axes[:, free] @ (patches.across(differences).mean(axis=0) @ axes[:, free] / seen[free])
        # A direction that cells far apart have in common, as depth is to all types, is no stretch of a trajectory.
        spread = np.atleast_2d(np.cov(ends[1] @ axes * free, rowvar=False, bias=True))
        breadth = max(breadth, np.linalg.eigvalsh(spread)[-1])
        common = axes[:, ~free & (breadth > _BROAD * (batch.coordinates @ axes).var(axis=0))]
        step += common @ (differences.mean(axis=0) @ common)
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


def _mean_step(side: np.ndarray, ends: np.ndarray, steps: np.ndarray, places: np.ndarray, k: int) -> np.ndarray:
    """Return the mean of `steps` over the pairs of the `k` paired cells of one `side` nearest to each place."""
    cells, row, n_partners = np.unique(ends, return_inverse=True, return_counts=True)
    own_pairs = sparse.csr_array((1 / n_partners[row], (row, np.arange(len(ends)))))
    index, distance = Points(side[cells]).query(places, min(k, len(cells)))
    bandwidth = np.maximum(3 * distance[:, index.shape[1] // 2, None], np.finfo(float).tiny)
    weights = n_partners[index] * (1 - (np.minimum(distance, bandwidth) / bandwidth) ** 3) ** 3
    weights /= weights.sum(axis=1, keepdims=True)
    return neighbor_matrix(index, len(cells), weights) @ (own_pairs @ steps)
