"""Pearson residuals of regressions on counts."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse

from .._compute.runner import in_threads, run
from .._matrix import Matrix, blocks, by_cell, dense, take_columns
from .._stats import glm
from .._stats.columns import Columns
from .._stats.design import Design, Rows
from .._stats.genes import map_genes
from .size_factors import CACHED_ENTRIES, cell_blocks

_LARGEST_LOG_MEAN = 300


@dataclass(frozen=True)
class CountModel:
    """For each gene, ln(mean) = design x `coefficients` and variance = mean + mean^2 / `theta`."""

    design: Design
    coefficients: np.ndarray
    theta: np.ndarray

    def of_genes(self, genes: np.ndarray | slice) -> "CountModel":
        """Return the model of some of the genes."""
        return CountModel(self.design, self.coefficients[genes], self.theta[genes])


def regression_design(columns: np.ndarray, cells: np.ndarray) -> Design:
    """Return the design with an intercept and `columns`, which have one row for each of the `cells` (a mask)."""
    matrix = np.zeros((len(cells), 1 + columns.shape[1]))
    matrix[:, 0] = 1
    matrix[cells, 1:] = columns
    return Design(matrix, weights=cells)


def fit_regression(counts: Matrix, design: Design, family: str, n_jobs: int | None) -> CountModel:
    """Fit a "poisson" or "negbinom" regression to each gene."""
    task = partial(_fit_block, design, family)
    return CountModel(design, **map_genes(task, counts, passes=2, n_jobs=n_jobs, description="Fitting genes"))


def residuals(counts: Matrix, genes: np.ndarray, model: CountModel, clip: float, n_jobs: int | None) -> np.ndarray:
    """Return the float32 residuals of the columns `genes`, which `model` describes. Cells of weight 0 get 0."""
    result = np.empty((counts.shape[0], len(genes)), np.float32)
    coefficients = np.ascontiguousarray(model.coefficients.T)

    def fill(cells: slice) -> None:
        chosen = counts[cells] if len(genes) == counts.shape[1] else take_columns(counts[cells], genes)
        mean, deviation = _moments(model.design.matrix[cells] @ coefficients, model.theta)
        block = np.divide(np.subtract(dense(chosen), mean, out=mean), deviation, out=mean)
        block.clip(-clip, clip, out=result[cells])

    in_threads(fill, blocks(*result.shape, CACHED_ENTRIES), n_jobs=n_jobs, description="Residuals")
    result[model.design.weights == 0] = 0
    return result


def residual_variance(counts: Matrix, model: CountModel, n_jobs: int | None) -> np.ndarray:
    """Return the variance of each gene's residuals, clipped at sqrt(cells), without building their matrix.

    It sums as if every count were 0, which the design's few rows do at once, and then corrects for the others.
    """
    n_cells = model.design.weights.sum()
    clip = np.sqrt(n_cells)
    sums, clipped = _sum_zeros(model, model.design.rows, clip)
    if clipped.any():  # the clip has a corner, which only the exact rows follow
        sums[:, clipped] = _sum_zeros(model.of_genes(clipped), model.design.exact, clip)[0]
    task = partial(_sum_changes, counts, model, clip)
    sums += sum(run(task, cell_blocks(counts), n_jobs=n_jobs, description="Ranking genes"))
    return (sums[1] - sums[0] ** 2 / n_cells) / (n_cells - 1)


def regress_out(values: np.ndarray, design: Design) -> None:
    """Replace each column of `values` by its residuals from a linear regression."""
    basis = np.linalg.qr(design.matrix * design.weights[:, None])[0]
    parts = blocks(len(values), values.shape[1], CACHED_ENTRIES)
    effects = sum(basis[cells].T @ values[cells] for cells in parts)
    for cells in parts:
        values[cells] -= basis[cells] @ effects


def spread_columns(values: np.ndarray, genes: np.ndarray, n_genes: int) -> Matrix:
    """Return a matrix of `n_genes` columns that has `values` in the columns `genes` and stores nothing else."""
    if len(genes) == n_genes:
        return values
    starts = np.arange(len(values) + 1, dtype=np.int32) * np.int32(len(genes))
    return sparse.csr_array(
        (values.ravel(), np.tile(genes.astype(np.int32), len(values)), starts), (len(values), n_genes)
    )


def _fit_block(design: Design, family: str, counts: sparse.csc_array) -> Columns:
    fit = glm.fit(design, counts, family)
    fit.coefficients[np.diff(counts.indptr) == 0, 0] = -_LARGEST_LOG_MEAN  # no counts: residuals of exactly 0
    return {"coefficients": fit.coefficients, "theta": fit.theta}


def _moments(log_mean: np.ndarray, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean, in place of `log_mean`, and the standard deviation."""
    mean = np.exp(log_mean.clip(-_LARGEST_LOG_MEAN, _LARGEST_LOG_MEAN, out=log_mean), out=log_mean)
    variance = mean / theta
    variance += 1
    variance *= mean
    return mean, np.sqrt(variance, out=variance)


def _sum_zeros(model: CountModel, rows: Rows, clip: float) -> tuple[np.ndarray, np.ndarray]:
    """Return each gene's sums of residuals and of their squares if it had no counts, and whether any is clipped."""
    sums = np.empty((2, len(model.theta)))
    clipped = np.empty(len(model.theta), bool)
    for genes in blocks(len(model.theta), len(rows.weights), CACHED_ENTRIES):
        sizes = np.minimum(
            np.divide(*_moments(model.coefficients[genes] @ rows.columns, model.theta[genes, None])), clip
        )
        sums[:, genes] = (-sizes @ rows.weights, sizes**2 @ rows.weights)
        clipped[genes] = sizes.max(axis=1) == clip
    return sums, clipped


def _sum_changes(counts: Matrix, model: CountModel, clip: float, cells: slice) -> np.ndarray:
    """Return what the counts of some cells add to those sums."""
    block = by_cell(counts[cells])
    genes = block.indices.astype(np.intp)
    sizes = np.diff(block.indptr)
    terms = zip(model.design.matrix[cells].T, model.coefficients.T, strict=True)
    log_mean = np.asarray(sum(column.repeat(sizes) * effect.take(genes) for column, effect in terms))
    mean, deviation = _moments(log_mean, model.theta.take(genes))
    seen, replaced = (((count - mean) / deviation).clip(-clip, clip) for count in (block.data, 0))
    change = seen - replaced
    return np.array([np.bincount(genes, each, block.shape[1]) for each in (change, change * (seen + replaced))])
