"""Weighted least squares of one or two sigmoids, for many genes at once, over a grid of midpoints and widths."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

MIDPOINTS = np.linspace(0, 1, 65)
WIDTHS = np.geomspace(0.01, 0.1, 5)

_MIDPOINT, _WIDTH = (grid.ravel() for grid in np.meshgrid(MIDPOINTS, WIDTHS))
_FINE = np.linspace(0, 1, 129)
_COLLINEAR = 1e-6  # of a shape's variance: with less left, it adds nothing to the shape that is held


def sigmoids(time: np.ndarray) -> np.ndarray:
    """Return every shape of the grid at these times."""
    return np.asarray(expit((time - _MIDPOINT[:, None]) / _WIDTH[:, None]))


_FINE_SIGMOIDS = sigmoids(_FINE)


@dataclass(frozen=True)
class Curves:
    """For each gene `base` plus `steps` times the grid's `shapes`, both genes x sigmoids.

    `midpoint` is that of the last sigmoid, between the points of the grid.
    """

    shapes: np.ndarray
    base: np.ndarray
    steps: np.ndarray
    midpoint: np.ndarray

    def on(self, grid: np.ndarray) -> np.ndarray:
        """Return the curves, as genes x times, from the `sigmoids` at those times."""
        return np.asarray(self.base[:, None] + np.einsum("gs,gst->gt", self.steps, grid[self.shapes]))

    def half_way(self) -> np.ndarray:
        """Return when each curve of one sigmoid is half way from its first level to its last."""
        return _half_way(self.on(_FINE_SIGMOIDS) * np.sign(self.steps), np.full(len(self.base), -1))

    def legs(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the levels at the start, the turn and the end, and the times half way between them.

        Two close sigmoids make one bump with many midpoints, so a pulse is timed on its curve.
        """
        curves = self.on(_FINE_SIGMOIDS)
        first, last = curves[:, 0], curves[:, -1]
        is_peak = curves.max(axis=1) - np.maximum(first, last) >= np.minimum(first, last) - curves.min(axis=1)
        upright = np.where(is_peak[:, None], curves, -curves)
        turn = upright.argmax(axis=1)
        times = _half_way(upright, turn), 1 - _half_way(upright[:, ::-1], len(_FINE) - 1 - turn)
        return np.column_stack([first, curves[np.arange(len(curves)), turn], last]), np.column_stack(times)


class Fitter:
    """The moments of each gene's `level` with every shape of the `grid`, under its `weight`."""

    def __init__(self, grid: np.ndarray, level: np.ndarray, weight: np.ndarray) -> None:
        self.grid = grid
        self.weight = weight / weight.sum(axis=1, keepdims=True)
        self.mean = (self.weight * level).sum(axis=1)
        self.centre = self.weight @ grid.T
        self.spread = np.maximum(self.weight @ np.square(grid).T - np.square(self.centre), 1e-12)
        self.product = (self.weight * (level - self.mean[:, None])) @ grid.T
        self.genes = np.arange(len(level))

    def single(self, sign: np.ndarray | None = None) -> Curves:
        """Return each gene's best sigmoid; with a `sign`, the best that runs that way."""
        gains = self.product * (self.product if sign is None else np.abs(self.product) * sign[:, None]) / self.spread
        best = self.genes, gains.argmax(axis=1)
        return self._curves(best[1][:, None], (self.product[best] / self.spread[best])[:, None], gains)

    def pair(self, start: np.ndarray) -> Curves:
        """Return the best sigmoid beside the shape `start`, with the best beside that in the place of `start`."""
        return self._beside(self._beside(start).shapes[:, -1])

    def _beside(self, held: np.ndarray) -> Curves:
        own = self.genes, held
        cross = (self.weight * (self.grid[held] - self.centre[own][:, None])) @ self.grid.T
        slope = cross / self.spread[own][:, None]
        spread = self.spread - slope * cross
        spread[spread < _COLLINEAR * self.spread] = np.inf
        product = self.product - slope * self.product[own][:, None]
        gains = np.square(product) / spread
        best = self.genes, gains.argmax(axis=1)
        step = product[best] / spread[best]
        steps = np.column_stack([self.product[own] / self.spread[own] - step * slope[best], step])
        return self._curves(np.column_stack([held, best[1]]), steps, gains)

    def _curves(self, shapes: np.ndarray, steps: np.ndarray, gains: np.ndarray) -> Curves:
        best = shapes[:, -1]
        base = self.mean - (steps * np.take_along_axis(self.centre, shapes, axis=1)).sum(axis=1)
        inner = (_MIDPOINT[best] > 0) & (_MIDPOINT[best] < 1)
        before, top, after = (gains[self.genes, best + side * inner] for side in (-1, 0, 1))
        shift = (after - before) / np.maximum(2 * (2 * top - before - after), 1e-300)  # to the top of a parabola
        return Curves(shapes, base, steps, _MIDPOINT[best] + shift * MIDPOINTS[1])


def _half_way(curves: np.ndarray, top: np.ndarray) -> np.ndarray:
    """Return when each curve first gets half way from its start to its `top`."""
    genes = np.arange(len(curves))
    half = (curves[:, 0] + curves[genes, top]) / 2
    after = np.maximum((curves >= half[:, None]).argmax(axis=1), 1)
    low, high = curves[genes, after - 1], curves[genes, after]
    return np.asarray(
        (after - 1 + np.clip(half - low, 0, np.abs(high - low)) / (np.abs(high - low) + 1e-300)) * _FINE[1]
    )
