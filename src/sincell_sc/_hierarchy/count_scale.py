"""Counts that were scaled far up before their logarithm was taken, and the way back.

A single count then lies so far above 0 that the values tell little more than which genes were seen. Depth becomes
the widest axis, and in shallow cells a source of false forks.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from .._compute.runner import in_threads
from .._matrix import LARGEST_LOG_VALUE, Matrix, blocks, by_cell, row_blocks, stored_values
from .replicates_noise import Noise

_INFLATED = 2.0  # the least that one count must have become
_SINGLES = 0.2  # the least share of a cell's values that equal its lowest, if they were counts
_SAMPLE_CELLS = 200


def count_unit(matrix: Matrix) -> float:
    """Return what one count was scaled to in the median cell of some logarithms; 1 unless that is large."""
    sample = by_cell(matrix[:: -(-matrix.shape[0] // _SAMPLE_CELLS)])
    if not sample.nnz or sample.data.max() > LARGEST_LOG_VALUE:
        return 1.0
    lowest = _lowest(sample)
    sizes = np.diff(sample.indptr)
    singles = np.mean(sample.data == np.repeat(lowest, sizes[sizes > 0]))
    if singles < _SINGLES or np.expm1(np.median(lowest)) < 0.6 * _INFLATED:  # clearly not, which spares a full pass
        return 1.0
    lowest = np.concatenate(in_threads(lambda cells: _lowest(by_cell(matrix[cells])), row_blocks(matrix)))
    unit = float(f"{np.expm1(np.median(lowest)):.3g}")
    return unit if unit >= _INFLATED and lowest.min() > 0 else 1.0


def rescaled(matrix: Matrix, factor: float) -> Matrix:
    """Return log(1 + factor x counts) from log(1 + counts)."""
    if factor == 1:
        return matrix
    values = stored_values(matrix)
    scaled = np.empty(len(values))
    in_threads(lambda part: np.log1p(np.expm1(values[part]) * factor, out=scaled[part]), blocks(len(values), 1, 2**17))
    if isinstance(matrix, np.ndarray):
        return scaled.reshape(matrix.shape)
    return sparse.csr_array((scaled, matrix.indices, matrix.indptr), matrix.shape)


@dataclass(frozen=True)
class RescaledNoise:
    """The `noise` of the user's values, for values that were rescaled by 1 / `unit`."""

    noise: Noise
    unit: float

    def __call__(self, cells: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return one replicate of each row."""
        return np.asarray(rescaled(self.noise(np.asarray(rescaled(cells, self.unit)), rng), 1 / self.unit))


def _lowest(rows: sparse.csr_array) -> np.ndarray:
    """Return the lowest stored value of each row that has one."""
    return np.minimum.reduceat(rows.data, rows.indptr[:-1][np.diff(rows.indptr) > 0])
