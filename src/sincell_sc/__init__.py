"""Cell-state hierarchies that can be trusted: a scanpy plugin."""

from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from . import datasets, get, io, pl, pp, report, tl

__version__ = "0.1.0"
__all__ = ["datasets", "get", "io", "pl", "pp", "report", "tl"]


def __getattr__(name: str) -> ModuleType:
    # On first use, so that `import sincell_sc` loads neither numba nor anndata.
    if name in __all__:
        return import_module(f".{name}", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
