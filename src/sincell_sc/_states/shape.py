"""Whether cells have any shape: more than one cloud with their depth and their co-expression would have."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from .._compute.runner import resample
from .._space.mnn import correct_batches
from .components import count_leading, principal_axes
from .depth import Cloud
from .mixture import fit_mixture

#: Fewest cells for a verdict, a backbone or a pseudotime.
MIN_CELLS = 24
#: The test's level.
ALPHA = 0.05
#: Least excess of the score over its null. With enough cells even the skew of one population is significant.
MIN_EFFECT = 0.25
#: More cells would only make the skew of one population more significant.
TEST_CELLS = 1500
#: The fewest surrogates that can give a p-value of `ALPHA`.
FEWEST_SURROGATES = 19

_SHARED_VARIANCE = 0.1  # of the mean gene's, so that a gene that is seldom seen is not blown up
_TEST_DIMENSIONS = 10
_TEST_STATES = 8
_FLAT_AXES = 3
_FLATNESS_WEIGHT = 0.3
_MINOR_AXIS = 0.6  # of a wider axis's variance
_CELLS_PER_TERM = 10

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


def plain_components(values: np.ndarray, batches: np.ndarray | None) -> np.ndarray:
    """Return the components of standardised genes, for `measure_shape`.

    Genes that were weighted by the states of these same cells would show shape in noise.
    """
    values = values - values.mean(axis=0)
    variance = np.einsum("ij,ij->j", values, values)
    scores, _ = principal_axes(values, (variance + _SHARED_VARIANCE * variance.mean() + 1e-12) ** -0.5)
    scores = scores[:, : count_leading(scores)]
    return scores if batches is None else correct_batches(scores, batches)


def measure_shape(coordinates: np.ndarray, depth: np.ndarray, *, n_iter: int, seed: int, n_jobs: int | None) -> Shape:
    """Compare the leading axes of `coordinates` with surrogates that are one cloud at each depth.

    Depth is not regressed out: it falls along many differentiations, and would blur them into a bell.
    """
    points = coordinates - coordinates.mean(axis=0)
    variance, axes = np.linalg.eigh(points.T @ points)
    real = variance > 1e-12 * max(variance[-1], np.square(coordinates).sum() * 1e-6)
    points = points @ axes[:, real][:, ::-1][:, :_TEST_DIMENSIONS]
    if not points.size:
        return Shape(0.0, np.zeros(n_iter))
    cloud = Cloud.around(_flattened(points), depth)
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


@dataclass(frozen=True)
class Bowl:
    """The quadratic of each axis in the axes that are clearly wider, if there are several.

    Counts respond to gene modules along a curve, which bends one cloud into a bowl. Many genes average the noise
    away, and the bowl's thin axes would then pass for shape. A trajectory keeps its own: it is thin in the wide axes.
    """

    spread: np.ndarray
    n_wider: np.ndarray
    effects: dict[int, np.ndarray]

    @classmethod
    def of(cls, points: np.ndarray) -> Bowl:
        """Fit it to points whose axes come widest first."""
        variance = points.var(axis=0)
        bowl = cls(np.sqrt(variance), (_MINOR_AXIS * variance > variance[:, None]).sum(axis=1), {})
        for count in set(bowl.n_wider.tolist()):
            if 1 < len(_pairs(count)[0]) <= len(points) // _CELLS_PER_TERM:
                terms = bowl._terms(points, count)
                products = np.dot(terms, points[:, bowl.n_wider == count])
                bowl.effects[count] = np.linalg.lstsq(np.dot(terms, terms.T), products, rcond=1e-10)[0]
        return bowl

    def at(self, points: np.ndarray) -> np.ndarray:
        """Return how far it bends each point."""
        bend = np.zeros_like(points)
        for count, effects in self.effects.items():
            bend[:, self.n_wider == count] = self._terms(points, count).T @ effects
        return bend

    def _terms(self, points: np.ndarray, count: int) -> np.ndarray:
        first, second = _pairs(count)
        wide = (points[:, :count] / self.spread[:count]).T
        return np.vstack([np.ones(len(points)), wide[first] * wide[second]])


def _flattened(points: np.ndarray) -> np.ndarray:
    return points - Bowl.of(points).at(points)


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
