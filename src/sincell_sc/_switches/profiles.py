"""Each gene's level in the bins of one lineage, and how far from a curve that level may lie."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

_BACKGROUND = 0.1  # of a gene's mean counts as stray, so that no stretch where it is off has all the weight


@dataclass(frozen=True)
class Profile:
    """Each bin's mean `time`, and each gene's `level` there, with the `exposure` and `dispersion` behind it.

    All but the first are genes x bins. A level with the mean m has the variance `m / exposure + dispersion * m**2`.
    """

    time: np.ndarray
    level: np.ndarray
    exposure: np.ndarray
    dispersion: np.ndarray

    def flat(self) -> np.ndarray:
        """Return each gene's mean, as one column."""
        return np.asarray(np.average(self.level, axis=1, weights=self.weights(self._mean), keepdims=True))

    def weights(self, expected: np.ndarray) -> np.ndarray:
        """Return the inverse variances around a curve. The levels themselves would give the low ones too much say."""
        mean = self._lifted(expected)
        return np.asarray(1 / (mean / self.exposure + self.dispersion * mean**2))

    def deviance(self, expected: np.ndarray) -> np.ndarray:
        """Return each gene's negative binomial misfit to a curve. Unlike a sum of squares, it expects a few bursts."""
        seen, mean = (self._lifted(each) * self.exposure for each in (self.level, expected))
        excess = np.log1p(self.dispersion * (seen - mean) / (1 + self.dispersion * mean))
        return np.asarray(2 * (seen * np.log(seen / mean) - (seen + 1 / self.dispersion) * excess).sum(axis=1))

    @property
    def _mean(self) -> np.ndarray:
        return np.asarray(np.average(self.level, axis=1, weights=self.exposure, keepdims=True))

    def _lifted(self, level: np.ndarray) -> np.ndarray:
        return np.asarray(np.maximum(level, 0) + _BACKGROUND * self._mean)
