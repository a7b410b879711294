"""Whether cells are more than one featureless cloud, by the idea of SigClust (Liu et al. 2008).

Cells along lines or forks fall into tighter k-means clusters than a random twin with exactly their covariance.
"""

import numpy as np

from .._cluster.kmeans import kmeans

_FRACTION = 0.8
_MOST_CELLS = 1_000
_AXES = 3  # further ones only dilute the comparison
_CLUSTERS = 4
_MARGIN = 0.1  # real noise is never exactly Gaussian, and enough cells would make any difference significant
_LINE_ASPECT = 2.5  # an evenly filled shape this much longer than wide is a line


def gain_over_cloud(points: np.ndarray, rng: np.random.Generator) -> tuple[float, float]:
    """Return the log ratio of a twin's k-means loss to that of some of the cells; and that between two twins.

    The twin is Gaussian. UMAP and t-SNE spread noise evenly instead, so in so few dimensions it is a filled box.
    """
    points = points[rng.choice(len(points), min(int(np.ceil(_FRACTION * len(points))), _MOST_CELLS), replace=False)]
    if len(points) <= 2 * _CLUSTERS or not np.ptp(points, axis=0).any():
        return 0.0, 0.0
    points -= points.mean(axis=0)
    values, vectors = np.linalg.eigh(points.T @ points)
    scales = np.sqrt(np.maximum(values[-_AXES:], 0))
    flat = 2 <= points.shape[1] <= _AXES and scales[-1] < _LINE_ASPECT * scales[-2]
    clouds = [points @ vectors[:, -_AXES:]]
    for _ in range(2):
        noise = (rng.random if flat else rng.standard_normal)((len(points), len(scales)))
        clouds.append(np.linalg.qr(noise - noise.mean(axis=0))[0] * scales)
    floor = 1e-12 * values[-1]
    own, twin, other = (kmeans(cloud, _CLUSTERS, rng, n_starts=2, max_iter=15).inertia + floor for cloud in clouds)
    return float(np.log(twin / own)), float(np.log(twin / other))


def beats_cloud(gain: np.ndarray, chance: np.ndarray) -> np.ndarray:
    """Say which gains are above the margin, and above two standard deviations of those between twins."""
    return gain > max(_MARGIN, 2 * np.sqrt(np.mean(chance**2)))
