"""k-means: Lloyd's iterations from a greedy k-means++ start (Arthur and Vassilvitskii 2007)."""

from typing import NamedTuple

import numpy as np

from .._jit import kernel

_BLOCK = 256  # points measured against all centres at a time, which keeps them in the cache


class KMeans(NamedTuple):
    """Each point's cluster, the clusters' means, and the sum of squared distances to them."""

    labels: np.ndarray
    centres: np.ndarray
    inertia: float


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
    n_trials = 2 + int(np.log(k))
    fits = []
    for _ in range(n_starts if centres is None else 1):
        labels, squared = np.full(len(points), -1), np.empty(len(points))
        if centres is None:
            means = np.empty((k, len(columns)))
            _spread_centres(columns, rng.random((k, n_trials)), means, squared, np.empty((2, len(points))))
        else:
            means = np.array(centres, np.float64, order="C")
        _lloyd(columns, means, labels, squared, np.empty(len(means), np.int64), np.empty((3, _BLOCK)), max_iter)
        fits.append(KMeans(labels, means, float(squared.sum())))
    return min(fits, key=lambda fit: fit.inertia)


@kernel
def _measure(columns: np.ndarray, centre: np.ndarray, start: int, squared: np.ndarray) -> None:
    """Fill `squared` with the squared distances of the points from `start` on."""
    for point in range(len(squared)):
        squared[point] = 0.0
    for dim in range(len(centre)):
        values, value = columns[dim, start:], centre[dim]
        for point in range(len(squared)):
            squared[point] += (values[point] - value) ** 2


@kernel
def _spread_centres(
    columns: np.ndarray, draws: np.ndarray, centres: np.ndarray, nearest: np.ndarray, scratch: np.ndarray
) -> None:
    """Draw candidates for each centre by their squared distance, and keep the one that lowers the sum most."""
    n_dims, n_points = columns.shape
    total = 0.0
    for point in range(n_points):
        nearest[point] = np.inf
    for place in range(len(centres)):
        least, chosen, free = np.inf, 0, 0
        for trial in range(draws.shape[1] if place else 1):
            candidate, left = 0 if place else int(draws[0, 0] * n_points), draws[place, trial] * total
            while place and candidate < n_points - 1 and left >= nearest[candidate]:
                left -= nearest[candidate]
                candidate += 1
            for dim in range(n_dims):
                centres[place, dim] = columns[dim, candidate]
            squared, potential = scratch[free], 0.0
            _measure(columns, centres[place], np.int64(0), squared)
            for point in range(n_points):
                potential += min(squared[point], nearest[point])
            if potential < least:
                least, chosen, free = potential, candidate, 1 - free
        for dim in range(n_dims):
            centres[place, dim] = columns[dim, chosen]
        for point in range(n_points):
            nearest[point] = min(nearest[point], scratch[1 - free, point])
        total = least


@kernel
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
    for iteration in range(max_iter + 1):
        n_moved = 0
        for place in range(len(centres)):
            sizes[place] = 0
        for start in range(0, n_points, _BLOCK):
            width = min(_BLOCK, n_points - start)
            measured, least, best = scratch[0, :width], scratch[1], scratch[2]
            for point in range(width):
                least[point], best[point] = np.inf, 0.0
            for place in range(len(centres)):
                _measure(columns, centres[place], start, measured)
                for point in range(width):
                    best[point] = place if measured[point] < least[point] else best[point]
                    least[point] = min(least[point], measured[point])
            for point in range(width):
                label = int(best[point])
                n_moved += labels[start + point] != label
                labels[start + point], squared[start + point] = label, least[point]
                sizes[label] += 1
        if n_moved == 0 or iteration == max_iter:
            return

        for place in range(len(centres)):
            farthest, gap = -1, 0.0
            for point in range(0 if sizes[place] else n_points):
                if squared[point] > gap and sizes[labels[point]] > 1:
                    farthest, gap = point, squared[point]
            if farthest >= 0:
                sizes[labels[farthest]] -= 1
                labels[farthest], sizes[place] = place, 1
        for place in range(len(centres)):
            for dim in range(n_dims if sizes[place] else 0):
                centres[place, dim] = 0.0
        for point in range(n_points):
            centre = centres[labels[point]]
            for dim in range(n_dims):
                centre[dim] += columns[dim, point]
        for place in range(len(centres)):
            for dim in range(n_dims):
                centres[place, dim] /= max(sizes[place], 1)
