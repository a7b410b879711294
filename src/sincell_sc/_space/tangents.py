"""The directions in which cell states run within their own batches. A difference along them is not a batch effect."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

_MAX_PATCHES = 24  # enough for the stretches of a tree; each costs two small eigenproblems
_PAIRS_PER_PATCH = 50
_PATCH_CELLS = (200, 80)  # of each side: many show a faint direction, and few that of one branch beside another
_MAX_GAP = 0.25  # of a direction's length; a wider gap lies between cell types. A bell curve has 0.13
_QUANTILES = np.linspace(0.02, 0.98, 20)
_MAX_DIRECTIONS = 2  # of each side: a bend or a fork. More would shield real batch effects
_LEADING = 2  # times the median variance, which is that of noise
_MIN_AXES = 4  # so that some axis lies across the cells and shows the noise
_ABOVE_NOISE = 1.1  # times the spread of variances that sampling gives
_DISTINCT = 0.3  # a singular value: directions of the two sides less than 25 degrees apart count as one


class Patches(NamedTuple):
    """For each pair its patch, and for each patch the projection that removes the directions of its cells."""

    of_pair: np.ndarray
    projections: np.ndarray

    def across(self, differences: np.ndarray) -> np.ndarray:
        """Return the part of each pair's difference that lies across the directions of its patch."""
        remaining = np.empty_like(differences)
        for patch, projection in enumerate(self.projections):
            pairs = self.of_pair == patch
            remaining[pairs] = differences[pairs] @ projection
        return remaining

    def mean_projection(self) -> np.ndarray:
        """Return the mean over pairs. Its eigenvalues say what share of the pairs can see a shift in each direction."""
        shares = np.bincount(self.of_pair, minlength=len(self.projections)) / len(self.of_pair)
        return np.tensordot(shares, self.projections, 1)


def leading_space(coordinates: np.ndarray) -> np.ndarray:
    """Return the axes, as columns, along which states or batches differ.

    The later principal components are the directions in which noise happens to be largest. They would hide the
    direction of a short stretch of cells.
    """
    centred = coordinates - coordinates.mean(axis=0)
    variances, axes = np.linalg.eigh(centred.T @ centred)
    return axes[:, -max(int((variances > _LEADING * np.median(variances)).sum()), _MIN_AXES) :]


class Side(NamedTuple):
    """Some cells of the batch that moves, or of those merged before it."""

    coordinates: np.ndarray
    batches: np.ndarray


def find_patches(reference: Side, batch: Side, first: np.ndarray, second: np.ndarray, space: np.ndarray) -> Patches:
    """Group pairs by place. `first` and `second` are the coordinates of their ends in `reference` and in `batch`."""
    middles = (first + second) @ space / 2
    n_patches = min(len(middles) // _PAIRS_PER_PATCH + 1, _MAX_PATCHES)
    seeds = np.argsort(middles[:, -1])[((np.arange(n_patches) + 0.5) * len(middles) / n_patches).astype(int)]
    sides = [
        _directions(side.coordinates @ space, side.batches, ends[seeds] @ space, size)
        for side, ends in ((reference, first), (batch, second))
        for size in _PATCH_CELLS
    ]
    both = np.concatenate(sides, axis=2)
    axes, lengths, _ = np.linalg.svd(both, full_matrices=False)
    directions = space @ (axes * (lengths > _DISTINCT)[:, None])
    projections = np.eye(len(space)) - directions @ directions.transpose(0, 2, 1)
    return Patches(cdist(middles, middles[seeds], "sqeuclidean").argmin(axis=1), projections)


def _directions(cells: np.ndarray, batches: np.ndarray, places: np.ndarray, size: int) -> np.ndarray:
    """Return places x dimensions x directions: unit vectors along which the cells nearby are drawn out, or zeros."""
    size = min(size, len(cells))
    n_dims = cells.shape[1]
    index = np.argpartition(cdist(places, cells, "sqeuclidean"), size - 1, axis=1)[:, :size]
    # Each batch is centred on its own, or what is left of an effect between merged batches would pass for a direction.
    _, group = np.unique((batches[index] * len(places) + np.arange(len(places))[:, None]).ravel(), return_inverse=True)
    near = cells[index.ravel()]
    means = np.column_stack([np.bincount(group, column) for column in near.T]) / np.bincount(group)[:, None]
    near = (near - means[group]).reshape(len(places), size, n_dims)
    variances, axes = np.linalg.eigh(near.transpose(0, 2, 1) @ near)

    # Noise alone spreads the log variances by about 3 sqrt(d / n) above their lower quartile (Marchenko and Pastur).
    noise = variances[:, [(n_dims - 1) // 4]] * np.exp(3 * np.sqrt(n_dims / size))
    drawn_out = (variances > _ABOVE_NOISE * noise) & (size > 2 * n_dims)  # too few cells have no direction
    steps = np.diff(np.sort(near @ axes, axis=1)[:, np.rint(_QUANTILES * (size - 1)).astype(int)], axis=1)
    drawn_out &= steps.max(axis=1) < _MAX_GAP * steps.sum(axis=1)
    longest = np.argsort(drawn_out, axis=1, kind="stable")[:, None, -_MAX_DIRECTIONS:]
    return np.take_along_axis(axes * drawn_out[:, None], longest, axis=2)
