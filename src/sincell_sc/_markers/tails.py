"""The columns of a test, from its statistic."""

import numpy as np
from scipy import special

from .._stats.columns import Columns
from .._stats.tails import log_chi2_tail, log_normal_tails, log_t_tails


def normal_test(z: np.ndarray) -> Columns:
    """Return the columns of a two-sided z test."""
    return {"statistic": z, "df": np.full(z.shape, np.nan), "log_p": log_normal_tails(z), "score": z}


def t_test(t: np.ndarray, df: np.ndarray | float) -> Columns:
    """Return the columns of a two-sided t test."""
    df = np.full(t.shape, df, np.float64)
    return {"statistic": t, "df": df, "log_p": log_t_tails(t, df), "direction": t}


def chi2_test(statistic: np.ndarray, df: np.ndarray | float, direction: np.ndarray) -> Columns:
    """Return the columns of a likelihood ratio test. Without degrees of freedom, p is 1."""
    df = np.full(statistic.shape, df, np.float64)
    statistic = np.where(df > 0, np.maximum(statistic, 0), 0)
    return {"statistic": statistic, "df": df, "log_p": log_chi2_tail(statistic, df), "direction": direction}


def signed_z(log_p: np.ndarray, direction: np.ndarray) -> np.ndarray:
    """Return the normal deviate that has the two-sided p-value, with the sign of `direction`."""
    return np.where(direction < 0, -1, 1) * np.abs(special.ndtri_exp(log_p - np.log(2)))
