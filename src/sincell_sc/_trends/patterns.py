"""Consensus clustering of fitted patterns, after RSEC (Risso et al. 2018)."""

from __future__ import annotations

import zlib
from dataclasses import dataclass, field
from itertools import product

import numpy as np

from .._cluster.kmeans import kmeans
from .._jit import kernel
from .._resample import iteration_rng, run

MIN_GENES, MAX_GENES = 10, 5_000

_N_COMPONENTS = 10
_SUBSAMPLE = 0.7
_STARTS, _LOOSENESS = range(4, 16), (0.1, 0.2, 0.3)
_K_RANGE, _LEAST_K = 10, 3
_LEAST_GROUP, _LEAST_PER_CENTRE = 6, 3
_STABLE_OVERLAP = 0.9


@dataclass(frozen=True)
class PatternClusters:
    """Each gene's cluster (from 0, largest first; -1 if unassigned) and its support."""

    labels: np.ndarray
    support: np.ndarray


def standardise(curves: np.ndarray) -> np.ndarray:
    """Centre and scale each gene's joined curves, so that only their shape counts."""
    return (curves - curves.mean(axis=1, keepdims=True)) / np.maximum(curves.std(axis=1, keepdims=True), 1e-12)


def cluster_patterns(
    patterns: np.ndarray,
    n_iter: int,
    consensus: float,
    min_size: int,
    merge: float,
    *,
    seed: int,
    n_jobs: int | None = None,
) -> PatternClusters:
    """Cluster standardised `patterns` in many ways, keep what most ways agree on, and merge look-alike clusters."""
    vectors, values, _ = np.linalg.svd(patterns - patterns.mean(axis=0), full_matrices=False)
    search = _Search((vectors * values)[:, :_N_COMPONENTS], 2 * patterns.shape[1] * (1 - merge) + 1e-9, n_iter, seed)
    settings = list(product(_STARTS, _LOOSENESS))
    results = np.column_stack(list(run(search, settings, n_jobs=n_jobs, description="Clustering patterns")))

    together = ((column[:, None] == column) & (column >= 0) for column in results.T)
    similarity = sum(together, np.zeros((len(results),) * 2)) / len(settings)
    np.fill_diagonal(similarity, 0)
    groups = _consensus_groups(similarity, np.flatnonzero((results < 0).mean(axis=1) < 0.5), consensus, min_size)
    affinity = [similarity[:, group].sum(axis=1) / len(group) for group in groups]
    labels, support = np.full(len(patterns), -1), np.max([np.zeros(len(patterns)), *affinity], axis=0)
    for group, own in zip(groups, affinity, strict=True):
        support[group] = own[group] * len(group) / (len(group) - 1)
    for label, group in enumerate(sorted(_merge(patterns, groups, merge), key=len, reverse=True)):
        labels[group] = label
    return PatternClusters(labels, support)


@dataclass(frozen=True)
class _Search:
    """The sequential search. Searches often meet the same genes at the same k, and then share the work.

    Centres within the squared distance `same` count as one. Otherwise a k above the number of shapes would cut each
    shape at random, and the clearer the shapes, the fewer genes would be assigned.
    """

    points: np.ndarray
    same: float
    n_iter: int
    seed: int
    known: dict[tuple[bytes, int], dict[float, list[np.ndarray]]] = field(default_factory=dict)

    def __call__(self, setting: tuple[int, float]) -> np.ndarray:
        """Remove, one at a time, the tight groups that stay the same from k to k + 1 clusters; return their labels."""
        (first, looseness), labels = setting, np.full(len(self.points), -1)
        start = first
        while len(genes := np.flatnonzero(labels < 0)) >= MIN_GENES:
            upwards, downwards = range(start, first + _K_RANGE + 1), range(start - 1, 1, -1)
            for k in (k for k in (*upwards, *downwards) if (k + 1) * _LEAST_PER_CENTRE <= len(genes)):
                overlap, group = _most_stable(*(self.tight_groups(genes, each)[looseness] for each in (k, k + 1)))
                if overlap >= _STABLE_OVERLAP:
                    labels[genes[group]], start = labels.max() + 1, max(start - 1, _LEAST_K)
                    break
            else:
                break
        return labels

    def tight_groups(self, genes: np.ndarray, k: int) -> dict[float, list[np.ndarray]]:
        """For each looseness, return masks of the groups whose every pair is parted at most that often by k-means."""
        from scipy.cluster.hierarchy import fcluster, linkage

        key = genes.tobytes(), k
        if key not in self.known:
            rng = iteration_rng(self.seed, zlib.crc32(key[0]), k)  # the same whichever search comes first
            points, size = self.points[genes], int(_SUBSAMPLE * len(genes))
            draws = rng.permuted(np.tile(np.arange(len(genes)), (self.n_iter, 1)), axis=1)[:, :size]
            centres = np.array([kmeans(points[draw], k, rng, max_iter=10).centres for draw in draws])
            squares, bits = np.vecdot(centres, centres), np.uint32(1) << np.arange(k, dtype=np.uint32)
            labels = (
                squares / 2 - (points @ centres.reshape(-1, points.shape[1]).T).reshape(len(genes), -1, k)
            ).argmin(2)
            alike = (squares[:, None] + squares[..., None] - 2 * centres @ centres.mT <= self.same) @ bits
            parted = np.empty(len(genes) * (len(genes) - 1) // 2)
            _share_parted(bits[labels], alike[np.arange(self.n_iter), labels], parted)
            tree = linkage(parted, "complete")
            cuts = {looseness: fcluster(tree, looseness + 1e-9, "distance") for looseness in _LOOSENESS}
            self.known[key] = {
                looseness: list(np.flatnonzero(np.bincount(cut) >= _LEAST_GROUP)[:, None] == cut)
                for looseness, cut in cuts.items()
            }
        return self.known[key]


def _most_stable(before: list[np.ndarray], after: list[np.ndarray]) -> tuple[float, np.ndarray]:
    """Return the best Jaccard overlap of two groups, and the later of them; of equals, the largest."""
    if not before or not after:
        return 0.0, np.empty(0, bool)
    first, second = np.array(before, float), np.array(sorted(after, key=np.sum, reverse=True), float)
    shared = first @ second.T
    overlap = (shared / (first.sum(axis=1)[:, None] + second.sum(axis=1) - shared)).max(axis=0)
    return float(overlap.max()), second[overlap.argmax()] > 0


def _consensus_groups(similarity: np.ndarray, genes: np.ndarray, consensus: float, min_size: int) -> list[np.ndarray]:
    """Go down the genes' tree, and accept a node when each member's mean similarity within it reaches `consensus`."""
    from scipy.cluster.hierarchy import leaves_list, linkage
    from scipy.spatial.distance import squareform

    if len(genes) < min_size:
        return []
    tree = linkage(1 - squareform(similarity[np.ix_(genes, genes)]), "average")
    genes, sizes = genes[leaves_list(tree)], np.r_[np.ones(len(genes)), tree[:, 3]].astype(int)
    running = np.pad(similarity[np.ix_(genes, genes)].cumsum(axis=1), ((0, 0), (1, 0)))
    groups, nodes = [], [(len(sizes) - 1, 0)]
    while nodes:
        node, start = nodes.pop()
        stop = start + sizes[node]
        if sizes[node] < min_size:
            continue
        if (running[start:stop, stop] - running[start:stop, start]).min() >= consensus * (sizes[node] - 1) - 1e-9:
            groups.append(genes[start:stop])
        else:
            left, right = tree[node - len(genes), :2].astype(int)
            nodes += [(left, start), (right, start + sizes[left])]
    return groups


def _merge(patterns: np.ndarray, groups: list[np.ndarray], correlation: float) -> list[np.ndarray]:
    """Join groups as long as all their mean patterns correlate that well."""
    from scipy.cluster.hierarchy import fcluster, linkage

    if len(groups) < 2:
        return groups
    tree = linkage([patterns[group].mean(axis=0) for group in groups], "complete", "correlation")
    cut = fcluster(tree, 1 - correlation, "distance")
    return [np.concatenate([groups[index] for index in np.flatnonzero(cut == label)]) for label in np.unique(cut)]


@kernel
def _share_parted(own: np.ndarray, alike: np.ndarray, parted: np.ndarray) -> None:
    """Fill the share of the runs that part each pair, from each gene's centre and those like it, as bits."""
    pair = 0
    for first in range(len(own)):
        for second in range(first + 1, len(own)):
            count = 0
            for iteration in range(own.shape[1]):
                count += (alike[first, iteration] & own[second, iteration]) == 0
            parted[pair] = count / own.shape[1]
            pair += 1
