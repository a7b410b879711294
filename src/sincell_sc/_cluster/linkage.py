"""Agglomerative clustering under the names that R's `hclust` gives the linkages.

SciPy's merges tied pairs in another order than R, which changes the clusters of counts and of shared neighbours.
It also copies the distances and holds the GIL, so it would block Ctrl-C and the other workers for many seconds.
"""

from typing import Literal, get_args

import numpy as np

from .._compute.jit import kernel
from .._graph import component_labels

Linkage = Literal["ward.D", "ward.D2", "single", "complete", "average", "mcquitty", "median", "centroid"]
LINKAGES: tuple[str, ...] = get_args(Linkage)

_WARD, _WARD_SQUARED, _SINGLE, _COMPLETE, _AVERAGE, _MCQUITTY, _MEDIAN, _CENTROID = range(len(LINKAGES))
_ENTRIES_AT_ONCE = 2**24  # read between two chances for Ctrl-C


def cut_linkage(condensed: np.ndarray, linkage: str, counts: list[int]) -> list[np.ndarray]:
    """Return for each k of `counts` the clusters left after the first n - k merges. `condensed` is used up."""
    n_cells = round((1 + np.sqrt(1 + 8 * len(condensed))) / 2)
    method = LINKAGES.index(linkage)
    if method == _WARD_SQUARED:
        np.square(condensed, out=condensed)
    cells = np.arange(n_cells)
    rows = cells * (2 * n_cells - cells - 3) // 2 - 1
    sizes = np.ones(n_cells)
    nearest = cells.copy()
    bounds = np.full(n_cells, -np.inf)
    merges = np.empty((n_cells - min(counts), 2), np.int64)
    n_merged = 0
    while n_merged < len(merges):
        n_merged = _merge(condensed, rows, method, sizes, nearest, bounds, merges, n_merged)
    return [component_labels(n_cells, *merges[: n_cells - k].T) for k in counts]


@kernel
def _merge(
    distances: np.ndarray,
    rows: np.ndarray,
    method: int,
    sizes: np.ndarray,
    nearest: np.ndarray,
    bounds: np.ndarray,
    merges: np.ndarray,
    n_merged: int,
) -> int:
    """Merge the nearest clusters for a while, the earliest among equals; return the number of merges so far.

    The distance of i < j is at `rows[i] + j`. `bounds[i]` is at most i's distance to any later cluster, and is renewed
    only when it is the lowest (Müllner 2011). A merged cluster takes the earlier number; the other gets the size 0.
    """
    n_cells = len(sizes)
    for _ in range(1 + _ENTRIES_AT_ONCE // n_cells):
        if n_merged == len(merges):
            break
        first = 0
        for cell in range(n_cells):
            if bounds[cell] < bounds[first]:
                first = cell
        second = nearest[first]
        gap = bounds[first]
        if second == first or not sizes[second] or distances[rows[first] + second] > gap:
            bounds[first] = np.inf
            for cell in range(first + 1, n_cells):
                if sizes[cell] and distances[rows[first] + cell] < bounds[first]:
                    nearest[first] = cell
                    bounds[first] = distances[rows[first] + cell]
            continue

        a = sizes[first]
        b = sizes[second]
        merges[n_merged, 0] = first
        merges[n_merged, 1] = second
        n_merged = n_merged + 1
        sizes[first] = a + b
        sizes[second] = 0.0
        nearest[first] = first
        bounds[first] = -np.inf
        bounds[second] = np.inf
        for cell in range(n_cells):
            if not sizes[cell] or cell == first:
                continue
            entry = rows[min(cell, first)] + max(cell, first)
            x = distances[entry]
            y = distances[rows[min(cell, second)] + max(cell, second)]
            c = sizes[cell]
            if method <= _WARD_SQUARED:  # the updates of Lance and Williams
                x = ((a + c) * x + (b + c) * y - c * gap) / (a + b + c)
            elif method <= _COMPLETE:
                x = min(x, y) if method == _SINGLE else max(x, y)
            elif method in (_AVERAGE, _CENTROID):
                x = (a * x + b * y - (a * b * gap / (a + b) if method == _CENTROID else 0.0)) / (a + b)
            else:
                x = (x + y) / 2 - (gap / 4 if method == _MEDIAN else 0.0)
            distances[entry] = x
            if cell < first and (x < bounds[cell] or (x == bounds[cell] and first < nearest[cell])):
                nearest[cell] = first
                bounds[cell] = x
    return n_merged
