"""Regularised negative binomial regression on depth (Hafemeister and Satija 2019), fitted on all cells and genes."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse

from .._matrix import Matrix, blocks
from .._stats import glm
from .._stats.columns import Columns
from .._stats.design import Design
from .._stats.genes import map_genes
from .._stats.robust import median_and_mad
from .bandwidth import sheather_jones
from .residuals import CountModel

#: A gene is modelled if at least this many cells have it.
LEAST_CELLS = 5

_THETA_STEPS = 9  # short of the maximum for genes that are nearly Poisson; kept so that results match Seurat's
_THETA_TOLERANCE = 1.22e-4
_OUTLIER_MADS = 10
_KERNEL_SD = 0.3706506 * 3  # in bandwidths
_KERNEL_REACH = 4  # in standard deviations
_GRID_POINTS = 1024


@dataclass(frozen=True)
class Regularised:
    """The model of each gene before and after smoothing over the genes."""

    raw: CountModel
    model: CountModel
    log_mean: np.ndarray  # log10 of the geometric mean
    bandwidth: float


def fit_sctransform(counts: Matrix, design: Design, n_jobs: int | None, bandwidth: float | None = None) -> Regularised:
    """Fit each gene on a `design` of an intercept and log10 depth, and smooth the parameters against its mean."""
    fits = map_genes(partial(_fit_block, design), counts, passes=2, n_jobs=n_jobs, description="Fitting genes")
    coefficients = fits["coefficients"]
    theta = fits["theta"]
    log_mean = fits["log_mean"]
    excess = np.log1p(10**log_mean / np.where(theta > 0, theta, np.nan))
    parameters = np.column_stack([excess, coefficients])
    kept = np.flatnonzero(np.isfinite(parameters).all(axis=1))
    if len(np.unique(log_mean[kept])) < 3:
        raise ValueError("sctransform pools genes, but fewer than 3 with different means could be fitted. Pass more.")
    kept = kept[~_outliers(log_mean[kept], parameters[kept])]
    bandwidth = bandwidth or sheather_jones(log_mean[kept])
    smooth = _smooth(log_mean[kept], parameters[kept], log_mean, _KERNEL_SD * bandwidth)
    model = CountModel(design, smooth[:, 1:], 10**log_mean / np.expm1(smooth[:, 0]))
    return Regularised(CountModel(design, coefficients, theta), model, log_mean, bandwidth)


def _fit_block(design: Design, counts: sparse.csc_array) -> Columns:
    n_cells = design.weights.sum()
    coefficients = glm.fit(design, counts, "poisson").coefficients
    with np.errstate(all="ignore"):  # a gene whose steps diverge ends at NaN and is left out of the smoothing
        ratio = counts.data * np.exp(-_log_means(counts, design, coefficients))
        theta = n_cells / (n_cells + _gene_sums(counts, ratio * (ratio - 2)))
        steep = design.rows.too_steep(coefficients)
        for genes in filter(np.any, (steep, ~steep)):  # apart, because a steep gene costs its whole group more
            own = counts if genes.all() else counts[:, genes]
            theta[genes] = _step_theta(design, own, coefficients[genes], theta[genes])
    log_mean = np.log10(np.expm1(_gene_sums(counts, np.log1p(counts.data)) / n_cells))
    return {"coefficients": coefficients, "theta": theta, "log_mean": log_mean}


def _step_theta(design: Design, counts: sparse.csc_array, coefficients: np.ndarray, theta: np.ndarray) -> np.ndarray:
    derivatives = glm.theta_derivatives(design, counts, coefficients)
    moving = np.ones(len(theta), bool)
    for _ in range(_THETA_STEPS):
        step = np.divide(*derivatives(np.abs(theta)))
        theta = np.where(moving, np.abs(theta) + step, theta)
        moving &= np.abs(step) > _THETA_TOLERANCE
    return theta


def _log_means(counts: sparse.csc_array, design: Design, coefficients: np.ndarray) -> np.ndarray:
    """Return the linear predictor at each stored count."""
    intercept, slope = (column.repeat(np.diff(counts.indptr)) for column in coefficients.T)
    slope *= design.matrix[:, 1].take(counts.indices)
    return np.add(intercept, slope, out=intercept)


def _gene_sums(counts: sparse.csc_array, values: np.ndarray) -> np.ndarray:
    return np.add.reduceat(values, counts.indptr[:-1])  # right because every modelled gene has counts


def _outliers(position: np.ndarray, parameters: np.ndarray) -> np.ndarray:
    """Return the genes that have a parameter far from those of their bin, in both of two grids half a bin apart."""
    width = np.ptp(position) * sheather_jones(position) / 2
    far = np.ones(parameters.shape, bool)
    for shift in (0, 0.5):
        bins = np.floor((position - position.min()) / width + shift)
        for members in (bins == each for each in np.unique(bins)):
            median, mad = median_and_mad(parameters[members].T)
            far[members] &= (np.abs(parameters[members] - median) > _OUTLIER_MADS * mad) & (mad > 0)
    return far.sum(axis=1) > 0


def _smooth(position: np.ndarray, values: np.ndarray, targets: np.ndarray, deviation: float) -> np.ndarray:
    """Return Gaussian-weighted means of `values` at `targets`, which are held to the range of `position`."""
    grid = np.unique(targets.clip(position.min(), position.max()))
    if len(grid) > _GRID_POINTS:
        grid = np.linspace(grid[0], grid[-1], _GRID_POINTS)
    sums = np.empty((len(grid), values.shape[1] + 1))
    for part in blocks(len(grid), len(position), 2**17):
        squares = ((grid[part, None] - position) / deviation) ** 2
        weights = np.exp(-0.5 * squares, where=squares <= _KERNEL_REACH**2, out=np.zeros_like(squares))
        sums[part] = np.column_stack([weights @ values, weights.sum(axis=1)])
    grid = grid[sums[:, -1] > 0]
    sums = sums[sums[:, -1] > 0]
    return np.column_stack([np.interp(targets, grid, column / sums[:, -1]) for column in sums.T[:-1]])
