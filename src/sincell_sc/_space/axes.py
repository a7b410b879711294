"""Coordinates with as many axes as a picture has."""

import numpy as np


def leading_axes(points: np.ndarray, n_dims: int) -> np.ndarray:
    """Return the first `n_dims` columns, with zeros for those that are lacking."""
    return np.pad(points[:, :n_dims], ((0, 0), (0, max(0, n_dims - points.shape[1]))))
