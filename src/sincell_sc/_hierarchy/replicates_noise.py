"""Four models of the noise that turns a cell into an in-silico replicate of itself."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, Protocol, get_args

import numpy as np
from scipy import sparse

from .._compute.jit import kernel
from .._matrix import ColumnSummary, Matrix, summarize_columns
from .._stats.dispersion_trend import fit_dispersion_trend

NoiseModel = Literal["variance_deciles", "cv2_deciles", "lognormal", "negative_binomial"]
MODELS = get_args(NoiseModel)

_N_CLASSES = 10
_REDRAWN_SHARE = 0.3  # makes the log-normal noise about as strong as that of the decile models
_NOISY_CV2 = 0.3
_FEWEST_FITTED_GENES = 10
_LARGEST_POISSON_MEAN = 1e18


class Noise(Protocol):
    """A model fitted to the genes of one matrix. Constant genes stay as they are."""

    def __call__(self, cells: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return one replicate of each row of a dense block."""


@dataclass(frozen=True)
class DecileNoise:
    """Uniform noise whose variance, or CV², is that of a random gene in the same decile of the mean.

    A gene's half-width is its `factor` times one of `pool[start : start + size]`.
    """

    pool: np.ndarray
    start: np.ndarray
    size: np.ndarray
    factor: np.ndarray
    floor: float

    @classmethod
    def fit(cls, summary: ColumnSummary, *, cv2: bool, clip: bool) -> DecileNoise:
        """Sort the varying genes into classes of two or more. With `clip`, no replicate falls below 0."""
        genes = np.flatnonzero(~summary.constant)
        genes = genes[np.argsort(summary.mean[genes], kind="stable")]
        n_classes = min(_N_CLASSES, max(1, len(genes) // 2))
        edges = np.arange(n_classes + 1) * len(genes) // n_classes
        sizes = np.diff(edges)
        start, size = np.zeros((2, len(summary.mean)), np.int64)
        start[genes] = np.repeat(edges[:-1], sizes)
        size[genes] = np.repeat(sizes, sizes)
        factor = np.where(summary.constant, 0.0, summary.mean if cv2 else 1.0)
        pool = np.sqrt(3 * summary.variance[genes]) / factor[genes]
        return cls(pool, start, size, factor, 0.0 if clip else -np.inf)

    def __call__(self, cells: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return one replicate of each row."""
        replicates = rng.random(cells.shape)
        _add_uniform(cells, self.pool, self.start, self.size, self.factor, self.floor, replicates)
        return replicates


@dataclass(frozen=True)
class LognormalNoise:
    """Normal noise on the log values above `threshold`, and dropout that keeps each gene's `detection` rate."""

    threshold: float
    detection: np.ndarray
    mean: np.ndarray  # of the detected values
    deviation: np.ndarray
    fixed: np.ndarray

    @classmethod
    def fit(cls, matrix: Matrix, constant: np.ndarray, threshold: float) -> LognormalNoise:
        """Take each gene's moments over the cells that it is detected in. It needs two of them."""
        counts, sums, squares = (
            _mapped(matrix, lambda values, power=power: values**power * (values > threshold)).sum(axis=0)  # type: ignore[misc]
            for power in (0, 1, 2)
        )
        mean = sums / np.maximum(counts, 1)
        variance = np.maximum(squares - sums * mean, 0) / np.maximum(counts - 1, 1)
        return cls(threshold, counts / matrix.shape[0], mean, np.sqrt(variance), constant | (counts < 2))

    def __call__(self, cells: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return one replicate of each row."""
        was_detected = cells > self.threshold
        chance = rng.random(cells.shape)
        detected = np.where(chance < _REDRAWN_SHARE, chance < _REDRAWN_SHARE * self.detection, was_detected)
        replicates = np.where(was_detected & ~self.fixed, 0, cells)
        rows, genes = np.nonzero(detected & ~self.fixed)
        centre = np.where(was_detected[rows, genes], cells[rows, genes], self.mean[genes])
        replicates[rows, genes] = np.maximum(centre + self.deviation[genes] * rng.standard_normal(len(genes)), 0)
        return replicates


@dataclass(frozen=True)
class LogScale:
    """Values are log(count + `pseudocount`) in `base`, or the counts themselves if that is None."""

    base: float | None
    pseudocount: float = 1.0

    def to_counts(self, values: np.ndarray) -> np.ndarray:
        """Undo the logarithm."""
        return values if self.base is None else np.expm1(values * math.log(self.base)) + (1 - self.pseudocount)

    def from_counts(self, counts: np.ndarray) -> np.ndarray:
        """Take the logarithm."""
        return counts if self.base is None else np.log(counts + self.pseudocount) / math.log(self.base)

    def moments(self, matrix: Matrix) -> tuple[np.ndarray, np.ndarray]:
        """Return each gene's mean and squared coefficient of variation, as counts."""
        summary = summarize_columns(_mapped(matrix, LogScale(self.base).to_counts))  # with a pseudocount of 1, 0 stays
        mean = summary.mean + self.to_counts(np.zeros(1))
        return mean, np.divide(summary.variance, mean**2, out=np.zeros_like(mean), where=mean**2 > 0)


@dataclass(frozen=True)
class NegativeBinomialNoise:
    """Counts whose mean is the cell's own value y and whose variance is y + `dispersion` y²."""

    scale: LogScale
    dispersion: np.ndarray
    fixed: np.ndarray

    @classmethod
    def fit(cls, scale: LogScale, mean: np.ndarray, cv2: np.ndarray, constant: np.ndarray) -> NegativeBinomialNoise:
        """Give each gene the variance `cv2` mean² at its mean; Poisson noise if that would be more."""
        return cls(scale, np.maximum(cv2 - 1 / np.where(mean > 0, mean, np.inf), 0), constant)

    def __call__(self, cells: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return one replicate of each row."""
        rows, genes = np.nonzero((cells > self.scale.from_counts(np.zeros(1))) & ~self.fixed)
        rate = np.maximum(self.scale.to_counts(cells[rows, genes]), 0)
        dispersion = self.dispersion[genes]
        spread = dispersion > 0
        rate[spread] *= rng.gamma(1 / dispersion[spread], dispersion[spread])
        replicates = cells.copy()
        replicates[rows, genes] = self.scale.from_counts(rng.poisson(np.minimum(rate, _LARGEST_POISSON_MEAN)))
        return replicates


def fit_technical_cv2(mean: np.ndarray, cv2: np.ndarray) -> tuple[float, float]:
    """Return (a0, a1) of CV² = a0 + a1 / mean (Brennecke et al. 2013), from genes that vary.

    Genes of low mean would dominate, so the fit leaves out those below the 95% quantile of the mean among the genes
    with a CV² above 0.3, but keeps ten at least.
    """
    noisy = mean[cv2 > _NOISY_CV2]
    least = min(np.quantile(noisy, 0.95) if len(noisy) else 0, np.sort(mean)[-_FEWEST_FITTED_GENES:][0])
    return fit_dispersion_trend(mean[mean >= least], cv2[mean >= least])


def _mapped(matrix: Matrix, function: Callable[[np.ndarray], np.ndarray]) -> Matrix:
    """Apply a function that takes 0 to 0."""
    if isinstance(matrix, np.ndarray):
        return function(matrix)
    return sparse.csr_array((function(matrix.data), matrix.indices, matrix.indptr), matrix.shape)


@kernel
def _add_uniform(
    cells: np.ndarray,
    pool: np.ndarray,
    start: np.ndarray,
    size: np.ndarray,
    factor: np.ndarray,
    floor: float,
    uniform: np.ndarray,
) -> None:
    """Overwrite `uniform` with the replicates. A number's leading digits pick the gene and the rest give the noise."""
    for cell in range(cells.shape[0]):
        for gene in range(cells.shape[1]):
            scaled = uniform[cell, gene] * size[gene]
            pick = int(scaled)
            width = factor[gene] * pool[np.uint64(start[gene] + pick)]
            uniform[cell, gene] = max(cells[cell, gene] + width * (2 * (scaled - pick) - 1), floor)
