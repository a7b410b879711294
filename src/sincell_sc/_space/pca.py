"""Principal components by the cheapest of three routes that give the same answer."""

from dataclasses import dataclass

import numpy as np

from .._compute.jit import kernel
from .._matrix import blocks, dense, take_columns
from .eigen import leading_eigenpairs
from .expression import Expression

_MAX_GRAM_SIZE = 4096
_RANK_TOLERANCE = 1e-12  # an eigenvalue below this share of the first is rounding


@dataclass(frozen=True)
class Components:
    """Scores (cells x components) with their variances, which are 0 past the rank of the data."""

    scores: np.ndarray
    variance: np.ndarray
    total_variance: float


def pca(data: Expression, n_comps: int, *, scale: bool | np.ndarray = False, tolerance: float = 1e-10) -> Components:
    """Return up to `n_comps` principal components of the genes in use. `scale` standardises them, or gives factors."""
    factors = scale if isinstance(scale, np.ndarray) else data.gene_factors(scale)
    n_comps = min(n_comps, data.n_genes, data.n_cells - 1)
    if uses_gene_scatter(data):
        gram = np.empty((data.n_genes, data.n_genes))
        _scaled_submatrix(data.gene_scatter(), np.searchsorted(data.all_genes, data.genes), factors, gram)
        values, vectors = leading_eigenpairs(gram, n_comps, tolerance)
        scores = data.project(vectors * factors[:, None])
    elif data.n_cells <= _MAX_GRAM_SIZE:
        values, vectors = leading_eigenpairs(_cell_gram(data, factors), n_comps, tolerance)
        scores = vectors * np.sqrt(np.maximum(values, 0))
    else:
        values, vectors = _eigenpairs_without_gram(data, factors, n_comps, tolerance)
        scores = data.project(vectors * factors[:, None])
    real = values > _RANK_TOLERANCE * values[0]
    total = float(data.summary.variance[data.genes] @ factors**2)
    return Components(scores * real, values * real / (data.n_cells - 1), total)


def uses_gene_scatter(data: Expression) -> bool:
    """Say whether the PCA of `data` starts from the cross-products of the genes, which its gene subsets share."""
    return len(data.all_genes) <= _MAX_GRAM_SIZE and data.n_genes <= 3 * data.n_cells


def _cell_gram(data: Expression, factors: np.ndarray) -> np.ndarray:
    gram = np.zeros((data.n_cells, data.n_cells))
    for part in blocks(data.n_genes, data.n_cells):
        values = dense(take_columns(data.matrix, data.genes[part]))
        values -= data.summary.mean[data.genes[part]]
        values *= factors[part]
        gram += values @ values.T
    return gram


def _eigenpairs_without_gram(
    data: Expression, factors: np.ndarray, n_comps: int, tolerance: float
) -> tuple[np.ndarray, np.ndarray]:
    from scipy.sparse.linalg import LinearOperator, eigsh

    def multiply(vectors: np.ndarray) -> np.ndarray:
        scaled = vectors.reshape(data.n_genes, -1) * factors[:, None]
        return data.back_project(data.project(scaled)) * factors[:, None]

    if data.n_genes <= 2 * n_comps:
        return leading_eigenpairs(multiply(np.eye(data.n_genes)), n_comps)
    operator = LinearOperator((data.n_genes, data.n_genes), multiply, dtype=np.float64)
    start = np.random.default_rng(0).standard_normal(data.n_genes)
    values, vectors = eigsh(operator, n_comps, which="LA", v0=start, tol=tolerance)
    return values[::-1], vectors[:, ::-1]


@kernel
def _scaled_submatrix(matrix: np.ndarray, index: np.ndarray, factors: np.ndarray, out: np.ndarray) -> None:
    """Fill the lower triangle, which is all that the eigensolvers read."""
    for i in range(len(index)):
        row = matrix[index[i]]
        for j in range(i + 1):
            out[i, j] = row[np.uint64(index[j])] * factors[i] * factors[j]
