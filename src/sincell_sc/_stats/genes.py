"""Blocks of genes, cut from a matrix that is stored by cell without a transposed copy of the whole."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import sparse

from .._compute.jit import kernel
from .._compute.runner import run
from .._matrix import Matrix, blocks, by_cell
from .columns import Columns, stack

_BLOCK_ENTRIES = 2**24  # cells x genes, zeros included
_FEWEST_GENES = 16
_MOST_GENES = 1024


def gene_blocks(n_genes: int, n_cells: int, passes: int = 1) -> list[slice]:
    """Return blocks on which that many passes take under a second."""
    return blocks(n_genes, 1, min(max(_BLOCK_ENTRIES // (n_cells * passes), _FEWEST_GENES), _MOST_GENES))


def cut(values: Matrix, cells: np.ndarray, genes: slice) -> sparse.csc_array:
    """Return `values[cells, genes]`, stored by gene. The indices of a sparse matrix must be sorted."""
    if isinstance(values, np.ndarray):
        values = by_cell(values[cells, genes])
        cells = np.arange(len(cells))
        genes = slice(0, genes.stop - genes.start)
    bounds = np.empty((len(cells), 2), np.uint64)
    counts = np.zeros(genes.stop - genes.start + 1, np.int32)
    _find_block(values.indptr, values.indices, cells, genes.start, genes.stop, values.shape[1], bounds, counts)
    indptr = np.cumsum(counts, dtype=np.int32)
    rows = np.empty(indptr[-1], np.int32)
    data = np.empty(indptr[-1])
    _fill_block(values.indices, values.data, genes.start, bounds, indptr.astype(np.uint32), rows, data)
    return sparse.csc_array((data, rows, indptr), (len(cells), len(counts) - 1))


def map_genes(
    task: Callable[[sparse.csc_array], Columns],
    values: Matrix,
    cells: np.ndarray | None = None,
    *,
    passes: int = 1,
    n_jobs: int | None,
    description: str = "Testing genes",
) -> Columns:
    """Return `task` of every block of genes in some or all `cells`, joined. A task may overwrite its block."""
    cells = np.arange(values.shape[0]) if cells is None else cells
    parts = gene_blocks(values.shape[1], len(cells), passes)
    return stack(list(run(partial(_on_block, task, values, cells), parts, n_jobs=n_jobs, description=description)), 0)


def _on_block(task: Callable[[sparse.csc_array], Columns], values: Matrix, cells: np.ndarray, genes: slice) -> Columns:
    return task(cut(values, cells, genes))


@kernel
def _find_block(
    indptr: np.ndarray,
    genes: np.ndarray,
    cells: np.ndarray,
    first: int,
    stop: int,
    n_genes: int,
    bounds: np.ndarray,
    counts: np.ndarray,
) -> None:
    for row in range(len(cells)):
        begin = np.int64(indptr[cells[row]])
        end = np.int64(indptr[cells[row] + 1])
        entry = begin + (end - begin) * first // n_genes  # a walk from this guess misses the cache less than bisection
        while entry > begin and genes[entry - 1] >= first:
            entry -= 1
        while entry < end and genes[entry] < first:
            entry += 1
        bounds[row, 0] = entry
        while entry < end and genes[np.uint64(entry)] < stop:
            counts[np.uint64(genes[np.uint64(entry)] - first + 1)] += 1
            entry += 1
        bounds[row, 1] = entry


@kernel
def _fill_block(
    genes: np.ndarray,
    values: np.ndarray,
    first: int,
    bounds: np.ndarray,
    free: np.ndarray,
    rows: np.ndarray,
    data: np.ndarray,
) -> None:
    for row in range(len(bounds)):
        for entry in range(bounds[row, 0], bounds[row, 1]):
            gene = np.uint64(genes[entry] - first)
            place = free[gene]
            rows[place] = row
            data[place] = values[entry]
            free[gene] += 1
