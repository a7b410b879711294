"""Placing cells on curves that were fitted without them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from .curves import CurveFit
from .polyline import Projector, arc_lengths
from .weights import distance_quantiles, update_weights

_MAX_PAIRS = 100_000  # plenty for two coefficients
_MAX_LOGIT = 30  # keeps a quantile below 1
_PRIOR_WEIGHT = 0.01  # faint, but enough to keep the logistic fit finite
_MAX_NEWTON_STEPS = 30
_STEP_TOLERANCE = 1e-9


@dataclass(frozen=True)
class ReferenceCurves:
    """Fitted curves (lineages x points x dimensions), the pseudotime at their ends, and how distances rank.

    The quantile of a squared distance D among those of the fit is `expit(intercept + slope * log(D + offset))`.
    """

    curves: np.ndarray
    spans: np.ndarray
    ranking: np.ndarray  # intercept, slope, offset

    @classmethod
    def of(cls, fit: CurveFit) -> ReferenceCurves:
        """Keep what it takes to place new cells."""
        spans = np.array([(curve.start, curve.stop) for curve in fit.curves])
        distance = np.array([curve.distance for curve in fit.curves])
        on = fit.weights > 0
        # Distances and their quantiles rise together, so sorting each keeps the pairs.
        quantiles = np.sort(distance_quantiles(distance, fit.weights)[on])
        distance = np.sort(distance[on])
        offset = distance[distance > 0][0] / 2 if distance[-1] > 0 else 1e-12 * (spans.max() ** 2 or 1)
        step = -(-len(distance) // _MAX_PAIRS)
        ranking = [*_logistic(np.log(distance[::step] + offset), quantiles[::step]), offset]
        return cls(np.array([curve.points for curve in fit.curves]), spans, np.array(ranking))

    def only(self, lineage: int) -> ReferenceCurves:
        """Return one of the curves."""
        return ReferenceCurves(self.curves[[lineage]], self.spans[[lineage]], self.ranking)

    def project(self, points: np.ndarray, n_jobs: int | None = 1) -> tuple[np.ndarray, np.ndarray]:
        """Return the pseudotime and the squared distance (lineages x cells), each from that cell alone."""
        time, distance = np.empty((2, len(self.curves), len(points)))
        for lineage, (vertices, (start, stop)) in enumerate(zip(self.curves, self.spans, strict=True)):
            arc, distance[lineage] = Projector(points, n_jobs=n_jobs).project(vertices)
            time[lineage] = start + arc * (stop - start) / (arc_lengths(vertices)[-1] or 1)
        return time, distance

    def weigh(self, distance: np.ndarray) -> np.ndarray:
        """Return the weights of cells at some squared distances from the curves."""
        intercept, slope, offset = self.ranking
        logit = intercept + slope * np.log(distance + offset)
        logit -= np.maximum(logit.min(axis=0) - _MAX_LOGIT / 2, 0)  # a remote cell still prefers its nearest curve
        return update_weights(np.ones(distance.shape), expit(np.minimum(logit, _MAX_LOGIT)))


def _logistic(x: np.ndarray, y: np.ndarray) -> tuple[float, float]:
    """Return the intercept and the slope for a fractional response. A faint prior at (0, 1) keeps them finite."""
    design = np.column_stack([np.ones(len(x)), x - x.mean()])
    prior = np.array([0.0, 1.0])
    coefficients = np.zeros(2)
    for _ in range(_MAX_NEWTON_STEPS):
        fitted = expit(design @ coefficients)
        curvature = (design.T * (fitted * (1 - fitted))) @ design + _PRIOR_WEIGHT * np.eye(2)
        step = np.linalg.solve(curvature, design.T @ (y - fitted) - _PRIOR_WEIGHT * (coefficients - prior))
        coefficients += step
        if np.abs(step).max() < _STEP_TOLERANCE:
            break
    return coefficients[0] - coefficients[1] * x.mean(), coefficients[1]
