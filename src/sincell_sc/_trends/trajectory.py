"""Each cell's lineage and time, and what the smoothers of a trajectory span."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .spline import Spline, place_knots

_NEAR_ZERO = 0.01
_COMPANY = 5  # cells that it takes to mark an end,
_COMPANY_SHARE = 0.002  # or this share of a large lineage,
_REACH = 0.2  # within this share of its length,
_REACH_IN_SPACINGS = 6  # or within this many times the room that they would take if all were evenly spread
_MOST_STRAYS = 0.05  # at each end; the length of a lineage is measured without them


@dataclass(frozen=True)
class Assignment:
    """Each cell's `lineage`, as a code from 0, and its `time` there; -1 and NaN for a cell that is left out."""

    lineage: np.ndarray
    time: np.ndarray

    @classmethod
    def draw(cls, pseudotime: np.ndarray, weights: np.ndarray, chosen: np.ndarray, uniform: np.ndarray) -> Assignment:
        """Send each cell to one of the `chosen` lineages, in proportion to its weights, by its `uniform` number.

        A cell that leans to a lineage that is not chosen is kept only as often as the chosen ones' weight is of that.
        """
        cumulative = np.cumsum(weights[:, chosen], axis=1)
        lineage = (cumulative <= (uniform * np.maximum(cumulative[:, -1], weights.max(axis=1)))[:, None]).sum(axis=1)
        kept = lineage < len(chosen)
        time = pseudotime[np.arange(len(lineage)), chosen[np.where(kept, lineage, 0)]]
        return cls(np.where(kept, lineage, -1), np.where(kept, time, np.nan))

    @property
    def cells(self) -> np.ndarray:
        """The cells that have a lineage."""
        return np.flatnonzero(self.lineage >= 0)

    def without_strays(self, condition: np.ndarray) -> Assignment:
        """Leave out the few cells that lie far beyond the others of their lineage and condition, at either end."""
        cells = self.cells
        smoother = self.lineage[cells] * (condition.max() + 1) + condition[cells]
        kept = np.zeros(len(self.time), bool)
        for each in np.unique(smoother):
            own = cells[smoother == each]
            first, last = _populated_span(np.sort(self.time[own]))
            kept[own] = (self.time[own] >= first) & (self.time[own] <= last)
        return Assignment(np.where(kept, self.lineage, -1), np.where(kept, self.time, np.nan))

    def on_scale_of(self, other: Assignment) -> Assignment:
        """Return the same order of cells, with the quantiles of the times of `other`.

        All lineages share the map, so that their trunk stays in step. None reaches beyond its cells in `other`.
        """
        _, inverse, repeats = np.unique(self.time[self.cells], return_inverse=True, return_counts=True)
        levels = (np.cumsum(repeats) - (repeats + 1) / 2) / max(len(inverse) - 1, 1)
        target = np.sort(other.time[other.cells])
        time = self.time.copy()
        time[self.cells] = np.interp(levels, np.linspace(0, 1, len(target)), target)[inverse]
        for lineage in np.unique(other.lineage[other.cells]):
            own = self.lineage == lineage
            bounds = other.time[other.lineage == lineage]
            time[own] = np.clip(time[own], bounds.min(), bounds.max())
        return Assignment(self.lineage, time)


def _populated_span(time: np.ndarray) -> tuple[float, float]:
    """Return the first and the last of sorted times that have company on their inner side."""
    company = max(_COMPANY, int(_COMPANY_SHARE * len(time)))
    most = max(company - 1, int(_MOST_STRAYS * len(time)))
    if len(time) < 4 * company or time[most] == time[-1 - most]:
        return time[0], time[-1]
    reach = (time[-1 - most] - time[most]) * max(_REACH, _REACH_IN_SPACINGS * company / len(time))
    close = time[company - 1 :] - time[: 1 - company] <= reach
    early, late = (np.r_[side[:most], True].argmax() for side in (close, close[::-1]))
    # The strays may have stretched the reach, so what is left is judged again.
    return _populated_span(time[early : len(time) - late]) if early or late else (time[0], time[-1])


@dataclass(frozen=True)
class Frame:
    """The `knots`, and the first and last time of the cells of each lineage and condition (NaN without cells).

    Smoothers are numbered by lineage and, within it, by condition.
    """

    knots: np.ndarray
    extents: np.ndarray  # lineages x conditions x 2

    @classmethod
    def of(cls, assignment: Assignment, condition: np.ndarray, shape: tuple[int, int], n_knots: int) -> Frame:
        """Place the knots, and measure `shape` lineages and conditions."""
        cells = assignment.cells
        time = assignment.time[cells]
        where = (assignment.lineage[cells], condition[cells])
        first = np.full(shape, np.inf)
        last = np.full(shape, -np.inf)
        np.minimum.at(first, where, time)
        np.maximum.at(last, where, time)
        extents = np.stack([first, last], axis=-1)
        return cls(place_knots(time, where[0], n_knots), np.where(np.isfinite(extents), extents, np.nan))

    @cached_property
    def spline(self) -> Spline:
        """The basis that all smoothers share."""
        return Spline(self.knots)

    @property
    def present(self) -> np.ndarray:
        """Which lineages have cells in which conditions."""
        return ~np.isnan(self.extents[..., 0])

    def span(self, lineage: int, condition: int | None = None) -> tuple[float, float]:
        """Return where a smoother, or a whole lineage, starts and ends. A start that is nearly 0 is 0."""
        extents = self.extents[lineage] if condition is None else self.extents[lineage, [condition]]
        first = np.fmin.reduce(extents[:, 0])
        last = np.fmax.reduce(extents[:, 1])
        return 0.0 if 0 < first < _NEAR_ZERO * last else float(first), float(last)
