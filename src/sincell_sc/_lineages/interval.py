"""An interval for each cell's pseudotime, from refitted curves and from the cell's own noise."""

from dataclasses import dataclass

import numpy as np

from .._compute.runner import resample
from .fit import Lineages, fit_lineages
from .placing import ReferenceCurves
from .recipe import CurveRecipe, TreeRecipe
from .replay import overlaps
from .support import Draw, Part, recluster

MAX_REFITS = 25  # they estimate one spread for each cell, which needs few

_Z = 1.959964  # for 95%
_POOLED_FREEDOM = 10  # how many dimensions' worth the noise of all cells counts beside a cell's own


def pseudotime_interval(
    points: np.ndarray, parts: list[Part], fit: Lineages, *, n_iter: int, seed: int, n_jobs: int | None
) -> np.ndarray:
    """Return the low and the high ends (2 x lineages x cells) of a nominal 95% interval."""
    n_iter = min(n_iter, MAX_REFITS)
    deviation = np.zeros(fit.time.shape)
    on = fit.weights > 0
    for stream, part in enumerate(parts):
        rows = part.lineages
        for deviations in resample(
            part,
            perturb=recluster,
            fit=_Refit(fit.tree_recipe, fit.curve_recipe),
            compare=_deviations,
            reference=_Reference([(points[on[row]], fit.time[row, on[row]]) for row in rows], fit.weights[rows]),
            n_iter=n_iter,
            seed=seed,
            stream=2 * stream + 1,
            n_jobs=n_jobs,
            description="Intervals",
        ):
            for row, values in zip(rows, deviations, strict=True):
                deviation[row, on[row]] += values
    # The mean absolute deviation, unlike the mean square, is not ruled by the odd refit with another tree.
    variance = np.pi / 2 * (deviation / n_iter) ** 2 + _noise_variance(points, fit, n_jobs)
    reach = _Z * np.sqrt(variance)
    return np.array([np.maximum(fit.time - reach, np.minimum(fit.time, 0)), fit.time + reach])


def _noise_variance(points: np.ndarray, fit: Lineages, n_jobs: int | None) -> np.ndarray:
    """Return each cell's variance along a curve, taken to be that in one direction across its nearest curve."""
    freedom = points.shape[1] - 1
    distance = np.where(fit.weights > 0, fit.reference_curves.project(points, n_jobs)[1], np.inf).min(axis=0)
    return (distance + _POOLED_FREEDOM * distance.mean() / max(freedom, 1)) / (freedom + _POOLED_FREEDOM)


@dataclass(frozen=True)
class _Reference:
    members: list[tuple[np.ndarray, np.ndarray]]  # the coordinates and the pseudotime of each lineage's cells
    weights: np.ndarray


@dataclass(frozen=True)
class _Refit:
    tree: TreeRecipe
    curves: CurveRecipe

    def __call__(self, draw: Draw, rng: np.random.Generator) -> tuple[np.ndarray, ReferenceCurves, np.ndarray]:
        paths = draw.tree(self.tree, force_ends=True).paths
        reference_curves, _, weights, _ = fit_lineages(draw.part.points[draw.cells], draw.clusters, paths, self.curves)
        return draw.part.cells[draw.cells], reference_curves, weights


def _deviations(reference: _Reference, replay: tuple[np.ndarray, ReferenceCurves, np.ndarray]) -> list[np.ndarray]:
    """Return how far each lineage's cells move on the new curve that shares most of them, apart from a common shift."""
    cells, reference_curves, weights = replay
    partners = overlaps(reference.weights[:, cells], weights).argmax(axis=1)
    deviations = []
    for (points, time), partner in zip(reference.members, partners, strict=True):
        moved = reference_curves.only(partner).project(points)[0][0] - time
        deviations.append(np.abs(moved - np.median(moved)).astype(np.float32))
    return deviations
