"""k-means: Lloyd's iterations from a greedy k-means++ start (Arthur and Vassilvitskii 2007)."""

from typing import NamedTuple

import numpy as np

from .._compute.jit import kernel
from .._compute.runner import in_threads

_BLOCK = 256  # points measured against all centres at a time, which keeps them in the cache
_THREADS_FROM = 200_000  # points x dimensions x centres


class KMeans(NamedTuple):
    """Each point's cluster, the clusters' means, and the sum of squared distances to them."""

    labels: np.ndarray
    centres: np.ndarray
    inertia: float


class _Scratch(NamedTuple):
    """Arrays that the fits of samples reuse."""

    chosen: np.ndarray  # the sample's columns
    squared: np.ndarray
    trials: np.ndarray
    sizes: np.ndarray
    block: np.ndarray


def kmeans(
    points: np.ndarray,
    k: int,
    rng: np.random.Generator,
    *,
    centres: np.ndarray | None = None,
    n_starts: int = 1,
    max_iter: int = 100,
) -> KMeans:
    """Return the best of `n_starts` fits, or the one fit that starts from `centres` and keeps their order.

    An empty cluster takes the point farthest from its centre, so labels go unused only if fewer than `k` points
    differ. A fit is one call of a kernel, and holds the GIL for microseconds.
    """
    columns = np.array(points.T, np.float64, order="C")

    def fit(start: np.ndarray) -> KMeans:
        labels = np.full(len(points), -1)
        squared = np.empty(len(points))
        if centres is None:
            _spread_centres(columns, start, means := np.empty((k, len(columns))), squared, np.empty((2, len(points))))
        else:
            means = np.array(start, np.float64, order="C")
        _lloyd(columns, means, labels, squared, np.empty(len(means), np.int64), np.empty((3, _BLOCK)), max_iter)
        return KMeans(labels, means, float(squared.sum()))

    starts = list(rng.random((n_starts, k, _n_trials(k)))) if centres is None else [centres]
    fits = in_threads(fit, starts) if columns.size * k > _THREADS_FROM else map(fit, starts)
    return min(fits, key=lambda each: each.inertia)


def kmeans_of_samples(
    points: np.ndarray, k: int, rng: np.random.Generator, *, samples: np.ndarray, max_iter: int = 100
) -> tuple[np.ndarray, np.ndarray]:
    """Fit the points that each row of `samples` lists. Return each fit's labels of all points, and its centres.

    All fits are one call of a kernel, because on few points a fit takes less time than a call from Python.
    """
    n_points, n_dims = points.shape
    n_fits, size = samples.shape
    labels = np.full((n_fits, n_points), -1)
    centres = np.empty((n_fits, k, n_dims))
    inputs = np.array(points.T, np.float64, order="C"), np.ascontiguousarray(samples, np.int64)
    scratch = _Scratch(
        np.empty((n_dims, size)), np.empty(n_points), np.empty((2, size)), np.empty(k, np.int64), np.empty((3, _BLOCK))
    )
    draws = rng.random((n_fits, k, _n_trials(k)))
    _fit_samples(*inputs, draws, max_iter, labels, centres, scratch)
    return labels, centres


def _n_trials(k: int) -> int:
    return 2 + int(np.log(k))


@kernel
def _fit_samples(
    columns: np.ndarray,
    samples: np.ndarray,
    draws: np.ndarray,
    max_iter: int,
    labels: np.ndarray,
    centres: np.ndarray,
    scratch: _Scratch,
) -> None:
    chosen, squared, trials, sizes, block = scratch
    for fit in range(len(samples)):
        for dim in range(len(columns)):
            for place in range(samples.shape[1]):
                chosen[dim, place] = columns[dim, np.uint64(samples[fit, place])]
        _spread_centres(chosen, draws[fit], centres[fit], squared, trials)
        _lloyd(chosen, centres[fit], labels[fit], squared, sizes, block, max_iter)
        _lloyd(columns, centres[fit], labels[fit], squared, sizes, block, np.int64(0))


@kernel(inner=True, fastmath={"contract"}, forceinline=True)
def _measure(
    columns: np.ndarray, centres: np.ndarray, place: int, start: int, width: int, out: np.ndarray, row: int
) -> None:
    """Fill a `row` of `out` with the squared distances of `width` points from `start` on to one of the centres."""
    n_dims = len(columns)
    first = np.uint64(start)  # unsigned: no test for wrap-around
    for point in range(width):
        out[row, point] = 0.0
    for dim in range(0, n_dims - 2, 3):  # three at a time, since storing the sums costs more than adding to them
        a = centres[place, dim]
        b = centres[place, dim + 1]
        c = centres[place, dim + 2]
        for point in range(np.uint64(width)):
            at = first + point
            out[row, point] += (
                (columns[dim, at] - a) ** 2 + (columns[dim + 1, at] - b) ** 2 + (columns[dim + 2, at] - c) ** 2
            )
    for dim in range(n_dims - n_dims % 3, n_dims):
        a = centres[place, dim]
        for point in range(np.uint64(width)):
            out[row, point] += (columns[dim, first + point] - a) ** 2


@kernel(fastmath={"reassoc"}, forceinline=True)
def _spread_centres(
    columns: np.ndarray, draws: np.ndarray, centres: np.ndarray, nearest: np.ndarray, scratch: np.ndarray
) -> None:
    """Draw candidates for each centre by their squared distance, and keep the one that lowers the sum most."""
    n_dims, n_points = columns.shape
    total = 0.0
    for point in range(n_points):
        nearest[point] = np.inf
    for place in range(len(centres)):
        least = np.inf
        chosen = 0
        free = np.int64(0)
        for trial in range(draws.shape[1] if place else 1):
            candidate = 0 if place else int(draws[0, 0] * n_points)
            left = draws[place, trial] * total
            while place and candidate < n_points - 1 and left >= nearest[candidate]:
                left -= nearest[candidate]
                candidate += 1
            for dim in range(n_dims):
                centres[place, dim] = columns[dim, candidate]
            _measure(columns, centres, place, np.int64(0), n_points, scratch, free)
            potential = 0.0
            for point in range(n_points):
                potential += min(scratch[free, point], nearest[point])
            if potential < least:
                least = potential
                chosen = candidate
                free = 1 - free
        for dim in range(n_dims):
            centres[place, dim] = columns[dim, chosen]
        for point in range(n_points):
            nearest[point] = min(nearest[point], scratch[1 - free, point])
        total = least


@kernel(allocates=True, forceinline=True)
def _lloyd(
    columns: np.ndarray,
    centres: np.ndarray,
    labels: np.ndarray,
    squared: np.ndarray,
    sizes: np.ndarray,
    scratch: np.ndarray,
    max_iter: int,
) -> None:
    """Alternate labels and means until no label changes. Of equally near centres the first wins."""
    n_dims, n_points = columns.shape
    measured = scratch[0]
    least = scratch[1]
    best = scratch[2]
    changed = np.empty(len(centres) + 1, np.bool_)  # the last stands for the label -1
    for iteration in range(max_iter + 1):
        n_moved = 0
        for place in range(len(centres)):
            sizes[place] = 0
            changed[place] = False
        for start in range(0, n_points, _BLOCK):
            width = min(_BLOCK, n_points - start)
            for point in range(width):
                least[point] = np.inf
                best[point] = 0.0
            for place in range(len(centres)):
                _measure(columns, centres, place, start, width, scratch, np.int64(0))
                for point in range(width):
                    best[point] = place if measured[point] < least[point] else best[point]
                    least[point] = min(least[point], measured[point])
            for point in range(width):
                label = int(best[point])
                if labels[start + point] != label:
                    n_moved = n_moved + 1
                    changed[label] = True
                    changed[labels[start + point]] = True
                labels[start + point] = label
                squared[start + point] = least[point]
                sizes[label] += 1
        if n_moved == 0 or iteration == max_iter:
            return

        for place in range(len(centres)):
            farthest = -1
            gap = 0.0
            for point in range(0 if sizes[place] else n_points):
                if squared[point] > gap and sizes[labels[point]] > 1:
                    farthest = point
                    gap = squared[point]
            if farthest >= 0:
                sizes[labels[farthest]] -= 1
                changed[labels[farthest]] = changed[place] = True
                labels[farthest] = place
                sizes[place] = 1
        for place in range(len(centres)):
            for dim in range(n_dims if sizes[place] and changed[place] else 0):
                centres[place, dim] = 0.0
        for point in range(n_points):
            own = np.uint64(labels[point])
            for dim in range(n_dims if changed[own] else 0):
                centres[own, dim] += columns[dim, point]
        for place in range(len(centres)):
            for dim in range(n_dims if changed[place] else 0):
                centres[place, dim] /= max(sizes[place], 1)
