"""Groups of genes that k-means on subsamples seldom parts (Tseng and Wong 2005)."""

import numpy as np

from .._cluster.kmeans import kmeans_of_samples
from .._compute.jit import kernel
from .._graph.graph import component_labels
from .._matrix import blocks

#: The shares of the runs that may part two genes of a group.
LOOSENESS = (0.1, 0.2, 0.3)

_SUBSAMPLE = 0.7
_LEAST_GROUP = 6
_NEVER = 2**16 - 1  # above any number of runs


def count_partings(points: np.ndarray, k: int, same: float, n_iter: int, rng: np.random.Generator) -> np.ndarray:
    """Return how many of `n_iter` runs of k-means on subsamples part each pair of points, for `k` up to 32.

    Centres within the squared distance `same` count as one. Otherwise a k above the number of shapes would cut each
    shape at random, and the clearer the shapes, the fewer genes would be assigned.
    """
    n_points = len(points)
    bits = np.uint32(1) << np.arange(k, dtype=np.uint32)
    partings = np.zeros((n_points, n_points), np.uint16)
    for runs in blocks(n_iter, n_points, 2**19):  # keeps Ctrl-C prompt
        orders = rng.permuted(np.broadcast_to(np.arange(n_points), (runs.stop - runs.start, n_points)), axis=1)
        labels, centres = kmeans_of_samples(
            points, k, rng, samples=orders[:, : int(_SUBSAMPLE * n_points)], max_iter=10
        )
        _add_partings(
            labels,
            centres,
            same,
            bits,
            np.empty(centres.shape[:2], np.uint32),
            np.empty(labels.shape, np.uint32),
            partings,
        )
    return partings


def tight_groups(partings: np.ndarray, n_iter: int) -> dict[float, np.ndarray]:
    """For each looseness, return masks (groups x genes) from complete linkage. `partings` is overwritten."""
    n_genes = len(partings)
    limits = [int(looseness * n_iter + 1e-9) for looseness in LOOSENESS]
    partner = np.arange(n_genes)
    height = np.full(n_genes, _NEVER)
    _link(partings, max(limits), np.empty(n_genes, np.int64), partner, height)
    groups = {}
    for looseness, limit in zip(LOOSENESS, limits, strict=True):
        cut = component_labels(n_genes, np.flatnonzero(height <= limit), partner[height <= limit])
        groups[looseness] = np.flatnonzero(np.bincount(cut) >= _LEAST_GROUP)[:, None] == cut
    return groups


@kernel
def _add_partings(
    labels: np.ndarray,
    centres: np.ndarray,
    same: float,
    bits: np.ndarray,
    alike: np.ndarray,
    own: np.ndarray,
    partings: np.ndarray,
) -> None:
    """Count with bits: a gene's `own` centre is one, and each centre has those of the centres that are `alike`."""
    n_runs, n_genes = labels.shape
    for run in range(n_runs):
        for first in range(len(bits)):
            alike[run, first] = bits[first]
            for second in range(first):
                squared = 0.0
                for dim in range(centres.shape[2]):
                    squared += (centres[run, first, dim] - centres[run, second, dim]) ** 2
                if squared <= same:
                    alike[run, first] |= bits[second]
                    alike[run, second] |= bits[first]
        for gene in range(n_genes):
            own[run, gene] = bits[labels[run, gene]]
    for gene in range(n_genes):
        for run in range(n_runs):
            together = alike[run, labels[run, gene]]
            for other in range(n_genes):
                partings[gene, other] += np.uint32(own[run, other] & together) == 0


@kernel
def _link(distance: np.ndarray, limit: int, chain: np.ndarray, partner: np.ndarray, height: np.ndarray) -> None:
    """Record each merger up to `limit` at the point that stood for one side, by a chain of nearest neighbours.

    SciPy's `linkage` holds the GIL, and takes longer than the runs of k-means.
    """
    n_points = len(distance)
    for point in range(n_points):
        distance[point, point] = _NEVER
    for start in range(n_points):
        chain[0] = start
        top = 0
        while height[start] == _NEVER:
            last = chain[top]
            least = np.uint16(_NEVER)
            nearest = 0
            for other in range(n_points):
                least = min(least, distance[last, other])
            if least > limit:
                break
            if top and distance[last, chain[top - 1]] == least:
                kept = chain[top - 1]
                for other in range(n_points):
                    distance[kept, other] = max(distance[kept, other], distance[last, other])
                for other in range(n_points):
                    distance[other, kept] = distance[kept, other]
                    distance[other, last] = _NEVER
                partner[last] = kept
                height[last] = least
                top = max(top - 2, 0)
            else:
                while distance[last, nearest] != least:
                    nearest += 1
                top += 1
                chain[top] = nearest
