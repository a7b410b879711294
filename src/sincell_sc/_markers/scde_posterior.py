"""From SCDE's likelihoods of two sides to the posterior of their difference.

The grid is even in log10(magnitude + 1). Likelihoods are smooth in the log magnitude, so they are summed over the cells
at a few nodes and then interpolated to the grid, or to a finer one where the posterior is narrow.
"""

import math
from collections.abc import Iterable

import numpy as np
from scipy import special

from .._compute.jit import kernel

#: Steps of the grid.
STEPS = 400

_FINEST = 16  # the most parts that a step is cut into
_NODE_SPACING = 0.25
_DEGREE = 5
_NEGLIGIBLE_LOG_RATIO = 40  # a term so much smaller is lost in double precision
_LOW_QUANTILE = 0.025  # with the next, the ends of the 95% credible interval
_HIGH_QUANTILE = 0.975
_NOTHING = -40.0  # stands for the log of the magnitude 0
_WINDOW = 25.0  # the fall of a log posterior beyond which its mass does not count
_FAR_TAIL = float(special.log_ndtr(-6))  # the tails that decide a larger Z lie outside the windows
_NO_MASS = -1e300


class Grid:
    """The finest grid, with the prior on it and the B-splines that interpolate the `nodes` to it."""

    def __init__(self, points: np.ndarray, prior: np.ndarray) -> None:
        from scipy.interpolate import BSpline, make_interp_spline

        fine = np.linspace(0, points[-1], STEPS * _FINEST + 1)
        magnitudes = np.log(np.expm1(fine[1:] * np.log(10)))
        nodes = np.linspace(magnitudes[0], magnitudes[-1], int(np.ptp(magnitudes) / _NODE_SPACING) + 2)
        spline = make_interp_spline(nodes, np.eye(len(nodes)), k=_DEGREE)
        basis = BSpline.design_matrix(magnitudes, spline.t, _DEGREE)
        self.nodes = np.append(_NOTHING, nodes)
        self.to_splines = np.eye(len(nodes) + 1)
        self.to_splines[1:, 1:] = spline.c
        self.first = np.append(0, 1 + basis.indices[:: _DEGREE + 1].astype(np.int64))
        self.shares = np.vstack([np.eye(_DEGREE + 1)[0], basis.data.reshape(-1, _DEGREE + 1)])
        self.log_prior = np.interp(fine, points, np.log(prior))
        self.log2_step = fine[1] / np.log10(2)

    def differences(self, logliks: Iterable[np.ndarray], n_resamples: int) -> np.ndarray:
        """Return Z and the lower bound, mode and upper bound of the first side minus the second, in log2.

        There is one array of `logliks` for each gene, of sides x nodes x resamples.
        """
        scratch = np.empty((STEPS + 3, n_resamples)), np.empty((2, STEPS + 1)), np.empty(2 * STEPS + 1)
        bounds = np.empty((2, 2), np.int64)
        grid = (self.first, self.shares, self.log_prior)
        found = np.array([_difference(self.to_splines @ loglik, *grid, bounds, *scratch) for loglik in logliks]).T
        not_below, not_above = special.ndtri_exp(np.minimum(found[:2], np.log(0.5)))
        return np.vstack([not_below - not_above, found[2:] * self.log2_step])


@kernel
def _difference(
    splines: np.ndarray,
    first: np.ndarray,
    shares: np.ndarray,
    log_prior: np.ndarray,
    bounds: np.ndarray,
    work: np.ndarray,
    posteriors: np.ndarray,
    mass: np.ndarray,
) -> tuple[float, float, float, float, float]:
    """Return the log mass on each side of no difference, and the bounds and the mode in steps of the finest grid.

    `bounds` holds each side's first point and number of points, in steps of `stride`.
    """
    stride = np.int64(_FINEST)
    not_below = 0.0
    not_above = 0.0
    for side in range(2):
        bounds[side, 0] = 0
        bounds[side, 1] = STEPS + 1
    while True:
        for side in range(2):
            own = posteriors[side, : bounds[side, 1]]
            _log_posterior(splines[side], first, shares, log_prior, bounds[side, 0], stride, work, own)
        if min(not_below, not_above) > _FAR_TAIL:
            not_below, not_above = _log_tails(posteriors, bounds)
        finer = _narrow(posteriors, bounds) if stride == _FINEST else stride
        if finer == stride:
            break
        stride = finer
    low, mode, high = _shifts(posteriors[0, : bounds[0, 1]], posteriors[1, : bounds[1, 1]], mass)
    origin = bounds[0, 0] - bounds[1, 0] - bounds[1, 1] + 1.0
    return not_below, not_above, (origin + low) * stride, (origin + mode) * stride, (origin + high) * stride


@kernel(inner=True, fastmath=True, forceinline=True)
def _log_posterior(
    splines: np.ndarray,
    first: np.ndarray,
    shares: np.ndarray,
    log_prior: np.ndarray,
    start: int,
    stride: int,
    work: np.ndarray,
    posterior: np.ndarray,
) -> None:
    """Normalise each resample's likelihood on the points, average them, and apply the prior; all in logs."""
    n_resamples = splines.shape[1]
    top = work[STEPS + 1]
    total = work[STEPS + 2]
    for draw in range(n_resamples):
        top[draw] = _NO_MASS
        total[draw] = 0.0
    for place in range(len(posterior)):
        point = (start + place) * stride
        row = first[point]
        for draw in range(n_resamples):
            work[place, draw] = 0.0
        for term in range(0, _DEGREE + 1, 3):
            a = shares[point, term]
            b = shares[point, term + 1]
            c = shares[point, term + 2]
            at = row + term
            for draw in range(n_resamples):
                work[place, draw] += a * splines[at, draw] + b * splines[at + 1, draw] + c * splines[at + 2, draw]
        for draw in range(n_resamples):
            top[draw] = max(top[draw], work[place, draw])
    for place in range(len(posterior)):
        for draw in range(n_resamples):
            total[draw] += _exp(work[place, draw] - top[draw])
    for draw in range(n_resamples):
        top[draw] += math.log(total[draw])

    whole = _NO_MASS
    for place in range(len(posterior)):
        peak = _NO_MASS
        summed = 0.0
        for draw in range(n_resamples):
            peak = max(peak, work[place, draw] - top[draw])
        for draw in range(n_resamples):
            summed += _exp(work[place, draw] - top[draw] - peak)
        posterior[place] = peak + math.log(summed) + log_prior[(start + place) * stride]
        whole = _log_add(whole, posterior[place])
    for place in range(len(posterior)):
        posterior[place] -= whole


@kernel(inner=True, fastmath=True, forceinline=True)
def _exp(x: float) -> float:
    """Return exp(x) within 1e-11, for x up to 0. Unlike `math.exp`, a loop over this runs in vector registers."""
    y = max(x, -50.0) / 64
    return (1 + y * (1 + y * (1 / 2 + y * (1 / 6 + y * (1 / 24 + y * (1 / 120 + y / 720)))))) ** 64


@kernel(inner=True, fastmath=False)
def _log_add(a: float, b: float) -> float:
    return max(a, b) + (math.log1p(math.exp(-abs(a - b))) if abs(a - b) < _NEGLIGIBLE_LOG_RATIO else 0.0)


@kernel(inner=True)
def _log_tails(posteriors: np.ndarray, bounds: np.ndarray) -> tuple[float, float]:
    """Return the log probabilities that the first side is not below the second, and not above it."""
    not_below = not_above = own_sum = other_sum = _NO_MASS
    for point in range(min(bounds[0, 0], bounds[1, 0]), max(bounds[0, 0] + bounds[0, 1], bounds[1, 0] + bounds[1, 1])):
        own = posteriors[0, point - bounds[0, 0]] if 0 <= point - bounds[0, 0] < bounds[0, 1] else _NO_MASS
        other = posteriors[1, point - bounds[1, 0]] if 0 <= point - bounds[1, 0] < bounds[1, 1] else _NO_MASS
        own_sum = _log_add(own_sum, own)
        other_sum = _log_add(other_sum, other)
        not_below = _log_add(not_below, own + other_sum)
        not_above = _log_add(not_above, other + own_sum)
    return not_below, not_above


@kernel(inner=True)
def _narrow(posteriors: np.ndarray, bounds: np.ndarray) -> int:
    """Return the stride that resolves both posteriors. If it is a finer one, set `bounds` to their windows."""
    own = _window(posteriors[0])
    other = _window(posteriors[1])
    widest = max(own[1] - own[0], other[1] - other[0]) + 2
    if widest >= STEPS // 8:  # a standard deviation of more than a few steps
        return _FINEST
    parts = _FINEST if widest < STEPS // 32 else _FINEST // 4
    for side in range(2):
        low, high = other if side else own
        low, high = max(low - 1, 0), min(high + 1, STEPS)
        bounds[side, 0] = low * parts
        bounds[side, 1] = (high - low) * parts + 1
    return _FINEST // parts


@kernel(inner=True)
def _window(posterior: np.ndarray) -> tuple[int, int]:
    top = _NO_MASS
    low = 0
    high = STEPS
    for value in posterior:
        top = max(top, value)
    while posterior[low] <= top - _WINDOW:
        low += 1
    while posterior[high] <= top - _WINDOW:
        high -= 1
    return low, high


@kernel(inner=True)
def _shifts(own: np.ndarray, other: np.ndarray, mass: np.ndarray) -> tuple[int, int, int]:
    """Return the places of the 95% bounds and of the mode, in the correlation of two log posteriors."""
    n_shifts = len(own) + len(other) - 1
    for shift in range(n_shifts):
        mass[shift] = 0.0
    for place in range(len(own)):
        own[place] = math.exp(max(own[place], -100))
    for place in range(len(other)):
        weight = math.exp(max(other[place], -100))
        start = np.uint64(len(other) - 1 - place)
        for partner in range(np.uint64(len(own))):
            mass[start + partner] += weight * own[partner]
    below = 0.0
    low = 0
    mode = 0
    high = 0
    for shift in range(n_shifts):
        below += mass[shift]
        low = shift if below < _LOW_QUANTILE else low
        high += below <= _HIGH_QUANTILE
        mode = shift if mass[shift] > mass[mode] else mode
    return low, mode, high
