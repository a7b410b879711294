"""The non-zero entries in the order that the solver reads them, and the ways to hide some from a fit."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from .._compute.lanes import LANES
from .._matrix import Matrix, blocks

#: Entries that the solver takes at a time.
STRIDE = 4
#: Parts into which a `Mask` splits the entries.
N_FOLDS = 8


@dataclass(frozen=True)
class Entries:
    """A matrix in compressed rows, each filled up with zeros to a multiple of `STRIDE` entries.

    The longer axis forms the rows: its factor is read once in order, and the shorter one stays in the CPU's cache.
    """

    indptr: np.ndarray
    indices: np.ndarray
    values: np.ndarray  # float32, divided by `unit`
    unit: float  # the mean non-zero value
    n_columns: int
    cells_are_rows: bool

    @classmethod
    def of(cls, matrix: Matrix) -> Entries:
        """Lay out a cells x genes matrix that is not all zero."""
        cells_are_rows = matrix.shape[0] >= matrix.shape[1]
        rows = matrix if cells_are_rows else matrix.T
        if isinstance(rows, np.ndarray):
            lengths = np.count_nonzero(rows, axis=1)
            parts = blocks(*rows.shape)
        else:
            rows = rows.tocsr()
            lengths = np.diff(rows.indptr)
            parts = blocks(rows.shape[0], rows.nnz // rows.shape[0])
        unit = float(matrix.sum() / lengths.sum(dtype=np.int64))
        indptr = np.append(0, np.cumsum(lengths + -lengths % STRIDE, dtype=np.int64))
        indices = np.zeros(indptr[-1], np.uint32)
        values = np.zeros(indptr[-1], np.float32)
        for part in parts:
            block = sparse.csr_array(rows[part])
            places = np.arange(block.nnz) + np.repeat(indptr[part] - block.indptr[:-1], lengths[part])
            indices[places] = block.indices
            values[places] = block.data / unit
        return cls(indptr, indices, values, unit, rows.shape[1], cells_are_rows)

    @property
    def n_rows(self) -> int:
        """Length of the longer axis."""
        return len(self.indptr) - 1

    @property
    def shape(self) -> tuple[int, int]:
        """Numbers of cells and of genes."""
        return (self.n_rows, self.n_columns) if self.cells_are_rows else (self.n_columns, self.n_rows)


@dataclass(frozen=True)
class Mask:
    """Which entries each lane sees: entry (i, j) if `visible[row_class[i], column_class[j], lane]`.

    Rows and columns are dealt at random into classes, and an entry's fold is the sum of its two classes, modulo
    `N_FOLDS`. Every fold thus takes the same share of every cell and of every gene, and a sum over the visible zeros
    is a sum over classes: no zero is ever listed.
    """

    row_class: np.ndarray
    column_class: np.ndarray
    visible: np.ndarray

    @classmethod
    def draw(cls, entries: Entries, seen: np.ndarray, rng: np.random.Generator) -> Mask:
        """Deal the classes. `seen`, folds x lanes, says which folds a lane sees."""
        rows, columns = ((rng.permutation(n) % N_FOLDS).astype(np.uint8) for n in (entries.n_rows, entries.n_columns))
        folds = np.add.outer(np.arange(N_FOLDS), np.arange(N_FOLDS)) % N_FOLDS
        return cls(rows, columns, np.broadcast_to(seen, (N_FOLDS, LANES))[folds])
