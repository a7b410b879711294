"""Partitioning around medoids (Kaufman and Rousseeuw 1990)."""

import numpy as np

from .._compute.jit import kernel


def kmedoids(distances: np.ndarray, k: int) -> np.ndarray:
    """Return the label of each cell's nearest medoid, after a greedy start and the best swaps until none helps."""
    n_cells = len(distances)
    medoids = [int(distances.sum(axis=1).argmin())]
    nearest = distances[medoids[0]].copy()
    label = np.zeros(n_cells, np.int64)
    while len(medoids) < k:  # adding a medoid is a swap in which no cell loses its own
        change = _swap_changes(distances, label, nearest, nearest, 1)[:, 0]
        change[medoids] = np.inf
        medoids.append(int(change.argmin()))
        np.minimum(nearest, distances[medoids[-1]], out=nearest)

    while True:
        to_medoids = distances[medoids]
        label = to_medoids.argmin(axis=0)
        label[medoids] = np.arange(k)
        if k in {1, n_cells}:
            return label
        nearest, second = np.partition(to_medoids, 1, axis=0)[:2]
        change = _swap_changes(distances, label, nearest, second, k)
        change[medoids] = np.inf
        cell, place = np.unravel_index(change.argmin(), change.shape)
        if change[cell, place] >= -1e-12 * nearest.sum():
            return label
        medoids[place] = int(cell)


@kernel(allocates=True)
def _swap_changes(
    distances: np.ndarray, label: np.ndarray, nearest: np.ndarray, second: np.ndarray, k: int
) -> np.ndarray:
    """Return the change in total distance for each (new medoid, medoid it replaces), in O(n²) for all k."""
    change = np.zeros((len(distances), k))
    for candidate in range(len(distances)):
        shared = 0.0
        for cell in range(len(distances)):
            gap = distances[candidate, cell]
            gain = min(gap - nearest[cell], 0.0)
            shared += gain
            change[candidate, label[cell]] += min(gap, second[cell]) - nearest[cell] - gain
        for place in range(k):
            change[candidate, place] += shared
    return change
