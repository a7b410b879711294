"""Processes for a run that is long, whose data are small, and in whose threads the GIL keeps cores idle."""

import multiprocessing
import os
import pickle
import signal
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import joblib
import numpy as np

_MARGIN = 1.1  # by which processes must promise to be faster
_START_SECONDS = 1.5  # what new processes take to import and to load their kernels
_JUDGED_SECONDS = 0.2  # the clock of the processor is coarse
_MOST_BYTES = 2**27  # each process gets a copy

_received: list[Any] = []  # in a worker process, its job


class Watch:
    """Times the threads of a run. `packed` is its job, once the chunks that are left should go to processes."""

    def __init__(self, job: Any, n_chunks: int, n_workers: int) -> None:
        self.packed: bytes | None = None
        self._job, self._n_chunks, self._n_workers, self._n_done = job, n_chunks, n_workers, 0
        self._started, self._undecided = np.zeros(2), 1 < n_workers <= joblib.cpu_count()

    def chunk_done(self) -> None:
        """Judge after each round of chunks, leaving out the first: it may have compiled."""
        self._n_done += 1
        n_rounds, partly = divmod(self._n_done, self._n_workers)
        if partly or not self._undecided:
            return
        clocks = np.array([time.perf_counter(), os.times().user])  # threads that wait for the GIL spend system time
        if n_rounds == 1:
            self._started = clocks
            return
        spent, n_left = clocks - self._started, self._n_chunks / self._n_workers - n_rounds - 2  # two are sent ahead
        wall, cpu = spent * n_left / (n_rounds - 1)
        if spent[0] > _JUDGED_SECONDS and _MARGIN * cpu / self._n_workers + _START_SECONDS < wall:
            self._undecided, self.packed = False, _pack(self._job) if _may_start_processes() else None


def in_processes(
    call: Callable[[Any, Any], Any], packed: bytes, chunks: Iterable[Any], n_workers: int
) -> Iterator[Any]:
    """Yield `call(job, chunk)` for each chunk. joblib's own pool would outlive the run, and delay its caller's exit."""
    from joblib.externals.loky import ProcessPoolExecutor

    pool = ProcessPoolExecutor(n_workers, initializer=_receive, initargs=(packed,))
    try:
        for outcome in [pool.submit(_call, call, chunk) for chunk in chunks]:
            yield outcome.result()
    finally:
        pool.shutdown(kill_workers=True)


def _receive(packed: bytes) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C
    _received.append(pickle.loads(packed))


def _call(call: Callable[[Any, Any], Any], chunk: Any) -> Any:
    return call(_received[0], chunk)


def _may_start_processes() -> bool:
    """Say whether the user has left the choice of a backend to us."""
    backends = {type(joblib.parallel.get_active_backend(prefer=each)[0]) for each in ("threads", "processes")}
    return len(backends) == 2 and not multiprocessing.current_process().daemon


def _pack(job: Any) -> bytes | None:
    """Return None for a job that is too large, which is found out without a copy."""
    buffers: list[pickle.PickleBuffer] = []
    try:
        size = len(pickle.dumps(job, 5, buffer_callback=buffers.append)) + sum(each.raw().nbytes for each in buffers)
    except (pickle.PicklingError, AttributeError):  # a closure, which only dask's pickler can send
        return None
    return pickle.dumps(job, 4) if size <= _MOST_BYTES else None
