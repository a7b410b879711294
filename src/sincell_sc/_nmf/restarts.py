"""Restarts of the factorisation for each K, with refits on half of the data in the spare lanes."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from .._compute.lanes import LANES
from .._compute.runner import iteration_rng
from .._matrix import Matrix
from .batches import run_batches
from .entries import N_FOLDS, Entries
from .solver import Batch, Stopping

#: Lanes of a batch that see all the data; the others see half.
RUNS_PER_BATCH = 10

# A pilot fit finds the factors on a quarter of the cells, if that is at least the first number; at most the second.
_PILOT_CELLS = 2_000, 5_000
_PILOT_SLACK = 4  # times the tolerance: in large data the shares creep on long after the divergence has settled
_START_STREAM, _PILOT_STREAM = 1000, 1  # a start's stream is `_START_STREAM + k`


@dataclass(frozen=True)
class Restarts:
    """The labels of some fits (cells x fits), and the factors of the one with the lowest divergence."""

    labels: np.ndarray
    half_labels: np.ndarray  # of fits that saw half of each cell's genes and half of each gene's cells
    usage: np.ndarray
    loadings: np.ndarray
    divergence: float
    n_iter: int
    converged: bool


def restarts(
    matrix: Matrix, ks: Sequence[int], n_runs: int, stopping: Stopping, seed: int, n_jobs: int | None
) -> Iterator[Restarts]:
    """Yield the restarts of each K. They depend on the seed and on K, and not on the other values in `ks`."""
    entries = Entries.of(matrix)
    pilot = None
    if (n_sampled := min(matrix.shape[0] // 4, _PILOT_CELLS[1])) >= _PILOT_CELLS[0]:
        cells = iteration_rng(seed, 0, _PILOT_STREAM).choice(matrix.shape[0], n_sampled, replace=False)
        pilot = Entries.of(matrix[np.sort(cells)])
        stopping = replace(stopping, tolerance=_PILOT_SLACK * stopping.tolerance)
    sizes = np.diff([*range(0, n_runs, RUNS_PER_BATCH), n_runs]).tolist()
    plan = {k: sizes if k > 1 else [1] for k in ks}  # one factor has one optimum
    items = [(k, number, size) for k in ks for number, size in enumerate(plan[k])]
    task = partial(_fit_batch, entries, pilot, stopping, seed)
    parts: list[Restarts] = []
    for (k, _, _), part in zip(items, run_batches(task, items, entries, max(ks), n_jobs, "Factorising"), strict=True):
        parts.append(part)
        if len(parts) == len(plan[k]):
            yield _merge(parts)
            parts = []


def _fit_batch(
    entries: Entries,
    pilot: Entries | None,
    stopping: Stopping,
    seed: int,
    item: tuple[int, int, int],
    cancelled: Callable[[], bool],
) -> Restarts:
    k, number, size = item
    rng = iteration_rng(seed, number, _START_STREAM + k)
    whole = slice(size)
    seen = rng.random((N_FOLDS, LANES)).argsort(axis=0) < N_FOLDS // 2
    seen[:, whole] = True
    batch = Batch.random(pilot or entries, seen, k, rng)
    converged = batch.converge(stopping, whole, cancelled)
    if pilot is not None:
        batch = batch.extended(entries, seen, rng)
        converged = batch.converge(replace(stopping, min_iter=0), whole, cancelled)
    divergence = batch.divergences()[0][whole]
    best = int(divergence.argmin())
    labels = batch.usage().argmax(axis=1).astype(np.int8)
    lowest = max(float(divergence[best]), 0)
    return Restarts(labels[:, whole], labels[:, size:], *batch.factors(best), lowest, batch.n_steps, converged)


def _merge(parts: list[Restarts]) -> Restarts:
    return replace(
        min(parts, key=lambda part: part.divergence),
        labels=np.hstack([part.labels for part in parts]),
        half_labels=np.hstack([part.half_labels for part in parts]),
        converged=all(part.converged for part in parts),
    )
