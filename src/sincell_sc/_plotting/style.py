"""What all figures share: axes, colours, legends and the treatment of users' text."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from .colors import palette as palette

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.cm import ScalarMappable
    from matplotlib.colorbar import Colorbar

INK = "#222222"
MUTED = "#9a9a9a"
FAINT = "#d4d4d4"
WEAK = "#5c5c5c"  # lines with little support
UP, DOWN = "#D55E00", "#0072B2"

CELLS_SIZE = (5.6, 4.4)  # inches

#: More points or lines are drawn as pixels, which keeps a PDF small.
MAX_VECTOR_ITEMS = 5_000

_LONGEST_NAME = 48
_MAX_LEGEND_ENTRIES = 60


def axes(ax: Axes | None, size: tuple[float, float] = (5.2, 3.8), projection: str | None = None) -> Axes:
    """Return the user's axes, or those of a new figure, without the top and right frame."""
    if ax is None:
        from matplotlib import pyplot as plt

        _, ax = plt.subplots(figsize=size, layout="constrained", subplot_kw={"projection": projection})
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def plain(text: Any) -> str:
    """Return a user's name for something so that matplotlib does not read it as mathematics."""
    return str(text).replace("$", r"\$")


def shortened(name: str) -> str:
    """Cut the middle out of a long name: related gene sets differ at the end."""
    half = _LONGEST_NAME // 2
    return name if len(name) <= _LONGEST_NAME else f"{name[:half]}…{name[1 - half :]}"


def legend(ax: Axes, names: Sequence[Any], colors: Sequence[Any], title: str | None = None) -> None:
    """Name colours to the right of the axes, unless there are too many to read."""
    from matplotlib.lines import Line2D

    if len(names) <= _MAX_LEGEND_ENTRIES:
        drawn = ax.legend(
            [Line2D([], [], marker="o", linestyle="", color=color) for color in colors],
            [" "] * len(names),  # matplotlib would drop a name that starts with "_"
            title=None if title is None else plain(title),
            loc="center left",
            bbox_to_anchor=(1.22 if ax.name == "3d" else 1, 0.5),
            frameon=False,
            ncols=1 + (len(names) - 1) // 16,
            handletextpad=0.1,
            alignment="left",
            fontsize="small",
        )
        for text, name in zip(drawn.get_texts(), names, strict=True):
            text.set_text(plain(name))


def color_bar(ax: Axes, drawn: ScalarMappable, label: str, **place: Any) -> Colorbar:
    """Add a colour bar without a frame."""
    bar = ax.figure.colorbar(drawn, ax=ax, label=plain(label), **place)
    bar.outline.set_visible(False)
    return bar


def name_rows(ax: Axes, rows: Any, names: Sequence[str], **style: Any) -> None:
    """Make the vertical axis a list of names, without a line or ticks."""
    ax.set_yticks(rows, [plain(name) for name in names], **style)
    ax.spines["left"].set_visible(False)
    ax.tick_params(axis="y", length=0)
