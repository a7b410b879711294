"""The number of threads that BLAS uses, which is one setting for the whole process."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import scipy.linalg  # noqa: F401  Loads SciPy's own BLAS, so that `_thread_pools` finds it.
from threadpoolctl import OpenBLASController, ThreadpoolController

_blas_lock = threading.Lock()
_blas_limits: list[Any] = []  # one entry for each run under way; the first knows the original thread count


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS at one thread, so that workers do not compete and their number does not change the rounding."""
    with _changing_limits():
        _blas_limits.append(None if _blas_limits else _thread_pools().limit(limits=1, user_api="blas"))
    try:
        yield
    finally:
        with _changing_limits():
            if (limit := _blas_limits.pop()) is not None:
                limit.restore_original_limits()


@contextmanager
def _changing_limits() -> Iterator[None]:
    """Let this thread change the limit. From 3.8, threadpoolctl ignores all but the first thread that did."""
    release = getattr(OpenBLASController, "clear_controlling_thread", lambda: None)
    with _blas_lock:
        release()
        try:
            yield
        finally:
            release()


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()
