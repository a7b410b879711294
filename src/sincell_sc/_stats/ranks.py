"""Mean ranks and stable orders, several times faster than `argsort` gives them."""

import numpy as np

from .._compute.jit import kernel

_DROPPED_BITS = 14  # of a value's 52, at least, so that sums which differ by rounding alone tie


def centred_ranks(values: np.ndarray) -> np.ndarray:
    """Return mean ranks minus their mean for a finite vector, or for each row of a matrix.

    Each value's last bits give way to its position, and NumPy sorts these integers with vector instructions. Values
    tie if they agree to 11 digits (8 digits among 10^7 values).
    """
    rows = np.atleast_2d(np.ascontiguousarray(values, np.float64))
    position_bits = max(rows.shape[1].bit_length(), _DROPPED_BITS)
    keys = np.empty(rows.shape, np.int64)
    _pack(rows.view(np.int64), position_bits, keys)
    keys.sort(axis=1)
    ranks = np.empty(rows.shape)
    _unpack(keys, position_bits, ranks)
    return ranks.reshape(values.shape)


def stable_order(rows: np.ndarray) -> np.ndarray:
    """Return the stable `argsort` of each row, NaN as infinity: a sort in vector registers, then one of the ties."""
    rows = np.ascontiguousarray(np.fmin(rows, np.inf))
    order = rows.argsort(axis=1)
    bits = rows.shape[1].bit_length()
    ordered = np.take_along_axis(rows, order, axis=1)
    order[:, 1:] |= np.cumsum(ordered[:, 1:] != ordered[:, :-1], axis=1) << bits
    order.sort(axis=1)
    return order & ((1 << bits) - 1)


def correlate_ranks(first: np.ndarray, second: np.ndarray) -> float:
    """Return Spearman's correlation from two vectors of centred ranks; NaN if either is constant."""
    scale = np.sqrt((first @ first) * (second @ second))
    return float(np.clip(first @ second / scale, -1, 1)) if scale else np.nan


@kernel
def _pack(bits: np.ndarray, position_bits: int, keys: np.ndarray) -> None:
    half = 1 << (position_bits - 1)
    for row in range(len(bits)):
        for position in range(bits.shape[1]):
            size = ((bits[row, position] & 0x7FFFFFFFFFFFFFFF) + half) >> position_bits
            keys[row, position] = (-size if bits[row, position] < 0 else size) << position_bits | position


@kernel
def _unpack(keys: np.ndarray, position_bits: int, ranks: np.ndarray) -> None:
    n_values = keys.shape[1]
    mask = (1 << position_bits) - 1
    for row in range(len(keys)):
        start = 0
        for stop in range(1, n_values + 1):
            if stop == n_values or keys[row, stop] >> position_bits != keys[row, start] >> position_bits:
                for tied in range(start, stop):
                    ranks[row, keys[row, tied] & mask] = (start + stop - n_values) / 2
                start = stop
