"""The condition test with samples as the replicates.

Each lineage is cut into thirds. Against a fit that knows no conditions, every sample then has a level, a slope and a
bend there. Moderated t tests (Smyth 2004) compare these between the conditions, and Simes's rule joins them.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse

from .._stats.design import independent_columns
from .._stats.moderation import moderate
from .._stats.tails import log_t_tails
from .contrasts import Hypothesis
from .design import Block, Design, Observations, map_blocks
from .fit import solve
from .outcome import Outcome

MAX_SAMPLES = 1_000

_THIRDS = 3
_CHANGES = np.array([[-1, 0, 1], [-0.5, 1, -0.5]])  # slope and bend
_MOST_PRIOR_DF = 10.0
_LEAST_SCALE = 1e-8
_STRATUM_GENES = 50  # genes of like precision share a prior
_LEAST_PRIOR_GENES = 10


@dataclass(frozen=True)
class Samples:
    """Each cell's `unit` (a sample in a condition; -1 for none), and each unit's condition and nuisance columns."""

    unit: np.ndarray
    condition: np.ndarray
    nuisance: np.ndarray

    @classmethod
    def of(cls, sample: np.ndarray, condition: np.ndarray, covariates: np.ndarray, cells: np.ndarray) -> Samples:
        """Find the units among `cells`. Samples in several conditions, and covariates of whole units, are nuisances."""
        pairs = np.column_stack([sample[cells], condition[cells]])
        units, first, inverse = np.unique(pairs, axis=0, return_index=True, return_inverse=True)
        unit = np.full(len(sample), -1)
        unit[cells] = inverse.ravel()
        values = covariates[cells[first]]
        of_units = (values[unit[cells]] == covariates[cells]).all(axis=0)
        paired = units[:, :1] == np.flatnonzero(np.bincount(units[:, 0]) > 1)
        return cls(unit, units[:, 1], np.column_stack([values[:, of_units], paired]))

    def design(self, units: np.ndarray) -> tuple[np.ndarray, list[int]]:
        """Return the design matrix of some `units`, and the conditions that its first columns stand for."""
        present = np.unique(self.condition[units])
        columns = np.column_stack([self.condition[units, None] == present, self.nuisance[units]]).astype(np.float64)
        return columns[:, np.r_[True, independent_columns(columns[:, 1:])]], present.tolist()


def sample_test(
    data: Observations,
    pooled: Sequence[Design],
    fold: np.ndarray,
    samples: Samples,
    hypothesis: Hypothesis,
    parts: Sequence[Sequence[int]],
    n_conditions: int,
    n_jobs: int | None = None,
) -> Outcome:
    """Test each gene on the design without conditions that its `fold` names (-1 for none)."""
    n_lineages = len(pooled[0].frame.extents)
    totals = np.zeros((2, len(fold), n_lineages, _THIRDS, len(samples.condition)))
    task = partial(_totals, samples, hypothesis)
    for genes, result in map_blocks(task, data, pooled, fold, n_jobs=n_jobs, description="Testing samples"):
        totals[:, genes] = result.reshape(2, len(genes), *totals.shape[2:])

    units = hypothesis.units(n_lineages, n_conditions)
    squares, log_p, effects = np.full((3, len(fold), len(units), 1 + len(_CHANGES)), np.nan)
    for genes in (np.flatnonzero(fold == index) for index in np.unique(fold[fold >= 0])):
        for lineage in range(n_lineages):
            for feature, (values, variance, seen) in enumerate(_features(*totals[:, genes, lineage])):
                for pair, effect, error, df in _compare(values[:, seen], variance[:, seen], samples, seen):
                    where = genes, units.index((lineage, *pair)), feature
                    t = np.maximum(np.abs(effect) - hypothesis.threshold, 0) / error
                    squares[where] = t**2
                    effects[where] = effect
                    log_p[where] = log_t_tails(t, df)

    outcome = Outcome.empty(len(fold), len(parts))
    for part, members in enumerate(parts):
        own_p, own_squares, own_effects = (x[:, members].reshape(len(fold), -1) for x in (log_p, squares, effects))
        n_tests = np.isfinite(own_p).sum(axis=1)
        genes = np.flatnonzero(n_tests)
        simes = np.sort(own_p[genes], axis=1) + np.log(n_tests[genes, None] / np.arange(1, own_p.shape[1] + 1))
        best = genes, np.argsort(own_p[genes], axis=1)[:, 0]
        outcome.log_p[genes, part] = np.fmin.reduce(simes, axis=1)
        outcome.df[genes, part] = 1
        outcome.statistic[genes, part] = own_squares[best]
        outcome.effect[genes, part] = own_effects[best]
        outcome.leading[genes, part] = np.asarray(members)[best[1] // log_p.shape[2]]
        outcome.size[genes, part] = np.abs(own_effects[best])
    return outcome


def _totals(samples: Samples, hypothesis: Hypothesis, design: Design, block: Block) -> np.ndarray:
    """Return observed and expected counts by lineage, third and unit, weighted to vary like Poisson counts."""
    spline = design.frame.spline
    n_units = len(samples.condition)
    null = solve(design, block, spline.cubics @ spline.modes)
    log_mean = np.empty(block.counts.shape)
    group = np.full(len(design.cells), -1)
    for index, (lineage, cells) in enumerate(design.runs.items()):
        time = design.time[cells]
        columns = np.vstack([(spline.basis(time) @ spline.modes).T, design.covariates[:, cells]])
        log_mean[:, cells] = null.coefficients[:, index] @ columns
        start, end = hypothesis.window(design.frame)
        inside = (time >= start) & (time <= end)
        third = np.searchsorted(time[inside], time[inside]) * _THIRDS // max(inside.sum(), 1)
        group[cells][inside] = (lineage * _THIRDS + third) * n_units + samples.unit[design.cells[cells][inside]]
    used = np.flatnonzero(group >= 0)
    shape = len(design.frame.extents) * _THIRDS * n_units, len(group)
    members = sparse.csr_array((np.ones(len(used)), (group[used], used)), shape)
    mean = np.exp(log_mean + block.offsets)
    weights = block.weights / (1 + mean / null.theta[:, None])
    return np.stack([(members @ (weights * values).T).T for values in (block.counts, mean)])


def _features(observed: np.ndarray, expected: np.ndarray) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """From genes x thirds x units, return each feature's values, their sampling variance, and the units with it."""
    seen = np.asarray(expected.any(axis=0))
    whole = expected.sum(axis=1) + 0.5
    ratios = np.log((observed + 0.5) / (expected + 0.5))
    level = np.log((observed.sum(axis=1) + 0.5) / whole), 1 / whole, np.flatnonzero(seen.any(axis=0))
    changes = [(c @ ratios, c**2 @ (1 / (expected + 0.5)), np.flatnonzero(seen[c != 0].all(axis=0))) for c in _CHANGES]
    return [level, *changes]


def _compare(
    values: np.ndarray, variance: np.ndarray, samples: Samples, units: np.ndarray
) -> list[tuple[tuple[int, int], np.ndarray, np.ndarray, np.ndarray]]:
    """Return each pair of conditions with every gene's difference, its standard error and the degrees of freedom."""
    if len(np.unique(samples.condition[units])) < 2:
        return []
    matrix, conditions = samples.design(units)
    df = len(units) - matrix.shape[1]
    if df < 1:
        return []

    def regress(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        weighted = matrix.T * weights[:, None]
        covariance = np.linalg.inv(weighted @ matrix)
        means = (covariance @ (weighted @ values[..., None]))[..., 0]
        return means, covariance, np.vecdot(weights, (values - means @ matrix.T) ** 2) / df

    # The typical variance between samples decides how much more a large sample counts than a small one.
    precision = (1 / variance).mean(axis=1)
    excess = regress(1 / variance)[2] - 1
    between = max(np.minimum(excess, np.quantile(excess, 0.98)).sum() / precision.sum(), 0)
    means, covariance, scale = regress(1 / (variance + between))
    scale, total_df = np.maximum(scale, _LEAST_SCALE), np.full(len(scale), float(df))
    for genes in np.array_split(np.argsort(precision, kind="stable"), np.clip(len(scale) // _STRATUM_GENES, 1, 10)):
        if len(genes) >= _LEAST_PRIOR_GENES:
            constant = np.ones((len(genes), 1))
            scale[genes], total_df[genes] = moderate(scale[genes], df, constant, _MOST_PRIOR_DF, _LEAST_SCALE)
    results = []
    for j, later in enumerate(conditions):
        for i, first in enumerate(conditions[:j]):
            spread = covariance[:, i, i] + covariance[:, j, j] - 2 * covariance[:, i, j]
            results.append(((later, first), means[:, j] - means[:, i], np.sqrt(scale * spread), total_df))
    return results
