"""One whole fit: curves through the labelled cells, and every cell placed on them."""

from dataclasses import dataclass, replace

import numpy as np

from .clusters import Clusters
from .curves import fit_curves
from .placing import Atlas
from .recipe import CurveRecipe, TreeRecipe
from .shrinkage import Group
from .tree import Tree


@dataclass(frozen=True)
class Lineages:
    """A fit with all that a replay needs. `time` (never NaN) and `weights` are lineages x cells."""

    tree_recipe: TreeRecipe
    curve_recipe: CurveRecipe
    clusters: Clusters
    ends: list[int]  # the clusters that were forced to be leaves
    tree: Tree
    atlas: Atlas
    time: np.ndarray
    weights: np.ndarray


@dataclass(frozen=True)
class Convergence:
    """How the iterations ended, and the groups of lineages that were let go their own ways."""

    loss: float
    n_iter: int
    converged: bool
    broken: tuple[Group, ...]


def fit_lineages(
    points: np.ndarray, clusters: Clusters, paths: list[list[int]], recipe: CurveRecipe, n_jobs: int | None = 1
) -> tuple[Atlas, np.ndarray, np.ndarray, Convergence]:
    """Return the curves, and the pseudotime and weights (lineages x cells). Unlabelled cells are placed as new ones."""
    labelled = clusters.codes >= 0
    if labelled.all():
        fit = fit_curves(points, clusters, paths, recipe, n_jobs)
    else:
        soft = None if clusters.soft is None else clusters.soft[labelled]
        known = replace(clusters, codes=clusters.codes[labelled], soft=soft)
        fit = fit_curves(points[labelled], known, paths, recipe, n_jobs)
    atlas = Atlas.of(fit)
    time, weights = np.empty((2, len(paths), len(points)))
    time[:, labelled], weights[:, labelled] = [curve.time for curve in fit.curves], fit.weights
    if not labelled.all():
        time[:, ~labelled], distance = atlas.project(points[~labelled], n_jobs)
        weights[:, ~labelled] = atlas.weigh(distance)
    return atlas, time, weights, Convergence(fit.loss, fit.n_iter, fit.converged, fit.broken)


def backward_steps(fit: Lineages) -> list[tuple[int, int, int]]:
    """Return (lineage, cluster, next cluster) wherever the median pseudotime falls along a path."""
    steps = []
    for lineage, (time, path) in enumerate(zip(fit.time, fit.tree.paths, strict=True)):
        members = [fit.clusters.members[cluster] for cluster in path]
        medians = [np.median(time[cells[share >= min(0.5, share.max())]]) for cells, share in members]
        steps += [(lineage, path[step], path[step + 1]) for step in np.flatnonzero(np.diff(medians) < 0)]
    return steps


def branch_sets(weights: np.ndarray, threshold: float | None = None) -> tuple[np.ndarray, list[Group]]:
    """Return each cell's branch, and each branch's lineages: those of at least `threshold` weight, or the heaviest."""
    least = np.minimum(1 / len(weights) if threshold is None else threshold, weights.max(axis=0))
    on = (weights >= least) & (weights > 0)
    packed = np.ascontiguousarray(np.packbits(on, axis=0).T)
    _, examples, codes = np.unique(packed.view(f"S{packed.shape[1]}")[:, 0], return_index=True, return_inverse=True)
    sets = [tuple(np.flatnonzero(on[:, cell]).tolist()) for cell in examples]
    order = sorted(range(len(sets)), key=lambda branch: (-len(sets[branch]), sets[branch]))
    return np.argsort(order)[codes], [sets[branch] for branch in order]
