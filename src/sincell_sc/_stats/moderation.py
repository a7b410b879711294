"""Variances of single genes, shrunk towards those of the others (Smyth 2004)."""

import numpy as np
from scipy import special


def moderate(
    variances: np.ndarray, df: int, basis: np.ndarray, most_df: float, floor: float
) -> tuple[np.ndarray, float]:
    """Return the shrunk variances and their degrees of freedom, of which the prior adds up to `most_df`.

    The inverse chi-square prior matches the moments of the log variances, taken as at least `floor`. Its scale follows
    the columns of `basis`.
    """
    from scipy.optimize import brentq

    logged = np.log(np.maximum(variances, floor)) - special.digamma(df / 2) + np.log(df / 2)
    trend = basis @ np.linalg.lstsq(basis, logged)[0]
    excess = ((logged - trend) ** 2).sum() / (len(basis) - basis.shape[1]) - special.polygamma(1, df / 2)
    excess = max(excess, special.polygamma(1, most_df / 2))
    half = brentq(lambda half: special.zeta(2, half) - excess, 1e-4, most_df)  # the trigamma function
    prior = np.exp(trend + special.digamma(half) - np.log(half))
    return (df * variances + 2 * half * prior) / (df + 2 * half), df + 2 * half
