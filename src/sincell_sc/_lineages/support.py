"""Support for lineages and edges.

Clusters cut from noise are stable when their cells are resampled, so each iteration clusters its cells anew. That is
not enough: the chain along a correlated cloud's long axis comes back every time. An iteration therefore counts only
if its cells also differ from a featureless cloud of their own covariance.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .._cluster.kmeans import kmeans
from .._cluster.overlap import contingency
from .._compute.runner import resample
from .cloud import beats_cloud, gain_over_cloud
from .clusters import Clusters
from .fit import Lineages
from .recipe import TreeRecipe
from .replay import Landmarks, match
from .tree import Tree, cluster_tree, span

_FRACTION = 0.8
_MOST_CELLS = 2_000  # in one draw, but for what small clusters keep
_LEAST_PER_CLUSTER = 60
_LEAST_CLUSTERS = 4
_LEAST_JACCARD = 0.5  # two lineages can match only if they share most of their cells


@dataclass(frozen=True)
class Part:
    """The labelled cells of one tree of a fit, in an order that does not depend on that of the data."""

    points: np.ndarray
    clusters: Clusters  # with the fit's numbers, so those of other trees are empty
    landmarks: Landmarks
    lineages: list[int]
    paths: list[list[int]]
    cells: np.ndarray

    @classmethod
    def split(cls, points: np.ndarray, fit: Lineages) -> list[Part]:
        """Return a part for each root."""
        parts = []
        landmarks = Landmarks.of(fit)
        codes = fit.clusters.codes
        order = np.argsort(np.einsum("ij,j->i", points, np.sqrt(np.arange(2, points.shape[1] + 2))))
        for root in fit.tree.roots:
            lineages = [lineage for lineage, path in enumerate(fit.tree.paths) if path[0] == root]
            paths = [fit.tree.paths[lineage] for lineage in lineages]
            cells = order[np.isin(codes[order], np.concatenate(paths))]
            if len(cells):
                clusters = Clusters(codes[cells], fit.clusters.n_clusters)
                own = landmarks._replace(marks=landmarks.marks[cells])
                parts.append(cls(points[cells], clusters, own, lineages, paths, cells))
        return parts


class Draw(NamedTuple):
    """Some cells of a part, and their new clusters."""

    part: Part
    cells: np.ndarray
    clusters: Clusters

    def tree(self, recipe: TreeRecipe, *, force_ends: bool) -> Tree:
        """Span the new clusters from the one that holds the root's earliest cells."""
        starts, ends = self.part.landmarks.carry_over(self.clusters, self.cells)
        points = self.part.points[self.cells]
        return cluster_tree(points, self.clusters, replace(recipe, omega=False), starts, ends if force_ends else ())


def recluster(part: Part, rng: np.random.Generator) -> Draw:
    """Draw cells from each cluster, and cut them by k-means into from half to 1.5 times as many clusters."""
    drawn = []
    share = _MOST_CELLS / len(part.points)
    for cells, _ in part.clusters.members:
        if len(cells):
            size = min(_FRACTION * len(cells), max(share * len(cells), _LEAST_PER_CLUSTER))
            drawn.append(rng.choice(cells, int(np.ceil(size)), replace=False))
    cells = np.concatenate(drawn)
    usual = max(len(drawn), _LEAST_CLUSTERS)
    k = min(int(rng.integers(max(usual // 2, _LEAST_CLUSTERS), usual + usual // 2 + 1)), len(cells))
    return Draw(part, cells, Clusters.of(kmeans(part.points[cells], k, rng, max_iter=30).labels))


class Support(NamedTuple):
    """For each lineage and edge: how often it came back, and how often its tree's cells were no cloud as well."""

    lineages: np.ndarray
    lineage_stability: np.ndarray
    edges: np.ndarray
    edge_stability: np.ndarray


def support(parts: list[Part], fit: Lineages, *, n_iter: int, seed: int, n_jobs: int | None) -> Support:
    """Return the share of iterations in which each lineage and edge comes back in cells that are no cloud."""
    lineages = np.zeros((2, len(fit.tree.paths)))
    edges = np.zeros((2, len(fit.tree.edges)))
    for stream, part in enumerate(parts):
        rows = np.flatnonzero(np.isin(fit.tree.edges[:, 0], np.concatenate(part.paths)))
        outcomes = resample(
            part,
            perturb=recluster,
            fit=_Replay(fit.tree_recipe),
            compare=_compare,
            reference=fit.tree.edges[rows],
            n_iter=n_iter,
            seed=seed,
            stream=2 * stream,
            n_jobs=n_jobs,
            description="Support",
        )
        found, linked, gain, chance = map(np.array, zip(*outcomes, strict=True))
        real = beats_cloud(gain, chance)
        lineages[:, part.lineages] = real @ found.astype(float) / n_iter, found.mean(axis=0)
        edges[:, rows] = real @ linked.astype(float) / n_iter, linked.mean(axis=0)
    return Support(*lineages, *edges)


@dataclass(frozen=True)
class _Replay:
    recipe: TreeRecipe

    def __call__(self, draw: Draw, rng: np.random.Generator) -> tuple[Draw, Tree, float, float]:
        # A forced end would come back by construction.
        return draw, draw.tree(self.recipe, force_ends=False), *gain_over_cloud(draw.part.points, rng)


def _compare(edges: np.ndarray, replay: tuple[Draw, Tree, float, float]) -> tuple[np.ndarray, np.ndarray, float, float]:
    draw, tree, gain, chance = replay
    old = draw.part.clusters
    table = contingency(old.codes[draw.cells], draw.clusters.codes, old.n_clusters, draw.clusters.n_clusters)
    return _found_lineages(table, draw.part.paths, tree.paths), _found_edges(table, edges, tree), gain, chance


def _found_lineages(table: np.ndarray, old_paths: list[list[int]], new_paths: list[list[int]]) -> np.ndarray:
    """Say which old lineages have a new one to themselves that shares half their cells and ends where they end.

    `table` counts the cells of each old (row) and new cluster. The trunk alone would match any two lineages, hence the
    second condition: most of each one's last cluster lies on the other's own branch, past its last fork.
    """
    (old_on, old_own) = _passes(old_paths, len(table))
    (new_on, new_own) = _passes(new_paths, table.shape[1])
    old_sizes = table.sum(axis=1)
    new_sizes = table.sum(axis=0)
    both = old_on @ table @ new_on.T
    overlap = both / np.maximum((old_on @ old_sizes)[:, None] + new_on @ new_sizes - both, 1)
    old_tips = [path[-1] for path in old_paths]
    new_tips = [path[-1] for path in new_paths]
    new_tip_inside = 2 * (old_own @ table)[:, new_tips] > new_sizes[new_tips]
    old_tip_inside = 2 * (table @ new_own.T)[old_tips] > old_sizes[old_tips, None]
    return match(overlap * ((overlap > _LEAST_JACCARD) & new_tip_inside & old_tip_inside))[1]


def _passes(paths: list[list[int]], n_clusters: int) -> tuple[np.ndarray, np.ndarray]:
    """Return which clusters lie on each path, and which on that path alone."""
    on = Clusters(np.arange(n_clusters), n_clusters).on_paths(paths)
    return on, on * (on.sum(axis=0) == 1)


def _found_edges(table: np.ndarray, edges: np.ndarray, tree: Tree) -> np.ndarray:
    """Say which old edges are in the tree that spans the old clusters by their cells' distances along the new tree."""
    along = np.zeros((table.shape[1],) * 2)
    reached = [tree.paths[0][0]]
    for (parent, child), length in zip(tree.edges.tolist(), tree.lengths, strict=True):  # parents come first
        along[child, reached] = along[reached, child] = along[parent, reached] + length
        reached.append(child)
    sizes = table.sum(axis=1)
    used = np.flatnonzero(sizes)
    shares = table[used] / sizes[used, None]
    first, second, _ = span(shares @ along @ shares.T).edges()
    linked = np.zeros((len(table),) * 2, bool)
    linked[used[first], used[second]] = linked[used[second], used[first]] = True
    return linked[edges[:, 0], edges[:, 1]]
