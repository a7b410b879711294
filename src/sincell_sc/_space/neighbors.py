"""Exact nearest neighbours: in a k-d tree, in rows of a distance matrix, or behind single-precision bounds.

All searches rank by (distance, index) and pass over the cells in the query's own group.
"""

from typing import NamedTuple

import numpy as np

from .._compute.jit import kernel
from .._compute.lanes import at_most, empty_lanes, larger, load, lowest_bit, shifted, spread, square, store, where

#: Cells in a leaf: one for each bit of an integer.
LEAF = 64


class KDTree(NamedTuple):
    """A balanced tree in preorder: a node over m leaves has m // 2 of them on its left."""

    order: np.ndarray  # the cells, leaf by leaf
    leaves: np.ndarray  # leaves x (dimensions, 8 vectors) x 8 coordinates; NaN in the last leaf's spare places
    spans: np.ndarray  # each node's first leaf, and the one after its last
    boxes: np.ndarray  # nodes x (low, high) x dimensions


def build_tree(points: np.ndarray) -> KDTree:
    """Split `points` along the widest dimension until each leaf is full."""
    n_leaves = -(-len(points) // LEAF)
    n_dims = points.shape[1]
    order = np.arange(len(points))
    spans = np.empty((2 * n_leaves - 1, 2), np.int64)
    boxes = np.empty((2 * n_leaves - 1, 2, n_dims))
    spans[0] = 0, n_leaves
    _split(points, order, spans, boxes)
    packed = np.full((n_leaves * LEAF, n_dims), np.nan)
    packed[: len(points)] = points[order]
    leaves = empty_lanes(n_leaves, n_dims * 8)
    leaves.reshape(n_leaves, n_dims, LEAF)[:] = packed.reshape(n_leaves, LEAF, n_dims).transpose(0, 2, 1)
    return KDTree(order, leaves, spans, boxes)


def empty_lists(n_lists: int, k: int, dtype: type = np.float64) -> np.ndarray:
    """Return room for sorted lists of `k` cells: in each row vectors of distances, each followed by its cells."""
    return empty_lanes(n_lists, 2 * -(-k * np.dtype(dtype).itemsize // 64), dtype=dtype)


def empty_scratch() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return room for `search_tree`: for one leaf's distances, and for a stack of nodes with their bounds."""
    return empty_lanes(1, 8), np.empty(64, np.int64), np.empty(64)


def node_groups(tree: KDTree, groups: np.ndarray) -> np.ndarray:
    """Return the group of each node whose cells all share one, else -1."""
    ordered = groups[tree.order]
    changes = np.concatenate([[0], np.cumsum(ordered[1:] != ordered[:-1])])
    first = tree.spans[:, 0] * LEAF
    last = np.minimum(tree.spans[:, 1] * LEAF, len(ordered)) - 1
    return np.where(changes[first] == changes[last], ordered[first], -1)


@kernel
def _split(points: np.ndarray, order: np.ndarray, spans: np.ndarray, boxes: np.ndarray) -> None:
    for node in range(len(spans)):
        first_leaf = spans[node, 0]
        end_leaf = spans[node, 1]
        start, stop = first_leaf * LEAF, min(end_leaf * LEAF, len(order))
        low, high = boxes[node, 0], boxes[node, 1]
        for dim in range(len(low)):
            low[dim] = np.inf
            high[dim] = -np.inf
        for position in range(start, stop):
            for dim in range(len(low)):
                value = points[order[position], dim]
                low[dim] = min(low[dim], value)
                high[dim] = max(high[dim], value)
        n_left = (end_leaf - first_leaf) // 2
        if n_left:
            widest = 0
            for dim in range(len(low)):
                if high[dim] - low[dim] > high[widest] - low[widest]:
                    widest = dim
            _partition(points[:, widest], order, start, stop - 1, start + n_left * LEAF)
            spans[node + 1, 0] = first_leaf
            spans[node + 1, 1] = first_leaf + n_left
            spans[node + 2 * n_left, 0] = first_leaf + n_left
            spans[node + 2 * n_left, 1] = end_leaf


@kernel(inner=True)
def _partition(values: np.ndarray, order: np.ndarray, left: int, right: int, middle: int) -> None:
    """Reorder `order[left : right + 1]` so that no value before `middle` exceeds one after it (quickselect)."""
    while left < right:
        pivot = values[order[middle]]
        i = left
        j = right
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
    best: np.ndarray,
    index: np.ndarray,
    squared: np.ndarray,
    scratch: tuple[np.ndarray, np.ndarray, np.ndarray],
) -> int:
    """Fill `index` and `squared` (queries x k) with each query's nearest cells; return the number of leaves read.

    `best` is one of `empty_lists`. A row with too few cells ends in -1 and infinity.
    """
    order, leaves, spans, boxes = tree
    scanned, pending, bounds = scratch
    last = index.shape[1] - 1
    n_read = 0
    for query in range(len(queries)):
        group = query_groups[query]
        worst = np.inf
        pending[0] = 0
        bounds[0] = 0.0
        depth = 1
        _clear(best)
        while depth:
            depth -= 1
            node = pending[depth]
            if bounds[depth] > worst or node_group[node] == group:
                continue
            leaf = spans[node, 0]
            n_left = (spans[node, 1] - spans[node, 0]) // 2
            if n_left:
                left, right = node + 1, node + 2 * n_left
                to_left = to_right = 0.0
                for dim in range(queries.shape[1]):
                    value = queries[query, dim]
                    to_left += (value - min(max(value, boxes[left, 0, dim]), boxes[left, 1, dim])) ** 2
                    to_right += (value - min(max(value, boxes[right, 0, dim]), boxes[right, 1, dim])) ** 2
                near = 1 if to_left <= to_right else 0  # the nearer child goes on top
                pending[depth + near] = left
                bounds[depth + near] = to_left
                pending[depth + 1 - near] = right
                bounds[depth + 1 - near] = to_right
                depth += 2
                continue

            close = 0
            n_read = n_read + 1
            for part in range(0, 8, 2):
                low = high = spread(0.0)
                for dim in range(queries.shape[1]):  # differences, not dot products: duplicates come out at exactly 0
                    own = queries[query, dim]
                    low = low + square(load(leaves, leaf, 8 * dim + part) - own)
                    high = high + square(load(leaves, leaf, 8 * dim + part + 1) - own)
                store(scanned, 0, part, low)
                store(scanned, 0, part + 1, high)
                close |= (at_most(low, spread(worst)) | at_most(high, spread(worst)) << 8) << 8 * part
            n_offered = 0
            while close:
                place = lowest_bit(close)
                close = close & (close - 1)
                n_offered = n_offered + 1
                cell = order[leaf * LEAF + place]
                if groups[cell] != group:
                    _offer(best, 0, np.float64(cell), scanned[0, place >> 3, place & 7])
                if n_offered & 7 == 0 or not close:  # now and then, drop the cells that the list has overtaken
                    worst = best[0, 2 * (last >> 3), last & 7]
                    still = 0
                    for part in range(8 if close else 0):
                        still |= at_most(load(scanned, 0, part), spread(worst)) << 8 * part
                    close &= still
        _copy_out(best, index, squared, query)
    return n_read


@kernel
def search_rows(
    rows: np.ndarray,
    queries: np.ndarray,
    groups: np.ndarray,
    query_groups: np.ndarray,
    best: np.ndarray,
    index: np.ndarray,
    distance: np.ndarray,
) -> None:
    """Fill `index` and `distance` as `search_tree` does, from the distances in `rows[queries]`."""
    last = index.shape[1] - 1
    for query in range(len(queries)):
        row = rows[queries[query]]
        group = query_groups[query]
        worst = np.inf
        _clear(best)
        for cell in range(len(row)):
            if (row[cell] < worst) & (groups[cell] != group):
                _offer(best, 0, np.float64(cell), row[cell])
                worst = best[0, 2 * (last >> 3), last & 7]
        _copy_out(best, index, distance, query)


class TiledCells(NamedTuple):
    """The cells that `shortlist` searches, in tiles of 16 leaves. `scan.Scanner` describes the first three arrays."""

    rows: np.ndarray
    leaf_boxes: np.ndarray
    groups: np.ndarray
    tiles: np.ndarray  # in the order of the visits
    apart: np.ndarray  # the least squared distance from each tile to the queries


@kernel(allocates=True)
def shortlist(
    cells: TiledCells,
    queries: np.ndarray,
    lengths: np.ndarray,
    own: np.ndarray,
    size: int,
    lists: np.ndarray,
    limits: np.ndarray,
) -> None:
    """List for each query the `size` places with the lowest |x|² - 2 x q; `limits` gets the last one's value.

    Each tile is visited by four queries at a time.
    """
    rows, boxes, groups, tiles, apart = cells
    n_dims = queries.shape[1]
    found = np.empty((4, 2, 16), np.float32)
    reach = np.inf
    zero = spread(np.float32(0))
    _clear(lists)
    for tile in tiles:
        if apart[tile] > reach:
            continue
        reach = -np.inf
        for first in range(0, len(queries), 4):
            needed = 0
            for query in range(first, first + 4):
                bound = zero
                for dim in range(n_dims):
                    value = queries[query, dim]
                    gap = larger(
                        larger(load(boxes, tile, 2 * dim) - value, value - load(boxes, tile, 2 * dim + 1)), zero
                    )
                    bound = bound + gap * gap
                needed |= at_most(bound, spread(np.float32(1.001 * (limits[query] + lengths[query]))))
            needed |= needed << 16  # each leaf has two halves
            while needed:
                bit = lowest_bit(needed)
                needed &= needed - 1
                half = 32 * tile + 2 * (bit & 15) + (bit >> 4)
                a = b = c = d = load(rows, half, 2 * n_dims)
                e = f = g = h = load(rows, half, 2 * n_dims + 1)
                for dim in range(n_dims):
                    low, high = load(rows, half, 2 * dim), load(rows, half, 2 * dim + 1)
                    w = queries[first, dim]
                    x = queries[first + 1, dim]
                    y = queries[first + 2, dim]
                    z = queries[first + 3, dim]
                    a = a + w * low
                    b = b + x * low
                    c = c + y * low
                    d = d + z * low
                    e = e + w * high
                    f = f + x * high
                    g = g + y * high
                    h = h + z * high
                store(found, 0, 0, a), store(found, 1, 0, b), store(found, 2, 0, c), store(found, 3, 0, d)
                store(found, 0, 1, e), store(found, 1, 1, f), store(found, 2, 1, g), store(found, 3, 1, h)
                for turn in range(4):
                    query = first + turn
                    limit = spread(limits[query])
                    close = at_most(load(found, turn, 0), limit) | at_most(load(found, turn, 1), limit) << 16
                    while close:
                        place = lowest_bit(close)
                        close &= close - 1
                        if groups[32 * half + place] != own[query]:
                            _offer(lists, query, np.float32(32 * half + place), found[turn, place >> 4, place & 15])
                            limits[query] = lists[query, 2 * ((size - 1) >> 4), (size - 1) & 15]
            for query in range(first, first + 4):
                reach = max(reach, limits[query] + lengths[query])


@kernel
def measure_listed(
    lists: np.ndarray,
    size: int,
    order: np.ndarray,
    coordinates: np.ndarray,
    queries: np.ndarray,
    best: np.ndarray,
    index: np.ndarray,
    squared: np.ndarray,
) -> None:
    """Fill `index` and `squared` as `search_tree` does, from the cells of each query's `shortlist` alone."""
    for query in range(len(queries)):
        _clear(best)
        for place in range(size):
            position = int(lists[query, 2 * (place >> 4) + 1, place & 15])
            if position >= 0:
                cell = order[position]
                total = 0.0
                for dim in range(queries.shape[1]):
                    total += (coordinates[cell, dim] - queries[query, dim]) ** 2
                _offer(best, 0, np.float64(cell), total)
        _copy_out(best, index, squared, query)


@kernel(inner=True, forceinline=True)
def _clear(lists: np.ndarray) -> None:
    for row in range(len(lists)):
        for part in range(lists.shape[1]):
            for lane in range(lists.shape[2]):
                lists[row, part, lane] = -1.0 if part & 1 else np.inf


@kernel(inner=True, forceinline=True)
def _offer(lists: np.ndarray, row: int, cell: float, distance: float) -> None:
    """Insert a cell into a sorted list, whose last one drops out. There is no branch to mispredict."""
    new_cell = spread(cell)
    new_distance = spread(distance)
    cells_before = new_cell
    distances_before = new_distance
    follows_kept = 1
    for part in range(0, lists.shape[1], 2):
        distances = load(lists, row, part)
        cells = load(lists, row, part + 1)
        kept = at_most(distances, new_distance) & ~(at_most(new_distance, distances) & at_most(new_cell, cells))
        is_new = kept << 1 | follows_kept
        store(
            lists, row, part, where(kept, distances, where(is_new, new_distance, shifted(distances_before, distances)))
        )
        store(lists, row, part + 1, where(kept, cells, where(is_new, new_cell, shifted(cells_before, cells))))
        cells_before = cells
        distances_before = distances
        follows_kept = kept >> lists.shape[2] - 1


@kernel(inner=True, forceinline=True)
def _copy_out(best: np.ndarray, index: np.ndarray, distance: np.ndarray, query: int) -> None:
    for place in range(index.shape[1]):
        part = 2 * (place >> 3)
        lane = place & 7
        distance[query, place] = best[0, part, lane]
        index[query, place] = best[0, part + 1, lane]
