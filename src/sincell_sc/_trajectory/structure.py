"""Is there a trajectory? First whether the cells have any shape, then whether it is drawn out or in lumps."""

from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from .._compute.runner import resample
from .._graph import component_labels, minimum_spanning_tree
from .._space import Points
from .._states.denoising import States
from .._states.depth import Cloud, depth_design, residuals
from .._states.mixture import fit_mixture, nearest_centre
from .gaps import ELONGATED, elongation, thirds

#: Fewest cells for a verdict, a backbone or a pseudotime.
MIN_CELLS = 24
#: The test's level.
ALPHA = 0.05
#: Least excess of the score over its null. With enough cells even the skew of one population is significant.
MIN_EFFECT = 0.15

_TEST_CELLS = 1500
_TEST_DIMENSIONS = 10
_TEST_STATES = 8
_FLAT_AXES = 3
_FLATNESS_WEIGHT = 0.3
_MINOR_AXIS = 0.6  # of a wider axis's variance
_CELLS_PER_TERM = 10
_VALLEY = 0.4
_MIN_CONTINUUM_SHARE = 0.5

_pairs = cache(np.triu_indices)


@dataclass(frozen=True)
class Shape:
    """How far the cells are from one cloud, by `_score`: the data, and each surrogate."""

    statistic: float
    null: np.ndarray

    @property
    def pvalue(self) -> float:
        """The share of surrogates, the data counted among them, that score as high."""
        return float((1 + (self.null >= self.statistic).sum()) / (1 + len(self.null)))

    @property
    def effect(self) -> float:
        """The score beyond that of the surrogates."""
        return float(self.statistic - self.null.mean())

    @property
    def present(self) -> bool:
        """Whether the cells are more than one cloud."""
        return self.pvalue <= ALPHA and self.effect >= MIN_EFFECT


@dataclass(frozen=True)
class Groups:
    """The groups of cells between valleys of density: their shares of the cells, and which are drawn out."""

    shares: np.ndarray
    drawn_out: np.ndarray

    @property
    def continuous_share(self) -> float:
        """The share of the cells in groups that are drawn out."""
        return float(self.shares[self.drawn_out].sum())


def verdict(shape: Shape, groups: Groups) -> str:
    """Return "continuum", "discrete" or "none"."""
    if not shape.present:
        return "none"
    if groups.continuous_share >= _MIN_CONTINUUM_SHARE:
        return "continuum"
    return "discrete" if len(groups.shares) > 1 else "none"


def measure_shape(coordinates: np.ndarray, depth: np.ndarray, *, n_iter: int, seed: int, n_jobs: int | None) -> Shape:
    """Compare the leading axes of `coordinates`, less what depth explains, with surrogates that are one cloud."""
    points = residuals(coordinates, depth_design(depth))
    variance, axes = np.linalg.eigh(points.T @ points)
    real = variance > 1e-12 * max(variance[-1], np.square(coordinates).sum() * 1e-6)
    points = points @ axes[:, real][:, ::-1][:, :_TEST_DIMENSIONS]
    if not points.size:
        return Shape(0.0, np.zeros(n_iter))
    cells = np.sort(np.random.default_rng(seed).permutation(len(points))[:_TEST_CELLS])
    points, cloud = points[cells], Cloud.around(_flattened(points[cells]), depth[cells])
    score = partial(_score, int(np.clip(len(points) // 25, 3, _TEST_STATES)))
    null = resample(
        cloud,
        perturb=Cloud.draw,
        fit=score,
        compare=_null_value,
        reference=None,
        n_iter=n_iter,
        seed=seed,
        stream=2,
        n_jobs=n_jobs,
        description="Surrogates",
    )
    return Shape(score(points, None), np.fromiter(null, np.float64))


def find_groups(states: States, depth: np.ndarray) -> Groups:
    """Join neighbouring states that have no valley between them, and ask of each group whether it is drawn out."""
    points = states.leading()
    centres = states.centres[:, : points.shape[1]]
    nearest = nearest_centre(points, centres)
    first, second, _ = minimum_spanning_tree(Points(centres)).edges()
    joined = np.ones(len(first), bool)
    for edge, (a, b) in enumerate(zip(first, second, strict=True)):
        start, middle, end = thirds(points[(nearest == a) | (nearest == b)], centres[a], centres[b])
        populated = middle > 0 and middle + 1.5 * np.sqrt(middle + 1) > _VALLEY * np.sqrt(start * end)
        joined[edge] = populated or np.linalg.norm(centres[a] - centres[b]) < 3
    group = np.unique(component_labels(len(centres), first[joined], second[joined])[nearest], return_inverse=True)[1]
    return Groups(np.bincount(group) / len(group), elongation(points, group, depth_design(depth)[:, 1:]) >= ELONGATED)


def _flattened(points: np.ndarray) -> np.ndarray:
    """Take out of each axis the quadratic in the axes that are clearly wider, if there are several.

    Counts respond to gene modules along a curve, which bends one cloud into a bowl. Many genes average the noise
    away, and the bowl's thin axes would then pass for shape. A trajectory keeps its own: it is thin in the wide axes.
    """
    flat = points.copy()
    variance = points.var(axis=0)
    n_wider = (_MINOR_AXIS * variance > variance[:, None]).sum(axis=1)
    for count in set(n_wider.tolist()):
        first, second = _pairs(count)
        if 1 < len(first) <= len(points) // _CELLS_PER_TERM:
            wide = (points[:, :count] / np.sqrt(variance[:count])).T
            terms = np.vstack([np.ones(len(points)), wide[first] * wide[second]])
            minor = points[:, n_wider == count]
            effects = np.linalg.lstsq(np.dot(terms, terms.T), np.dot(terms, minor), rcond=1e-10)[0]
            flat[:, n_wider == count] -= terms.T @ effects
    return flat


def _score(n_states: int, points: np.ndarray, rng: np.random.Generator | None) -> float:
    """Return the log likelihood that states gain over one cloud, for each cell, plus a term for flatness.

    Even a perfect straight line gains only 0.18, little more than a skewed cloud. But it has light tails, which
    neither skew nor outliers give.
    """
    points = _flattened(points)
    gain = fit_mixture(points, n_states, 15).log_likelihood - fit_mixture(points, 1, 5).log_likelihood
    squares = np.square(points[:, :_FLAT_AXES] - points[:, :_FLAT_AXES].mean(axis=0))
    kurtosis = np.square(squares).mean(axis=0) / np.square(squares.mean(axis=0)) - 3
    return gain + _FLATNESS_WEIGHT * min(float(kurtosis.min()), 0) ** 2


def _null_value(reference: None, score: float) -> float:
    return score
