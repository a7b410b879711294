"""The one numba decorator."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import numba
from numba.extending import intrinsic

from .kernel_cache import KernelCache


def kernel(
    function: Callable[..., Any] | None = None, /, *, inner: bool = False, allocates: bool = False, **options: Any
) -> Any:
    """Compile a serial function that releases the GIL, and cache it on disk.

    Two things that take long to compile are left out where they are not needed. An `inner` kernel has no entry from
    Python: only kernels may call it. One that does not say that it `allocates` counts no references to arrays, and
    numba refuses to compile it if it makes one.

    A kernel that others call needs `forceinline` if it has, or calls one with, `fastmath`. Otherwise the process that
    compiles it runs the original, later ones run the caller's reoptimised copy, and the two round differently.
    """
    if function is None:
        return partial(kernel, inner=inner, allocates=allocates, **options)
    options |= {"no_cfunc_wrapper": True, "no_cpython_wrapper": inner, "_nrt": allocates}
    compiled = numba.njit(nogil=True, error_model="numpy", **options)(function)
    with suppress(RuntimeError):  # no folder is writable
        compiled._cache = KernelCache(function)
    if compiled is not function:  # as it is under NUMBA_DISABLE_JIT
        compiled.compile = _collector_paused()(compiled.compile)
    return compiled


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Compiling makes so many objects that Python would search the whole process for garbage again and again."""
    was_enabled = gc.isenabled()
    if was_enabled:  # else another thread could enable it in between, and this one would leave it off
        gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@intrinsic
def keep_loops_plain(_: Any) -> Any:
    """Tell the compiler not to unroll or vectorise the loops of the kernel that calls this.

    Short loops and those that branch gain nothing from either, and their copies take most of the time to compile.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.function.attributes.add("optsize")
        builder.function.attributes.add("noinline")  # or its loops would become the caller's
        return context.get_dummy_value()

    return numba.void(), generate
