"""Pearson residuals of regressions on counts."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from .._matrix import Matrix, blocks, dense, take_columns
from .._resample import run
from .._stats import glm
from .._stats.design import Design

_CACHED_ENTRIES = 2**17  # a block this small stays in the processor's cache through all passes over it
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
    matrix[:, 0], matrix[cells, 1:] = 1, columns
    return Design(matrix, weights=cells)


def by_gene(counts: Matrix) -> np.ndarray | sparse.csc_array:
    """Return the counts in a form whose columns are quick to take; that form is not copied again."""
    return counts if isinstance(counts, np.ndarray) else counts.tocsc()


def map_genes(
    task: Callable[[sparse.csc_array, slice], tuple[np.ndarray, ...]], counts: Matrix, entries: int, **options: Any
) -> list[np.ndarray]:
    """Return the arrays that `task(block, genes)` gives for blocks of about `entries` counts, joined."""
    results = run(
        partial(_on_block, task, by_gene(counts)), blocks(counts.shape[1], counts.shape[0], entries), **options
    )
    return [np.concatenate(arrays) for arrays in zip(*results, strict=True)]


def fit_regression(counts: Matrix, design: Design, family: str, n_jobs: int | None) -> CountModel:
    """Fit a "poisson" or "negbinom" regression to each gene."""
    fitted = map_genes(partial(_fit_block, design, family), counts, 2**21, n_jobs=n_jobs, description="Fitting genes")
    return CountModel(design, *fitted)


def pearson(counts: np.ndarray | float, log_mean: np.ndarray, theta: np.ndarray) -> np.ndarray:
    """Return (count - mean) / standard deviation."""
    mean = np.exp(log_mean.clip(-_LARGEST_LOG_MEAN, _LARGEST_LOG_MEAN))
    deviation = mean / theta
    deviation += 1
    deviation *= mean
    np.subtract(counts, mean, out=mean)
    return np.divide(mean, np.sqrt(deviation, out=deviation), out=mean)


def residuals(counts: Matrix, genes: np.ndarray, model: CountModel, clip: float, n_jobs: int | None) -> np.ndarray:
    """Return the float32 residuals of the columns `genes`, which `model` describes. Cells of weight 0 get 0."""
    result = np.empty((counts.shape[0], len(genes)), np.float32)
    chosen = counts if len(genes) == counts.shape[1] else take_columns(counts, genes)
    coefficients = np.ascontiguousarray(model.coefficients.T)

    def fill(cells: slice) -> None:
        block = pearson(dense(chosen[cells]), model.design.matrix[cells] @ coefficients, model.theta)
        result[cells] = block.clip(-clip, clip, out=block)

    list(run(fill, blocks(*result.shape, _CACHED_ENTRIES), n_jobs=n_jobs, description="Residuals", local=True))
    result[model.design.weights == 0] = 0
    return result


def regress_out(values: np.ndarray, design: Design) -> None:
    """Replace each column of `values` by its residuals from a linear regression."""
    basis = np.linalg.qr(design.matrix * design.weights[:, None])[0]
    parts = blocks(len(values), values.shape[1], _CACHED_ENTRIES)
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


def _on_block(task: Callable[..., tuple[np.ndarray, ...]], counts: Any, genes: slice) -> tuple[np.ndarray, ...]:
    return task(sparse.csc_array(counts[:, genes]), genes)


def _fit_block(design: Design, family: str, counts: sparse.csc_array, _: slice) -> tuple[np.ndarray, np.ndarray]:
    fit = glm.fit(design, counts, family)
    fit.coefficients[np.diff(counts.indptr) == 0, 0] = -_LARGEST_LOG_MEAN  # no counts: residuals of exactly 0
    return fit.coefficients, fit.theta
