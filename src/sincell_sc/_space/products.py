"""Products of the cells x genes matrix: with loadings, with scores, and with itself.

A sparse matrix meets its dense partner a panel of 32 columns at a time, several times faster than in SciPy.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._compute.jit import kernel
from .._compute.lanes import WIDE, empty_lanes, load, load_wide, store
from .._compute.runner import in_threads, progress
from .._matrix import BLOCK_ENTRIES, SPARSE_SHARE, Matrix, blocks, dense, row_blocks, take_columns

_FEWEST_COLUMNS = 4  # fewer are not worth a panel
_PANEL_CELLS = 256  # a panel of so many cells stays in the cache, and a byte numbers them
_PARTS_AT_ONCE = 4


class _ByGene(NamedTuple):
    """Entries sorted by gene within each run of `_PANEL_CELLS` cells: `starts` is runs x genes."""

    starts: np.ndarray
    cells: np.ndarray
    values: np.ndarray


def product(matrix: Matrix, loadings: np.ndarray) -> np.ndarray:
    """Return `matrix @ loadings`."""
    if isinstance(matrix, np.ndarray) or loadings.shape[1] < _FEWEST_COLUMNS:
        return matrix @ loadings
    scores = np.empty((matrix.shape[0], loadings.shape[1]))
    parts = blocks(loadings.shape[1], 1, WIDE)
    panels = [_panel(loadings[:, columns]) for columns in parts]

    def fill(cells: slice) -> None:
        for columns, panel in zip(parts, panels, strict=True):
            found = _panel(np.empty((cells.stop - cells.start, 0)))
            _add_products(matrix.indptr[cells.start :], matrix.indices, matrix.data, panel, found)
            scores[cells, columns] = _columns(found, columns)

    in_threads(fill, row_blocks(matrix))
    return scores


def transposed_product(matrix: Matrix, scores: np.ndarray) -> np.ndarray:
    """Return `matrix.T @ scores`."""
    if isinstance(matrix, np.ndarray) or scores.shape[1] < _FEWEST_COLUMNS:
        return matrix.T @ scores

    def part(cells: slice) -> np.ndarray:
        rows = _panel(scores[cells], wide=False)
        total = _panel(np.zeros((matrix.shape[1], scores.shape[1])), wide=False)
        _add_to_columns(matrix.indptr[cells.start :], matrix.indices, matrix.data, rows, total)
        return _columns(total, slice(0, scores.shape[1]))

    return np.sum(in_threads(part, row_blocks(matrix)), axis=0)


def scatter(matrix: Matrix, genes: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """Return the cross-products of the columns `genes` about their `mean`."""
    n_cells = matrix.shape[0]
    total = np.zeros((len(genes), len(genes)))
    if isinstance(matrix, np.ndarray) or matrix.nnz > SPARSE_SHARE * n_cells * matrix.shape[1]:
        for cells in blocks(n_cells, len(genes)):
            values = dense(take_columns(matrix[cells], genes))
            values -= mean
            total += values.T @ values
        return total

    # A gene's entries are read once for each panel before it, so the densest genes go first.
    order = np.argsort(-np.bincount(matrix.indices[:BLOCK_ENTRIES], minlength=matrix.shape[1])[genes])
    rank = np.full(matrix.shape[1], len(genes))
    rank[genes[order]] = np.arange(len(genes))
    parts = row_blocks(matrix)
    panels = blocks(len(genes), 1, WIDE)
    for some in progress(blocks(len(parts), 1, _PARTS_AT_ONCE), "Covariance"):
        in_threads(partial(_add_panel, in_threads(partial(_by_gene, matrix, rank), parts[some]), total), panels)
    for rows in panels:
        total[rows, rows.stop :] = total[rows.stop :, rows].T
    back = rank[genes]
    centred = np.empty_like(total)
    for rows in panels:
        centred[rows] = total[back[rows]].take(back, axis=1) - np.outer(n_cells * mean[rows], mean)
    return centred


def _by_gene(matrix: sparse.csr_array, rank: np.ndarray, cells: slice) -> _ByGene:
    indptr = matrix.indptr[cells.start : cells.stop + 1]
    starts = np.zeros((-(-(len(indptr) - 1) // _PANEL_CELLS), rank.max() + 3), np.int64)
    found = _ByGene(starts, np.empty(indptr[-1] - indptr[0], np.uint8), np.empty(indptr[-1] - indptr[0]))
    _sort_by_gene(indptr, matrix.indices, matrix.data, rank, *found)
    return found


def _add_panel(parts: list[_ByGene], total: np.ndarray, genes: slice) -> None:
    """Add the products of a panel of `genes` with themselves and with all later ones."""
    panel = empty_lanes(_PANEL_CELLS, 1, wide=True)
    found = _panel(np.empty((len(total) - genes.start, 0)))
    for part in parts:
        _add_cross_products(*part, genes.start, genes.stop, panel, found)
    total[genes.start :, genes] += _columns(found, genes)


def _panel(values: np.ndarray, wide: bool = True) -> np.ndarray:
    """Return the rows of `values` as one wide vector, or as narrow ones, filled up with zeros."""
    panel = empty_lanes(len(values), 1 if wide else -(-values.shape[1] // 8), wide=wide)
    flat = panel.reshape(len(values), -1)
    flat[:, : values.shape[1]] = values
    flat[:, values.shape[1] :] = 0
    return panel


def _columns(panel: np.ndarray, columns: slice) -> np.ndarray:
    return panel.reshape(len(panel), -1)[:, : columns.stop - columns.start]


@kernel
def _sort_by_gene(
    indptr: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
    rank: np.ndarray,
    starts: np.ndarray,
    cells: np.ndarray,
    sorted_values: np.ndarray,
) -> None:
    for run in range(len(starts)):
        own = starts[run]
        rows = indptr[run * _PANEL_CELLS : (run + 1) * _PANEL_CELLS + 1]
        own[0] = own[1] = rows[0] - indptr[0]
        for entry in range(rows[0], rows[-1]):
            own[rank[indices[entry]] + 2] += 1
        for gene in range(2, len(own)):
            own[gene] += own[gene - 1]
        for cell in range(len(rows) - 1):
            for entry in range(rows[cell], rows[cell + 1]):
                after = rank[indices[entry]] + 1
                cells[own[after]] = cell
                sorted_values[own[after]] = values[entry]
                own[after] += 1


@kernel
def _add_cross_products(
    starts: np.ndarray,
    cells: np.ndarray,
    values: np.ndarray,
    first: int,
    stop: int,
    panel: np.ndarray,
    found: np.ndarray,
) -> None:
    for run in range(len(starts)):
        panel.fill(0.0)
        for column in range(stop - first):
            for entry in range(starts[run, first + column], starts[run, first + column + 1]):
                panel[cells[entry], 0, column] = values[entry]
        _add_products(starts[run, first:], cells, values, panel, found)


@kernel(inline="always")
def _add_products(
    starts: np.ndarray, indices: np.ndarray, values: np.ndarray, panel: np.ndarray, found: np.ndarray
) -> None:
    """Add sparse rows times `panel` to the rows of `found`."""
    for row in range(len(found)):
        sums = load_wide(found, row, 0)
        for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            sums = sums + values[entry] * load_wide(panel, indices[entry], 0)
        store(found, row, 0, sums)


@kernel
def _add_to_columns(
    starts: np.ndarray, indices: np.ndarray, values: np.ndarray, rows: np.ndarray, total: np.ndarray
) -> None:
    """Add the transpose of sparse rows times `rows` to `total`."""
    for row in range(len(rows)):
        for part in range(rows.shape[1]):
            scores = load(rows, row, part)
            for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
                index = indices[entry]
                store(total, index, part, load(total, index, part) + values[entry] * scores)
