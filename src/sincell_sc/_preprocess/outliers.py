"""Cells whose quality measures lie far from those of their batch."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .._stats.robust import median_and_mad


@dataclass(frozen=True)
class Measure:
    """A value for each cell (NaN if unknown), and the side on which a cell is suspect: "low" or "high"."""

    name: str
    values: np.ndarray
    side: str
    log: bool = False


def limits(measure: Measure, batches: np.ndarray, n_mads: float) -> np.ndarray:
    """Return each batch's median and threshold, in the measure's units. A MAD of 0 gives no threshold: NaN."""
    usable = np.flatnonzero(measure.values > 0 if measure.log else np.isfinite(measure.values))
    usable = usable[np.argsort(batches[usable], kind="stable")]
    values = np.log(measure.values[usable]) if measure.log else measure.values[usable]
    result = np.full((batches.max() + 1, 2), np.nan)
    for batch, part in enumerate(np.split(values, np.searchsorted(batches[usable], np.arange(1, len(result))))):
        if len(part):
            median, mad = median_and_mad(part)
            reach = n_mads * mad if mad > 0 else np.nan
            result[batch] = median, median - reach if measure.side == "low" else median + reach
    return np.exp(result) if measure.log else result


def beyond(measure: Measure, thresholds: np.ndarray) -> np.ndarray:
    """Return which cells are past their threshold."""
    return measure.values < thresholds if measure.side == "low" else measure.values > thresholds


def reasons(flags: np.ndarray, names: Sequence[str]) -> tuple[np.ndarray, list[str]]:
    """Return a code for each cell (a row of `flags`) and, for each code, its reasons in words."""
    patterns, codes = np.unique(np.packbits(flags, axis=1), axis=0, return_inverse=True)
    words = [", ".join(np.compress(pattern, names)) for pattern in np.unpackbits(patterns, axis=1, count=len(names))]
    return codes.ravel(), words
