"""Simultaneous principal curves: reweight, smooth, project and shrink, until the loss settles."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from tqdm import tqdm

from .._graph.rooted import Rooted
from .._graph.tracing import is_astray, resampled, trace
from .clusters import Clusters
from .polyline import Curve, Projector, arc_lengths, interpolate, stretched
from .recipe import CurveRecipe
from .shrinkage import Group, shared_groups, shrink_curves
from .spline import smooth
from .weights import distance_quantiles, update_weights

_CELLS_FOR_PROGRESS = 100_000
_TRACED_NODES = 60  # along the longest lineage


@dataclass(frozen=True)
class CurveFit:
    """A curve for each lineage, the weights (lineages x cells), and how the iterations ended."""

    curves: list[Curve]
    weights: np.ndarray
    loss: float
    n_iter: int = 0
    converged: bool = False
    broken: tuple[Group, ...] = ()  # groups of lineages that are no longer shrunk together


def fit_curves(
    points: np.ndarray, clusters: Clusters, paths: list[list[int]], recipe: CurveRecipe, n_jobs: int | None = 1
) -> CurveFit:
    """Fit a curve along each path of clusters, to cells that all lie on some path."""
    projector = Projector(points, recipe.n_points, n_jobs)
    weights = clusters.on_paths(paths)
    centers = clusters.centers(points)
    groups = shared_groups(paths) if recipe.shrink else []
    curves = [
        _first_curve(projector, _skeleton(points, clusters, centers, path, recipe.extend), own > 0)
        for path, own in zip(paths, weights, strict=True)
    ]
    fit = CurveFit(curves, weights, _loss(curves, weights))
    rounds = range(recipe.max_iter)
    for _ in tqdm(rounds, "Curves", delay=1, leave=False) if len(points) > _CELLS_FOR_PROGRESS else rounds:
        fit = _iterate(projector, fit, [group for group in groups if group not in fit.broken], recipe)
        if fit.converged:
            break
    weights = _reweighted(fit, recipe)
    return replace(fit, weights=weights, loss=_loss(fit.curves, weights))


def embed_curves(
    points: np.ndarray, time: np.ndarray, weights: np.ndarray, paths: list[list[int]], recipe: CurveRecipe, whole: bool
) -> list[np.ndarray]:
    """Return the curves in other coordinates of the same cells, for drawing. Each lineage must hold some cell.

    Cells that are not the `whole` of a fit may lack its trunk, so their curves are neither extrapolated nor shrunk.
    These splines suit a linear view. If one of them strays from the cells, as in a UMAP, all are traced instead.
    """
    projector = Projector(points, recipe.n_points, None)
    curves = []
    for own_time, own in zip(time, weights, strict=True):
        covered = own_time if whole else own_time[own > 0]
        vertices = smooth(own_time, points, own, projector.grid(covered.min(), covered.max()), recipe.df)
        curves.append(projector.curve(vertices, recipe.stretch))
    curves, _ = shrink_curves(
        projector, curves, weights, shared_groups(paths) if recipe.shrink and whole else [], recipe
    )
    splines = [curve.points for curve in curves]
    if not is_astray(np.concatenate(splines), points).any():
        return splines
    return [resampled(line, np.linspace(0, 1, len(splines[0]))) for line in _traced(points, time, weights, paths)]


def _traced(points: np.ndarray, time: np.ndarray, weights: np.ndarray, paths: list[list[int]]) -> list[np.ndarray]:
    """Return each lineage's line through its cells, with one trunk where lineages run together."""
    total = weights.sum(axis=0)
    mean_time = (time * weights).sum(axis=0) / np.where(total > 0, total, np.nan)
    tree = Rooted.of([""] * len(paths), mean_time, weights.T, paths)
    step = np.nanmax(tree.time) - np.nanmin(tree.time) or 1.0
    step /= _TRACED_NODES
    own = np.full(len(points), -1)
    routes: list[list[int]] = []
    n_nodes = 0
    for number, segment in enumerate(tree.segments):
        routes.append(routes[segment.parent].copy() if segment.parent >= 0 else [])
        if (cells := tree.segment == number).any():
            times = np.clip(tree.time[cells], segment.start, segment.end if segment.children else None)
            occupied, places = np.unique((times - segment.start) // step, return_inverse=True)
            own[cells] = n_nodes + places
            routes[-1] += range(n_nodes, n_nodes + len(occupied))
            n_nodes += len(occupied)
    edges = np.unique(np.array([pair for route in routes for pair in pairwise(route)], np.int64).reshape(-1, 2), axis=0)
    nodes = trace(edges, n_nodes, own[own >= 0], points[own >= 0])
    ends = {segment.lineages[0]: route for segment, route in zip(tree.segments, routes, strict=True)}
    # A lineage that has lost all its cells to others is a point among them.
    return [nodes[ends[lineage] or own[[weights[lineage].argmax()]]] for lineage in range(len(paths))]


def _iterate(projector: Projector, fit: CurveFit, groups: list[Group], recipe: CurveRecipe) -> CurveFit:
    weights = _reweighted(fit, recipe)
    curves = []
    for curve, old, new in zip(fit.curves, fit.weights, weights, strict=True):  # smoothing lags a step, as published
        at = projector.grid(curve.start, curve.time[old > 0].max())
        vertices = smooth(curve.time, projector.cells, old, at, recipe.df)
        curves.append(projector.curve(vertices, recipe.stretch, new > 0))
    curves, broken = shrink_curves(projector, curves, weights, groups, recipe)
    loss = _loss(curves, weights)
    converged = abs(fit.loss - loss) <= recipe.tol * fit.loss
    return CurveFit(curves, weights, loss, fit.n_iter + 1, converged, fit.broken + tuple(broken) * recipe.allow_breaks)


def _reweighted(fit: CurveFit, recipe: CurveRecipe) -> np.ndarray:
    if len(fit.curves) == 1 or not (recipe.reweight or recipe.reassign):
        return fit.weights
    quantiles = distance_quantiles(np.array([curve.distance for curve in fit.curves]), fit.weights)
    weights = update_weights(fit.weights, quantiles, reweight=recipe.reweight, reassign=recipe.reassign)
    emptied = ~weights.any(axis=1)
    weights[emptied] = fit.weights[emptied]
    return weights


def _loss(curves: list[Curve], weights: np.ndarray) -> float:
    return float(sum((curve.distance * (own > 0)).sum() for curve, own in zip(curves, weights, strict=True)))


def _skeleton(points: np.ndarray, clusters: Clusters, centers: np.ndarray, path: list[int], extend: str) -> np.ndarray:
    """Return the polyline through the centres of a path's clusters, lengthened past all cells unless told not to."""
    vertices = centers[path]
    vertices = vertices[np.append(True, np.diff(vertices, axis=0).any(axis=1))]
    if len(vertices) == 1:
        axis = _first_axis(points, clusters, path[0])
        vertices = vertices + np.outer([-1, 1], axis)
    elif extend == "n":
        return vertices
    elif extend == "pc1":
        for cluster in (path[-1], path[0]):
            axis = _first_axis(points, clusters, cluster)
            outwards = np.copysign(1, axis @ (vertices[-1] - vertices[-2])) * axis
            vertices = (np.vstack([vertices, vertices[-1] + outwards]) if axis.any() else vertices)[::-1]
    reach = np.sqrt(points.shape[1]) * max(np.abs(points[:1] - vertices).max(), points.max() - points.min())
    lengths = np.linalg.norm(vertices[[0, -1]] - vertices[[1, -2]], axis=1)
    return stretched(vertices, *np.divide(reach, lengths, out=np.zeros(2), where=lengths > 0))


def _first_axis(points: np.ndarray, clusters: Clusters, cluster: int) -> np.ndarray:
    """Return a cluster's first principal axis, as long as the standard deviation along it."""
    values, vectors = np.linalg.eigh(clusters.scatter(points, cluster) / max(clusters.sizes[cluster] - 1, 1))
    axis = vectors[:, -1]
    return axis * np.copysign(np.sqrt(max(values[-1], 0)), axis[np.abs(axis).argmax()])


def _first_curve(projector: Projector, vertices: np.ndarray, own: np.ndarray) -> Curve:
    """Cut a polyline at the first and the last of its own cells."""
    time = projector.project(vertices)[0][own]
    arc = arc_lengths(vertices)
    first = time.min()
    last = time.max()
    return projector.curve(interpolate(arc, vertices, np.r_[first, arc[(first < arc) & (arc < last)], last]))
