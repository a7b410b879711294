"""The one numba decorator."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numba

from .kernel_cache import KernelCache


def kernel(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Compile a serial function that releases the GIL, and cache it on disk.

    A kernel that others call needs `forceinline` if it has, or calls one with, `fastmath`. Otherwise the process that
    compiles it runs the original, later ones run the caller's reoptimised copy, and the two round differently.
    """
    if function is None:
        return partial(kernel, **options)
    compiled = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)(function)
    with suppress(RuntimeError):  # no folder is writable
        compiled._cache = KernelCache(function)
    return compiled
