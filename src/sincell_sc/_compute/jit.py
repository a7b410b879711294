"""The one numba decorator."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numba


def kernel(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Compile a serial function that releases the GIL, and cache it on disk.

    The cache does not notice an edit in another file, so kernels that call each other share a file.

    A kernel that others call needs `forceinline` if it has, or calls one with, `fastmath`. Otherwise the process that
    compiles it runs the original, later ones run the caller's reoptimised copy, and the two round differently.
    """
    if function is None:
        return partial(kernel, **options)
    jit = partial(numba.njit, nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)
    try:
        return jit(cache=True)(function)
    except RuntimeError:  # no folder is writable
        return jit()(function)
