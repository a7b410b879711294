"""A disk cache that notices a change in anything that was compiled into a kernel.

numba's own looks at the kernel's file alone, and pip leaves it behind: after an upgrade, old kernels would run.
"""

import hashlib
import inspect
import pickle
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from types import CodeType
from typing import Any

import numpy as np
from numba.core.caching import FunctionCache
from numba.core.sigutils import normalize_signature

_CONSTANTS = (int, float, complex, str, bytes, np.generic, np.ndarray, np.dtype)


class KernelCache(FunctionCache):
    """numba's cache, keyed also on the files of a kernel's callees and on the values of their constants."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        _file_digest(inspect.getfile(function))  # as imported: the file may be replaced before the first call

    def _index_key(self, sig: Any, codegen: Any) -> tuple[Any, ...]:
        packages = {name.partition(".")[0] for name in (__name__, self._py_func.__module__)}
        digest = hashlib.sha256(_DECORATOR)
        for part in _dependencies(self._py_func, packages, set()):
            digest.update(part)
        fields = tuple(getattr(argument, "fields", None) for argument in normalize_signature(sig)[0])
        return *super()._index_key(sig, codegen), digest.hexdigest(), repr(fields)  # named tuples are read by position


def _dependencies(value: Any, packages: set[str], seen: set[Any]) -> Iterator[bytes]:
    """Yield what identifies a constant, or a function or class of `packages` with all that it refers to."""
    if isinstance(value, tuple):
        yield repr((len(value), getattr(value, "_fields", None))).encode()
        for item in value:
            yield from _dependencies(item, packages, seen)
    elif isinstance(value, _CONSTANTS):
        yield pickle.dumps(value)
    elif callable(value):
        value = inspect.unwrap(value)  # the Python function of a kernel or an intrinsic
        module = getattr(value, "__module__", None) or ""
        yield f"{module}.{getattr(value, '__name__', '')}".encode()
        if module.partition(".")[0] in packages and _is_definition(value) and value not in seen:
            seen.add(value)
            yield _file_digest(inspect.getfile(value))
            if inspect.isfunction(value):
                yield from _dependencies(tuple(_referents(value, packages)), packages, seen)


def _is_definition(value: Any) -> bool:
    return inspect.isfunction(value) or inspect.isclass(value)


def _referents(function: Any, packages: set[str]) -> Iterator[Any]:
    """Yield a function's defaults, its closure, and the globals that it names, also as `module.name`."""
    yield function.__defaults__
    yield from (cell.cell_contents for cell in function.__closure__ or ())
    names = sorted(set(_names(function.__code__)))
    scopes = [function.__globals__]
    for scope in scopes:
        for value in (scope[name] for name in names if name in scope):
            if not inspect.ismodule(value):
                yield value
            elif value.__name__.partition(".")[0] in packages and all(vars(value) is not each for each in scopes):
                scopes.append(vars(value))


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


@cache
def _file_digest(path: str | Path) -> bytes:
    return hashlib.sha256(Path(path).read_bytes()).digest()


_DECORATOR = _file_digest(Path(__file__).with_name("jit.py"))  # it holds the compiler's options
