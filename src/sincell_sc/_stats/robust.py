"""A centre and a spread that outliers do not move."""

import numpy as np

_MAD_SCALE = 1.4826  # makes the median absolute deviation of normal data its standard deviation


def median_and_mad(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the median and the scaled median absolute deviation along the last axis."""
    median = np.median(values, axis=-1, keepdims=True)
    return median[..., 0], _MAD_SCALE * np.median(np.abs(values - median), axis=-1)
