"""In-silico replicates of cells, and the perturbation that swaps cells for them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import sparse

from .._compute.jit import kernel
from .._compute.runner import iteration_rng, run
from .._graph import Graph, distances_from
from .._matrix import Matrix, append_rows, blocks, dense, stored_values
from .._space import Expression
from .replicates_noise import Noise
from .support import Draw

#: Most values (replicates x genes) in one matrix of replicates.
MAX_REPLICATE_VALUES = 10**9

_BLOCK_ENTRIES = 2**18
_TASK_ENTRIES = 2**22
_BYTES_PER_ENTRY = 12
_WORKERS_BYTES = 10**9


@dataclass(frozen=True)
class Replacement:
    """Swap `size` cells, each for a replicate of a cell at most `order` edges from it in `graph`; None for any cell."""

    noise: Noise
    size: int
    graph: Graph
    order: int | None

    @classmethod
    def within(cls, noise: Noise, size: int, graph: Graph, order: int | None) -> Replacement:
        """Spare the search for neighbours if `order` is sure to reach every cell."""
        if order:
            steps = distances_from(replace(graph, lengths=np.ones_like(graph.lengths)), np.zeros(1, np.int64))
            order = None if order >= 2 * steps.max() else order
        return cls(noise, size, graph, order)

    def __call__(self, data: Expression, rng: np.random.Generator) -> Draw:
        """Draw the cells, their donors and the noise."""
        return Draw(data.with_matrix(self.rows(data.matrix, np.arange(data.n_cells), rng)))

    def rows(self, matrix: Matrix, cells: np.ndarray, rng: np.random.Generator) -> Matrix:
        """Return the rows `cells`, with their share of the swaps."""
        swapped = rng.permutation(len(cells))[: round(self.size * len(cells) / matrix.shape[0])]
        sources = cells.copy()
        noisy = np.zeros(len(cells), bool)
        sources[swapped] = self.donors(cells[swapped], rng)
        noisy[swapped] = True
        return _copy_rows(matrix, sources, noisy, self.noise, rng)

    def donors(self, cells: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return for each of `cells` a uniform draw from its neighbourhood, which includes itself."""
        if self.order == 0:
            return cells
        n_cells = self.graph.n_nodes
        chance = rng.random(len(cells))
        donors = (chance * n_cells).astype(np.int64)
        if self.order is not None:
            queue = np.empty(n_cells, np.int64)
            seen_by = np.full(n_cells, -1)
            _draw_nearby(self.graph.indptr, self.graph.indices, self.order, cells, chance, queue, seen_by, donors)
        return donors

    def most_workers(self, matrix: Matrix) -> int:
        """Return how many perturbed copies of `matrix` fit into 1 GB; sparse rows fill up with noise."""
        n_entries = min(len(stored_values(matrix)) + self.size * matrix.shape[1], matrix.shape[0] * matrix.shape[1])
        return max(1, _WORKERS_BYTES // (_BYTES_PER_ENTRY * n_entries))


def check_replicate_size(n_replicates: int, n_genes: int, argument: str) -> None:
    """Refuse more replicates than `MAX_REPLICATE_VALUES` allows; `argument` set their number."""
    if n_replicates * n_genes > MAX_REPLICATE_VALUES:
        raise ValueError(
            f"{n_replicates:,} replicates of {n_genes:,} genes take about {8e-9 * n_replicates * n_genes:,.0f} GB of "
            f"memory; the limit is {MAX_REPLICATE_VALUES:,} values. Lower `{argument}`, or use highly variable genes."
        )


def draw_replicates(matrix: Matrix, sources: np.ndarray, noise: Noise, *, seed: int, n_jobs: int | None) -> Matrix:
    """Return one replicate of each of the cells `sources`, in the form that `matrix` has."""
    task = partial(_draw_part, matrix, sources, noise, seed)
    parts = list(
        run(task, blocks(len(sources), matrix.shape[1], _TASK_ENTRIES), n_jobs=n_jobs, description="Replicates")
    )
    return np.concatenate(parts) if isinstance(matrix, np.ndarray) else sparse.vstack(parts, format="csr")


def _draw_part(matrix: Matrix, sources: np.ndarray, noise: Noise, seed: int, part: slice) -> Matrix:
    return _copy_rows(matrix, sources[part], np.ones(len(sources[part]), bool), noise, iteration_rng(seed, part.start))


def _copy_rows(
    matrix: Matrix, sources: np.ndarray, noisy: np.ndarray, noise: Noise, rng: np.random.Generator
) -> Matrix:
    """Return the rows `sources`, with noise where `noisy`. Dense and sparse input get the same random numbers."""
    shape = len(sources), matrix.shape[1]
    parts = blocks(*shape, _BLOCK_ENTRIES)

    def block(rows: slice) -> np.ndarray:
        values = dense(matrix[sources[rows]])
        values[noisy[rows]] = noise(values[noisy[rows]], rng)
        return values

    if isinstance(matrix, np.ndarray):
        copied = np.empty(shape)
        for rows in parts:
            copied[rows] = block(rows)
        return copied

    # Room for the worst case: pages that are never written take no memory.
    room = int(np.where(noisy, shape[1], np.diff(matrix.indptr)[sources]).sum()) + 1
    index_type = np.int32 if room < 2**31 else np.int64
    indptr = np.zeros(shape[0] + 1, index_type)
    indices = np.empty(room, index_type)
    values = np.empty(room)
    for rows in parts:
        append_rows(block(rows), indptr[rows.start :], indices, values)
    return sparse.csr_array((values[: indptr[-1]], indices[: indptr[-1]], indptr), shape)


@kernel
def _draw_nearby(
    indptr: np.ndarray,
    indices: np.ndarray,
    order: int,
    cells: np.ndarray,
    chance: np.ndarray,
    queue: np.ndarray,
    seen_by: np.ndarray,
    donors: np.ndarray,
) -> None:
    """Search `order` edges around each cell. One that reaches all cells keeps the donor that it has."""
    for turn in range(len(cells)):
        queue[0] = cells[turn]
        seen_by[cells[turn]] = turn
        n_expanded = 0
        n_found = 1
        for _ in range(order):
            frontier = range(n_expanded, n_found)
            n_expanded = n_found
            for position in frontier:
                for entry in range(indptr[queue[position]], indptr[queue[position] + 1]):
                    if seen_by[indices[entry]] != turn:
                        queue[n_found] = indices[entry]
                        seen_by[indices[entry]] = turn
                        n_found += 1
        if n_found < len(queue):
            donors[turn] = queue[int(chance[turn] * n_found)]
