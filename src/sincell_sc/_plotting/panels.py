"""Several panels in the place of one axes."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .style import axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def split(ax: Axes, n_rows: int, n_columns: int) -> list[Axes]:
    """Divide the place of `ax` into panels that share their horizontal axis. `ax` becomes the first."""
    place = ax.get_subplotspec()
    if place is None:
        left, bottom, right, top = ax.get_position().extents
        place = ax.figure.add_gridspec(1, 1, left=left, bottom=bottom, right=right, top=top)[0]
    grid = place.subgridspec(n_rows, n_columns, wspace=None if ax.figure.get_layout_engine() else 0.5)
    ax.set_subplotspec(grid[0])
    return [ax, *(axes(ax.figure.add_subplot(grid[i], sharex=ax)) for i in range(1, n_rows * n_columns))]
