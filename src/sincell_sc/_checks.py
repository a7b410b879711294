"""Checks of arguments and limits, and the wording of their messages."""

import inspect
import math
import warnings
from collections.abc import Collection, Iterable
from itertools import islice
from numbers import Integral, Real
from typing import Any

import numpy as np

RNGLike = int | np.random.Generator | np.random.SeedSequence | None

#: Most cells for a method that holds the distance of every pair.
MAX_PAIRWISE_CELLS = 20_000


def listing(names: Iterable[Any], most: int = 10) -> str:
    """Return the first `most` of `names`, quoted, for a message."""
    shown = [repr(name.item() if isinstance(name, np.generic) else name) for name in islice(names, most + 1)]
    return ", ".join(shown[:most] + ["..."] * (len(shown) > most))


def check_choice(name: str, value: Any, choices: Collection[Any]) -> None:
    """Refuse a `value` that is not among `choices`."""
    if value not in list(choices):
        raise ValueError(f"{name}={value!r} is unknown. Choose one of {listing(choices, 30)}.")


def check_count(name: str, value: Any, least: int = 1, most: int | None = None) -> int:
    """Return `value` as an int, if it is a whole number from `least` to `most`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= (most or math.inf):
        bounds = f"of at least {least}" if most is None else f"from {least} to {most:,}"
        raise ValueError(f"{name}={value!r} is out of range. Pass a whole number {bounds}.")
    return int(value)


def check_number(name: str, value: Any, low: float = 0, high: float = math.inf, *, above: bool = False) -> float:
    """Return `value` as a float, if it is finite and from `low` (or `above` it) to `high`."""
    number = float(value) if isinstance(value, Real) and not isinstance(value, bool) else math.nan
    if not math.isfinite(number) or not low <= number <= high or (above and number == low):
        bounds = f"{'above' if above else 'of at least'} {low:g}" + (
            f" and at most {high:g}" if high < math.inf else ""
        )
        raise ValueError(f"{name}={value!r} is out of range. Pass a number {bounds}.")
    return number


def check_pairwise(what: str, n_cells: int, alternative: str, limit: int = MAX_PAIRWISE_CELLS) -> None:
    """Refuse a method that needs an n x n matrix on more than `limit` cells."""
    if n_cells > limit:
        raise ValueError(
            f"{what} needs every pair of cells, which takes {8e-9 * n_cells**2:,.1f} GB of memory or more for "
            f"{n_cells:,} cells. The limit is {limit:,} cells. {alternative}"
        )


def resolve_seed(rng: RNGLike) -> int:
    """Return the integer that a result records and that all its random streams derive from."""
    if isinstance(rng, np.random.Generator | np.random.SeedSequence | None):
        return int(np.random.default_rng(rng).integers(2**63))
    return check_count("rng", rng, least=0)


def warn(message: str) -> None:
    """Issue a `UserWarning` that points at the user's own call."""
    frame = inspect.currentframe()
    level = 1
    while frame is not None and frame.f_globals.get("__name__", "").startswith(f"{__package__}."):
        frame = frame.f_back
        level = level + 1
    warnings.warn(message, UserWarning, stacklevel=level)
