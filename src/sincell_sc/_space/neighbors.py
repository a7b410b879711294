"""Exact nearest neighbours: in a k-d tree, in rows of a distance matrix, or behind bounds from a matrix product.

All searches rank by (distance, index) and pass over the cells in the query's own group.
"""

from typing import NamedTuple

import numpy as np

from .._jit import kernel

#: Cells whose products with a query `search_products` goes through.
TILE = 512

_RUN = 32  # products tested at once
_LEAF = 64  # cells in a leaf; a constant, so that the scan of a leaf vectorises


class KDTree(NamedTuple):
    """A balanced tree in preorder: a node over m leaves has m // 2 of them on its left."""

    order: np.ndarray  # the cells, leaf by leaf
    leaves: np.ndarray  # leaves x dimensions x _LEAF coordinates; infinite in the last leaf's spare places
    spans: np.ndarray  # each node's first leaf, and the one after its last
    boxes: np.ndarray  # nodes x (low, high) x dimensions


def build_tree(points: np.ndarray) -> KDTree:
    """Split `points` along the widest dimension until each leaf is full."""
    n_leaves, n_dims = -(-len(points) // _LEAF), points.shape[1]
    order = np.arange(len(points))
    spans, boxes = np.empty((2 * n_leaves - 1, 2), np.int64), np.empty((2 * n_leaves - 1, 2, n_dims))
    spans[0] = 0, n_leaves
    _split(points, order, spans, boxes)
    packed = np.full((n_leaves * _LEAF, n_dims), np.inf)
    packed[: len(points)] = points[order]
    return KDTree(order, packed.reshape(n_leaves, _LEAF, n_dims).transpose(0, 2, 1).copy(), spans, boxes)


def node_groups(tree: KDTree, groups: np.ndarray) -> np.ndarray:
    """Return the group of each node whose cells all share one, else -1."""
    ordered = groups[tree.order]
    changes = np.concatenate([[0], np.cumsum(ordered[1:] != ordered[:-1])])
    first, last = tree.spans[:, 0] * _LEAF, np.minimum(tree.spans[:, 1] * _LEAF, len(ordered)) - 1
    return np.where(changes[first] == changes[last], ordered[first], -1)


@kernel
def _split(points: np.ndarray, order: np.ndarray, spans: np.ndarray, boxes: np.ndarray) -> None:
    for node in range(len(spans)):
        first_leaf, end_leaf = spans[node, 0], spans[node, 1]
        start, stop = first_leaf * _LEAF, min(end_leaf * _LEAF, len(order))
        low, high = boxes[node, 0], boxes[node, 1]
        for dim in range(len(low)):
            low[dim], high[dim] = np.inf, -np.inf
        for position in range(start, stop):
            for dim in range(len(low)):
                value = points[order[position], dim]
                low[dim], high[dim] = min(low[dim], value), max(high[dim], value)
        n_left = (end_leaf - first_leaf) // 2
        if n_left:
            widest = 0
            for dim in range(len(low)):
                if high[dim] - low[dim] > high[widest] - low[widest]:
                    widest = dim
            _partition(points[:, widest], order, start, stop - 1, start + n_left * _LEAF)
            spans[node + 1, 0], spans[node + 1, 1] = first_leaf, first_leaf + n_left
            spans[node + 2 * n_left, 0], spans[node + 2 * n_left, 1] = first_leaf + n_left, end_leaf


@kernel
def _partition(values: np.ndarray, order: np.ndarray, left: int, right: int, middle: int) -> None:
    """Reorder `order[left : right + 1]` so that no value before `middle` exceeds one after it (quickselect)."""
    while left < right:
        pivot, i, j = values[order[middle]], left, right
        while i <= j:
            while values[order[i]] < pivot:
                i += 1
            while values[order[j]] > pivot:
                j -= 1
            if i <= j:
                order[i], order[j] = order[j], order[i]
                i, j = i + 1, j - 1
        if j < middle:
            left = i
        if middle < i:
            right = j


@kernel
def search_tree(
    tree: KDTree,
    groups: np.ndarray,
    node_group: np.ndarray,
    queries: np.ndarray,
    query_groups: np.ndarray,
    index: np.ndarray,
    squared: np.ndarray,
) -> None:
    """Fill `index` and `squared` (queries x k, set to -1 and infinity) with each query's nearest cells."""
    order, leaves, spans, boxes = tree
    scanned = np.empty(_LEAF)
    pending, bounds = np.empty(64, np.int64), np.empty(64)
    last = index.shape[1] - 1
    for query in range(len(queries)):
        group, worst = query_groups[query], np.inf
        pending[0], bounds[0], depth = 0, 0.0, 1
        while depth:
            depth -= 1
            node = pending[depth]
            if bounds[depth] > worst or node_group[node] == group:
                continue
            leaf, n_left = spans[node, 0], (spans[node, 1] - spans[node, 0]) // 2
            if n_left:
                left, right = node + 1, node + 2 * n_left
                to_left = to_right = 0.0
                for dim in range(queries.shape[1]):
                    value = queries[query, dim]
                    to_left += (value - min(max(value, boxes[left, 0, dim]), boxes[left, 1, dim])) ** 2
                    to_right += (value - min(max(value, boxes[right, 0, dim]), boxes[right, 1, dim])) ** 2
                near = 1 if to_left <= to_right else 0  # the nearer child goes on top
                pending[depth + near], bounds[depth + near] = left, to_left
                pending[depth + 1 - near], bounds[depth + 1 - near] = right, to_right
                depth += 2
                continue

            for place in range(_LEAF):
                scanned[place] = 0.0
            for dim in range(queries.shape[1]):  # differences, not dot products: duplicates come out at exactly 0
                value = queries[query, dim]
                for place in range(_LEAF):
                    scanned[place] += (leaves[leaf, dim, place] - value) ** 2
            n_close = 0
            for place in range(_LEAF):
                n_close += scanned[place] <= worst
            for place in range(min(_LEAF, len(order) - leaf * _LEAF) if n_close else 0):
                if scanned[place] <= worst:
                    cell = order[leaf * _LEAF + place]
                    if groups[cell] != group:
                        _offer(index, squared, query, cell, scanned[place])
                        worst = squared[query, last]


@kernel
def search_rows(
    rows: np.ndarray,
    queries: np.ndarray,
    groups: np.ndarray,
    query_groups: np.ndarray,
    index: np.ndarray,
    distance: np.ndarray,
) -> None:
    """Fill `index` and `distance` as `search_tree` does, from the distances in `rows[queries]`."""
    for query in range(len(queries)):
        row, group, worst = rows[queries[query]], query_groups[query], np.inf
        for cell in range(len(row)):
            if (row[cell] < worst) & (groups[cell] != group):
                _offer(index, distance, query, cell, row[cell])
                worst = distance[query, -1]


@kernel
def search_products(
    products: np.ndarray,
    lengths: np.ndarray,
    factor: float,
    cells: np.ndarray,
    coordinates: np.ndarray,
    groups: np.ndarray,
    queries: np.ndarray,
    own: np.ndarray,
    index: np.ndarray,
    squared: np.ndarray,
) -> float:
    """Offer each query the cells whose bound is within its list; return the largest squared distance listed."""
    worst = 0.0
    for query in range(len(queries)):
        row, limit = products[query], np.float32(squared[query, -1] * factor - lengths[query])
        n_close = np.int32(0)
        for place in range(TILE):
            n_close = np.int32(n_close + (row[place] <= limit))
        for start in range(0, TILE if n_close else 0, _RUN):
            close = False
            for place in range(_RUN):
                close |= row[np.uint64(start + place)] <= limit
            for place in range(start, min(start + _RUN, len(cells)) if close else 0):
                if row[place] <= limit and groups[cells[place]] != own[query]:
                    total = 0.0
                    for dim in range(queries.shape[1]):
                        total += (coordinates[cells[place], dim] - queries[query, dim]) ** 2
                    if total <= squared[query, -1]:
                        _offer(index, squared, query, cells[place], total)
                        limit = np.float32(squared[query, -1] * factor - lengths[query])
        worst = max(worst, squared[query, -1])
    return worst


@kernel(inline="always")
def _offer(index: np.ndarray, distance: np.ndarray, query: int, cell: int, value: float) -> None:
    """Insert a cell into a query's sorted list, if it ranks before the last one."""
    place = index.shape[1] - 1
    if value < distance[query, place] or cell < index[query, place]:
        while place and (
            value < distance[query, place - 1]
            or (value == distance[query, place - 1] and cell < index[query, place - 1])
        ):
            index[query, place], distance[query, place] = index[query, place - 1], distance[query, place - 1]
            place -= 1
        index[query, place], distance[query, place] = cell, value
