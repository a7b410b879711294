"""The hypotheses of the tests, as linear functions of the smoothers' coefficients (Van den Berge et al. 2020)."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Literal

import numpy as np

from .outcome import GLOBAL
from .trajectory import Frame

TrendTest = Literal["association", "start_end", "diff_end", "pattern", "early", "condition"]
Baseline = Literal["start", "end", "previous"]

LARGEST_LOG = 600  # its exponential is still a number


@dataclass(frozen=True)
class Hypothesis:
    """A `test` with its options. `threshold` is a natural log; `knots` are the first and last to use, from 0.

    With a `log_base` the smoothers were fitted to logarithms, for want of counts. In an effect, a fitted mean counts
    as `least_mean` at least: the cells cannot tell lower ones apart.
    """

    test: str
    threshold: float = 0.0
    knots: tuple[int, int] | None = None
    times: tuple[float, float] | None = None
    baseline: str = "start"
    log_base: float | None = None
    least_mean: float = 1e-300

    @property
    def truncated(self) -> bool:
        """Whether directions with little variance are left out of the Wald statistic."""
        return self.test in {"pattern", "early", "condition"} or (self.test == "association" and self.threshold > 0)

    def units(self, n_lineages: int, n_conditions: int) -> list[tuple[int, ...]]:
        """Return the smallest comparisons, of which every part of the test is a set."""
        lineages = range(n_lineages)
        conditions = range(n_conditions)
        if self.test == "association":
            return [(lineage, condition) for lineage in lineages for condition in conditions]
        if self.test == "condition":
            return [(lineage, later, first) for lineage in lineages for first, later in combinations(conditions, 2)]
        return [(lineage,) for lineage in lineages] if self.test == "start_end" else list(combinations(lineages, 2))

    def parts(self, lineages: Sequence[str], conditions: Sequence[str]) -> dict[str, list[int]]:
        """Return the name of each part, the global one first, with the positions of its `units`."""
        parts: dict[str, list[int]] = {}
        for index, unit in enumerate(self.units(len(lineages), max(len(conditions), 1))):
            names = [lineages[unit[0]]]
            if self.test in {"diff_end", "pattern", "early"}:
                names = [f"{lineages[unit[0]]} vs {lineages[unit[1]]}"]
            elif self.test == "association" and conditions:
                names += [f"{names[0]}: {conditions[unit[1]]}"]
            elif self.test == "condition" and len(conditions) > 2:
                pair = f"{conditions[unit[1]]} vs {conditions[unit[2]]}"
                names += [pair, f"{names[0]}: {pair}"]
            for name in dict.fromkeys([GLOBAL, *names]):
                parts.setdefault(name, []).append(index)
        return parts

    def comparisons(self, lineages: Sequence[str], conditions: Sequence[str]) -> list[tuple[str, str, str]]:
        """Return for each of the `units` what it compares, and its two sides: a positive effect favours the first."""
        named = []
        for unit in self.units(len(lineages), max(len(conditions), 1)):
            place = f"{lineages[unit[0]]}: "
            if self.test == "association":
                place += f"{conditions[unit[1]]}: " if conditions else ""
                sides = {"start": ("later", "start"), "end": ("end", "earlier")}.get(
                    self.baseline, ("later", "earlier")
                )
            elif self.test == "start_end":
                sides = (f"time {self.times[1]:g}", f"time {self.times[0]:g}") if self.times else ("end", "start")
            elif self.test == "condition":
                sides = conditions[unit[1]], conditions[unit[2]]
            else:
                place = ""
                sides = lineages[unit[0]], lineages[unit[1]]
            named.append((f"{place}{sides[0]} vs {sides[1]}", place + sides[0], place + sides[1]))
        return named

    def sides(self, frame: Frame) -> Iterator[np.ndarray]:
        """Yield 2 x rows x smoothers x knots for each of the `units`: the log means that it compares, row by row.

        There are no rows where the cells are lacking.
        """
        for unit in self.units(*frame.present.shape):
            terms = list(getattr(self, f"_{self.test}")(frame, *unit))
            rows = np.zeros((2, len(terms[0][2]) if terms else 0, *frame.present.shape, len(frame.knots)))
            for side, (lineage, shares, time) in enumerate(terms):
                rows[side, :, lineage] = shares[:, None] * frame.spline.basis(time)[:, None]
            yield rows.reshape(*rows.shape[:2], frame.present.size, len(frame.knots))

    def expression(self, fitted: np.ndarray) -> np.ndarray:
        """Return the natural log of the expression that the smoothers' `fitted` values stand for."""
        if self.log_base is None:
            return fitted
        mean_log = np.exp(np.clip(fitted, -LARGEST_LOG, np.log(LARGEST_LOG))) * np.log(self.log_base)
        return mean_log + np.log(-np.expm1(-mean_log))

    def size(self, differences: np.ndarray) -> np.ndarray:
        """Return tradeSeq's unsigned log fold change from each gene's row of differences."""
        sizes = np.abs(differences)
        if self.test in {"start_end", "diff_end"}:
            return sizes.max(axis=1)
        return np.median(sizes, axis=1) if self.test in {"pattern", "early"} else sizes.mean(axis=1)

    def window(self, frame: Frame, *spans: tuple[float, float]) -> tuple[float, float]:
        """Return the times between the chosen knots that all `spans` cover; NaN if a span is."""
        bounds = np.array([frame.knots[list(self.knots or (0, -1))], *spans])
        return bounds[:, 0].max(), bounds[:, 1].min()

    # Each of these yields the two sides of a comparison: a lineage, its conditions' shares, and the times.

    def _association(self, frame: Frame, lineage: int, condition: int) -> Iterator[_Term]:
        start, end = frame.span(lineage)
        if np.diff(frame.extents[lineage, condition]) > 0:
            time = _grid(frame, start, end)
            own = np.eye(frame.present.shape[1])[condition]
            later = time[:-1] if self.baseline == "end" else time[1:]
            base = {"start": np.full_like(later, start), "end": np.full_like(later, end), "previous": time[:-1]}
            sides = (lineage, own, later), (lineage, own, base[self.baseline])
            yield from sides[::-1] if self.baseline == "end" else sides  # so that a rise is always positive

    def _start_end(self, frame: Frame, lineage: int) -> Iterator[_Term]:
        span = frame.span(lineage)
        start, end = span if self.times is None else np.clip(self.times, *span)
        if end > start:
            shares = _shares(frame, lineage)
            yield from ((lineage, shares, np.array([end])), (lineage, shares, np.array([start])))

    def _diff_end(self, frame: Frame, *pair: int) -> Iterator[_Term]:
        yield from _difference(frame, pair, [np.array(frame.span(lineage)[1:]) for lineage in pair])

    def _pattern(self, frame: Frame, *pair: int) -> Iterator[_Term]:
        yield from _difference(frame, pair, [_grid(frame, *frame.span(lineage)) for lineage in pair])

    def _early(self, frame: Frame, *pair: int) -> Iterator[_Term]:
        start, end = self.window(frame, *map(frame.span, pair))
        if end > start:
            yield from _difference(frame, pair, [_grid(frame, start, end)] * 2)

    def _condition(self, frame: Frame, lineage: int, later: int, first: int) -> Iterator[_Term]:
        start, end = self.window(frame, frame.span(lineage, later), frame.span(lineage, first))
        if end >= start:
            own = np.eye(frame.present.shape[1])
            time = np.unique(np.clip(frame.knots, start, end))
            yield from ((lineage, own[later], time), (lineage, own[first], time))


_Term = tuple[int, np.ndarray, np.ndarray]


def _grid(frame: Frame, start: float, end: float) -> np.ndarray:
    return np.linspace(start, end, 2 * len(frame.knots))


def _shares(frame: Frame, *lineages: int) -> np.ndarray:
    """Return the factors that average over the conditions that all `lineages` have."""
    common = np.asarray(frame.present[list(lineages)].all(axis=0))
    return common / max(common.sum(), 1)


def _difference(frame: Frame, pair: tuple[int, ...], times: list[np.ndarray]) -> Iterator[_Term]:
    shares = _shares(frame, *pair)
    if shares.any():
        yield from ((pair[0], shares, times[0]), (pair[1], shares, times[1]))
