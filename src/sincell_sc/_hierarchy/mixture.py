"""Mixtures whose components share one covariance: cell states, and the noise around them."""

from dataclasses import dataclass

import numpy as np

from .._jit import kernel

_RIDGE = 1e-4  # of the mean variance; keeps the noise covariance invertible when cells coincide
_RUN = 256
_TAILS = 8  # Student's degrees of freedom. Shallow cells are noisier, and must not pass for states of their own.


@dataclass(frozen=True)
class Mixture:
    """States, the eigenpairs of the covariance around them, and a cell's mean log likelihood up to a constant."""

    centres: np.ndarray
    shares: np.ndarray
    noise: np.ndarray
    axes: np.ndarray
    log_likelihood: float


def fit_mixture(points: np.ndarray, n_states: int, n_steps: int) -> Mixture:
    """Fit Student components by EM from `split_evenly`: nothing is random, nor depends on the order of the cells."""
    n_cells, n_dims = points.shape
    origin = points.mean(axis=0)
    points = points - origin
    total = points.T @ points / n_cells
    ridge = (_RIDGE * np.trace(total) / n_dims or 1.0) * np.eye(n_dims)
    centres, shares = split_evenly(points, n_states)
    scatter = total - (centres.T * shares) @ centres
    power, by_dimension = (n_dims + _TAILS + 1) // 2, np.ascontiguousarray(points.T)
    tails = 2 * power - n_dims  # one more if that makes the power whole
    density, trust, squared = np.empty((3, n_cells))
    for _ in range(n_steps):
        noise, axes = np.linalg.eigh(scatter + ridge)
        whitening = axes / np.sqrt(noise * tails)
        whitened, white_centres = whitening.T @ by_dimension, centres @ whitening
        trusted = white_centres @ whitened
        _weigh(trusted, whitened, (white_centres**2).sum(axis=1), power, shares, density, trust, squared)
        mass = trusted.sum(axis=1) + 1e-12
        centres = trusted @ points / mass[:, None]
        scatter = (by_dimension * trust @ points - (centres.T * mass) @ centres) / mass.sum()
    log_likelihood = np.log(density).mean() - 0.5 * np.log(noise).sum()
    spread = np.minimum(squared * tails / n_dims, 4).mean()  # from Student's scale to a variance, outliers aside
    return Mixture(centres + origin, shares, noise * max(spread, 1), axes, float(log_likelihood))


def likelihoods(points: np.ndarray, centres: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return share x exp(-distance² / 2) for each point and centre, up to a factor for each point; and the row sums.

    Single precision is ample for weights, and three times as fast.
    """
    weights = points.astype(np.float32, copy=False) @ centres.T.astype(np.float32)
    _relative_to_best(weights, (np.log(shares) - 0.5 * np.einsum("ij,ij->i", centres, centres)).astype(np.float32))
    np.exp(weights, out=weights)
    return weights, weights @ np.ones(len(centres), np.float32)


def recentre(points: np.ndarray, weights: np.ndarray, density: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the centres and shares that the `likelihoods` imply: EM's second step."""
    inverse = 1 / density
    mass = (inverse @ weights).astype(np.float64) + 1e-12
    sums = weights.T @ (points.astype(np.float32, copy=False) * inverse[:, None])
    return sums / mass[:, None], mass / mass.sum()


def nearest_centre(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Return the centre nearest to each point."""
    return (points @ centres.T - 0.5 * np.einsum("ij,ij->i", centres, centres)).argmax(axis=1)


def split_evenly(points: np.ndarray, n_groups: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the centres and shares of groups made by halving, again and again, the group that is most spread out."""
    centres, spread = np.zeros((n_groups, points.shape[1])), np.zeros((n_groups, points.shape[1]))
    spans = np.zeros((n_groups, 2), np.int64)
    n_found = _split_groups(np.ascontiguousarray(points), np.arange(len(points)), spans, centres, spread)
    return centres[:n_found], (spans[:n_found, 1] - spans[:n_found, 0]) / len(points)


def spread_sample(points: np.ndarray, size: int) -> np.ndarray:
    """Return at most `size` points, evenly spaced in their distance from the mean, whatever their order."""
    if len(points) <= size:
        return points
    order = np.argsort(np.square(points - points.mean(axis=0)).sum(axis=1))
    return points[order[((np.arange(size) + 0.5) * len(points) / size).astype(np.int64)]]


@kernel(fastmath=True)
def _relative_to_best(logs: np.ndarray, offsets: np.ndarray) -> None:
    """Add `offsets` to each row and subtract its largest value; floor it where `exp` would leave its fast path."""
    for point in range(len(logs)):
        row, best = logs[point], np.float32(-3e38)
        for centre in range(len(row)):
            row[centre] += offsets[centre]
        for centre in range(len(row)):
            best = max(best, row[centre])
        for centre in range(len(row)):
            row[centre] = max(row[centre] - best, np.float32(-60))


@kernel(fastmath={"reassoc"})
def _weigh(
    products: np.ndarray,
    points: np.ndarray,
    norms: np.ndarray,
    power: int,
    shares: np.ndarray,
    density: np.ndarray,
    trust: np.ndarray,
    squared: np.ndarray,
) -> None:
    """Do EM's first step for the density (1 + distance²)^-power, a run of cells at a time so that it vectorises.

    `products` (states x cells) becomes each cell's weight in each state's mean, and `trust` their sum. `shares` is
    updated, and `squared` is each cell's expected squared distance from its state.
    """
    n_states, n_cells = products.shape
    weights, base, totals = np.empty((n_states, _RUN)), np.empty(_RUN), np.zeros(n_states)
    for start in range(0, n_cells, _RUN):
        stop = min(start + _RUN, n_cells)
        own_density, own_trust, own_squared = density[start:stop], trust[start:stop], squared[start:stop]
        size = stop - start
        for cell in range(size):
            own_density[cell], own_trust[cell], own_squared[cell] = 0.0, 0.0, 1.0
        for dim in range(len(points)):
            values = points[dim, start:stop]
            for cell in range(size):
                own_squared[cell] += values[cell] * values[cell]
        for state in range(n_states):
            closeness, weight = products[state, start:stop], weights[state]
            for cell in range(size):
                closeness[cell] = base[cell] = 1 / (own_squared[cell] + norms[state] - 2 * closeness[cell])
                weight[cell] = shares[state]
            remaining = power
            while remaining:
                for cell in range(size):
                    weight[cell] *= base[cell] if remaining & 1 else 1.0
                    base[cell] *= base[cell]
                remaining >>= 1
            for cell in range(size):
                weight[cell] += 1e-290
                own_density[cell] += weight[cell]
        for cell in range(size):
            base[cell], own_squared[cell] = 1 / own_density[cell], -1.0
        for state in range(n_states):
            closeness, weight, total = products[state, start:stop], weights[state], 0.0
            for cell in range(size):
                posterior = weight[cell] * base[cell]
                total += posterior
                own_squared[cell] += posterior / closeness[cell]
                closeness[cell] *= posterior
                own_trust[cell] += closeness[cell]
            totals[state] += total
    for state in range(n_states):
        shares[state] = totals[state] / n_cells + 1e-12


@kernel
def _split_groups(
    points: np.ndarray, order: np.ndarray, spans: np.ndarray, centres: np.ndarray, spread: np.ndarray
) -> int:
    """Cut at the mean of the widest (group, dimension) until `spans` is full or nothing is left to cut."""
    spans[0, 1], widest, n_dims = len(points), 0, points.shape[1]
    for newest in range(len(spans)):
        for group in (widest, newest):
            start, stop = spans[group, 0], spans[group, 1]
            for dim in range(n_dims):
                origin, total, squares = points[order[start], dim], 0.0, 0.0
                for position in range(start, stop):
                    shifted = points[order[position], dim] - origin
                    total, squares = total + shifted, squares + shifted * shifted
                centres[group, dim] = origin + total / (stop - start)
                spread[group, dim] = squares - total * total / (stop - start)
        if newest + 1 == len(spans):
            break
        widest = cut = 0
        for group in range(newest + 1):
            for dim in range(n_dims):
                if spread[group, dim] > spread[widest, cut]:
                    widest, cut = group, dim
        middle, stop = spans[widest, 0], spans[widest, 1]
        for position in range(spans[widest, 0], stop):
            if points[order[position], cut] <= centres[widest, cut]:
                order[position], order[middle] = order[middle], order[position]
                middle += 1
        if middle == stop or middle == spans[widest, 0]:
            return newest + 1
        spans[widest, 1], spans[newest + 1, 0], spans[newest + 1, 1] = middle, middle, stop
    return len(spans)
