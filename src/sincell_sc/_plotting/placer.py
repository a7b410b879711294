"""Labels that find their places whenever the figure is drawn, so that they stay apart at any size."""

from __future__ import annotations

from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.text import Annotation, Text

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_DISTANCES = (7, 15, 26, 40, 58, 80)  # in points
_DISTANCE, _TURN = np.array(list(product(_DISTANCES, np.linspace(-np.pi, np.pi, 16, endpoint=False)))).T
_FAR = 12  # in points: a label further off gets a line
_PADDING = 2  # in points
_MOST_CELLS = 2_000
# What a place costs, in points of distance.
_PER_RADIAN = 5
_ON_CELLS = 30
_ON_A_LINE = 60
_CROSSING = 80
_COLLISION = 1_000


class Placer(Artist):
    """Moves each of some annotations to the cheapest place around its point, preferring one in its `direction`."""

    zorder = 0  # drawn, and so run, before the labels

    def __init__(self, ax: Axes, labels: list[Annotation], directions: list[np.ndarray]) -> None:
        super().__init__()
        self.ax = ax
        self.labels = labels
        self.directions = directions
        self.set_in_layout(False)

    def draw(self, renderer: Any) -> None:
        """Place the labels; they draw themselves."""
        ax = self.ax
        scale = 1 / renderer.points_to_pixels(1)
        frame = ax.get_window_extent(renderer).extents * scale
        cells, lines = (ax.transData.transform(each) * scale for each in self._obstacles())
        anchors = ax.transData.transform(np.reshape([label.xy for label in self.labels], (-1, 2))) * scale
        taken = [np.r_[anchor - 2, anchor + 2] for anchor in anchors]
        leaders = np.empty((0, 2))
        for label, anchor, direction in zip(self.labels, anchors, self.directions, strict=True):
            half = Text.get_window_extent(label, renderer).size * scale / 2
            right, up = ax.transData.transform(np.add(label.xy, direction)) * scale - anchor
            angle = np.arctan2(up, right) + _TURN
            way = np.column_stack([np.cos(angle), np.sin(angle)])
            offsets = _DISTANCE[:, None] * way + half * np.clip(1.6 * way, -1, 1)
            boxes = np.hstack([anchor + offsets - half - _PADDING, anchor + offsets + half + _PADDING])
            others = np.array(taken)
            shared = np.minimum(boxes[:, None, 2:], others[:, 2:]) - np.maximum(boxes[:, None, :2], others[:, :2])
            overlap = shared.clip(0).prod(axis=2).sum(axis=1)
            outside = np.hstack([frame[:2] - boxes[:, :2], boxes[:, 2:] - frame[2:]]).clip(0).sum(axis=1)
            routes = anchor + np.linspace(0.3, 1, 8)[:, None, None] * _DISTANCE[:, None] * way
            crosses = _inside(others[len(anchors) :], routes.reshape(-1, 2)).any(axis=0).reshape(8, -1).any(axis=0)
            cost = _DISTANCE + _PER_RADIAN * np.abs(_TURN) + _COLLISION * ((overlap > 0) + (outside > 0) * 1.0)
            cost += overlap + 20 * outside + _ON_A_LINE * _inside(boxes, lines).any(axis=1)
            cost += _CROSSING * (crosses | _inside(boxes, leaders).any(axis=1))
            cost += _ON_CELLS * np.minimum(_inside(boxes, cells).sum(axis=1) / 8, 1)
            best = cost.argmin()
            label.xyann = tuple(offsets[best])
            label.arrow_patch.set_visible(_DISTANCE[best] > _FAR)
            taken.append(boxes[best])
            leaders = np.vstack([leaders, routes[:, best]])

    def _obstacles(self) -> tuple[np.ndarray, np.ndarray]:
        """Return some of the cells, and points along the lines."""
        cells, lines = (
            np.vstack([np.empty((0, 2)), *found])
            for found in (
                [np.ma.filled(each.get_offsets(), np.nan) for each in self.ax.collections],
                [each.get_xydata() for each in self.ax.lines],
            )
        )
        return cells[:: len(cells) // _MOST_CELLS + 1], lines[:: len(lines) // (2 * _MOST_CELLS) + 1]


def _inside(boxes: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return boxes x points."""
    left, bottom, right, top = boxes.T[:, :, None]
    x, y = points.T
    return (x > left) & (x < right) & (y > bottom) & (y < top)
