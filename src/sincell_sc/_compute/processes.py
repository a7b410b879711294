"""Helper processes for a run that is long, whose data are small, and in whose threads the GIL keeps cores idle."""

import gc
import multiprocessing
import os
import pickle
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Future
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import joblib
import numpy as np

_BUSY = 0.96  # the share of their cores that threads must use to keep a run
_START_SECONDS = 0.4  # what a new process takes to import and to load its kernels
_JUDGED_SECONDS = 0.12  # the clock of the processor is coarse
_MOST_BYTES = 2**27  # each process gets a copy
_SPARE_SECONDS = 1.0  # for which helpers wait for the next run; joblib's wait for minutes, and delay a process's exit
_AHEAD = 3  # chunks sent to each helper, since the caller hands out more only between two of its own
_SERIAL = {"OPENBLAS_NUM_THREADS": "1"}  # or its threads spin while the helper starts

_spare: dict[tuple[int, object], Any] = {}  # idle pools, by their size; whoever pops one owns it


class Helpers(ExitStack):
    """Times the threads of a run, and starts processes for all workers but one if those would be faster.

    The caller works on while they start, and does without any that fails.
    """

    def __init__(self, work: Callable[[Any, Any], Any], job: Any, n_items: int, n_workers: int) -> None:
        super().__init__()
        self._work = work
        self._job = job
        self._n_left = n_items
        self._n_workers = n_workers
        self._n_done = 0
        self._started = np.zeros(3)
        self._undecided = 1 < n_workers <= joblib.cpu_count()
        self.greeting: Future[None] | None = None  # done once a helper has loaded the job

    def chunk_done(self, n_items: int) -> None:
        """Judge after each round of chunks, leaving out the first: it may have compiled."""
        self._n_done, self._n_left = self._n_done + 1, self._n_left - n_items
        if self._n_done % self._n_workers or not self._undecided:
            return
        now = np.array([time.perf_counter(), os.times().user, -self._n_left])  # waiting for the GIL is system time
        if self._n_done == self._n_workers:
            self._started = now
            return
        wall, cpu, n_timed = now - self._started
        idle = (_BUSY * self._n_workers * wall - cpu) * (self._n_left - self._n_workers * n_items) / n_timed
        cost = (self._n_workers - 1) * _START_SECONDS / (8 if _spare else 1)
        if wall > _JUDGED_SECONDS and idle > cost:
            self._undecided = False
            if _may_start_processes() and (packed := _pack(self._job)):
                with suppress(OSError, BrokenExecutor):
                    self._start(packed)

    def share(self, waiting: deque[Any]) -> Iterator[Any]:
        """Yield the result of each chunk in order, from the helpers and from this thread."""
        begun: deque[tuple[Any, Future[Any]]] = deque()
        while waiting or begun:
            with suppress(BrokenExecutor):
                for _ in range(self._n_wanted(len(waiting), sum(not outcome.done() for _, outcome in begun))):
                    begun.append((waiting[0], self._submit(_call, self._work, self._path, waiting[0])))
                    waiting.popleft()
            if waiting:
                own: Future[Any] = Future()
                own.set_result(self._work(self._job, waiting[0]))
                begun.append((waiting.popleft(), own))
            while begun and (begun[0][1].done() or not waiting):
                chunk, outcome = begun.popleft()
                lost = isinstance(outcome.exception(), BrokenExecutor)
                yield self._work(self._job, chunk) if lost else outcome.result()

    def _n_wanted(self, n_waiting: int, n_sent: int) -> int:
        """Return how many more chunks the helpers should get, so that all workers end together."""
        if self.greeting is None or not self.greeting.done() or self.greeting.exception():
            return 0
        return round((self._n_workers - 1) * min(_AHEAD, (n_waiting + n_sent) / self._n_workers)) - n_sent

    def _start(self, packed: bytes) -> None:
        folder = self.enter_context(TemporaryDirectory(ignore_cleanup_errors=True))
        self._path = Path(folder) / "job"  # a pipe would serve one helper at a time
        self._path.write_bytes(packed)
        self._submit = self.enter_context(_pool(self._n_workers - 1)).submit
        self.greeting = self._submit(_greet, self._path)


@contextmanager
def _pool(n_helpers: int) -> Iterator[Any]:
    """Lend the processes that the last run left, or new ones: a call is often several runs."""
    from joblib.externals.loky import ProcessPoolExecutor

    pool = next(filter(None, (_spare.pop(key, None) for key in list(_spare) if key[0] == n_helpers)), None)
    pool = pool or ProcessPoolExecutor(n_helpers, initializer=_prepare, env=_SERIAL)
    try:
        yield pool
    except BaseException:
        pool.shutdown(kill_workers=True)
        raise
    _spare[key := (n_helpers, object())] = pool
    timer = threading.Timer(_SPARE_SECONDS, _end, [key])
    timer.daemon = True
    timer.start()


def _end(key: tuple[int, object]) -> None:
    if pool := _spare.pop(key, None):
        pool.shutdown(kill_workers=True)


def _prepare() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C
    gc.set_threshold(50_000)  # imports make many objects and no garbage


@lru_cache(maxsize=1)
def _load(path: Path) -> Any:
    return pickle.loads(path.read_bytes())


def _greet(path: Path) -> None:
    _load(path)


def _call(work: Callable[[Any, Any], Any], path: Path, chunk: Any) -> Any:
    return work(_load(path), chunk)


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
