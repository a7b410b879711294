"""Mixtures whose components share one covariance: cell states, and the noise around them."""

from dataclasses import dataclass

import numpy as np

from .._compute.jit import kernel
from .._compute.lanes import WIDE, empty_lanes, load_wide, store, total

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
    """Fit Student components by EM from `split_evenly`: nothing is random, nor depends on the order of the cells."""
    n_cells, n_dims = points.shape
    origin = points.mean(axis=0)
    points = points - origin
    covariance = np.dot(points.T, points) / n_cells
    ridge = _RIDGE * np.trace(covariance) / n_dims or 1.0
    centres, shares = split_evenly(points, n_states)
    scatter = covariance - (centres.T * shares) @ centres
    power = (n_dims + _TAILS + 1) // 2
    tails = 2 * power - n_dims  # one more if that makes the power whole

    n_runs = -(-n_cells // WIDE)
    padded = np.zeros((n_runs * WIDE, n_dims + 1))
    padded[:n_cells, :-1] = points
    padded[:n_cells, -1] = 1
    runs = empty_lanes(n_runs, n_dims + 1, wide=True)
    fits = empty_lanes(2, n_runs, wide=True)
    runs[:] = padded.reshape(n_runs, WIDE, -1).transpose(0, 2, 1)
    work = empty_lanes(4, max(n_dims, len(shares)), wide=True)
    scratch = np.empty((2, len(shares) + n_dims, n_dims + 2))
    _iterate(runs, n_steps, power, tails, ridge, centres, shares, scatter, fits, work, *scratch)

    noise, axes = np.linalg.eigh(scatter + ridge * np.eye(n_dims))
    density, squared = fits.reshape(2, -1)[:, :n_cells]
    log_likelihood = np.log(density).mean() - 0.5 * np.log(noise).sum()
    spread = np.minimum(squared * tails / n_dims, 4).mean()  # from Student's scale to a variance, outliers aside
    return Mixture(centres + origin, shares, noise * max(spread, 1), axes, float(log_likelihood))


def likelihoods(points: np.ndarray, centres: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Return share x exp(-distance² / 2) for each point and centre, up to a factor for each point.

    Single precision is ample for weights, and three times as fast.
    """
    weights = points.astype(np.float32, copy=False) @ centres.T.astype(np.float32)
    _relative_to_best(weights, (np.log(shares) - 0.5 * np.einsum("ij,ij->i", centres, centres)).astype(np.float32))
    return np.exp(weights, out=weights)


def nearest_centre(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Return the centre nearest to each point."""
    return (points @ centres.T - 0.5 * np.einsum("ij,ij->i", centres, centres)).argmax(axis=1)


def split_evenly(points: np.ndarray, n_groups: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the centres and shares of groups made by halving, again and again, the group that is most spread out."""
    centres = np.zeros((n_groups, points.shape[1]))
    spread = np.zeros((n_groups, points.shape[1]))
    spans = np.zeros((n_groups, 2), np.int64)
    n_found = _split_groups(np.ascontiguousarray(points), np.arange(len(points)), spans, centres, spread)
    return centres[:n_found], (spans[:n_found, 1] - spans[:n_found, 0]) / len(points)


@kernel(fastmath=True)
def _relative_to_best(logs: np.ndarray, offsets: np.ndarray) -> None:
    """Add `offsets` to each row and subtract its largest value; floor it where `exp` would leave its fast path."""
    for point in range(len(logs)):
        row = logs[point]
        best = np.float32(-3e38)
        for centre in range(len(row)):
            row[centre] += offsets[centre]
        for centre in range(len(row)):
            best = max(best, row[centre])
        for centre in range(len(row)):
            row[centre] = max(row[centre] - best, np.float32(-60))


@kernel
def _iterate(
    runs: np.ndarray,
    n_steps: int,
    power: int,
    tails: int,
    ridge: float,
    centres: np.ndarray,
    shares: np.ndarray,
    scatter: np.ndarray,
    fits: np.ndarray,
    work: np.ndarray,
    white: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Do EM for the density (1 + distance²)^-power, on `runs` of cells whose last coordinate is 1 (0 if spare).

    `scatter` (its lower triangle) ends as that of the last weighing, and `fits` as each cell's density and expected
    squared distance from its state in it. The other arrays are scratch, with a row for each state and then each axis.
    """
    n_states, n_dims = centres.shape
    for step in range(n_steps):
        for i in range(n_dims):  # Cholesky's factor, by which the cells are whitened
            for j in range(i + 1):
                entry = tails * (scatter[i, j] + (ridge if i == j else 0.0))
                for k in range(j):
                    entry -= white[n_states + i, k] * white[n_states + j, k]
                white[n_states + i, j] = entry**-0.5 if i == j else entry * white[n_states + j, j]
            for state in range(n_states):
                entry = centres[state, i]
                for k in range(i):
                    entry -= white[n_states + i, k] * white[state, k]
                white[state, i] = entry * white[n_states + i, i]
                white[state, n_dims] = white[state, i] ** 2 + (white[state, n_dims] if i else 1.0)
        sums.fill(0.0)

        for run in range(len(runs)):
            present = load_wide(runs, run, n_dims)
            norm = density = trust = squared = 0.0 * present
            for i in range(n_dims):
                whitened = load_wide(runs, run, i)
                for k in range(i):
                    whitened = whitened - white[n_states + i, k] * load_wide(work, 0, k)
                whitened = whitened * white[n_states + i, i]
                store(work, 0, i, whitened)
                norm = norm + whitened * whitened
            for state in range(n_states):
                distance = norm + white[state, n_dims]
                for i in range(n_dims):
                    distance = distance - 2 * white[state, i] * load_wide(work, 0, i)
                base = 1.0 / distance
                store(work, 1, state, distance)
                store(work, 2, state, base)
                weight = shares[state] * present
                remaining = power
                while remaining:
                    if remaining & 1:
                        weight = weight * base
                    base = base * base
                    remaining = remaining >> 1
                weight = weight + 1e-290
                store(work, 3, state, weight)
                density = density + weight
            inverse = present / density
            for state in range(n_states):
                posterior = load_wide(work, 3, state) * inverse
                trusted = posterior * load_wide(work, 2, state)  # the cell's weight in the state's mean
                trust = trust + trusted
                squared = squared + posterior * load_wide(work, 1, state)
                sums[state, n_dims + 1] += total(posterior)
                for i in range(n_dims + 1):
                    sums[state, i] += total(trusted * load_wide(runs, run, i))
            for i in range(n_dims):
                trusted = trust * load_wide(runs, run, i)
                for j in range(i + 1):
                    sums[n_states + i, j] += total(trusted * load_wide(runs, run, j))
            store(fits, 0, run, density)
            store(fits, 1, run, squared - 1.0)

        n_cells = all_mass = 0.0
        for state in range(n_states):
            sums[state, n_dims] += 1e-12
            n_cells = n_cells + sums[state, n_dims + 1]
            all_mass = all_mass + sums[state, n_dims]
        for state in range(n_states):
            shares[state] = sums[state, n_dims + 1] / n_cells + 1e-12
            for i in range(n_dims):
                centres[state, i] = sums[state, i] / sums[state, n_dims]
                for j in range(i + 1):
                    sums[n_states + i, j] -= sums[state, i] * centres[state, j]
        for i in range(n_dims if step + 1 < n_steps else 0):
            for j in range(i + 1):
                scatter[i, j] = sums[n_states + i, j] / all_mass


@kernel
def _split_groups(
    points: np.ndarray, order: np.ndarray, spans: np.ndarray, centres: np.ndarray, spread: np.ndarray
) -> int:
    """Cut at the mean of the widest (group, dimension) until `spans` is full or nothing is left to cut."""
    spans[0, 1] = len(points)
    widest = 0
    n_dims = points.shape[1]
    for newest in range(len(spans)):
        for group in (widest, newest):
            start, stop = spans[group, 0], spans[group, 1]
            for dim in range(n_dims):
                origin = points[order[start], dim]
                sums = 0.0
                squares = 0.0
                for position in range(start, stop):
                    shifted = points[order[position], dim] - origin
                    sums = sums + shifted
                    squares = squares + shifted * shifted
                centres[group, dim] = origin + sums / (stop - start)
                spread[group, dim] = squares - sums * sums / (stop - start)
        if newest + 1 == len(spans):
            break
        widest = cut = 0
        for group in range(newest + 1):
            for dim in range(n_dims):
                if spread[group, dim] > spread[widest, cut]:
                    widest = group
                    cut = dim
        middle = spans[widest, 0]
        stop = spans[widest, 1]
        for position in range(spans[widest, 0], stop):
            if points[order[position], cut] <= centres[widest, cut]:
                order[position], order[middle] = order[middle], order[position]
                middle += 1
        if middle == stop or middle == spans[widest, 0]:
            return newest + 1
        spans[widest, 1] = middle
        spans[newest + 1, 0] = middle
        spans[newest + 1, 1] = stop
    return len(spans)
