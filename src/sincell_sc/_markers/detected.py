"""Cross-products of the design and a gene's values over the cells that detect it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from .._stats.design import Spread
from .comparison import Comparison


@dataclass(frozen=True)
class Products:
    """With D the intercept and covariates, x the values and g a group's indicator; the first axis is the genes."""

    gram: np.ndarray  # D'D
    cross: np.ndarray  # D'x
    squares: np.ndarray  # x'x
    group_gram: np.ndarray  # g'D, genes x groups x columns
    group_cross: np.ndarray  # g'x


class DetectedProducts:
    """Takes `Products` in a few passes over the non-zeros, at a cost that does not grow with a covariate's levels."""

    def __init__(self, comparison: Comparison, weights: np.ndarray) -> None:
        design = comparison.design()
        self.n_groups = len(comparison.sizes)
        self.n_columns = design.shape[1]
        columns = np.argsort(design == 0, axis=1, kind="stable")[:, : np.count_nonzero(design, axis=1).max()]
        entries = np.take_along_axis(design, columns, axis=1)
        left, right = (1 + half for half in np.triu_indices(columns.shape[1] - 1))  # the intercept's follow by group

        def spread(slots: np.ndarray, shares: np.ndarray, size: int) -> Spread:
            return Spread(np.array(slots, np.int32, order="C"), np.ascontiguousarray(shares * weights[:, None]), size)

        self.by_group = spread(
            comparison.codes[:, None] * self.n_columns + columns, entries, design[0].size * self.n_groups
        )
        pairs = columns[:, left] * self.n_columns + columns[:, right]
        self.pairs = spread(pairs, entries[:, left] * entries[:, right], self.n_columns**2)
        self.whole = spread(0 * columns[:, :1], entries[:, :1], 1)

    def __call__(self, block: sparse.csc_array) -> Products:
        """Return the products for a block of genes."""
        shape = (block.shape[1], self.n_groups, self.n_columns)
        counted, summed = (self.by_group.gather(block, power=power).reshape(shape) for power in (0, 1))
        gram = self.pairs.gather(block, power=0).reshape(-1, self.n_columns, self.n_columns)
        gram[:, 0] = counted.sum(axis=1)
        gram += gram.transpose(0, 2, 1) * (1 - np.eye(self.n_columns))
        return Products(gram, summed.sum(axis=1), self.whole.gather(block, power=2)[:, 0], counted, summed[:, :, 0])
