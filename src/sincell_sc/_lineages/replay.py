"""Carrying a fit's roots, ends and lineages over to another fit of the same cells."""

from typing import NamedTuple

import numpy as np

from .._cluster.overlap import contingency
from .clusters import Clusters
from .fit import Lineages
from .weights import mean_time


class Landmarks(NamedTuple):
    """Marks on the earlier half of each root's cells, and on the later half of each forced end's; -1 elsewhere."""

    marks: np.ndarray
    n_roots: int

    @classmethod
    def of(cls, stored: Lineages) -> "Landmarks":
        """Mark the cells of a fit."""
        time = mean_time(stored.time, stored.weights)
        roots = stored.tree.roots
        marks = np.full(len(time), -1)
        for mark, cluster in enumerate([*roots, *(end for end in stored.ends if end not in roots)]):
            cells = stored.clusters.core(cluster)
            outwards = time[cells] if mark >= len(roots) else -time[cells]
            marks[cells[outwards >= np.median(outwards)]] = mark
        return cls(marks, len(roots))

    def carry_over(self, clusters: Clusters, cells: np.ndarray) -> tuple[list[int], list[int]]:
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
    partner = overlap.argmax(axis=1)
    paired = np.zeros(len(overlap), bool)
    left = overlap.copy()
    while left.max() > 0:
        row, column = np.unravel_index(left.argmax(), left.shape)
        partner[row] = column
        paired[row] = True
        left[row] = left[:, column] = 0
    return partner, paired
