"""Names beside points, kept apart from each other."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .style import INK, MUTED, WEAK, plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.text import Annotation
    from matplotlib.transforms import Bbox

#: A text, its point, the direction in which to set it off, and its style.
Label = tuple[str, np.ndarray, np.ndarray, dict[str, Any]]

_PLACES = [(side * (5 + abs(rise) / 2), rise) for rise in (0, 9, -9, 18, -18, 27, -27, 38, -38) for side in (1, -1)]


def label_points(ax: Axes, points: np.ndarray, names: Sequence[str]) -> None:
    """Name each point in the nearest place that is inside the axes and covers no other name or named point.

    A point with no such place stays unnamed. Call this last, when the limits are final.
    """
    from matplotlib.patheffects import withStroke
    from matplotlib.transforms import Bbox

    ax.figure.draw_without_rendering()
    pixels = ax.transData.transform(points)
    frame = ax.get_window_extent()
    taken = [Bbox([at - 2, at + 2]) for at in pixels]
    style = {
        "va": "center",
        "fontsize": "x-small",
        "color": INK,
        "path_effects": [withStroke(linewidth=2, foreground="white")],
        "arrowprops": {"arrowstyle": "-", "color": MUTED, "linewidth": 0.5, "shrinkA": 0, "shrinkB": 2},
    }
    for name, point, at in zip(names, points, pixels, strict=True):
        text = ax.annotate(plain(name), point, (0, 0), textcoords="offset points", in_layout=False, **style)
        for shift, rise in _PLACES:
            text.xyann = (shift if at[0] >= (frame.x0 + frame.x1) / 2 else -shift, rise)
            text.set_horizontalalignment("left" if text.xyann[0] > 0 else "right")
            if _is_clear(box := _box(text), frame, taken):
                taken.append(box)
                break
        else:
            text.remove()


def label_outwards(ax: Axes, labels: Sequence[Label]) -> None:
    """Set each label off from its point, clear of other labels, lines and cells.

    Every label is drawn, and the first have the first choice. One that had to move far gets a line to its point.
    """
    from matplotlib.patheffects import withStroke

    from .placer import Placer

    shared = {
        "textcoords": "offset points",
        "color": INK,
        "ha": "center",
        "va": "center",
        "arrowprops": {"arrowstyle": "-", "color": WEAK, "linewidth": 0.6, "shrinkA": 0, "shrinkB": 3},
        "path_effects": [withStroke(linewidth=2.5, foreground="white")],
        "zorder": 5,
        "in_layout": False,
    }
    texts = [ax.annotate(name, point, (0, 0), **shared | style) for name, point, _, style in labels]
    ax.add_artist(Placer(ax, texts, [direction for _, _, direction, _ in labels]))


def _box(label: Annotation) -> Bbox:
    from matplotlib.text import Text

    label.get_window_extent()  # moves the text, but its box includes the line
    return Text.get_window_extent(label)


def _is_clear(box: Bbox, frame: Bbox, taken: list[Bbox]) -> bool:
    return frame.contains(*box.min) and frame.contains(*box.max) and not box.count_overlaps(taken)
