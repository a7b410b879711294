"""SCDE's error model of each cell (Kharchenko et al. 2014), fitted by expectation maximisation.

At log magnitude M a cell's count is negative binomial with mean exp(count_intercept + count_slope M), with probability
expit(success_intercept + success_slope M); else it has dropped out, and is Poisson with a small mean.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse, special

from .._compute.runner import run
from .._matrix import blocks
from .._stats import glm
from .._stats.glm_solver import SMALL_COUNTS
from .._stats.tmm import tmm_factors

DROPOUT_MEAN = 0.1

_FEWEST_READS = 4  # of a success
_FEWEST_OTHER_CELLS = 3  # in which a gene must succeed
_FEWEST_GENES = 20  # that succeed in a cell
_LEAST_SLOPE = 0.05  # in a sound model the counts rise with the magnitude
_DEPTH_GENES = 2000
_BINS = 128  # of the magnitudes; the EM sees a cell as a table of bins by counts
_CELLS_AT_ONCE = 16
_MAX_ITERATIONS = 200
_TOLERANCE = 1e-3
_RIDGE = 1e-3  # keeps the success curve finite in a cell without drop-outs
_LARGEST_THETA = 1000.0


@dataclass(frozen=True)
class ErrorModels:
    """One entry a cell; NaN where the fit failed."""

    success_intercept: np.ndarray
    success_slope: np.ndarray
    count_intercept: np.ndarray
    count_slope: np.ndarray
    theta: np.ndarray

    def take(self, cells: np.ndarray) -> ErrorModels:
        """Return the models of some cells."""
        return ErrorModels(*(parameter[cells] for parameter in vars(self).values()))

    def curves(self, magnitudes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return, as cells x magnitudes, log P(drop-out), log P(success and 0 reads) and log(mean / (mean + theta))."""
        logit = self.success_intercept[:, None] + self.success_slope[:, None] * magnitudes
        ratio = self.count_intercept[:, None] + self.count_slope[:, None] * magnitudes - np.log(self.theta)[:, None]
        at_zero = special.log_expit(logit) + self.theta[:, None] * special.log_expit(-ratio)
        return special.log_expit(-logit), at_zero, special.log_expit(ratio)


def dropout_term(counts: np.ndarray, theta: np.ndarray) -> np.ndarray:
    """Return the log Poisson probability of `counts`, less the negative binomial's log coefficient."""
    return counts * np.log(DROPOUT_MEAN) - DROPOUT_MEAN - special.gammaln(counts + theta) + special.gammaln(theta)


def fit_error_models(counts: sparse.csr_array, codes: np.ndarray, n_jobs: int | None) -> ErrorModels:
    """Fit each cell against the mean reads per million of the other cells of its group."""
    succeeded = counts >= _FEWEST_READS
    steady = counts[:, np.sort(np.argsort(-succeeded.sum(axis=0), kind="stable")[:_DEPTH_GENES])]
    depth = np.maximum(steady.sum(axis=1) * tmm_factors(steady), 1) * counts.sum() / max(steady.sum(), 1) / 1e6
    parameters = np.full((len(codes), 5), np.nan)
    for code in np.flatnonzero(np.bincount(codes) > 2):
        cells = np.flatnonzero(codes == code)
        own = counts[cells]
        task = partial(_fit_cells, own, depth[cells], own.T @ (1 / depth[cells]), succeeded[cells].sum(axis=0))
        parts = blocks(len(cells), 1, _CELLS_AT_ONCE)
        parameters[cells] = np.concatenate(list(run(task, parts, n_jobs=n_jobs, description="Fitting error models")))
    return ErrorModels(*parameters.T)


def _fit_cells(
    counts: sparse.csr_array, depth: np.ndarray, total: np.ndarray, n_successes: np.ndarray, cells: slice
) -> np.ndarray:
    own = counts[cells].toarray()
    n_others = len(depth) - 1
    usable = n_successes - (own >= _FEWEST_READS) >= min(_FEWEST_OTHER_CELLS, n_others)
    others = (total - own / depth[cells, None]) / n_others
    return fit_mixtures(own, np.log(others, out=np.full(own.shape, np.nan), where=usable))


def fit_mixtures(counts: np.ndarray, magnitudes: np.ndarray) -> np.ndarray:
    """Return the five parameters of each row of `counts`, from the genes whose magnitude is not NaN."""
    parameters = np.full((len(counts), 5), np.nan)
    usable = ~np.isnan(magnitudes)
    cells = np.flatnonzero((usable & (counts >= _FEWEST_READS)).sum(axis=1) >= _FEWEST_GENES)
    if not len(cells):
        return parameters
    tables = [_tabulate(counts[cell, usable[cell]], magnitudes[cell, usable[cell]]) for cell in cells]
    centres, small, n_large, sum_large = (np.array([table[part] for table in tables]) for part in range(4))
    large = np.concatenate([table[4] for table in tables])
    bounds = np.cumsum([0, *(len(table[4]) for table in tables)])
    columns = np.stack([np.ones(centres.shape), centres], axis=1)
    sizes = np.full(len(cells), _BINS)
    reads = np.arange(SMALL_COUNTS + 1)
    n_genes = small.sum(axis=2) + n_large

    successes = small * (reads >= _FEWEST_READS)
    current = np.zeros((len(cells), 5))
    for iteration in range(_MAX_ITERATIONS):
        weights = successes.sum(axis=2) + n_large
        pooled = successes @ reads + sum_large
        if not iteration:
            current[:, 2] = np.log(pooled.sum(axis=1) / (weights * np.exp(centres)).sum(axis=1))
            current[:, 3] = 1
        above = np.cumsum(successes.sum(axis=1)[:, :0:-1], axis=1)[:, ::-1] + n_large.sum(axis=1, keepdims=True)
        totals = [(columns * each[:, None]).sum(axis=2) for each in (weights, pooled)]
        success = glm.fit_own_rows(columns, n_genes, sizes, totals[0], current[:, :2], penalty=_RIDGE * np.eye(2))
        count = glm.fit_own_rows(
            columns, weights, sizes, totals[1], current[:, 2:4], counts=(pooled, above, large, bounds)
        )
        previous = current
        current = np.column_stack([success.coefficients, count.coefficients, np.minimum(count.theta, _LARGEST_THETA)])
        if (np.abs(current - previous) <= _TOLERANCE * np.maximum(np.abs(current), 1)).all():
            break
        dropout, at_zero, per_read = (curve[:, :, None] for curve in ErrorModels(*current.T).curves(centres))
        odds = at_zero + reads * per_read - dropout - dropout_term(reads, current[:, 4:, None])
        successes = small * special.expit(odds)
    sound = success.converged & count.converged & (current[:, 3] > _LEAST_SLOPE)
    parameters[cells[sound]] = current[sound]
    return parameters


def _tabulate(counts: np.ndarray, magnitudes: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return by bin the mean magnitude, the genes with each small count, and the number and sum of larger counts.

    Last come the distinct larger counts with their repeats. Those are never drop-outs.
    """
    bins = ((magnitudes - magnitudes.min()) * (_BINS - 1e-6) / (np.ptp(magnitudes) or 1)).astype(np.int64)
    centres = np.bincount(bins, magnitudes, _BINS) / np.maximum(np.bincount(bins, minlength=_BINS), 1)
    width = SMALL_COUNTS + 2
    is_large = counts > SMALL_COUNTS
    table = np.bincount(bins * width + np.minimum(counts, width - 1).astype(np.int64), minlength=_BINS * width)
    table = table.reshape(_BINS, width).astype(np.float64)
    large = np.column_stack(np.unique(counts[is_large], return_counts=True)).astype(np.float64)
    return centres, table[:, :-1], table[:, -1], np.bincount(bins, counts * is_large, _BINS), large
