"""The curves of a trajectory over its cells, with their ends, their direction and a key."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from .._graph.tracing import is_astray, resampled
from .style import INK, MUTED, WEAK

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: How lines and marks look, under the words that explain them in a key.
STYLES: dict[str, dict[str, Any]] = {
    "root": {"marker": "*", "markersize": 15, "color": INK, "markeredgecolor": "white", "linestyle": ""},
    "supported": {"color": INK, "linewidth": 1.8},
    "uncertain": {"color": "#777777", "linewidth": 1.8},
    "not supported": {"color": WEAK, "linewidth": 1.2, "linestyle": (0, (3, 2)), "zorder": 3.1},
    "dropped": {"color": MUTED, "linewidth": 1.2, "linestyle": "-.", "zorder": 3.1},
    "crosses a gap": {"color": INK, "linewidth": 1.8, "linestyle": (0, (1, 1.2))},
    "no cells here": {"color": MUTED, "linewidth": 0.7},
}

_STEPS = 120  # along a curve, at least
_KEY_COLUMNS = 4


def draw_curve(ax: Axes, line: np.ndarray, style: dict[str, Any], cells: np.ndarray | None = None) -> bool:
    """Draw a curve; faintly where it must cross space that the `cells` leave empty. Say whether it does."""
    from matplotlib.patheffects import withStroke

    line = resampled(line, np.linspace(0, 1, max(_STEPS, 2 * len(line))))
    astray = np.zeros(len(line), bool) if cells is None else is_astray(line, cells)
    if astray.any():
        bridges = np.convolve(astray, np.ones(3), "same") > 0
        ax.plot(*np.where(bridges[:, None], line, np.nan).T, **STYLES["no cells here"], zorder=3)
    halo = [withStroke(linewidth=style["linewidth"] + 1.2, foreground="white", alpha=0.7)]
    ax.plot(*np.where(astray[:, None], np.nan, line).T, **{"zorder": 3.2} | style, path_effects=halo)
    return bool(astray.any())


def draw_direction(ax: Axes, line: np.ndarray, color: str = INK) -> None:
    """Put an arrowhead on a line in the plane, pointing to its end."""
    from matplotlib.patches import FancyArrowPatch

    tail, head = resampled(line, np.array([0.56, 0.6]))
    look = {"facecolor": color, "edgecolor": "white", "linewidth": 0.5, "mutation_scale": 19, "zorder": 4}
    ax.add_artist(
        FancyArrowPatch(tail, head, arrowstyle="-|>,head_length=0.55,head_width=0.19", shrinkA=0, shrinkB=0, **look)
    )


def draw_ends(ax: Axes, points: np.ndarray, marker: str = "o") -> None:
    """Mark tips and forks."""
    ax.plot(*points.T, marker, color="white", markeredgecolor=INK, markersize=5.5, zorder=4)


def draw_roots(ax: Axes, points: np.ndarray) -> None:
    """Mark where time starts."""
    ax.plot(*points.T, **STYLES["root"], zorder=4.5)


def explain_curves(ax: Axes, used: set[str], note: str | None) -> None:
    """Add a key under the axes for the `STYLES` that were `used`, with a note on the labels."""
    from matplotlib.legend import Legend
    from matplotlib.lines import Line2D
    from matplotlib.transforms import ScaledTranslation

    names = [name for name in STYLES if name in used]
    if not names:
        return
    drop = 0 if not ax.axison else 0.45 if len(ax.get_xticks()) else 0.22  # inches
    key = Legend(
        ax,
        [Line2D([], [], **STYLES[name]) for name in names],
        names,
        title=note,
        loc="upper left",
        bbox_to_anchor=(0, 0),
        bbox_transform=ax.transAxes + ScaledTranslation(0, -drop, ax.figure.dpi_scale_trans),
        ncols=min(len(names), _KEY_COLUMNS - (len(names) > _KEY_COLUMNS)),
        frameon=False,
        fontsize="x-small",
        title_fontsize="x-small",
        alignment="left",
        borderaxespad=0,
        columnspacing=1,
        handletextpad=0.5,
        markerscale=0.8,
    )
    ax.add_artist(key).set_clip_on(False)


def past_the_end(line: np.ndarray) -> np.ndarray:
    """Return the direction in which a line runs out."""
    return line[-1] - resampled(line, np.array([0.75]))[0]
