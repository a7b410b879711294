"""The cells in the order that the solver wants, and blocks of genes in that order."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TypeVar

import numpy as np

from .._compute.jit import kernel
from .._compute.runner import run
from .._matrix import Matrix, blocks
from .solver import PIECE_CELLS
from .trajectory import Assignment, Frame

Result = TypeVar("Result")

_BLOCK_ENTRIES = 2**22
_BLOCK_GENES = 64
_RANK_TOLERANCE = 1e-7  # a curve with a smaller root mean square over the cells is rounding error


@dataclass(frozen=True)
class Observations:
    """Cells x genes `counts`, with log `offsets` for each cell or each entry, and perhaps a weight for each entry."""

    counts: Matrix
    offsets: Matrix
    weights: Matrix | None = None


@dataclass(frozen=True)
class Block:
    """Genes x cells, in a design's order. `weights` and `offsets` may have one row for all genes."""

    counts: np.ndarray
    weights: np.ndarray
    offsets: np.ndarray

    def __getitem__(self, genes: np.ndarray | slice) -> Block:
        weights, offsets = (
            rows if len(rows) < len(self.counts) else rows[genes] for rows in (self.weights, self.offsets)
        )
        return Block(self.counts[genes], weights, offsets)


@dataclass(frozen=True)
class Design:
    """The `cells` that take part, sorted by smoother and time, with their `covariates` (one row each)."""

    frame: Frame
    cells: np.ndarray
    smoother: np.ndarray
    time: np.ndarray
    covariates: np.ndarray

    @classmethod
    def of(cls, frame: Frame, assignment: Assignment, condition: np.ndarray, covariates: np.ndarray) -> Design:
        """Sort the cells that have a lineage."""
        smoother = assignment.lineage * frame.extents.shape[1] + condition
        cells = assignment.cells
        cells = cells[np.lexsort((assignment.time[cells], smoother[cells]))]
        return cls(frame, cells, smoother[cells], assignment.time[cells], np.ascontiguousarray(covariates[cells].T))

    @cached_property
    def runs(self) -> dict[int, slice]:
        """Where the cells of each smoother that has any lie."""
        smoothers, starts, sizes = np.unique(self.smoother, return_index=True, return_counts=True)
        return {int(m): slice(start, start + size) for m, start, size in zip(smoothers, starts, sizes, strict=True)}

    @cached_property
    def pieces(self) -> tuple[np.ndarray, np.ndarray]:
        """Runs of cells on one cubic (start, stop, index in `runs`, interval), and each cell's position on it."""
        interval, position = self.frame.spline.locate(self.time)
        smoother = np.searchsorted(list(self.runs), self.smoother)
        bounds = np.r_[0, 1 + np.flatnonzero(np.diff(smoother) | np.diff(interval)), len(position)]
        starts = np.concatenate([np.arange(bounds[i], bounds[i + 1], PIECE_CELLS) for i in range(len(bounds) - 1)])
        return np.column_stack([starts, np.r_[starts[1:], len(position)], smoother[starts], interval[starts]]), position

    @cached_property
    def shapes(self) -> dict[int, np.ndarray]:
        """For each smoother, an orthonormal basis (one row each) of its curves on its cells, without the constant."""
        shapes = {}
        for smoother, cells in self.runs.items():
            basis = self.frame.spline.basis(self.time[cells])
            vectors, values, _ = np.linalg.svd(basis - basis.mean(axis=0), full_matrices=False)
            shapes[smoother] = np.ascontiguousarray(vectors[:, values > _RANK_TOLERANCE * np.sqrt(len(basis))].T)
        return shapes

    def take(self, data: Observations, genes: np.ndarray) -> Block:
        """Return a dense block of increasing `genes`."""
        weights = np.ones((1, len(self.cells))) if data.weights is None else _gather(data.weights, self.cells, genes)
        offsets = data.offsets[self.cells][None] if data.offsets.ndim == 1 else _gather(data.offsets, self.cells, genes)
        return Block(_gather(data.counts, self.cells, genes), weights, offsets)


def map_blocks(
    task: Callable[[Design, Block], Result],
    data: Observations,
    designs: Sequence[Design],
    fold: np.ndarray,
    *,
    n_jobs: int | None,
    description: str,
) -> Iterator[tuple[np.ndarray, Result]]:
    """Yield blocks of genes with the result of `task`. A gene's `fold` is the index of its design; -1 skips it."""
    items = []
    for index, design in enumerate(designs):
        genes = np.flatnonzero(fold == index)
        width = len(design.cells) * (1 + len(design.covariates) // 4)
        items += [(index, genes[part]) for part in blocks(len(genes), max(width, _BLOCK_ENTRIES // _BLOCK_GENES))]
    results = run(partial(_apply, task, data, designs), items, n_jobs=n_jobs, description=description)
    for (_, genes), result in zip(items, results, strict=True):
        yield genes, result


def _apply(
    task: Callable[[Design, Block], Result], data: Observations, designs: Sequence[Design], item: tuple[int, np.ndarray]
) -> Result:
    design = designs[item[0]]
    return task(design, design.take(data, item[1]))


def _gather(matrix: Matrix, cells: np.ndarray, genes: np.ndarray) -> np.ndarray:
    out = np.zeros((len(genes), len(cells)))
    if isinstance(matrix, np.ndarray):
        _gather_dense(matrix, cells, genes, out)
    else:
        row_of_gene = np.full(genes[-1] + 1, -1)
        row_of_gene[genes] = np.arange(len(genes))
        _gather_sparse(matrix.indptr, matrix.indices, matrix.data, cells, genes[0], row_of_gene, out)
    return out


@kernel
def _gather_dense(matrix: np.ndarray, cells: np.ndarray, genes: np.ndarray, out: np.ndarray) -> None:
    for start in range(0, len(cells), 16):
        for row in range(len(genes)):
            for column in range(start, min(start + 16, len(cells))):
                out[row, column] = matrix[cells[column], genes[row]]


@kernel
def _gather_sparse(
    indptr: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
    cells: np.ndarray,
    first: int,
    row_of_gene: np.ndarray,
    out: np.ndarray,
) -> None:
    """Read the genes straight from the rows, so that the matrix is never copied into columns."""
    for column in range(len(cells)):
        entry = np.int64(indptr[cells[column]])
        stop = np.int64(indptr[cells[column] + 1])
        high = stop
        while entry < high:
            middle = (entry + high) // 2
            entry, high = (middle + 1, high) if indices[middle] < first else (entry, middle)
        while entry < stop and indices[entry] < len(row_of_gene):
            if row_of_gene[indices[entry]] >= 0:
                out[row_of_gene[indices[entry]], column] = values[entry]
            entry += 1
