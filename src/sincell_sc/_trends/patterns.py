"""Consensus clustering of fitted patterns, after RSEC (Risso et al. 2018)."""

from __future__ import annotations

import zlib
from dataclasses import dataclass, field
from itertools import product

import numpy as np

from .._compute.runner import iteration_rng, run
from .tight_groups import LOOSENESS, count_partings, tight_groups

MIN_GENES = 10
MAX_GENES = 5_000

_N_COMPONENTS = 10
_STARTS = range(4, 16)
_K_RANGE = 10
_LEAST_K = 3
_LEAST_PER_CENTRE = 3
_STABLE_OVERLAP = 0.9
_MAX_UNASSIGNED = 0.5  # a gene that this share of the clusterings leave out joins no cluster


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
    settings = list(product(LOOSENESS, _STARTS))  # searches that run side by side then seldom need the same groups
    results = np.column_stack(list(run(search, settings, n_jobs=n_jobs, description="Clustering patterns")))

    together = ((column[:, None] == column) & (column >= 0) for column in results.T)
    similarity = sum(together, np.zeros((len(results),) * 2)) / len(settings)
    np.fill_diagonal(similarity, 0)
    groups = _consensus_groups(
        similarity, np.flatnonzero((results < 0).mean(axis=1) < _MAX_UNASSIGNED), consensus, min_size
    )
    affinity = [similarity[:, group].sum(axis=1) / len(group) for group in groups]
    labels = np.full(len(patterns), -1)
    support = np.max([np.zeros(len(patterns)), *affinity], axis=0)
    for group, own in zip(groups, affinity, strict=True):
        support[group] = own[group] * len(group) / (len(group) - 1)
    for label, group in enumerate(sorted(_merge(patterns, groups, merge), key=len, reverse=True)):
        labels[group] = label
    return PatternClusters(labels, support)


@dataclass(frozen=True)
class _Search:
    """The sequential search. Searches often meet the same genes at the same k, and then share the work.

    Centres within the squared distance `same` count as one.
    """

    points: np.ndarray
    same: float
    n_iter: int
    seed: int
    known: dict[tuple[bytes, int], dict[float, np.ndarray]] = field(default_factory=dict)

    def __call__(self, setting: tuple[float, int]) -> np.ndarray:
        """Remove, one at a time, the tight groups that stay the same from k to k + 1 clusters; return their labels."""
        (looseness, first) = setting
        labels = np.full(len(self.points), -1)
        start = first
        while len(genes := np.flatnonzero(labels < 0)) >= MIN_GENES:
            upwards = range(start, first + _K_RANGE + 1)
            downwards = range(start - 1, 1, -1)
            for k in (k for k in (*upwards, *downwards) if (k + 1) * _LEAST_PER_CENTRE <= len(genes)):
                overlap, group = _most_stable(*(self.tight_groups(genes, each)[looseness] for each in (k, k + 1)))
                if overlap >= _STABLE_OVERLAP:
                    labels[genes[group]] = labels.max() + 1
                    start = max(start - 1, _LEAST_K)
                    break
            else:
                break
        return labels

    def tight_groups(self, genes: np.ndarray, k: int) -> dict[float, np.ndarray]:
        """Return the tight groups among `genes` for each looseness."""
        key = genes.tobytes(), k
        if key not in self.known:
            rng = iteration_rng(self.seed, zlib.crc32(key[0]), k)  # the same whichever search comes first
            self.known[key] = tight_groups(
                count_partings(self.points[genes], k, self.same, self.n_iter, rng), self.n_iter
            )
        return self.known[key]


def _most_stable(before: np.ndarray, after: np.ndarray) -> tuple[float, np.ndarray]:
    """Return the best Jaccard overlap of two groups, and the later of them; of equals, the largest."""
    if not len(before) or not len(after):
        return 0.0, np.empty(0, bool)
    sizes = after.sum(axis=1)
    shared = before.astype(float) @ after.T
    overlap = (shared / (before.sum(axis=1)[:, None] + sizes - shared)).max(axis=0)
    best = np.lexsort((-sizes, -overlap))[0]
    return float(overlap[best]), after[best]


def _consensus_groups(similarity: np.ndarray, genes: np.ndarray, consensus: float, min_size: int) -> list[np.ndarray]:
    """Go down the genes' tree, and accept a node when each member's mean similarity within it reaches `consensus`."""
    from scipy.cluster.hierarchy import leaves_list, linkage
    from scipy.spatial.distance import squareform

    if len(genes) < min_size:
        return []
    tree = linkage(1 - squareform(similarity[np.ix_(genes, genes)]), "average")
    genes, sizes = genes[leaves_list(tree)], np.r_[np.ones(len(genes)), tree[:, 3]].astype(int)
    running = np.pad(similarity[np.ix_(genes, genes)].cumsum(axis=1), ((0, 0), (1, 0)))
    groups = []
    nodes = [(len(sizes) - 1, 0)]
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
