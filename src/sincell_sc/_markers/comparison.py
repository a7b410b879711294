"""Which cells a test compares, and the options that every test takes."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from .._compute.runner import iteration_rng
from .._matrix import blocks
from .._stats.design import independent_columns


@dataclass(frozen=True)
class Comparison:
    """Cells among which each of the `groups` is tested against all the others; if `joint`, all in one test."""

    cells: np.ndarray  # rows of the matrix
    codes: np.ndarray  # the place of each one's group in `groups`; one more than the last for all other cells
    groups: np.ndarray
    covariates: np.ndarray  # one row for each of them
    joint: bool = False

    @classmethod
    def among(cls, labels: np.ndarray, members: np.ndarray, groups: np.ndarray, joint: bool = False) -> Comparison:
        """Return the comparison, without covariates, of the cells in the mask `members`."""
        cells = np.flatnonzero(members)
        places = np.full(labels.max() + 1, len(groups))
        places[groups] = np.arange(len(groups))
        return cls(cells, places[labels[cells]], groups, np.empty((len(cells), 0)), joint)

    @property
    def targets(self) -> np.ndarray:
        """The codes of `groups`."""
        return np.arange(len(self.groups))

    @cached_property
    def sizes(self) -> np.ndarray:
        """The number of cells with each code."""
        return np.bincount(self.codes, minlength=len(self.groups))

    @property
    def contrasts(self) -> list[np.ndarray]:
        """For each test, the codes that get a column of their own."""
        return [self.targets[1:]] if self.joint else list(self.targets[:, None])

    def design(self, codes: np.ndarray | None = None) -> np.ndarray:
        """Return the intercept, the covariates and an indicator for each of `codes`."""
        indicators = [] if codes is None else [self.codes[:, None] == codes]
        return np.column_stack([np.ones(len(self.cells)), self.covariates, *indicators])

    def confounded(self) -> list[int]:
        """Return the groups that the covariates determine."""
        if not self.covariates.size:
            return []
        return [
            int(self.groups[code])
            for codes in self.contrasts
            for code in codes[~independent_columns(self.design(codes))[-len(codes) :]]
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
    depth: np.ndarray | None = None  # of every cell, if its counts are of a part of the genes only

    def totals(self, counts: sparse.csr_array) -> np.ndarray:
        """Return each cell's total over all the genes that were measured."""
        return counts.sum(axis=1) if self.depth is None else self.depth


def plan(
    labels: np.ndarray,
    groups: np.ndarray,
    reference: int | None,
    *,
    joint: bool,
    regression: bool,
    max_cells: int | None,
    seed: int,
) -> list[Comparison]:
    """Return the comparisons, without covariates, that test `groups` in order. The label -1 is left out.

    One pass over the values serves many groups against the rest; but a `regression` holds a design for each of them.
    """
    if joint:
        parts = [groups]
    elif reference is not None or max_cells is not None:
        parts = list(groups[:, None])
    else:
        parts = [groups[part] for part in blocks(len(groups), len(labels) if regression else 1)]
    comparisons = []
    for part in parts:
        members = np.isin(labels, part) if joint else labels >= 0
        if reference is not None:
            members = (labels == part[0]) | (labels == reference)
        comparison = Comparison.among(labels, members, part, joint)
        comparisons.append(comparison if max_cells is None else _subsample(comparison, max_cells, seed))
    return comparisons


def _subsample(comparison: Comparison, max_cells: int, seed: int) -> Comparison:
    rng = iteration_rng(seed, int(comparison.groups[0]))
    sides = comparison.codes
    drawn = [rng.permutation(np.flatnonzero(sides == side))[:max_cells] for side in np.unique(sides)]
    return comparison.take(np.sort(np.concatenate(drawn)))
