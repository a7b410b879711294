"""The tests that need only each group's sums: Welch's t and the bimodal likelihood ratio."""

import numpy as np
from scipy import sparse

from .._stats.columns import Columns
from .comparison import Comparison, Options
from .summary import ROUNDING, Sums
from .tails import chi2_test, t_test

_RATE_LIMIT = 1e-5


def welch(values: sparse.csr_array, comparison: Comparison, options: Options) -> Columns:
    """Test the means, with unequal variances."""
    sums = Sums.of(values, comparison.cells, comparison.codes, options.n_jobs)
    sides = sums.take(comparison.targets), sums.rest(comparison.targets)
    difference = sides[0].values / sides[0].n_cells - sides[1].values / sides[1].n_cells
    floor = ROUNDING * difference**2 + 1e-100  # keeps t finite where both sides are constant
    errors = [np.maximum(side.deviations(), floor) / (side.n_cells * (side.n_cells - 1)) for side in sides]
    variance = errors[0] + errors[1]
    df = 1 / sum((error / variance) ** 2 / (side.n_cells - 1) for error, side in zip(errors, sides, strict=True))
    return t_test(np.where(sums.total().deviations() > 0, difference / np.sqrt(variance), 0), df)


def bimod(values: sparse.csr_array, comparison: Comparison, options: Options) -> Columns:
    """Test the detection rate and the mean and variance of the detected values together (McDavid et al. 2013)."""
    sums = Sums.of(values, comparison.cells, comparison.codes, options.n_jobs)
    inside = sums.take(comparison.targets)
    outside = sums.rest(comparison.targets)
    both = sums.total()
    common = _variance(both, np.ones(1))
    ratio = _loglik(inside, common) + _loglik(outside, common) - _loglik(both, common)
    return chi2_test(2 * ratio, 3, inside.values / inside.n_cells - outside.values / outside.n_cells)


def _variance(sums: Sums, if_tied: np.ndarray) -> np.ndarray:
    variance = sums.deviations(detected_only=True) / np.maximum(sums.detected - 1, 1)
    return np.where(sums.detected < 2, 1, np.where(variance > 0, variance, if_tied))


def _loglik(sums: Sums, if_tied: np.ndarray) -> np.ndarray:
    rate = np.clip(sums.share, _RATE_LIMIT, 1 - _RATE_LIMIT)
    variance = _variance(sums, if_tied)
    detection = sums.detected * np.log(rate) + (sums.n_cells - sums.detected) * np.log1p(-rate)
    return detection - (sums.detected * np.log(variance) + sums.deviations(detected_only=True) / variance) / 2
