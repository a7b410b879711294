"""The forks of a trajectory at which a cell chooses among fates, and the cells at the fates' ends."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .._graph.rooted import Rooted

#: Of an arm's length. The cells before this have just chosen; those after it are mature, and may pile up.
YOUNG_SHARE = 0.6

_END_QUANTILE = 0.98  # a few cells that lie far out do not make an arm longer
_FEWEST_MATURE = 3


@dataclass(frozen=True)
class Fork:
    """The end of a `segment`, at `time`. Each of its `arms` is a segment that leads to the lineages of one of `sides`.

    Until `window_end`, the cells of every side are still young.
    """

    segment: int
    arms: list[int]
    sides: list[list[int]]
    time: float
    window_end: float


def find_forks(tree: Rooted, lineages: Sequence[int]) -> list[Fork]:
    """Return the forks that part some of the `lineages` from others, the earlier ones first."""
    forks = []
    for number in tree.forks:
        segment = tree.segments[number]
        sides = {arm: [each for each in tree.segments[arm].lineages if each in lineages] for arm in segment.children}
        sides = {arm: side for arm, side in sides.items() if side}
        if len(sides) > 1:
            shortest = min(max(_end(tree, each) for each in side) for side in sides.values()) - segment.end
            window_end = segment.end + YOUNG_SHARE * max(shortest, 0)
            forks.append(Fork(number, list(sides), list(sides.values()), segment.end, window_end))
    return forks


def mature_cells(tree: Rooted, lineages: Sequence[int]) -> np.ndarray:
    """Return for each cell the one of `lineages` at whose end it lies, or -1."""
    found = np.full(len(tree.time), -1)
    for lineage in lineages:
        arm = _last_segment(tree, lineage)
        start = tree.segments[arm].start
        mature = (tree.segment == arm) & (tree.time >= start + YOUNG_SHARE * (_end(tree, lineage) - start))
        found[mature] = lineage
    for lineage in lineages:
        if (found == lineage).sum() < _FEWEST_MATURE:  # an arm with hardly a cell of its own
            share = tree.weights[:, lineage] / np.maximum(tree.weights.sum(axis=1), 1e-12)
            late = np.nan_to_num(share * tree.time) * (found < 0)
            latest = np.argsort(-late, kind="stable")[:_FEWEST_MATURE]
            found[latest[late[latest] > 0]] = lineage
    return found


def open_lineages(tree: Rooted, lineages: Sequence[int]) -> np.ndarray:
    """Return which `lineages` lie ahead of each segment; if none does, those ahead of the fork that it came from."""
    ahead = np.zeros((len(tree.segments), len(tree.names)), bool)
    for number, segment in enumerate(tree.segments):
        ahead[number, [each for each in segment.lineages if each in lineages]] = True
        if not ahead[number].any() and segment.parent >= 0:
            ahead[number] = ahead[segment.parent]
    return ahead


def order_of_leaves(tree: Rooted, members: Sequence[Sequence[int]]) -> list[int]:
    """Return the fates, given their lineages, in an order in which those that part late are neighbours."""
    routes = [[number for number, segment in enumerate(tree.segments) if own[0] in segment.lineages] for own in members]
    return sorted(range(len(members)), key=routes.__getitem__)


def _last_segment(tree: Rooted, lineage: int) -> int:
    return max(number for number, segment in enumerate(tree.segments) if lineage in segment.lineages)


def _end(tree: Rooted, lineage: int) -> float:
    arm = _last_segment(tree, lineage)
    times = tree.time[tree.segment == arm]
    return float(np.quantile(times, _END_QUANTILE)) if len(times) else tree.segments[arm].end
