"""Support for clusters: found again in half of the cells, and set apart in the other half."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from .._cluster.overlap import best_overlaps
from .._compute.runner import repeat
from .._space import Points
from .partition import PAIRWISE_METHODS, Cells, Partitioner
from .separation import separated

#: The support from which a cluster counts as real.
SUPPORTED = 0.5

_MAX_PAIRWISE_POOL = 3000  # cells that one iteration splits, for a method that is quadratic in them
_KMEANS_STARTS = 3


@dataclass(frozen=True)
class ClusterSupport:
    """Means over the iterations, one for each cluster."""

    support: np.ndarray  # of the overlap where the match stands apart, and 0 elsewhere
    stability: np.ndarray  # of the Jaccard overlap with the best match
    separation: np.ndarray  # of whether the match stands apart


def cluster_support(
    partitioner: Partitioner,
    cells: Cells,
    index: np.ndarray,
    labelings: list[np.ndarray],
    *,
    n_iter: int,
    seed: int,
    n_jobs: int | None = None,
) -> list[ClusterSupport]:
    """Return the support of each labeling, which `partitioner` gave. `index` lists each cell's nearest others.

    Stability alone is no evidence: a long cloud is cut in the same place every time.
    """
    totals = [np.zeros((3, labels.max() + 1)) for labels in labelings]
    task = partial(_split_and_compare, partitioner, cells, index, labelings)
    for scores in repeat(task, n_iter, seed=seed, stream=1, n_jobs=n_jobs, description="Cluster support"):
        for total, score in zip(totals, scores, strict=True):
            total += score
    return [ClusterSupport(*(total / (n_iter or np.nan))) for total in totals]


def choose(supports: list[ClusterSupport]) -> int | None:
    """Return the labeling whose supported clusters most outnumber the others, or None if no cluster is supported.

    Ties go to the higher mean support, then to the earlier labeling.
    """
    merits = {
        place: (np.where(each.support >= SUPPORTED, 1, -1).sum(), round(each.support.mean(), 2))
        for place, each in enumerate(supports)
        if (each.support >= SUPPORTED).any()
    }
    return max(merits, key=merits.__getitem__, default=None)


def _split_and_compare(
    partitioner: Partitioner, cells: Cells, index: np.ndarray, labelings: list[np.ndarray], rng: np.random.Generator
) -> list[np.ndarray]:
    if partitioner.method in PAIRWISE_METHODS and len(index) > _MAX_PAIRWISE_POOL:
        pool = np.sort(rng.choice(len(index), _MAX_PAIRWISE_POOL, replace=False))
        cells = cells.take(pool)
        references = [labels[pool] for labels in labelings]
        index, _ = Points(cells.coordinates).nearest(index.shape[1])
    else:
        references = labelings
    half = np.sort(rng.choice(len(index), max(2, len(index) // 2), replace=False))
    scores = []
    found = partitioner.labels(cells.take(half), int(rng.integers(2**63)), _KMEANS_STARTS)
    for whole, reference, labels in zip(labelings, references, found, strict=True):
        overlap, match = best_overlaps(reference[half], labels, whole.max() + 1)
        partial_labels = np.full(len(index), -1)
        partial_labels[half] = labels
        apart = separated(cells.coordinates, index, partial_labels)[match] & (overlap > 0)
        apart &= whole.any()  # a single cluster has nothing to stand apart from
        scores.append(np.array([overlap * apart, overlap, apart]))
    return scores
