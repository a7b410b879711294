"""Principal components of the fitted cells, in single precision, and the projection of all other cells."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from .._compute.jit import kernel
from .._compute.runner import in_threads
from .._matrix import dense, row_blocks, take_columns
from .._space import Expression
from .._space.products import product

#: Components that are computed. The last third is taken for noise.
N_COMPONENTS = 48

_CLIPPED_CELLS = 5  # fewer cells than this must not make a component out of one gene
_CELLS_PER_CLIPPED = 40  # among few cells, five would be a whole state
_PEAK_GROUPS = 400  # of cells; only the highest value of each is ranked, since ranking all zeros is slow
_FEWEST_PROFILE_GENES = 20  # with fewer, a cell's mean and spread are its state rather than its depth
_EXACT_GENES = 128  # up to here the genes' cross-products cost less than iterating
_COLD_STEPS = 3
_SIGNAL = 1.3  # times the noise's variance
_SPARE_COMPONENTS = 5  # a rare state hides among the first that look like noise
_FEWEST_COMPONENTS = 14  # the mixture needs axes of noise to measure it by
_CELLS_PER_COMPONENT = 16  # with fewer, their covariance is too uncertain


@dataclass(frozen=True)
class Profiles:
    """Some cells on the genes in use, dense, with each gene clipped at its `ceiling`."""

    values: np.ndarray
    ceiling: np.ndarray

    @classmethod
    def of(cls, data: Expression, cells: np.ndarray) -> Profiles:
        """Take the `cells` of `data`."""
        values = dense(take_columns(data.matrix[cells], data.genes).astype(np.float32))
        peaks = np.array([group.max(axis=0) for group in np.array_split(values, min(len(cells), _PEAK_GROUPS))])
        ceiling = np.sort(peaks, axis=0)[-max(1, min(_CLIPPED_CELLS, len(cells) // _CELLS_PER_CLIPPED))].copy()
        return cls(np.minimum(values, ceiling, out=values), ceiling)

    def project(self, data: Expression, loadings: np.ndarray) -> np.ndarray:
        """Return `standardized(...) @ loadings` for all cells of `data`, without making them dense."""
        ceiling = np.zeros(data.matrix.shape[1])
        ceiling[data.genes] = self.ceiling
        padded = np.zeros((len(ceiling), loadings.shape[1] + 1))
        padded[data.genes, :-1] = loadings
        padded[data.genes, -1] = 1
        in_use = padded[:, -1].copy()

        def project_block(cells: slice) -> np.ndarray:
            matrix = data.matrix
            if isinstance(matrix, np.ndarray):
                block = np.minimum(matrix[cells], ceiling)
                squares = np.square(block) @ in_use
            else:
                starts = matrix.indptr[cells.start : cells.stop + 1]
                entries = slice(starts[0], starts[-1])
                rows = matrix.data[entries].copy(), matrix.indices[entries], starts - starts[0]
                squares = np.empty(len(starts) - 1)
                _clip_rows(*rows, np.maximum(ceiling, 0), in_use, squares)
                block = sparse.csr_array(rows, (len(squares), len(ceiling)))
            scores = product(block, padded)
            if data.n_genes < _FEWEST_PROFILE_GENES:
                return scores[:, :-1]
            mean = scores[:, -1:] / data.n_genes
            length = np.sqrt(np.maximum(squares[:, None] - data.n_genes * mean**2, 0))
            return (scores[:, :-1] - mean * padded[:, :-1].sum(axis=0)) / np.where(length > 1e-6, length, np.inf)

        return np.concatenate(in_threads(project_block, row_blocks(data.matrix)))


def standardized(values: np.ndarray) -> np.ndarray:
    """Centre each cell and scale it to length 1, so that deep and shallow cells are about equally noisy."""
    if values.shape[1] < _FEWEST_PROFILE_GENES:
        return values.copy()
    values = values - values.mean(axis=1, keepdims=True)
    length = np.sqrt(np.einsum("ij,ij->i", values, values))
    values /= np.where(length > 1e-6, length, np.inf)[:, None]
    return values


def centred(values: np.ndarray) -> np.ndarray:
    """Subtract each gene's mean, in place."""
    values -= values.mean(axis=0)
    return values


def principal_axes(
    values: np.ndarray, factors: np.ndarray | None = None, start: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the scores and loadings of centred `values` whose genes are multiplied by `factors`.

    The loadings include the factors. From the scores of a similar fit as the `start`, one step of iteration is enough.
    """
    n_cells, n_genes = values.shape
    factors = np.ones(n_genes, np.float32) if factors is None else factors.astype(np.float32)
    n_comps = max(1, min(N_COMPONENTS, n_cells - 1, n_genes))
    if n_genes <= _EXACT_GENES:
        loadings = np.diag(factors)
        scores = values * factors
    else:
        scores = np.random.default_rng(0).standard_normal((n_cells, n_comps)) if start is None else start
        for _ in range(_COLD_STEPS if start is None else 1):
            loadings = (_orthonormal(scores).T @ values).T * factors[:, None]
            loadings = _orthonormal(loadings) * factors[:, None]
            scores = values @ loadings
    scores = scores.astype(np.float64)
    turn = np.linalg.eigh(scores.T @ scores)[1][:, ::-1][:, :n_comps]
    return scores @ turn, loadings @ turn


def noise_variance(scores: np.ndarray) -> float:
    """Return the variance of a component that is noise; 0 if there are too few to tell."""
    variance = scores.var(axis=0)
    return float(variance[2 * len(variance) // 3]) if len(variance) > _SPARE_COMPONENTS + 1 else 0.0


def count_signal(scores: np.ndarray) -> int:
    """Return the number of components that stand out of the noise."""
    return int((scores.var(axis=0) > _SIGNAL * noise_variance(scores)).sum())


def count_leading(scores: np.ndarray) -> int:
    """Return the number of components to keep: those that stand out, and a few more if there are cells enough."""
    most = max(len(scores) // _CELLS_PER_COMPONENT, min(_SPARE_COMPONENTS + 1, len(scores) // 3), 2)
    return min(max(count_signal(scores) + _SPARE_COMPONENTS, _FEWEST_COMPONENTS), most, scores.shape[1])


def _orthonormal(columns: np.ndarray) -> np.ndarray:
    """Return a basis of the columns, through their small Gram matrix; directions beyond their rank become 0."""
    columns = columns.astype(np.float64)
    variance, axes = np.linalg.eigh(columns.T @ columns)
    real = variance > 1e-12 * variance[-1]
    return (columns @ (axes / np.sqrt(np.where(real, variance, np.inf)))).astype(np.float32)


@kernel
def _clip_rows(
    values: np.ndarray, genes: np.ndarray, starts: np.ndarray, ceiling: np.ndarray, in_use: np.ndarray, out: np.ndarray
) -> None:
    """Clip sparse rows in place, and fill `out` with their sums of squares over the genes in use."""
    for cell in range(len(out)):
        total = 0.0
        for entry in range(starts[cell], starts[cell + 1]):
            gene = np.uint64(genes[np.uint64(entry)])
            value = min(values[np.uint64(entry)], ceiling[gene])
            values[np.uint64(entry)] = value
            total += value * value * in_use[gene]
        out[cell] = total
