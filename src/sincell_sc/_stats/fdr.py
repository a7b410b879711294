"""Adjustment for many tests."""

import numpy as np


def adjust_pvalues(pvalues: np.ndarray) -> np.ndarray:
    """Return Benjamini-Hochberg values, of a vector or of each column. A NaN stays NaN and does not count as a test.

    SciPy's function takes no NaN, and is slower than a Wilcoxon test of the same genes.
    """
    rows = np.ascontiguousarray(np.transpose(pvalues), np.float64)
    tested = ~np.isnan(rows)
    order = np.argsort(np.where(tested, rows, np.inf), axis=-1)
    factors = tested.sum(axis=-1, keepdims=True) / np.arange(1, rows.shape[-1] + 1)
    scaled = np.take_along_axis(rows, order, -1) * factors
    adjusted = np.empty(rows.shape)
    np.put_along_axis(adjusted, order[..., ::-1], np.fmin.accumulate(scaled[..., ::-1], axis=-1), -1)
    return adjusted.T
