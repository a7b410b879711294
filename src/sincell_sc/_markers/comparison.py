"""Which cells a test compares, and what every test takes and returns."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias

import numpy as np

from .._resample import iteration_rng
from .._stats.design import independent_columns

#: Arrays of genes x targets. A test gives `statistic`, `df`, `log_p` and `direction` (of which the sign counts) and
#: may give `score`, `converged` and columns of its own.
Columns: TypeAlias = dict[str, np.ndarray]


@dataclass(frozen=True)
class Comparison:
    """Cells among which each of the `targets` is tested against all the others; if `joint`, all in one test."""

    cells: np.ndarray  # rows of the matrix
    codes: np.ndarray  # the group of each of them
    targets: np.ndarray
    covariates: np.ndarray  # one row for each of them
    joint: bool = False

    @cached_property
    def sizes(self) -> np.ndarray:
        """The number of cells in each group."""
        return np.bincount(self.codes, minlength=self.targets.max() + 1)

    @property
    def contrasts(self) -> list[np.ndarray]:
        """For each test, the groups that get a column of their own."""
        return [self.targets[1:]] if self.joint else list(self.targets[:, None])

    def design(self, groups: np.ndarray | None = None) -> np.ndarray:
        """Return the intercept, the covariates and an indicator for each of `groups`."""
        indicators = [] if groups is None else [self.codes[:, None] == groups]
        return np.column_stack([np.ones(len(self.cells)), self.covariates, *indicators])

    def confounded(self) -> list[int]:
        """Return the groups that the covariates determine."""
        if not self.covariates.size:
            return []
        return [
            int(group)
            for groups in self.contrasts
            for group in groups[~independent_columns(self.design(groups))[-len(groups) :]]
        ]

    def take(self, kept: np.ndarray) -> Comparison:
        """Return the comparison of some of the cells."""
        return replace(self, cells=self.cells[kept], codes=self.codes[kept], covariates=self.covariates[kept])


@dataclass(frozen=True)
class Options:
    """What some tests need besides the values and the comparison."""

    seed: int = 0
    n_jobs: int | None = None
    n_iter: int = 150


def plan(
    codes: np.ndarray, targets: np.ndarray, reference: int | None, *, joint: bool, max_cells: int | None, seed: int
) -> list[Comparison]:
    """Return the comparisons, without covariates, that test `targets` in order. The code -1 is left out."""

    def among(members: np.ndarray, tested: np.ndarray) -> Comparison:
        cells = np.flatnonzero(members)
        return Comparison(cells, codes[cells], tested, np.empty((len(cells), 0)), joint)

    if joint:
        whole = [among(np.isin(codes, targets), targets)]
    elif reference is not None:
        whole = [among((codes == group) | (codes == reference), group) for group in targets[:, None]]
    elif max_cells is None:
        whole = [among(codes >= 0, targets)]  # one pass over the values serves all groups
    else:
        whole = [among(codes >= 0, group) for group in targets[:, None]]
    return whole if max_cells is None else [_cap(comparison, max_cells, seed) for comparison in whole]


def _cap(comparison: Comparison, max_cells: int, seed: int) -> Comparison:
    rng = iteration_rng(seed, int(comparison.targets[0]))
    sides = comparison.codes if comparison.joint else comparison.codes == comparison.targets[0]
    drawn = [rng.permutation(np.flatnonzero(sides == side))[:max_cells] for side in np.unique(sides)]
    return comparison.take(np.sort(np.concatenate(drawn)))


def stack(columns: list[Columns], axis: int) -> Columns:
    """Join the results of blocks of genes (axis 0) or of targets (axis 1)."""
    if len(columns) == 1:
        return columns[0]
    return {name: np.concatenate([part[name] for part in columns], axis) for name in columns[0]}


def side_by_side(columns: list[Columns]) -> Columns:
    """Join results that each hold one vector over the genes."""
    return {name: np.column_stack([part[name] for part in columns]) for name in columns[0]}
