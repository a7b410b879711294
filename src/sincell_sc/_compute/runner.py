"""The runner that owns all parallelism: resampling tests, restarts and per-gene fits."""

import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial, wraps
from numbers import Integral
from typing import Any, ParamSpec, TypeVar

import joblib
import numpy as np
from tqdm import tqdm

from .blas import serial_blas
from .dask import Pickled, upload

Item = TypeVar("Item")
Result = TypeVar("Result")
Options = ParamSpec("Options")

#: Most iterations of one resampling test.
MAX_ITERATIONS = 1_000_000

_CHUNKS_PER_WORKER = 32  # enough for the workers to end together, and for the progress bar to move
_abandoned: set[object] = set()


def iteration_rng(seed: int, iteration: int, stream: int = 0) -> np.random.Generator:
    """Return the generator of one iteration. Two tests that share a `seed` take different `stream` numbers."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(stream, iteration)))


def resample(
    data: Any,
    *,
    perturb: Callable[[Any, np.random.Generator], Any],
    fit: Callable[[Any, np.random.Generator], Any],
    compare: Callable[[Any, Any], Result],
    reference: Any,
    n_iter: int,
    seed: int,
    stream: int = 0,
    n_jobs: int | None = None,
    description: str | None = None,
) -> Iterator[Result]:
    """Yield `compare(reference, fit(perturb(data, rng), rng))` for each iteration, in order."""
    task = partial(_replay, data, perturb, fit, compare, reference)
    return repeat(task, n_iter, seed=seed, stream=stream, n_jobs=n_jobs, description=description)


def repeat(
    task: Callable[[np.random.Generator], Result],
    n_iter: int,
    *,
    seed: int,
    stream: int = 0,
    n_jobs: int | None = None,
    description: str | None = None,
) -> Iterator[Result]:
    """Yield `task(rng)` for each iteration, in order; `rng` depends on the seed and the iteration alone."""
    return run(partial(_seeded, task, seed, stream), range(n_iter), n_jobs=n_jobs, description=description)


def run(
    task: Callable[[Item], Result],
    items: Sequence[Item],
    *,
    n_jobs: int | None = None,
    description: str | None = None,
) -> Iterator[Result]:
    """Yield `task(item)` for each item, in order, from threads or from the active joblib backend.

    `task` carries the data: it must pickle, and must return its result rather than write to shared arrays. One
    item should take under a second, or call `in_threads`, so that Ctrl-C is prompt. A run started by a task is serial.
    With a `description`, a run that lasts over a second shows a progress bar.
    """
    if _worker.job:
        yield from _unless_abandoned(task, items)
        return
    n_workers = count_workers(n_jobs)
    client = getattr(joblib.parallel.get_active_backend()[0], "client", None)
    chunks = _cut(items, n_workers)
    job = _Job(task, object())
    n_workers = max(1, min(n_workers, len(chunks)))
    spread = _on_joblib if client is None else partial(_on_dask, client)
    with serial_blas(), progress(items, description) as bar:
        try:
            for results in spread(job, chunks, n_workers):
                bar.update(len(results))
                yield from results
        except BaseException:
            _abandoned.add(job.token)  # threads cannot be killed, so they look here between items
            raise


def in_threads(
    task: Callable[[Item], Result], items: Sequence[Item], *, n_jobs: int | None = None, description: str | None = None
) -> list[Result]:
    """Return what `run` yields, always from this machine's threads: `task` may write to shared arrays.

    This is for the parts of one fit, which are too short for a cluster and for joblib's polling.
    """
    if _worker.job:
        return list(_unless_abandoned(task, items))
    job = _Job(task, object())
    results = []
    n_workers = min(count_workers(n_jobs), joblib.cpu_count(), len(items)) if len(items) > 1 else 1
    with serial_blas(), progress(items, description) as bar, ThreadPoolExecutor(n_workers) as pool:
        for found in (pool.map if n_workers > 1 else map)(partial(_run_chunk, job), ([item] for item in items)):
            bar.update()
            results += found
    return results


def interruptible(step: Callable[..., Result], *arguments: Any) -> Result:
    """Return `step(*arguments)`, a long call that releases the GIL. Ctrl-C leaves it to end unheeded in its thread."""
    pool = ThreadPoolExecutor(1)
    outcome = pool.submit(step, *arguments)
    pool.shutdown(wait=False)
    while not outcome.done():
        wait([outcome], timeout=0.1)  # a wait with no end misses Ctrl-C on Windows
    return outcome.result()


def progress(items: Sequence[Any], description: str | None) -> tqdm:
    """Return a bar over `items` that appears after a second; never without a `description`, nor inside a task."""
    hidden = not description or _worker.job
    shown = {"disable": True} if hidden else {"desc": description}  # leaves TQDM_DISABLE its say
    return tqdm(items, delay=1, leave=False, file=sys.stderr, **shown)


def count_workers(n_jobs: int | None) -> int:
    """Return the number of workers: `n_jobs`, else what `joblib.parallel_config` set, else all cores."""
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise ValueError(f"n_jobs={n_jobs!r} is out of range. Pass a number of workers, or None for all cores.")
    return int(joblib.effective_n_jobs(n_jobs or joblib.parallel.get_active_backend()[1] or -1))


def within_n_jobs(function: Callable[Options, Result]) -> Callable[Options, Result]:
    """Make the `n_jobs` of a public function the default of all that it calls, such as its reading and its PCA."""

    @wraps(function)
    def call(*arguments: Options.args, **options: Options.kwargs) -> Result:
        n_jobs: Any = options.get("n_jobs")
        with nullcontext() if n_jobs is None else joblib.parallel_config(n_jobs=count_workers(n_jobs)):
            return function(*arguments, **options)

    return call


@dataclass(frozen=True, eq=False)
class _Job:
    task: Callable[[Any], Any]
    token: object


class _Worker(threading.local):
    job: _Job | None = None  # the one that this thread is working on


class _Abandoned(BaseException):
    """Ends a task, however deep in it, whose caller has left."""


_worker = _Worker()


def _cut(items: Sequence[Item], n_workers: int) -> list[Sequence[Item]]:
    size = max(1, len(items) // (n_workers * _CHUNKS_PER_WORKER))
    return [items[start : start + size] for start in range(0, len(items), size)]


def _on_joblib(job: _Job, chunks: list[Sequence[Any]], n_workers: int) -> Iterator[list[Any]]:
    return _parallel(n_workers)(joblib.delayed(_run_chunk)(job, chunk) for chunk in chunks)


def _on_dask(client: Any, job: _Job, chunks: list[Sequence[Any]], n_workers: int) -> Iterator[list[Any]]:
    uploaded = upload(job, client)
    return _parallel(n_workers)(joblib.delayed(_run_pickled)(uploaded, Pickled(chunk)) for chunk in chunks)


def _parallel(n_workers: int) -> joblib.Parallel:
    return joblib.Parallel(n_workers, prefer="threads", batch_size=1, return_as="generator")


def _run_chunk(job: _Job, items: Sequence[Any]) -> list[Any]:
    _worker.job = job
    try:
        with serial_blas():
            return list(_unless_abandoned(job.task, items))
    except _Abandoned:
        return []
    finally:
        _worker.job = None


def _unless_abandoned(task: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    for item in items:
        if _worker.job and _worker.job.token in _abandoned:
            raise _Abandoned
        yield task(item)


def _run_pickled(job: Pickled, items: Pickled) -> list[Any]:
    return _run_chunk(job.content, items.content)


def _seeded(task: Callable[[np.random.Generator], Result], seed: int, stream: int, iteration: int) -> Result:
    return task(iteration_rng(seed, iteration, stream))


def _replay(data: Any, perturb: Any, fit: Any, compare: Any, reference: Any, rng: np.random.Generator) -> Any:
    return compare(reference, fit(perturb(data, rng), rng))
