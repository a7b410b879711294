"""The colours of groups and the range of a colour scale, as the figure in progress was asked to have them."""

from __future__ import annotations

import re
import warnings
from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from matplotlib.colors import Colormap

Palette = str | Sequence[Any] | Mapping[Any, Any]
Limit = float | str

# Okabe and Ito's colours, which stay distinct for colour-blind readers, without black.
_FEW_COLORS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#7B4F9D", "#C9B900")
_MOST_QUALITATIVE = 20  # matplotlib's maps of distinct colours have at most this many; the others are gradients
_OUTLIER_SHARE = 0.02  # at each end: more cells than this are a population, and keep their part of the scale
_OUTLIER_REACH = 0.5  # of the range of the others: further out, a value would cost them a third of the colours


@dataclass(frozen=True)
class Choices:
    """What the user chose for the colours of a figure."""

    palette: Colormap | list[str] | dict[str, str] | None = None
    vmin: Limit | None = None
    vmax: Limit | None = None


#: Set by `options.figure` for the length of one call.
CHOICES: ContextVar[Choices] = ContextVar("choices", default=Choices())  # noqa: B039  (it is frozen)


def read_choices(palette: Any, vmin: Limit | None, vmax: Limit | None) -> Choices:
    """Check the user's options."""
    for name, limit in {"vmin": vmin, "vmax": vmax}.items():
        percentile = isinstance(limit, str) and re.fullmatch(r"p(100|\d{1,2}(\.\d+)?)", limit)
        if not (limit is None or percentile or (isinstance(limit, Real) and np.isfinite(float(limit)))):
            raise ValueError(f'{name}={limit!r} is neither a number nor a percentile such as "p99".')
    if isinstance(vmin, Real) and isinstance(vmax, Real) and vmin >= vmax:
        raise ValueError(f"vmin={vmin!r} must be below vmax={vmax!r}.")
    return Choices(None if palette is None else _read_palette(palette), vmin, vmax)


def _read_palette(given: Any) -> Colormap | list[str] | dict[str, str]:
    from matplotlib import colormaps
    from matplotlib.colors import Colormap, to_hex

    if isinstance(given, Colormap):
        return given
    if isinstance(given, str) and given in colormaps:
        return colormaps[given]
    try:
        if isinstance(given, Mapping):
            return {str(name): to_hex(color, keep_alpha=True) for name, color in given.items()}
        listed = given.by_key()["color"] if hasattr(given, "by_key") else [given] if isinstance(given, str) else given
        if colors := [to_hex(color, keep_alpha=True) for color in listed]:
            return colors
    except (ValueError, TypeError, KeyError):
        pass
    raise ValueError(
        f"palette={given!r} is not understood. Pass the name of a matplotlib colour map, a list of colours, "
        "or a dict from groups to colours."
    )


def palette(n_colors: int) -> list[str]:
    """Return distinct colours, or the user's. Where the groups have names, use `named_colors`."""
    from matplotlib import colormaps
    from matplotlib.colors import to_hex

    chosen = CHOICES.get().palette
    if chosen is None or isinstance(chosen, dict):
        if n_colors <= len(_FEW_COLORS):
            return list(_FEW_COLORS[:n_colors])
        if n_colors <= _MOST_QUALITATIVE:
            return [to_hex(colormaps["tab20"](index)) for index in [*range(0, 20, 2), *range(1, 20, 2)][:n_colors]]
        return [to_hex(color) for color in colormaps["turbo"](np.arange(n_colors) * 0.381966 % 1)]
    if not isinstance(chosen, list):
        places = np.arange(chosen.N) if chosen.N <= _MOST_QUALITATIVE else np.linspace(0, 1, n_colors)
        chosen = [to_hex(color) for color in chosen(places)]
    if len(chosen) < n_colors:
        warnings.warn(f"`palette` has {len(chosen)} colours for {n_colors} groups, so some share one.", stacklevel=2)
    return [chosen[index % len(chosen)] for index in range(n_colors)]


def named_colors(names: Sequence[Any], usual: Sequence[str] | None = None) -> list[str]:
    """Return a colour for each name: from the user's palette, else the `usual` one, else a distinct one."""
    chosen = CHOICES.get().palette
    if chosen is not None and not isinstance(chosen, dict):
        return palette(len(names))
    colors = palette(len(names)) if usual is None else usual
    return [(chosen or {}).get(str(name), color) for name, color in zip(names, colors, strict=True)]


def color_range(values: np.ndarray) -> tuple[float, float]:
    """Return the ends of a colour scale: the user's, else the range of `values` without a few that lie far out."""
    values = values[np.isfinite(values)]
    if not len(values):
        return 0.0, 1.0
    choices = CHOICES.get()
    low, high = _without_outliers(values)
    low, high = _limit(choices.vmin, values, low), _limit(choices.vmax, values, high)
    return (min(low, high), high) if choices.vmin is None else (low, max(low, high))


def _without_outliers(values: np.ndarray) -> tuple[float, float]:
    # Zeros do not count, or the few cells that express a gene would be its outliers.
    ordered = np.sort(values[values != 0])
    n_out = int(np.ceil(_OUTLIER_SHARE * len(ordered)))
    body = np.append(ordered[n_out : len(ordered) - n_out], values[values == 0][:1])
    if len(body) > 1 and (reach := _OUTLIER_REACH * np.ptp(body)):
        values = values[(values >= body.min() - reach) & (values <= body.max() + reach)]
    return float(values.min()), float(values.max())


def _limit(given: Limit | None, values: np.ndarray, default: float) -> float:
    if isinstance(given, str):
        return float(np.percentile(values, float(given[1:])))
    return default if given is None else float(given)
