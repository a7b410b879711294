"""One whole fit: curves through the labelled cells, and every cell placed on them."""

from dataclasses import dataclass, replace

import numpy as np

from .clusters import Clusters
from .curves import CurveFit, fit_curves
from .placing import ReferenceCurves
from .recipe import CurveRecipe, TreeRecipe
from .shrinkage import Group
from .tree import Tree

_SETTLING_ROUNDS = 5  # every first curve starts behind a middle root, and a sound one soon draws back
_MOST_LEAD = 0.75  # a middle root's median pseudotime, over the step to the next cluster


@dataclass(frozen=True)
class Lineages:
    """A fit with all that a replay needs. `time` (never NaN) and `weights` are lineages x cells."""

    tree_recipe: TreeRecipe
    curve_recipe: CurveRecipe
    clusters: Clusters
    ends: list[int]  # the clusters that were forced to be leaves
    tree: Tree
    reference_curves: ReferenceCurves
    time: np.ndarray
    weights: np.ndarray


@dataclass(frozen=True)
class Convergence:
    """How the iterations ended."""

    loss: float
    n_iter: int
    converged: bool
    broken: tuple[Group, ...]  # groups of lineages that were let go their own ways
    backward: list[
        tuple[int, int, int]
    ]  # (lineage, cluster, next cluster) wherever the median pseudotime does not rise
    unextended: bool  # the curves are a second try, with their ends held in


def fit_lineages(
    points: np.ndarray, clusters: Clusters, paths: list[list[int]], recipe: CurveRecipe, n_jobs: int | None = 1
) -> tuple[ReferenceCurves, np.ndarray, np.ndarray, Convergence]:
    """Return the curves, and the pseudotime and weights (lineages x cells). Unlabelled cells are placed as new ones."""
    labelled = clusters.codes >= 0
    known = points
    if not labelled.all():
        soft = None if clusters.soft is None else clusters.soft[labelled]
        known = points[labelled]
        clusters = replace(clusters, codes=clusters.codes[labelled], soft=soft)
    fit = fit_curves(known, clusters, paths, recipe, n_jobs)
    medians = _median_times(fit, clusters, paths)
    backward = _backward_steps(medians, paths)
    unextended = False
    crept = recipe.max_iter >= _SETTLING_ROUNDS and _crept_past_root(medians, clusters.centers(known), paths)
    if recipe.extend == "auto" and (backward or crept):
        # A free end can wrap around outliers, or creep along the opposite lineage when the root lies in the middle.
        held = fit_curves(known, clusters, paths, replace(recipe, extend="n", stretch=0), n_jobs)
        steps = _backward_steps(_median_times(held, clusters, paths), paths)
        if len(steps) < len(backward) + crept:
            fit = held
            backward = steps
            unextended = True
    reference_curves = ReferenceCurves.of(fit)
    time, weights = np.empty((2, len(paths), len(points)))
    time[:, labelled] = [curve.time for curve in fit.curves]
    weights[:, labelled] = fit.weights
    if not labelled.all():
        time[:, ~labelled], distance = reference_curves.project(points[~labelled], n_jobs)
        weights[:, ~labelled] = reference_curves.weigh(distance)
    convergence = Convergence(fit.loss, fit.n_iter, fit.converged, fit.broken, backward, unextended)
    return reference_curves, time, weights, convergence


def _median_times(fit: CurveFit, clusters: Clusters, paths: list[list[int]]) -> list[np.ndarray]:
    return [
        np.array([np.median(curve.time[clusters.core(cluster)]) for cluster in path])
        for curve, path in zip(fit.curves, paths, strict=True)
    ]


def _backward_steps(medians: list[np.ndarray], paths: list[list[int]]) -> list[tuple[int, int, int]]:
    return [
        (lineage, path[step], path[step + 1])
        for lineage, path in enumerate(paths)
        for step in np.flatnonzero(np.diff(medians[lineage]) <= 0)
    ]


def _crept_past_root(medians: list[np.ndarray], centers: np.ndarray, paths: list[list[int]]) -> bool:
    """Say whether a curve starts far behind its root, on the side where another lineage leaves."""
    leaving = [
        (path[0], centers[path[1]] - centers[path[0]], own)
        for path, own in zip(paths, medians, strict=True)
        if path[1:]
    ]
    return any(
        root == other and step @ other_step < 0
        for root, step, own in leaving
        if own[0] > _MOST_LEAD * (own[1] - own[0])
        for other, other_step, _ in leaving
    )


def branch_sets(weights: np.ndarray, threshold: float | None = None) -> tuple[np.ndarray, list[Group]]:
    """Return each cell's branch, and each branch's lineages: those of at least `threshold` weight, or the heaviest."""
    least = np.minimum(1 / len(weights) if threshold is None else threshold, weights.max(axis=0))
    on = (weights >= least) & (weights > 0)
    packed = np.ascontiguousarray(np.packbits(on, axis=0).T)
    _, examples, codes = np.unique(packed.view(f"S{packed.shape[1]}")[:, 0], return_index=True, return_inverse=True)
    sets = [tuple(np.flatnonzero(on[:, cell]).tolist()) for cell in examples]
    order = sorted(range(len(sets)), key=lambda branch: (-len(sets[branch]), sets[branch]))
    return np.argsort(order)[codes], [sets[branch] for branch in order]
