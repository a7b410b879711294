"""The geometry and the curves of the figures."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

_TIMES = 100
_BANDWIDTH = 0.04  # of the whole pseudotime
_FEWEST_CELLS = 0.5  # within a window, for the curve to be drawn there


def polygon_corners(order: Sequence[int]) -> np.ndarray:
    """Return each fate's corner of a regular polygon that stands on an edge, given their `order` around it."""
    angles = np.pi / 2 + 2 * np.pi * (np.argsort(order) + (len(order) + 1) % 2 / 2) / len(order)
    return np.column_stack([np.cos(angles), np.sin(angles)])


def running_means(time: np.ndarray, values: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return even times, and there each column's weighted mean (columns x times); NaN where there are no cells."""
    if not len(time):
        return time, values.T
    times = np.linspace(time.min(), time[weights >= weights.max() / 2].max(), _TIMES)  # a short arm ends early
    window = weights * np.exp(-0.5 * ((times[:, None] - time) / (_BANDWIDTH * (np.ptp(time) or 1))) ** 2)
    mass = window.sum(axis=1)
    return times, (window @ values).T / np.where(mass >= _FEWEST_CELLS, mass, np.nan)
