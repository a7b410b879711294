"""DESeq2's variance stabilising transformation (Anders and Huber 2010), with a parametric trend."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse
from scipy.special import digamma

from .._matrix import Matrix, dense, take_columns
from .._stats.columns import Columns
from .._stats.dispersion_trend import fit_dispersion_trend
from .._stats.genes import map_genes

_LEAST_DISPERSION = 1e-6  # genes at or below it are left out of the trend
_LEAST_MEAN = 0.5
_HALVINGS = 16
_TREND_ROUNDS = 10
_TREND_TOLERANCE = 1e-6  # of the squared log change of its parameters in a round
# A gene whose dispersion over the trend's lies outside these ratios is an outlier, and sits out the next round.
_LOWEST_RATIO = 1e-4
_HIGHEST_RATIO = 15
# The trend has two parameters, so large data is thinned to about this size.
_MOST_CELLS = 2_000
_MOST_ENTRIES = 4_000_000


@dataclass(frozen=True)
class Trend:
    """Dispersion = `a` + `b` / mean."""

    a: float
    b: float

    @property
    def zero_level(self) -> float:
        """What a count of 0 is transformed to."""
        return float(np.log2((1 + self.b) / (4 * self.a)))

    def stabilise(self, values: np.ndarray) -> np.ndarray:
        """Return the transformed values of normalised counts, less `zero_level`."""
        return np.arcsinh(np.sqrt(values * (self.a / (1 + self.b)))) * (2 / np.log(2))


def fit_trend(counts: Matrix, size_factors: np.ndarray, n_jobs: int | None) -> Trend:
    """Fit the trend of the genes' dispersions. If `a` or `b` would not be positive, it is their mean, with `b` 0."""
    cells = _spread(size_factors, _MOST_CELLS)
    counts = counts[cells]
    size_factors = size_factors[cells]
    means = counts.T @ (1 / size_factors) / len(cells)
    genes = np.sort(_spread(means, _MOST_ENTRIES // len(cells)))
    dispersions = gene_dispersions(take_columns(counts, genes), size_factors, n_jobs)
    usable = dispersions > _LEAST_DISPERSION
    means = means[genes][usable]
    dispersions = dispersions[usable]
    if len(means) < 3:
        raise ValueError(
            f"Only {len(means)} genes vary more than Poisson counts do, too few for a trend of dispersions. "
            'Use `method="median_ratio"` with `log=True`.'
        )

    trend = np.array([0.1, 1.0])
    for _ in range(_TREND_ROUNDS):
        ratio = dispersions / (trend[0] + trend[1] / means)
        near = (ratio > _LOWEST_RATIO) & (ratio < _HIGHEST_RATIO)
        previous = trend
        trend = np.array(fit_dispersion_trend(means[near], dispersions[near], tuple(trend)) if near.any() else (0, 0))
        if trend.min() <= 0:
            return Trend(float(dispersions.mean()), 0.0)
        if np.sum(np.log(trend / previous) ** 2) < _TREND_TOLERANCE:
            break
    return Trend(*trend.tolist())


def gene_dispersions(counts: Matrix, size_factors: np.ndarray, n_jobs: int | None) -> np.ndarray:
    """Return the dispersion that maximises each gene's Cox-Reid likelihood; 0 if it is below what the trend uses."""
    task = partial(_bisect, size_factors)
    return map_genes(task, counts, passes=256, n_jobs=n_jobs, description="Fitting genes")["dispersion"]


def _spread(values: np.ndarray, most: int) -> np.ndarray:
    """Return the places of up to `most` positive `values`, evenly spaced in rank."""
    order = np.argsort(values, kind="stable")
    order = order[values[order] > 0]
    return order[np.linspace(0, len(order) - 1, min(most, len(order))).round().astype(int)]


def _bisect(size_factors: np.ndarray, block: sparse.csc_array) -> Columns:
    counts = np.ascontiguousarray(dense(block).T)
    n_genes, n_cells = counts.shape
    means = np.maximum(np.outer((counts / size_factors).mean(axis=1), size_factors), _LEAST_MEAN)
    shortfall = means - counts
    # The digamma function is the costly term, so each count that a gene has enters once, with its frequency.
    keys, repeats = np.unique(
        block.data * n_genes + np.arange(n_genes).repeat(np.diff(block.indptr)), return_counts=True
    )
    values = keys // n_genes
    owners = (keys % n_genes).astype(np.intp)

    low, high = np.full(n_genes, np.log(_LEAST_DISPERSION)), np.full(n_genes, np.log(max(10, n_cells)))
    for _step in range(_HALVINGS):
        middle = (low + high) / 2
        alpha = np.exp(middle)
        gammas = np.bincount(
            owners, repeats * (digamma(values + 1 / alpha[owners]) - digamma(1 / alpha)[owners]), n_genes
        )
        spread = alpha[:, None] * means
        shrink = 1 / (1 + spread)
        by_theta = gammas - np.log1p(spread).sum(axis=1) + alpha * np.vecdot(shortfall, shrink)
        weights = means * shrink
        rising = np.vecdot(weights, weights) / (2 * weights.sum(axis=1)) > by_theta / alpha**2
        low, high = np.where(rising, middle, low), np.where(rising, high, middle)
    return {"dispersion": np.where(low > np.log(_LEAST_DISPERSION), np.exp((low + high) / 2), 0)}
