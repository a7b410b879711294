"""What many labelings agree on, without the n x n matrix C of how often two cells share a label.

With Z the one-hot form of R labelings, C = Z Z' / R.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from .._cluster.overlap import contingency
from .._graph import component_labels
from .._matrix import Matrix, dense

#: Most distinct label patterns in the tree.
MAX_PATTERNS = 2_000


@dataclass(frozen=True)
class Consensus:
    """Groups by average linkage on 1 - C. Unless `exact`, the tree and `cophenetic` come from a sample of cells."""

    groups: np.ndarray
    silhouette: np.ndarray
    cophenetic: float
    dispersion: float
    exact: bool


def consensus(labels: np.ndarray, k: int, rng: np.random.Generator, min_cells: int = 1) -> Consensus:
    """Cut cells x runs `labels` into `k` groups, or into fewer if the runs tell fewer kinds of cell apart.

    The cells of a group of under `min_cells` join the larger group that they agree with most.
    """
    n_cells, n_runs = labels.shape
    first, pattern = _patterns(labels)
    exact = len(first) <= MAX_PATTERNS
    weights = np.bincount(pattern if exact else rng.choice(pattern, MAX_PATTERNS, replace=False))
    in_tree = np.flatnonzero(weights)
    tree_labels = labels[first[in_tree]]
    weights = weights[in_tree].astype(np.float64)
    tree_groups, cophenetic = _cut_tree(1 - consensus_matrix(tree_labels, k), weights, k)

    votes = one_hot(labels, k)
    members = one_hot(tree_groups[:, None], tree_groups.max() + 1).toarray() * weights[:, None]
    agreement = votes @ (one_hot(tree_labels, k).T @ (members / members.sum(axis=0)))
    pattern_groups = agreement.argmax(axis=1)[first]
    pattern_groups[in_tree] = tree_groups
    groups = pattern_groups[pattern]
    sizes = np.bincount(groups)
    large = np.flatnonzero(sizes >= min(min_cells, sizes.max()))
    groups = np.where(np.isin(groups, large), groups, large[agreement[:, large].argmax(axis=1)])

    shared = votes.T @ votes
    sum_c = np.sum(shared.diagonal() ** 2) / n_runs
    sum_c2 = np.sum(shared.data**2) / n_runs**2
    dispersion = float(1 + 4 * (sum_c2 - sum_c) / n_cells**2)
    return Consensus(groups, silhouette(votes / np.sqrt(n_runs), groups), cophenetic, dispersion, exact)


def consensus_matrix(labels: np.ndarray, k: int) -> np.ndarray:
    """Return C itself."""
    votes = one_hot(labels, k).toarray()
    shared = votes @ votes.T
    shared /= labels.shape[1]
    return shared


def one_hot(labels: np.ndarray, k: int) -> sparse.csr_array:
    """Return Z: for cells x runs `labels` from 0 to k - 1, a matrix with k columns a run."""
    n_cells, n_runs = labels.shape
    columns = (labels + np.arange(n_runs) * k).ravel()
    return sparse.csr_array((np.ones(labels.size), columns, np.arange(n_cells + 1) * n_runs), (n_cells, n_runs * k))


def silhouette(directions: Matrix, groups: np.ndarray) -> np.ndarray:
    """Return each cell's silhouette width where the distance is 1 minus the dot product of rows of length 1.

    Linear in the cells. A cell alone in its group has 0; with a single group all have NaN.
    """
    groups = np.unique(groups, return_inverse=True)[1]
    sizes = np.bincount(groups)
    own = (np.arange(len(groups)), groups)
    if len(sizes) < 2:
        return np.full(len(groups), np.nan)
    summed = np.maximum(sizes - directions @ dense(one_hot(groups[:, None], len(sizes)).T @ directions).T, 0)
    inside = summed[own] / np.maximum(sizes[groups] - 1, 1)
    summed[own] = np.inf
    outside = (summed / sizes).min(axis=1)
    larger = np.maximum(inside, outside)
    return np.divide(outside - inside, larger, out=np.zeros(len(groups)), where=(larger > 1e-9) & (sizes[groups] > 1))


def match(labels: np.ndarray, reference: np.ndarray, k: int) -> np.ndarray:
    """Rename `labels`, one to one, so that as many cells as possible agree with `reference`."""
    from scipy.optimize import linear_sum_assignment

    return linear_sum_assignment(contingency(labels, reference, k, k), maximize=True)[1][labels]


def _patterns(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the first cell of each distinct row, in order, and each cell's place in that list."""
    rows = np.ascontiguousarray(labels).view(f"V{labels.shape[1] * labels.itemsize}").ravel()
    _, first, pattern = np.unique(rows, return_index=True, return_inverse=True)
    return np.unique(first[pattern], return_inverse=True)


def _cut_tree(distances: np.ndarray, weights: np.ndarray, k: int) -> tuple[np.ndarray, float]:
    """Return the groups of points that stand for `weights` cells each, and the cophenetic correlation of the cells.

    A join's height is the mean distance of the pairs that it joins, so the covariance of distances and heights is
    the variance of the heights.
    """
    n_pairs = max(weights.sum() * (weights.sum() - 1) / 2, 1)
    mean, square = (weights @ distances**power @ weights / 2 / n_pairs for power in (1, 2))
    joins, heights, pair_counts = _average_linkage(distances, weights.copy())
    variance = square - mean**2
    explained = pair_counts @ heights**2 / n_pairs - mean**2
    cophenetic = float(np.sqrt(np.clip(explained / variance, 0, 1))) if variance > 1e-12 else np.nan
    n_joins = max(len(weights) - k, 0)
    return component_labels(len(weights), *joins[:n_joins].T), cophenetic


def _average_linkage(distances: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the joins, their heights and their numbers of pairs, overwriting the input. The lowest index wins ties.

    SciPy's linkage takes no weights.
    """
    n_points = len(sizes)
    joins = np.empty((n_points - 1, 2), np.int64)
    (heights, pair_counts) = np.empty((2, n_points - 1))
    np.fill_diagonal(distances, np.inf)
    nearest = distances.argmin(axis=1)
    gap = distances.min(axis=1)
    for step in range(n_points - 1):
        kept = gap.argmin()
        gone = nearest[kept]
        joins[step] = (kept, gone)
        heights[step] = gap[kept]
        pair_counts[step] = sizes[kept] * sizes[gone]
        merged = (sizes[kept] * distances[kept] + sizes[gone] * distances[gone]) / (sizes[kept] + sizes[gone])
        distances[kept] = distances[:, kept] = merged
        distances[:, gone] = gap[gone] = np.inf
        sizes[kept] += sizes[gone]
        nearest[gone] = -1
        stale = np.flatnonzero((nearest == kept) | (nearest == gone))
        nearest[stale] = distances[stale].argmin(axis=1)
        gap[stale] = distances[stale, nearest[stale]]
    return joins, heights, pair_counts
