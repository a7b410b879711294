"""Mixtures whose components share one covariance: cell states, and the noise around them."""

from dataclasses import dataclass

import numpy as np

from .._jit import kernel

_RIDGE = 1e-4  # of the mean variance; keeps the noise covariance invertible when cells coincide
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
    """Fit Student components by EM from `split_evenly`. Nothing is random, and the order of the cells does not matter."""
    n_cells, n_dims = points.shape
    origin = points.mean(axis=0)
    points = points - origin
    total = points.T @ points / n_cells
    ridge = (_RIDGE * np.trace(total) / n_dims or 1.0) * np.eye(n_dims)
    centres, shares = split_evenly(points, n_states)
    scatter = total - (centres.T * shares) @ centres
    for _ in range(n_steps):
        noise, axes = np.linalg.eigh(scatter + ridge)
        whitening = axes / np.sqrt(noise)
        whitened, white_centres = points @ whitening, centres @ whitening
        closeness = 1 / (1 + _squared_distances(whitened, white_centres) / _TAILS)
        weights = np.exp((_TAILS + n_dims) / 2 * np.log(closeness) + np.log(shares)) + 1e-300
        density = weights @ np.ones(len(shares))
        weights /= density[:, None]
        shares = weights.sum(axis=0) / n_cells + 1e-12
        trusted = weights * closeness
        mass, trust = trusted.sum(axis=0) + 1e-12, trusted @ np.ones(len(shares))
        centres = trusted.T @ points / mass[:, None]
        scatter = ((points.T * trust) @ points - (centres.T * mass) @ centres) / mass.sum()
    log_likelihood = np.log(density).mean() - 0.5 * np.log(noise).sum()
    spread = np.minimum(((1 / closeness - 1) * weights).sum(axis=1) * _TAILS / n_dims, 4).mean()
    return Mixture(centres + origin, shares, noise * max(spread, 1), axes, float(log_likelihood))


def likelihoods(points: np.ndarray, centres: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return share x exp(-distance² / 2) for each point and centre, and its sum for each point."""
    weights = _squared_distances(points, centres, -0.5, np.log(shares))
    np.maximum(weights, -600, out=weights)  # an outlier keeps a density, and `exp` stays on its fast path
    np.exp(weights, out=weights)
    return weights, weights @ np.ones(len(centres))


def _squared_distances(
    points: np.ndarray, centres: np.ndarray, factor: float = 1, offset: np.ndarray | float = 0
) -> np.ndarray:
    """Return factor x distance² + offset, from one matrix product."""
    left, right = np.empty((len(points), points.shape[1] + 2)), np.empty((points.shape[1] + 2, len(centres)))
    left[:, :-2], left[:, -2], left[:, -1] = points, np.einsum("ij,ij->i", points, points), 1
    right[:-2], right[-2] = -2 * factor * centres.T, factor
    right[-1] = factor * np.einsum("ij,ij->i", centres, centres) + offset
    return left @ right


def recentre(points: np.ndarray, weights: np.ndarray, density: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the centres and shares that the `likelihoods` imply: EM's second step."""
    inverse = 1 / density
    mass = inverse @ weights + 1e-12
    return weights.T @ (points * inverse[:, None]) / mass[:, None], mass / len(points)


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
