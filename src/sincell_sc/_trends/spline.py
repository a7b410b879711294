"""Natural cubic splines whose coefficients are their values at the knots."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

_TIE = 1e-6  # knots nearer than this share of the whole range count as tied


def place_knots(time: np.ndarray, lineage: np.ndarray, n_knots: int) -> np.ndarray:
    """Return knots at the quantiles of `time`, with one moved to the end of each lineage but the longest."""
    present = np.unique(lineage)
    ends = np.array([time[lineage == each].max() for each in present])
    levels = np.linspace(0, 1, n_knots)
    low = time.min()
    high = time.max()

    def distinct(knots: np.ndarray) -> bool:
        return bool(np.diff(np.r_[low, knots[1:-1], high]).min() > _TIE * (high - low))

    start = np.quantile(time, levels)
    if not distinct(start):
        start = np.quantile(time[lineage == present[ends.argmax()]], levels)
    if not distinct(start):
        tied = 1 + np.flatnonzero(np.diff(start[:-1]) <= _TIE * (high - low))
        start[tied] = (start[tied - 1] + start[tied + 1]) / 2
    if not distinct(start):
        start = np.linspace(low, high, n_knots)
    knots = start.copy()
    for end in np.delete(ends, ends.argmax()):
        knots[np.abs(start - end).argmin()] = end
    return np.r_[low, (knots if distinct(knots) else start)[1:-1], high]


@dataclass(frozen=True)
class Spline:
    """The splines on increasing `knots`; they are straight outside them."""

    knots: np.ndarray

    def locate(self, time: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the interval of each time, and its position there: from 0 to 1 inside the knots."""
        interval = np.searchsorted(self.knots[1:-1], time, side="right")
        return interval, (time - self.knots[interval]) / np.diff(self.knots)[interval]

    def basis(self, time: np.ndarray) -> np.ndarray:
        """Return the matrix that turns coefficients into the values at `time`."""
        interval, position = self.locate(np.asarray(time, np.float64))
        x = np.clip(position, 0, 1)
        beyond = position - x
        powers = np.stack([np.ones_like(x), position, x**2 + 2 * x * beyond, x**3 + 3 * x**2 * beyond], axis=1)
        return np.einsum("ia,iak->ik", powers, self.cubics[interval])

    @cached_property
    def cubics(self) -> np.ndarray:
        """For each interval, the 4 x K map from coefficients to those of 1, x, x² and x³."""
        values = np.eye(len(self.knots))
        bends = np.pad(self._bending[0], ((1, 1), (0, 0)))
        left, right = (side * self._widths[:, None] ** 2 / 6 for side in (bends[:-1], bends[1:]))
        return np.stack([values[:-1], np.diff(values, axis=0) - 2 * left - right, 3 * left, right - left], axis=1)

    @cached_property
    def modes(self) -> np.ndarray:
        """The coefficients, as columns, of a constant, a line and K - 2 curves.

        With time scaled to [0, 1], the integral of f''² is the sum of the squared weights of the curves.
        """
        line = 2 * np.r_[0, np.cumsum(self._widths)] - 1
        return np.column_stack([np.ones_like(line), line, np.linalg.pinv(self._bending[1], rcond=0)])

    @property
    def _widths(self) -> np.ndarray:
        return np.diff(self.knots) / np.ptp(self.knots)

    @cached_property
    def _bending(self) -> tuple[np.ndarray, np.ndarray]:
        """The map to the second derivatives at the inner knots, and a root R of the penalty R'R."""
        widths = self._widths
        slope_changes = np.diff(np.diff(np.eye(len(self.knots)), axis=0) / widths[:, None], axis=0)
        overlap = np.diag((widths[:-1] + widths[1:]) / 3) + np.diag(widths[1:-1] / 6, 1) + np.diag(widths[1:-1] / 6, -1)
        return np.linalg.solve(overlap, slope_changes), np.linalg.solve(np.linalg.cholesky(overlap), slope_changes)
