"""Each gene's sums within each group, and the detected shares and the fold change that follow from them."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse

from .._compute.jit import kernel
from .._compute.runner import in_threads
from .._matrix import blocks

#: A sum of squared deviations under this share of the sum of squares is rounding error.
ROUNDING = 1e-10

_SCANPY_PSEUDOCOUNT = 1e-9


@dataclass(frozen=True)
class Sums:
    """Sums over the cells of groups: genes x groups."""

    n_cells: np.ndarray  # 1 x groups
    detected: np.ndarray
    values: np.ndarray
    squares: np.ndarray
    linear: np.ndarray  # of the values with their logarithm undone

    @classmethod
    def of(
        cls,
        values: sparse.csr_array,
        cells: np.ndarray,
        codes: np.ndarray,
        n_jobs: int | None,
        *,
        logged: bool = False,
    ) -> Sums:
        """Sum the `cells` by their `codes`. `linear` is summed only for values that are `logged`, to base e."""
        sizes = np.bincount(codes)
        members = np.split(cells[np.argsort(codes, kind="stable")], np.cumsum(sizes)[:-1])
        width = values.nnz // values.shape[0]
        parts = [(code, own[part]) for code, own in enumerate(members) for part in blocks(len(own), width)]
        task = partial(_sum_cells, values, logged)
        sums = np.zeros((len(sizes), values.shape[1], 4))
        workers = n_jobs if values.nnz > 2**19 else 1  # starting threads would take longer
        for part, (code, _) in zip(in_threads(task, [own for _, own in parts], n_jobs=workers), parts, strict=True):
            sums[code] += part
        return cls(sizes[None].astype(np.float64), *sums.T)

    def take(self, groups: np.ndarray) -> Sums:
        """Return the sums of some groups."""
        return Sums(*(part[:, groups] for part in vars(self).values()))

    def total(self) -> Sums:
        """Return the sums over all groups, as one group."""
        return Sums(*(part.sum(axis=1, keepdims=True) for part in vars(self).values()))

    def rest(self, groups: np.ndarray) -> Sums:
        """Return the sums over all cells outside each of `groups`."""
        return Sums(*(part.sum(axis=1, keepdims=True) - part[:, groups] for part in vars(self).values()))

    def deviations(self, *, detected_only: bool = False) -> np.ndarray:
        """Return the sum of squared deviations from the mean; exactly 0 for equal values."""
        n_values = self.detected if detected_only else self.n_cells
        spread = self.squares - self.values**2 / np.maximum(n_values, 1)
        return np.where(spread > ROUNDING * self.squares, spread, 0)

    @property
    def share(self) -> np.ndarray:
        """The share of cells that detect the gene."""
        return self.detected / self.n_cells

    @property
    def level(self) -> np.ndarray:
        """log2(mean + 1) on the linear scale. The difference of two is the fold change."""
        return np.log2(self.linear / self.n_cells + 1)

    @property
    def geometric_level(self) -> np.ndarray:
        """log2 of the mean log value with its logarithm undone. The difference of two is scanpy's fold change."""
        return np.log2(np.expm1(np.maximum(self.values, 0) / self.n_cells) + _SCANPY_PSEUDOCOUNT)


def _sum_cells(values: sparse.csr_array, logged: bool, cells: np.ndarray) -> np.ndarray:
    sums = np.zeros((values.shape[1], 4))
    _sum_rows(values.indptr, values.indices, values.data, cells, logged, sums)
    return sums


@kernel
def _sum_rows(
    indptr: np.ndarray,
    genes: np.ndarray,
    values: np.ndarray,
    cells: np.ndarray,
    logged: bool,
    sums: np.ndarray,
) -> None:
    for cell in cells:
        for entry in range(np.uint64(indptr[cell]), np.uint64(indptr[cell + 1])):
            gene = np.uint64(genes[entry])
            value = values[entry]
            sums[gene, 0] += 1
            sums[gene, 1] += value
            sums[gene, 2] += value * value
            sums[gene, 3] += math.exp(value) - 1 if logged else 0.0
