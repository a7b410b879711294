"""Which clusters are pieces of one population.

Any cut through a cloud of cells leaves genes that differ between the pieces, and where genes are co-expressed they
differ in held-out genes and counts too. But however one cloud is cut, the cut explains only so much of the variance
along any axis: 64% if the cloud is normal. Clusters count as different where a cut between them explains more. The
bound holds for every way of clustering, so none is replayed.
"""

from __future__ import annotations

import numpy as np
from scipy import sparse

from .._matrix import summarize_columns, take_columns
from .._space.expression import Expression
from .._space.pca import pca
from .._stats.design import ALIASED

_N_GENES = 1000
_GENES_PER_BIN = 100  # of similar mean, among which a gene's variance is judged
_N_COMPONENTS = 30
_CELLS_PER_AXIS = 10  # with fewer, the axis between two groups is mostly noise
_NEIGHBORS = 4  # with which a cluster is compared, so that the work grows with the number of clusters

#: The most that a cut explains of a whole cloud, be it normal or as skewed as an exponential; and of a slice of one,
#: which can be as flat as a uniform distribution.
_WHOLE = 0.65
_SLICE = 0.75
_BENT = 0.1  # by which both rise in a cloud that widely varying depth has bent
_TAIL = 0.2  # the share of an exponential that its best cut takes off
_MARGIN = 4.0  # in standard errors; choosing the axis and the cut takes up about one
_MOST_EVIDENCE = 2000  # cells: no cloud is exactly normal, so the margin shrinks no further

Clusters = frozenset[int]


def cell_states(values: sparse.csr_array) -> np.ndarray:
    """Return principal components of the variable genes."""
    summary = summarize_columns(values)
    varying = np.flatnonzero(~summary.constant)
    if not len(varying):
        return np.zeros((values.shape[0], 1))
    by_mean = varying[np.argsort(summary.mean[varying], kind="stable")]
    bins = np.array_split(summary.variance[by_mean], max(1, len(by_mean) // _GENES_PER_BIN))
    excess = np.concatenate([variance - np.median(variance) for variance in bins])
    genes = np.sort(by_mean[np.argsort(-excess, kind="stable")[:_N_GENES]])
    return pca(Expression(take_columns(values, genes)), _N_COMPONENTS, tolerance=1e-6).scores


def find_populations(states: np.ndarray, codes: np.ndarray, nuisance: np.ndarray) -> np.ndarray:
    """Return for each cluster, numbered from 0 in `codes`, the first cluster of its population.

    Depth and batches bend a cloud, so the columns of `nuisance` are regressed out. But that also blurs types that
    differ in depth, and so a clearer cut in the states as they are counts too.
    """
    members = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
    nuisance = nuisance - nuisance.mean(axis=0)
    adjusted = states - nuisance @ np.linalg.lstsq(nuisance, states)[0]
    clouds = np.column_stack([_clouds(adjusted, members, 0), _clouds(states, members, _BENT)])
    _, first, population = np.unique(clouds, axis=0, return_index=True, return_inverse=True)
    return first[population.ravel()]


def _clouds(states: np.ndarray, members: list[np.ndarray], allowance: float) -> np.ndarray:
    """Return for each cluster the first cluster of its cloud, if a cut may explain `allowance` more than usual.

    Neighbours are joined while they could be slices of one cloud. What results should be whole clouds, and is parted
    again where it is not.
    """
    pending, unions = _join_slices(states, members, _SLICE + allowance)
    first = np.arange(len(members))
    while pending:
        whole = pending.pop()
        parts = sorted({union & whole for union in unions} - {frozenset(), whole}, key=sorted)
        excess = _excesses(states, members, whole, parts, _WHOLE + allowance) if parts else [0.0]
        if max(excess) > _MARGIN:
            part = parts[np.argmax(excess)]
            pending += [part, whole - part]
        else:
            first[list(whole)] = min(whole)
    return first


def _join_slices(states: np.ndarray, members: list[np.ndarray], most: float) -> tuple[list[Clusters], list[Clusters]]:
    """Join the closest neighbours that no cut parts, while there are any. Return the result, and every step to it."""
    from scipy.spatial.distance import cdist

    sums = np.array([states[cells].sum(axis=0) for cells in members])
    sizes = np.array([len(cells) for cells in members])
    unions = [frozenset([cluster]) for cluster in range(len(members))]
    centres = {union: sums[cluster] / sizes[cluster] for cluster, union in enumerate(unions)}
    apart: set[tuple[Clusters, Clusters]] = set()
    while len(centres) > 1:
        current = list(centres)
        distances = cdist(*[np.array(list(centres.values()))] * 2)
        np.fill_diagonal(distances, np.inf)
        n_nearest = min(_NEIGHBORS, len(current) - 1)
        nearest = np.argpartition(distances, n_nearest - 1, axis=1)[:, :n_nearest]
        pairs = {(distances[i, j], min(i, j), max(i, j)) for i, row in enumerate(nearest.tolist()) for j in row}
        for one, other in ((current[i], current[j]) for _, i, j in sorted(pairs)):
            if (one, other) not in apart and _excesses(states, members, one | other, [one], most)[0] <= _MARGIN:
                break
            apart.add((one, other))
        else:
            break
        del centres[one], centres[other]
        unions.append(one | other)
        centres[one | other] = sums[sorted(one | other)].sum(axis=0) / sizes[sorted(one | other)].sum()
    return list(centres), unions


def _excesses(
    states: np.ndarray, members: list[np.ndarray], whole: Clusters, parts: list[Clusters], most: float
) -> list[float]:
    """Return for each of the `parts` how clearly it stands apart from the rest of `whole`."""
    clusters = sorted(whole)
    points = states[np.concatenate([members[cluster] for cluster in clusters])]
    points -= points.mean(axis=0)
    squares, vectors = np.linalg.eigh(points.T @ points)
    used = np.flatnonzero(squares > ALIASED * squares[-1])[-max(1, len(points) // _CELLS_PER_AXIS) :]
    axes = points @ (vectors[:, used] / np.sqrt(squares[used]))
    leverage = (axes**2).sum(axis=1)
    sizes = [len(members[cluster]) for cluster in clusters]
    excesses = []
    for part in parts:
        inside = np.repeat([cluster in part for cluster in clusters], sizes)
        side = inside - inside.mean()
        # A cell's place on the discriminant, fitted without it: else noise alone would part small groups.
        excesses.append(_excess(axes @ (axes.T @ side) - leverage * side, int(inside.sum()), most))
    return excesses


def _excess(position: np.ndarray, n_inside: int, most: float) -> float:
    """Return by how many standard errors a cut of the `n_inside` highest positions explains more than in one cloud.

    Clusters seldom end just where the cells thin out, so the cut may move, as far as to halve either side.
    """
    n_cells = len(position)
    position = np.sort(position - position.mean())[::-1]
    if not position.any():
        return 0.0
    smaller = min(n_inside, n_cells - n_inside)
    sizes = np.arange((smaller + 1) // 2, min(2 * smaller, (n_cells + smaller) // 2) + 1)
    sizes = sizes if smaller == n_inside else n_cells - sizes
    share = sizes / n_cells
    weight = n_cells * share * (1 - share)
    explained = np.cumsum(position)[sizes - 1] ** 2 / weight / (position @ position)
    tail = np.minimum(np.minimum(share, 1 - share), _TAIL)
    bound = most * _explained_in_exponential(tail) / _explained_in_exponential(_TAIL)
    gain = np.log((1 - bound) / np.maximum(1 - explained, ALIASED))
    return float(gain.max() * np.sqrt(min(n_cells, _MOST_EVIDENCE)))


def _explained_in_exponential(share: np.ndarray | float) -> np.ndarray:
    """Return what it explains of the variance to cut off this share of an exponential distribution's tail."""
    return share * np.log(share) ** 2 / (1 - share)
