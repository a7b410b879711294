"""Fitting again, on other coordinates or other clusters of the same cells."""

from typing import NamedTuple

import numpy as np

from .._cluster.overlap import contingency
from .clusters import Clusters
from .fit import Lineages, fit_lineages
from .tree import cluster_tree
from .weights import mean_time


class Refit(NamedTuple):
    """Pseudotime (NaN off a lineage) and weights, cells x stored lineages; and how well each lineage was matched."""

    pseudotime: np.ndarray
    weights: np.ndarray
    overlap: np.ndarray


def refit(stored: Lineages, points: np.ndarray, labels: np.ndarray, *, keep_tree: bool = False) -> Refit:
    """Fit the stored recipe to other `points` and integer `labels` (-1 for none) of the same cells.

    The roots and the forced ends carry over by their cells, and each stored lineage takes the new one that shares most
    cells with it. With `keep_tree` the labels number the stored clusters, and the stored paths stay.
    """
    points, labels = np.require(points, np.float64, ["C", "W"]), np.asarray(labels, np.int64)
    if keep_tree:
        clusters = Clusters(labels, stored.clusters.n_clusters)
        sizes = clusters.sizes
        paths = [[cluster for cluster in path if sizes[cluster]] for path in stored.tree.paths]
    else:
        clusters = Clusters.of(labels)
        starts, ends = Landmarks.of(stored).carry_over(clusters)
        paths = cluster_tree(points, clusters, stored.tree_recipe, starts, ends).paths
    paths = [path or max(paths, key=len) for path in paths]
    atlas, time, weights, _ = fit_lineages(points, clusters, paths, stored.curve_recipe)
    overlap = overlaps(stored.weights, weights)
    partner = np.arange(len(paths)) if keep_tree else match(overlap)[0]
    time, weights = time[partner], weights[partner]
    stranded = np.flatnonzero(~weights.any(axis=0))  # on a new lineage that matches none
    if len(stranded):
        weights[atlas.project(points[stranded])[1][partner].argmin(axis=0), stranded] = 1
    return Refit(np.where(weights > 0, time, np.nan).T, weights.T, overlap[np.arange(len(partner)), partner])


class Landmarks(NamedTuple):
    """Marks on the earlier half of each root's cells, and on the later half of each forced end's; -1 elsewhere."""

    marks: np.ndarray
    n_roots: int

    @classmethod
    def of(cls, stored: Lineages) -> "Landmarks":
        """Mark the cells of a fit."""
        time, roots = mean_time(stored.time, stored.weights), stored.tree.roots
        marks = np.full(len(time), -1)
        for mark, cluster in enumerate([*roots, *(end for end in stored.ends if end not in roots)]):
            cells = stored.clusters.core(cluster)
            outwards = time[cells] if mark >= len(roots) else -time[cells]
            marks[cells[outwards >= np.median(outwards)]] = mark
        return cls(marks, len(roots))

    def carry_over(self, clusters: Clusters, cells: np.ndarray | slice = slice(None)) -> tuple[list[int], list[int]]:
        """Return the starts and the ends among new `clusters` of some of the `cells`."""
        table = contingency(self.marks[cells], clusters.codes, int(self.marks.max()) + 1, clusters.n_clusters)
        starts = [int(row.argmax()) for row in table[: self.n_roots] if row.any()]
        ends = {int(row.argmax()) for row in table[self.n_roots :] if row.any()}
        return starts, sorted(ends.difference(starts))


def overlaps(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the Jaccard (for soft weights, Tanimoto) index of each pair of lineages, from lineages x cells."""
    both = first @ second.T
    either = (first**2).sum(axis=1)[:, None] + (second**2).sum(axis=1) - both
    return np.divide(both, either, out=np.zeros(both.shape), where=either > 0)


def match(overlap: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pair rows with columns, best pair first. Return each row's column, and whether it has that one to itself."""
    partner, paired, left = overlap.argmax(axis=1), np.zeros(len(overlap), bool), overlap.copy()
    while left.max() > 0:
        row, column = np.unravel_index(left.argmax(), left.shape)
        partner[row], paired[row] = column, True
        left[row] = left[:, column] = 0
    return partner, paired
