"""Logarithms of p-values, finite where the p-values underflow."""

import numpy as np
from scipy import special

from .._stats.columns import Columns

_TINY = 1e-290


def normal_test(z: np.ndarray) -> Columns:
    """Return the columns of a two-sided z test."""
    log_p = np.minimum(special.log_ndtr(-np.abs(z)) + np.log(2), 0)
    return {"statistic": z, "df": np.full(z.shape, np.nan), "log_p": log_p, "score": z}


def t_test(t: np.ndarray, df: np.ndarray | float) -> Columns:
    """Return the columns of a two-sided t test."""
    df = np.full(t.shape, df, np.float64)
    p = 2 * special.stdtr(df, -np.abs(t))
    log_p, far = np.log(np.maximum(p, _TINY)), p < _TINY
    half, ratio = df[far] / 2, t[far] ** 2 / df[far]  # the leading term of the incomplete beta function
    log_p[far] = np.log1p(1 / ratio) / 2 - half * np.log1p(ratio) - np.log(half) - special.betaln(half, 0.5)
    return {"statistic": t, "df": df, "log_p": log_p, "direction": t}


def chi2_test(statistic: np.ndarray, df: np.ndarray | float, direction: np.ndarray) -> Columns:
    """Return the columns of a likelihood ratio test. Without degrees of freedom, p is 1."""
    df = np.full(statistic.shape, df, np.float64)
    statistic = np.where(df > 0, np.maximum(statistic, 0), 0)
    log_p, one, more = -statistic / 2, df == 1, df > 2  # with 2 degrees of freedom, that is all
    log_p[one] = normal_test(np.sqrt(statistic[one]))["log_p"]
    log_p[more] = np.log(np.maximum(special.chdtrc(df[more], statistic[more]), _TINY))
    far = more & (log_p <= np.log(_TINY))
    power, half = df[far] / 2 - 1, statistic[far] / 2  # the tail's series, summed as if it were geometric
    log_p[far] = power * np.log(half) - half - special.gammaln(power + 1) - np.log1p(-power / half)
    return {"statistic": statistic, "df": df, "log_p": log_p, "direction": direction}


def signed_z(log_p: np.ndarray, direction: np.ndarray) -> np.ndarray:
    """Return the normal deviate that has the two-sided p-value, with the sign of `direction`."""
    return np.where(direction < 0, -1, 1) * np.abs(special.ndtri_exp(log_p - np.log(2)))
