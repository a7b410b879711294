"""The options that all `pl` functions share with scanpy's."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import wraps
from typing import TYPE_CHECKING, Any

import numpy as np

from .._checks import check_choice, check_count
from .colors import CHOICES, read_choices
from .style import CELLS_SIZE

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# name: (annotation, default, documentation)
_FOR_ALL = {
    "palette": (
        "str | Sequence[str] | Mapping[str, str] | None",
        None,
        "The colours of groups: the name of a colour map, a list of colours, or a dict from groups to colours.",
    ),
    "show": ("bool | None", None, "`True` shows the figure and returns nothing, as in scanpy."),
}
_FOR_CELLS = {
    "vmin": ("float | str | None", None, 'The low end of the colour scale: a number, or a percentile such as `"p1"`.'),
    "vmax": ("float | str | None", None, "The high end. By default the scale leaves out a few cells that lie far out."),
    "ncols": ("int", 3, "The number of panels in a row. A list as `color` gives a panel each, and a list of axes."),
}


def figure(draw: Callable[..., Any]) -> Callable[..., Any]:
    """Make a `pl` function of `draw`, by adding the shared options to its signature and its docstring.

    All get `palette`, which reaches `draw` through `colors.palette`, `colors.named_colors` and `cells.group_colors`,
    and `show`. One that has `color` and `cmap` also gets `vmin`, `vmax` and `ncols`, and is called once for each entry
    of a list of colours. A call that fails leaves no figure open.
    """
    signature = inspect.signature(draw)
    of_cells = {"color", "cmap"} <= set(signature.parameters)
    added = (_FOR_CELLS if of_cells else {}) | _FOR_ALL

    @wraps(draw)
    def plot(*args: Any, **options: Any) -> Any:
        from matplotlib import pyplot as plt

        shared = {name: options.pop(name, default) for name, (_, default, _) in added.items()}
        check_choice("show", shared["show"], (None, True, False))
        open_before = set(plt.get_fignums())
        token = CHOICES.set(read_choices(shared["palette"], shared.get("vmin"), shared.get("vmax")))
        try:
            if of_cells and not isinstance(options.get("color"), str | None):
                drawn = _draw_panels(draw, args, options, check_count("ncols", shared["ncols"]))
            else:
                drawn = draw(*args, **options)
        except Exception:
            for number in set(plt.get_fignums()) - open_before:
                plt.close(number)
            raise
        finally:
            CHOICES.reset(token)
        if not shared["show"]:
            return drawn
        plt.show()
        return None

    own = [
        each.replace(annotation="str | Sequence[str] | None") if of_cells and name == "color" else each
        for name, each in signature.parameters.items()
    ]
    new = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)
        for name, (annotation, default, _) in added.items()
    ]
    plot.__signature__ = signature.replace(parameters=[*own, *new])  # type: ignore[attr-defined]
    entries = "".join(f"\n{name}\n    {text}" for name, (_, _, text) in added.items())
    plot.__doc__ = inspect.cleandoc(draw.__doc__ or "").replace("\n\nReturns\n", f"{entries}\n\nReturns\n", 1)
    return plot


def _draw_panels(draw: Callable[..., Any], args: tuple, options: dict[str, Any], n_columns: int) -> Axes | list[Axes]:
    colors = list(options["color"]) if np.iterable(options["color"]) else []
    if not colors or not all(isinstance(color, str | None) for color in colors):
        raise ValueError(f"color={options['color']!r} is neither a gene or column of `obs`, nor a list of them.")
    if options.get("ax") is not None:
        panels = list(np.ravel(options["ax"]))
        if len(panels) != len(colors):
            raise ValueError(f"`color` has {len(colors)} entries and `ax` {len(panels)}. Pass axes for each, or none.")
    else:
        panels = [None] if len(colors) == 1 else _new_panels(len(colors), n_columns, options.get("projection") == "3d")
    drawn = [draw(*args, **options | {"color": color, "ax": ax}) for color, ax in zip(colors, panels, strict=True)]
    return drawn if len(drawn) > 1 else drawn[0]


def _new_panels(n_panels: int, n_columns: int, in_3d: bool) -> list[Axes]:
    from matplotlib import pyplot as plt

    n_columns = min(n_columns, n_panels)
    n_rows = -(-n_panels // n_columns)
    sheet = plt.figure(figsize=(CELLS_SIZE[0] * n_columns, CELLS_SIZE[1] * n_rows), layout="constrained")
    grid = sheet.add_gridspec(n_rows, n_columns)
    return [sheet.add_subplot(grid[panel], projection="3d" if in_3d else None) for panel in range(n_panels)]
