"""SCDE's posterior of each group's expression magnitude, and of their difference.

The grid is even in log10(magnitude + 1). Likelihoods are smooth in the log magnitude, so they are summed over the cells
at a few nodes and then interpolated to the grid, or to a finer one where the posterior is narrow.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse, special

from .._resample import iteration_rng
from .._stats.glm import SMALL_COUNTS
from .comparison import Columns, Comparison, Options, side_by_side
from .genes import map_genes
from .scde_models import ErrorModels, dropout_term
from .tails import normal_test

#: Most cells of one comparison.
MAX_CELLS = 100_000

_STEPS, _FINEST = 400, 16  # of the grid; and the most parts that a step is cut into
_BANDWIDTH = 0.1
_HIGHEST = 6.5  # magnitudes are reads per million
_NODE_SPACING = 0.25
_NOTHING = -40.0  # stands for the log of the magnitude 0
_WINDOW = 25.0  # the fall of a log posterior beyond which its mass does not count


@dataclass(frozen=True)
class Prior:
    """The probability of each point of the grid."""

    grid: np.ndarray
    mass: np.ndarray

    @classmethod
    def of(cls, counts: sparse.csr_array, models: ErrorModels, quantile: float = 1.0) -> Prior:
        """Smooth the magnitudes that the counts imply. The grid ends at their `quantile`, zeros included."""
        own = models.take(np.repeat(np.arange(counts.shape[0]), np.diff(counts.indptr)))
        magnitudes = (np.log(counts.data) - own.count_intercept) / own.count_slope
        weights = special.expit(own.success_intercept + own.success_slope * magnitudes)
        places = np.logaddexp(magnitudes, 0) / np.log(10)
        from_top = (1 - quantile) * (counts.shape[0] * counts.shape[1] - 1) / max(len(places) - 1, 1)
        grid = np.linspace(0, min(np.quantile(places, 1 - from_top), _HIGHEST), _STEPS + 1)
        mass, edges = np.histogram(places, 4096, (0, grid[-1] + 6 * _BANDWIDTH), weights=weights / (2 * weights.sum()))
        centres = (edges[1:] + edges[:-1]) / 2
        kernel = sum(np.exp(-(((grid[:, None] - sign * centres) / _BANDWIDTH) ** 2) / 2) for sign in (1, -1))
        density = kernel @ mass / (_BANDWIDTH * np.sqrt(2 * np.pi)) + 1 / counts.shape[1]
        return cls(grid, density / density.sum())


def scde(
    counts: sparse.csr_array, comparison: Comparison, models: ErrorModels, prior: Prior, options: Options
) -> Columns:
    """Return Z, and the fold change with its 95% bounds. `models` has one entry for each compared cell."""
    grid = _Grid(prior)
    curves = models.curves(grid.nodes)
    results = []
    for code, group in enumerate(comparison.groups):
        inside = comparison.codes == code
        weights = _resample_sides(inside, options.n_iter, iteration_rng(options.seed, int(group), stream=1))
        task = partial(_test_block, _Likelihood(curves, models.theta, inside, weights), grid)
        results.append(map_genes(task, counts, comparison.cells, options.n_jobs, passes=256))
    return side_by_side(results)


def _resample_sides(inside: np.ndarray, n_iter: int, rng: np.random.Generator) -> np.ndarray:
    """Return how often each cell is drawn: cells x resamples. Without resampling, each counts once."""
    weights = np.ones((len(inside), max(n_iter, 1)))
    for side in (inside, ~inside) if n_iter else ():
        weights[side] = rng.multinomial(side.sum(), np.full(side.sum(), 1 / side.sum()), n_iter).T
    return weights


class _Grid:
    """The finest grid, with the prior on it and the matrix that interpolates the nodes to it."""

    def __init__(self, prior: Prior) -> None:
        from scipy.interpolate import make_interp_spline

        fine = np.linspace(0, prior.grid[-1], _STEPS * _FINEST + 1)
        magnitudes = np.log(np.expm1(fine[1:] * np.log(10)))
        nodes = np.linspace(magnitudes[0], magnitudes[-1], int(np.ptp(magnitudes) / _NODE_SPACING) + 2)
        self.nodes, self.basis = np.append(_NOTHING, nodes), np.zeros((len(fine), len(nodes) + 1))
        self.basis[0, 0], self.basis[1:, 1:] = 1, make_interp_spline(nodes, np.eye(len(nodes)), k=5)(magnitudes)
        self.log_prior = np.interp(fine, prior.grid, np.log(prior.mass))
        self.log2_step = fine[1] / np.log10(2)

    def log_posterior(self, loglik: np.ndarray, points: slice) -> np.ndarray:
        """Normalise each resample's likelihood on `points`, average them, and apply the prior; all in logs."""
        each = loglik @ self.basis[points].T
        each -= _log_sum(each, 1)
        posterior = _log_sum(each, 0)[0] + self.log_prior[points]
        return posterior - _log_sum(posterior, 0)


class _Likelihood:
    """Each side's log-likelihood at the nodes: that of a gene without reads, corrected at the non-zeros."""

    def __init__(
        self, curves: tuple[np.ndarray, ...], theta: np.ndarray, inside: np.ndarray, weights: np.ndarray
    ) -> None:
        dropout, at_zero, self.per_read = curves
        silent = np.logaddexp(at_zero, dropout + dropout_term(0 * theta, theta)[:, None])
        self.dropout, self.at_zero = dropout - silent, at_zero - silent
        self.theta, self.inside, self.weights = theta, inside, weights
        self.silent = [weights[side].T @ silent[side] for side in (inside, ~inside)]

    def __call__(self, cells: np.ndarray, counts: np.ndarray) -> list[np.ndarray]:
        change = self.at_zero[cells] + counts[:, None] * self.per_read[cells]
        few = counts <= SMALL_COUNTS  # larger counts are no drop-outs
        dropped = self.dropout[cells[few]] + dropout_term(counts[few], self.theta[cells[few]])[:, None]
        change[few] = _log_sum(np.stack([change[few], dropped]), 0)[0]
        sides = (self.inside[cells], ~self.inside[cells])
        return [base + self.weights[cells[own]].T @ change[own] for base, own in zip(self.silent, sides, strict=True)]


def _test_block(likelihood: _Likelihood, grid: _Grid, block: sparse.csc_array) -> Columns:
    results = np.zeros((block.shape[1], 4))
    for gene in range(block.shape[1]):
        entries = slice(block.indptr[gene], block.indptr[gene + 1])
        results[gene] = _difference(likelihood(block.indices[entries], block.data[entries]), grid)
    z, low, mode, high = results.T
    conservative = np.maximum(low, 0) + np.minimum(high, 0)
    bounds = {"model_log2fc_low": low, "model_log2fc_high": high, "model_log2fc_conservative": conservative}
    return normal_test(z) | {"model_log2fc": mode} | bounds


def _difference(logliks: list[np.ndarray], grid: _Grid) -> tuple[float, ...]:
    """Return Z and the lower bound, mode and upper bound of the first side minus the second."""
    stride, starts = _FINEST, [0, 0]
    posteriors = [grid.log_posterior(loglik, slice(0, None, stride)) for loglik in logliks]
    z = _z(*posteriors)

    windows = [np.flatnonzero(posterior > posterior.max() - _WINDOW)[[0, -1]] for posterior in posteriors]
    widest = max(last - first + 2 for first, last in windows)
    if widest < _STEPS // 8:  # each posterior has a standard deviation of a few steps at most
        stride = 1 if widest < _STEPS // 32 else 4
        points = [slice(max(first - 1, 0) * _FINEST, (last + 1) * _FINEST + 1, stride) for first, last in windows]
        posteriors = [grid.log_posterior(loglik, own) for loglik, own in zip(logliks, points, strict=True)]
        starts = [own.start // stride for own in points]
        if abs(z) < 6:  # beyond, the tails that decide it lie outside the windows
            padded = np.full((2, _STEPS * _FINEST // stride + 1), -1e300)
            for row, start, posterior in zip(padded, starts, posteriors, strict=True):
                row[start : start + len(posterior)] = posterior
            z = _z(*padded[:, min(starts) : max(starts) + widest * _FINEST // stride + 1])

    own, other = (np.exp(np.maximum(posterior, -100)) for posterior in posteriors)
    mass = np.correlate(own, other, "full")
    below = np.cumsum(mass)
    shifts = np.array(
        [max(np.searchsorted(below, 0.025) - 1, 0), mass.argmax(), np.searchsorted(below, 0.975, "right")]
    )
    return z, *((shifts - len(posteriors[1]) + 1 + starts[0] - starts[1]) * stride * grid.log2_step)


def _z(first: np.ndarray, second: np.ndarray) -> float:
    """Return the normal quantile of the mass on the smaller side of no difference, from log posteriors."""
    not_below = _log_sum(first + np.logaddexp.accumulate(second), 0)[0]
    not_above = _log_sum(second + np.logaddexp.accumulate(first), 0)[0]
    return float(special.ndtri_exp(min(not_below, np.log(0.5))) - special.ndtri_exp(min(not_above, np.log(0.5))))


def _log_sum(logs: np.ndarray, axis: int) -> np.ndarray:
    """Return logsumexp, several times faster than scipy's because nothing underflows."""
    top = logs.max(axis=axis, keepdims=True)
    terms = logs - top
    np.exp(np.maximum(terms, -50, out=terms), out=terms)
    return top + np.log(terms.sum(axis=axis, keepdims=True))
