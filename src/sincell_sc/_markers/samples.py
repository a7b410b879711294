"""Tests whose replicates are samples: the counts of a sample's cells are summed on each side of the comparison."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from .._stats.columns import Columns
from .._stats.design import independent_columns
from .._stats.moderation import moderate
from .._stats.tmm import tmm_factors
from .comparison import Comparison
from .tails import t_test

_UNEQUAL_DEPTH = 1.25
_TREND_KNOTS = 4
_MOST_PRIOR_DF = 2e6


@dataclass(frozen=True)
class Bulk:
    """Summed counts, and their design: the intercept, covariates, the samples if paired, and last the group."""

    counts: np.ndarray
    design: np.ndarray
    depth: np.ndarray  # of each row, on the scale of its total


@dataclass(frozen=True)
class SampleSums:
    """The sums of each pair of a group and a sample that has cells."""

    codes: np.ndarray
    samples: np.ndarray
    n_cells: np.ndarray
    counts: sparse.csr_array
    covariates: np.ndarray
    totals: np.ndarray

    @classmethod
    def of(
        cls, counts: sparse.csr_array, comparison: Comparison, samples: np.ndarray, totals: np.ndarray
    ) -> SampleSums:
        """Sum the compared cells; `samples` and `totals` have an entry for every row of `counts`."""
        n_samples = samples.max() + 1
        pairs, units = np.unique(comparison.codes * n_samples + samples[comparison.cells], return_inverse=True)
        members = sparse.csr_array((np.ones(len(units)), (units, comparison.cells)), (len(pairs), counts.shape[0]))
        covariates = members[:, comparison.cells] @ comparison.covariates
        return cls(*np.divmod(pairs, n_samples), np.bincount(units), members @ counts, covariates, members @ totals)

    def bulk(self, code: int, min_cells: int) -> Bulk | None:
        """Return one group against the rest; None if a side has under two samples, or no degree of freedom is left."""
        keys, units = np.unique(2 * self.samples + (self.codes == code), return_inverse=True)
        members = sparse.csr_array((np.ones(len(units)), (units, np.arange(len(units)))))
        n_cells = members @ self.n_cells
        counts = (members @ self.counts).toarray()
        kept = (n_cells >= min_cells) & counts.any(axis=1)
        samples, inside = np.divmod(keys[kept], 2)
        if min(inside.sum(), (1 - inside).sum()) < 2:
            return None
        distinct, repeats = np.unique(samples, return_counts=True)
        paired = (repeats == 2).sum() >= max(2, len(distinct) / 2)
        blocking = samples[:, None] == distinct[1 : None if paired else 1]
        others = np.column_stack([blocking, (members @ self.covariates)[kept] / n_cells[kept, None]])
        design = np.column_stack([np.ones(len(inside)), others[:, independent_columns(others)], inside])
        if len(design) <= design.shape[1] or not independent_columns(design)[-1]:
            return None
        return Bulk(counts[kept], design, (members @ self.totals)[kept])


def without_composition(bulk: Bulk, rng: np.random.Generator) -> Bulk:
    """Correct the depths by TMM, so that a few genes that take many of the counts do not lower all the others.

    TMM skips zeros, which flatters a shallow sample, so the sides are first brought to one depth.
    """
    even = _equal_depth(bulk, rng)
    effective = np.maximum(even.counts.sum(axis=1), 1) * tmm_factors(even.counts)
    return replace(bulk, depth=effective * bulk.depth / even.depth)


def moderated_t(bulk: Bulk, rng: np.random.Generator) -> Columns:
    """Test log CPM by least squares, with variances shrunk to their trend in the mean (Smyth 2004; Law et al. 2014)."""
    even = _equal_depth(bulk, rng)
    counts = even.counts
    logged = np.log2(1e6 * (counts + 0.5) / (even.depth[:, None] + 1))
    basis, triangle = np.linalg.qr(bulk.design)
    projected = basis.T @ logged
    df = len(basis) - basis.shape[1]
    variance = ((logged - basis @ projected) ** 2).sum(axis=0) / df
    expressed = counts.any(axis=0)
    variance[expressed], total_df = _moderate_by_mean(variance[expressed], logged.mean(axis=0)[expressed], df)
    change = np.where(expressed, projected[-1] / triangle[-1, -1], 0)
    t = change * abs(triangle[-1, -1]) / np.sqrt(np.maximum(variance, 1e-100))
    return t_test(t, min(total_df, df * expressed.sum())) | {"model_log2fc": change}


def _equal_depth(bulk: Bulk, rng: np.random.Generator) -> Bulk:
    """Thin the side with the larger totals, as a zero's log CPM depends on the total: a rare group would differ."""
    inside = bulk.design[:, -1] > 0
    log_totals = np.log(bulk.depth)
    excess = log_totals[inside].mean() - log_totals[~inside].mean()
    if abs(excess) < np.log(_UNEQUAL_DEPTH):
        return bulk
    counts = bulk.counts.copy()
    deeper = inside == (excess > 0)
    counts[deeper] = rng.binomial(counts[deeper].astype(np.int64), np.exp(-abs(excess)))
    return replace(bulk, counts=counts, depth=bulk.depth * np.where(deeper, np.exp(-abs(excess)), 1))


def _moderate_by_mean(variance: np.ndarray, mean: np.ndarray, df: int) -> tuple[np.ndarray, float]:
    from scipy.interpolate import CubicSpline

    if len(variance) < 3:
        return variance, df
    knots = np.unique(np.quantile(mean, np.linspace(0, 1, min(_TREND_KNOTS, 1 + len(mean) // 10))))
    basis = CubicSpline(knots, np.eye(len(knots)), bc_type="natural")(mean) if len(knots) > 1 else mean[:, None] ** 0
    return moderate(variance, df, basis, _MOST_PRIOR_DF, 1e-5 * (np.median(variance) or 1))
