"""The forks of a trajectory that is known only by its cells' weights on the lineages."""

import numpy as np

from .._stats.design import merge_rows
from .rooted import Rooted

_ON_LINEAGE = 0.5  # of its largest weight puts a cell on a lineage
_LEAST_SHARED = 0.01  # of the cells make a stretch that lineages share; fewer are cells in doubt at a fork


def tree_from_weights(names: list[str], times: np.ndarray, weights: np.ndarray) -> Rooted:
    """Return the tree of cells x lineages `weights`, with `times` in one column or in one for each lineage."""
    total = weights.sum(axis=1)
    time = (weights * np.where(weights > 0, times, 0)).sum(axis=1) / np.where(total > 0, total, np.nan)
    return Rooted.of(names, time, weights, _shared_paths(weights))


def _shared_paths(weights: np.ndarray) -> list[list[int]]:
    """Return a path of nodes for each lineage, in which lineages that share cells share their first nodes.

    The commonest sets of lineages are taken first, and one that cuts across those is passed over.
    """
    on = (weights > _ON_LINEAGE * weights.max(axis=1, keepdims=True))[weights.any(axis=1)]
    _, first, sizes = np.unique(merge_rows(on), return_index=True, return_counts=True)
    sets = [frozenset([lineage]) for lineage in range(weights.shape[1])]
    for pattern in np.argsort(-sizes, kind="stable")[: np.sum(sizes >= _LEAST_SHARED * len(on))]:
        own = frozenset(np.flatnonzero(on[first[pattern]]).tolist())
        if own not in sets and all(own < other or other < own or own.isdisjoint(other) for other in sets):
            sets.append(own)
    sets.sort(key=len, reverse=True)
    return [[node for node, own in enumerate(sets) if lineage in own] for lineage in range(weights.shape[1])]
