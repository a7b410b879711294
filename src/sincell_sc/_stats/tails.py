"""Logarithms of p-values, finite where the p-values underflow."""

import numpy as np
from scipy import special

_TINY = 1e-290


def log_normal_tails(z: np.ndarray) -> np.ndarray:
    """Return both tails of the normal distribution."""
    return np.minimum(special.log_ndtr(-np.abs(z)) + np.log(2), 0)


def log_t_tails(t: np.ndarray, df: np.ndarray) -> np.ndarray:
    """Return both tails of Student's distribution."""
    p = 2 * special.stdtr(df, -np.abs(t))
    log_p = np.log(np.maximum(p, _TINY))
    far = p < _TINY
    half, ratio = df[far] / 2, t[far] ** 2 / df[far]  # the leading term of the incomplete beta function
    log_p[far] = np.log1p(1 / ratio) / 2 - half * np.log1p(ratio) - np.log(half) - special.betaln(half, 0.5)
    return log_p


def log_chi2_tail(statistic: np.ndarray, df: np.ndarray) -> np.ndarray:
    """Return the upper tail of the chi-square distribution, for whole `df`."""
    statistic = np.maximum(statistic, 0)
    log_p, one, more = -statistic / 2, df == 1, df > 2  # with 2 degrees of freedom, that is all
    log_p[one] = log_normal_tails(np.sqrt(statistic[one]))
    log_p[more] = np.log(np.maximum(special.chdtrc(df[more], statistic[more]), _TINY))
    far = more & (log_p <= np.log(_TINY))
    power, half = df[far] / 2 - 1, statistic[far] / 2  # the tail's series, summed as if it were geometric
    log_p[far] = power * np.log(half) - half - special.gammaln(power + 1) - np.log1p(-power / half)
    return log_p
