"""SCDE's test (Kharchenko et al. 2014): the prior of the magnitudes, and each side's resampled likelihood."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np
from scipy import sparse, special

from .._compute.runner import iteration_rng
from .._stats.columns import Columns, side_by_side
from .._stats.genes import map_genes
from .._stats.glm_solver import SMALL_COUNTS
from .comparison import Comparison, Options
from .scde_models import ErrorModels, dropout_term
from .scde_posterior import STEPS, Grid
from .tails import normal_test

#: Most cells of one comparison.
MAX_CELLS = 100_000

_BANDWIDTH = 0.1
_HIGHEST = 6.5  # magnitudes are reads per million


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
        grid = np.linspace(0, min(np.quantile(places, 1 - from_top), _HIGHEST), STEPS + 1)
        mass, edges = np.histogram(places, 4096, (0, grid[-1] + 6 * _BANDWIDTH), weights=weights / (2 * weights.sum()))
        centres = (edges[1:] + edges[:-1]) / 2
        kernel = sum(np.exp(-(((grid[:, None] - sign * centres) / _BANDWIDTH) ** 2) / 2) for sign in (1, -1))
        density = kernel @ mass / (_BANDWIDTH * np.sqrt(2 * np.pi)) + 1 / counts.shape[1]
        return cls(grid, density / density.sum())


def scde(
    counts: sparse.csr_array, comparison: Comparison, models: ErrorModels, prior: Prior, options: Options
) -> Columns:
    """Return Z, and the fold change with its 95% bounds. `models` has one entry for each compared cell."""
    grid = Grid(prior.grid, prior.mass)
    results = []
    for code, group in enumerate(comparison.groups):
        order = np.argsort(comparison.codes != code, kind="stable")
        rng = iteration_rng(options.seed, int(group), stream=1)
        sizes = comparison.sizes[code], len(order) - comparison.sizes[code]
        weights = np.concatenate([_resample(size, options.n_iter, rng) for size in sizes])
        task = partial(_test_block, _Likelihood(models.take(order), grid.nodes, sizes[0], weights), grid)
        results.append(map_genes(task, counts, comparison.cells[order], passes=256, n_jobs=options.n_jobs))
    return side_by_side(results)


def _resample(n_cells: int, n_iter: int, rng: np.random.Generator) -> np.ndarray:
    """Return how often each cell is drawn: cells x resamples. Without resampling, each counts once."""
    drawn = rng.multinomial(n_cells, np.full(n_cells, 1 / n_cells), n_iter).T if n_iter else np.ones((n_cells, 1))
    return np.ascontiguousarray(drawn, np.float64)


class _Likelihood:
    """Each side's log-likelihood at the nodes: that of a gene without reads, corrected at the non-zeros.

    The first `n_inside` cells are one side.
    """

    def __init__(self, models: ErrorModels, nodes: np.ndarray, n_inside: int, weights: np.ndarray) -> None:
        dropout, at_zero, self.per_read = models.curves(nodes)
        silent = np.logaddexp(at_zero, dropout + dropout_term(0 * models.theta, models.theta)[:, None])
        self.dropout = dropout - silent
        self.at_zero = at_zero - silent
        self.theta = models.theta
        self.n_inside = n_inside
        self.weights = weights
        self.silent = np.array([silent[side].T @ weights[side] for side in (slice(n_inside), slice(n_inside, None))])

    def of_genes(self, block: sparse.csc_array) -> Iterator[np.ndarray]:
        """Yield sides x nodes x resamples for each gene."""
        few = block.data <= SMALL_COUNTS  # larger counts are no drop-outs
        terms = dropout_term(block.data, self.theta[block.indices])
        for start, stop in pairwise(block.indptr.tolist()):
            cells = block.indices[start:stop].astype(np.intp)
            may_drop = few[start:stop].nonzero()[0]
            change = self.per_read.take(cells, axis=0) * block.data[start:stop, None] + self.at_zero.take(cells, axis=0)
            dropped = self.dropout.take(cells[may_drop], axis=0) + terms[start + may_drop, None]
            change[may_drop] = _log_add(change.take(may_drop, axis=0), dropped)
            loglik = self.silent.copy()
            weights = self.weights.take(cells, axis=0)
            middle = cells.searchsorted(self.n_inside)
            loglik[0] += change[:middle].T @ weights[:middle]
            loglik[1] += change[middle:].T @ weights[middle:]
            yield loglik


def _test_block(likelihood: _Likelihood, grid: Grid, block: sparse.csc_array) -> Columns:
    z, low, mode, high = grid.differences(likelihood.of_genes(block), likelihood.weights.shape[1])
    conservative = np.maximum(low, 0) + np.minimum(high, 0)
    bounds = {"model_log2fc_low": low, "model_log2fc_high": high, "model_log2fc_conservative": conservative}
    return normal_test(z) | {"model_log2fc": mode} | bounds


def _log_add(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return `np.logaddexp`, several times faster because it runs in vector registers and nothing underflows."""
    top = np.maximum(first, second)
    return top + np.log(1 + np.exp(np.maximum(np.minimum(first, second) - top, -50)))
