"""Everything that a fit or a test needs to know of the cells."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from .._stats.design import independent_columns
from .._stats.ranks import centred_ranks, correlate_ranks
from .design import Design, Observations
from .trajectory import Assignment, Frame

_ALIASED_SD = 1e-6  # a covariate that keeps less spread beside the smoothers follows from them


@dataclass(frozen=True)
class Model:
    """The observations, and the trajectories that the genes are fitted on.

    The first of `assignments` is that of the trajectory as given; each other one is placed without some
    genes. A gene's `fold` says which one it is fitted on.
    """

    data: Observations
    assignments: Sequence[Assignment]
    fold: np.ndarray
    condition: np.ndarray  # codes from 0
    covariates: np.ndarray  # cells x columns, standardised
    shape: tuple[int, int]  # lineages, conditions

    def designs(self, n_knots: int, *, pooled: bool = False) -> list[Design]:
        """Return the design of each assignment; a `pooled` one ignores the conditions."""
        condition, shape = (0 * self.condition, (self.shape[0], 1)) if pooled else (self.condition, self.shape)
        return [
            Design.of(Frame.of(assignment, condition, shape, n_knots), assignment, condition, self.covariates)
            for assignment in self.assignments
        ]

    def without_aliased(self, n_knots: int) -> tuple[Model, np.ndarray]:
        """Return the model without the covariates that follow from the smoothers, and which those are."""
        aliased = np.zeros(self.covariates.shape[1], bool)
        if len(aliased):
            design = replace(self, assignments=self.assignments[:1]).designs(n_knots)[0]
            rest = design.covariates.copy()
            for smoother, cells in design.runs.items():
                rest[:, cells] -= rest[:, cells].mean(axis=1, keepdims=True)
                rest[:, cells] -= rest[:, cells] @ design.shapes[smoother].T @ design.shapes[smoother]
            aliased = ~independent_columns(rest.T * (rest.std(axis=1) > _ALIASED_SD))
        return replace(self, covariates=self.covariates[:, ~aliased]), aliased

    def agreement(self) -> list[float]:
        """Return Spearman's correlation of each fold's times with those of the trajectory as given."""
        stored = self.assignments[0]
        correlations = []
        for assignment in self.assignments[1:]:
            both = (stored.lineage >= 0) & (assignment.lineage >= 0)
            ranks = (
                centred_ranks(np.stack([stored.time[both], assignment.time[both]])) if both.any() else np.zeros((2, 1))
            )
            correlations.append(round(float(np.nan_to_num(correlate_ranks(*ranks))), 4))
        return correlations


def taking_part(assignments: Sequence[Assignment]) -> np.ndarray:
    """Return the cells that any assignment uses."""
    return np.flatnonzero(np.any([assignment.lineage >= 0 for assignment in assignments], axis=0))
