"""A weighted cubic smoothing spline with a given number of degrees of freedom, for many responses at once."""

from functools import cache

import numpy as np

from .._compute.jit import kernel

_LEAST_PIECES = 32
_PIECES_PER_DF = 4
#: The four B-splines over one piece of a uniform grid (columns), as polynomials in the position from 0 to 1.
_PIECE = np.array([[1, 4, 1, 0], [-3, 0, 3, 0], [3, -6, 3, 0], [-1, 3, -3, 1]]) / 6
_EQUAL_TIMES = 1e-12  # times this close, relatively, differ by rounding alone
_LEAST_SHARE = 1e-9  # the cells say nothing of a direction with a smaller share, so it is left out


def smooth(time: np.ndarray, values: np.ndarray, weights: np.ndarray, at: np.ndarray, df: float) -> np.ndarray:
    """Regress `values` (cells x dimensions) on `time` and evaluate `at` some times.

    The smoother matrix has the trace `df`, or interpolates if there are too few distinct times. Past the cells of
    positive weight the spline is straight. B-splines on even knots keep the cost at O(cells x dimensions).
    """
    counted = time[weights > 0]
    low = counted.min()
    width = np.ptp(counted)
    if width <= _EQUAL_TIMES * np.abs(counted).max():
        return np.tile(weights @ values / weights.sum(), (len(at), 1))
    n_pieces = max(_LEAST_PIECES, int(_PIECES_PER_DF * df))
    gram = np.zeros((n_pieces + 3,) * 2)
    moments = np.zeros((n_pieces + 3, values.shape[1]))
    origin = values[weights.argmax()]
    _accumulate((time - low) * (n_pieces / width), values, origin, weights / weights.sum(), gram, moments)

    # In one basis the Gram matrix is diag(share) and the penalty diag(1 - share), so the trace is a plain sum.
    gram += np.triu(gram, 1).T
    whiten = np.linalg.inv(np.linalg.cholesky(gram + _penalty(n_pieces)))
    share, vectors = np.linalg.eigh(whiten @ gram @ whiten.T)
    share[-2:] = 1  # the constant and the line are not penalised
    seen = share > _LEAST_SHARE
    share = np.minimum(share[seen], 1)
    basis = whiten.T @ vectors[:, seen]
    coefficients = basis @ (basis.T @ moments / (share + _strength(share, df) * (1 - share))[:, None])

    position = (at - low) * (n_pieces / width)
    piece = np.clip(position, 0, n_pieces - 1).astype(np.int64)
    inside = np.clip(position - piece, 0, 1)
    beyond = position - piece - inside
    powers = [np.ones(len(at)), inside + beyond, inside * (inside + 2 * beyond), inside**2 * (inside + 3 * beyond)]
    return origin + np.einsum("kn,nkd->nd", _PIECE.T @ powers, coefficients[piece[:, None] + np.arange(4)])


@cache
def _penalty(n_pieces: int) -> np.ndarray:
    """Return the integrals of products of second derivatives, on a scale that suits weights that sum to 1."""
    second = np.diff(np.eye(n_pieces + 3), 2, axis=0)  # at the knots; it is linear between them
    left, right = second[:-1], second[1:]
    return (left.T @ left + right.T @ right + (left + right).T @ (left + right)) / (6 * n_pieces)


@kernel
def _strength(share: np.ndarray, df: float) -> float:
    """Return the weight of the penalty at which the trace is `df`, by bisection on a log scale."""
    low, high = 1e-9, 1e9
    for _ in range(48):
        middle = np.sqrt(low * high)
        trace = 0.0
        for value in share:
            trace += value / (value + middle * (1 - value))
        if trace > df:
            low = middle
        else:
            high = middle
    return low


@kernel(fastmath={"contract"})
def _accumulate(
    position: np.ndarray,
    values: np.ndarray,
    origin: np.ndarray,
    weights: np.ndarray,
    gram: np.ndarray,
    moments: np.ndarray,
) -> None:
    """Add up the upper triangle of B'WB, and B'W(values - origin)."""
    for cell in range(len(position)):
        weight = weights[cell]
        if weight > 0:
            piece = min(int(position[cell]), len(gram) - 4)
            x = position[cell] - piece
            y = 1 - x
            basis = y * y * y / 6, x * x * (x / 2 - 1) + 2 / 3, y * y * (y / 2 - 1) + 2 / 3, x * x * x / 6
            for i in range(4):
                row = np.uint64(piece + i)
                weighted = weight * basis[i]
                for j in range(i, 4):
                    gram[row, np.uint64(piece + j)] += weighted * basis[j]
                for dim in range(len(origin)):
                    moments[row, dim] += weighted * (values[cell, dim] - origin[dim])
