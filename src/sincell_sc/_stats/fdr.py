"""Adjustment for many tests."""

import numpy as np


def adjust_pvalues(pvalues: np.ndarray) -> np.ndarray:
    """Return Benjamini-Hochberg values. A NaN stays NaN and does not count as a test."""
    from scipy.stats import false_discovery_control

    adjusted = np.full(np.shape(pvalues), np.nan)
    tested = ~np.isnan(pvalues)
    if tested.any():
        adjusted[tested] = false_discovery_control(pvalues[tested])
    return adjusted
