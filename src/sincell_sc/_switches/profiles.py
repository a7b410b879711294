"""Each gene's level in the bins of one lineage, and how far from a curve that level may lie."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import xlogy

_BACKGROUND = 0.1  # of a gene's mean counts as stray, so that no stretch where it is off has all the weight


@dataclass(frozen=True)
class Profile:
    """Each bin's mean `time` and `size`, and each gene's `level` there with its `noise`, both genes x bins.

    For counts the variance of a level with the mean m is `m / size + noise * m**2`. For other values it is `noise`.
    """

    time: np.ndarray
    size: np.ndarray
    level: np.ndarray
    noise: np.ndarray
    are_counts: bool

    def __getitem__(self, genes: np.ndarray) -> Profile:
        return replace(self, level=self.level[genes], noise=self.noise[genes])

    def flat(self) -> np.ndarray:
        """Return each gene's mean, as one column."""
        weight = self.weights(self.level @ self.size[:, None] / self.size.sum())
        return np.asarray((weight * self.level).sum(axis=1, keepdims=True) / weight.sum(axis=1, keepdims=True))

    def weights(self, expected: np.ndarray) -> np.ndarray:
        """Return the inverse variances around a curve. The levels themselves would give the low ones too much say."""
        if not self.are_counts:
            return 1 / self.noise
        mean = np.maximum(expected, 0) + self._background
        return np.asarray(1 / (mean / self.size + self.noise * mean**2))

    def deviance(self, expected: np.ndarray) -> np.ndarray:
        """Return each gene's misfit to a curve, on the scale of a chi-square."""
        if not self.are_counts:
            return np.asarray(((self.level - expected) ** 2 / self.noise).sum(axis=1))
        seen, mean = ((np.maximum(each, 0) + self._background) * self.size for each in (self.level, expected))
        excess = np.log1p(self.noise * (seen - mean) / (1 + self.noise * mean))
        return np.asarray(2 * (xlogy(seen, seen / mean) - (seen + 1 / self.noise) * excess).sum(axis=1))

    @property
    def _background(self) -> np.ndarray:
        return np.asarray(_BACKGROUND * self.level @ self.size[:, None] / self.size.sum())
