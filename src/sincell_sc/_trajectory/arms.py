"""The arms of a trajectory, by a vote of its sketches. No branches are matched between resamples.

Seen from the centre, every cell has a height: its distance along the sketch. As a level is lowered through the
heights, the cells above it form islands that grow and merge. A thick stretch stays one island, and a lobe is one of
its own until it meets the others: that is its arm.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .._compute.jit import kernel
from .._graph import distances_from
from .sketches import Sketch

#: The support from which a branch is reported at all.
LEAST_CANDIDATE = 0.3

_LEAST_ARM = 0.02  # of the trajectory's length
_LEAST_NOISE = 0.8  # and of the noise at its tip
_TIP_CELLS = 10  # their median is no stray cell
_MOST_TIPS = 30


@dataclass(frozen=True)
class Tip:
    """The outermost `cells` of an arm, the `n_cells` on it, and its `support`.

    `meets` is sketches x cells: the height at which each cell's island meets the tip's.
    """

    cells: np.ndarray
    n_cells: int
    support: float
    meets: np.ndarray
    least: np.ndarray  # in each sketch, the length from which an arm counts here


class Landscape:
    """The heights of some `cells` in each sketch, as shares of the trajectory's length."""

    def __init__(self, sketches: list[Sketch], cells: np.ndarray) -> None:
        places = [sketch.places[cells] for sketch in sketches]
        distances = [distances_from(sketch.graph, np.arange(sketch.graph.n_nodes)) for sketch in sketches]
        reach = [far[:, np.unique(own)].max(axis=1) for far, own in zip(distances, places, strict=True)]
        lengths = [each[own].max() or 1.0 for each, own in zip(reach, places, strict=True)]
        remoteness = sum(each[own] / length for each, own, length in zip(reach, places, lengths, strict=True))
        central = np.argsort(remoteness, kind="stable")[:_TIP_CELLS]

        # The sketches' nodes are numbered through, so that one pass serves them all.
        starts = np.cumsum([0, *map(len, distances)])
        self.places = np.array(places) + starts[:-1, None]
        self.height = np.empty(starts[-1])
        self.parent = np.full(starts[-1], -1)
        self.order = np.empty(starts[-1], np.int64)
        least = []
        for sketch, far, own, length, start in zip(sketches, distances, places, lengths, starts, strict=False):
            centre = own[central][far[np.ix_(own[central], own[central])].sum(axis=0).argmin()]
            nodes = slice(start, start + len(far))
            self.height[nodes] = np.where(np.isfinite(far[centre]), far[centre] / length, 0)
            order = np.argsort(-self.height[nodes], kind="stable")
            _merge_islands(order, sketch.graph.indptr, sketch.graph.indices, np.full(len(far), -1), self.parent[nodes])
            self.parent[nodes] += start * (self.parent[nodes] >= 0)
            self.order[nodes] = order + start
            least.append(np.maximum(_LEAST_ARM, _LEAST_NOISE * sketch.noise / length))
        self.least = np.concatenate(least)

    def meetings(self, tips: list[np.ndarray]) -> np.ndarray:
        """Return for each node the height at which its island meets one of the `tips`, each a node in every sketch."""
        meets = np.full(len(self.height), -1.0)
        _meet(np.concatenate([np.zeros(0, np.int64), *tips]), self.height, self.parent, self.order, meets)
        return meets

    def top(self, cells: np.ndarray, arms: np.ndarray) -> np.ndarray:
        """Return the node that stands for some cells in each sketch: that with the median of their `arms`."""
        nodes = self.places[:, cells]
        ranked = np.argsort(arms[nodes], axis=1, kind="stable")[:, len(cells) // 2]
        return nodes[np.arange(len(nodes)), ranked]


def find_tips(landscape: Landscape, min_support: float, ends: list[np.ndarray]) -> tuple[list[Tip], list[Tip]]:
    """Return the tips that are kept and those that are not, longest arm first.

    Each of the `ends`, a mask of cells, gets a tip whatever its support. So do the first two, which make a line.
    """
    kept: list[Tip] = []
    rejected: list[Tip] = []
    spanned: list[np.ndarray] = []
    tried: list[np.ndarray] = []
    open_ends = [mask for mask in ends if mask.any()]
    anywhere = np.ones(landscape.places.shape[1], bool)
    for _ in range(_MOST_TIPS):
        tip, nodes = _next_tip(landscape, spanned + tried, anywhere, min_support)
        if tip.support < LEAST_CANDIDATE and len(kept) >= 2:
            break
        named = [mask[tip.cells].mean() >= 0.5 for mask in open_ends]
        if tip.support >= min_support or len(kept) < 2:
            kept.append(tip)
            spanned.append(nodes)
            open_ends = [mask for mask, found in zip(open_ends, named, strict=True) if not found]
        else:
            tried.append(nodes)
            rejected += [tip] * (not any(named))
    for mask in open_ends:
        tip, nodes = _next_tip(landscape, spanned, mask, min_support)
        kept.append(tip)
        spanned.append(nodes)
    return kept, rejected


def _next_tip(
    landscape: Landscape, spanned: list[np.ndarray], among: np.ndarray, min_support: float
) -> tuple[Tip, np.ndarray]:
    """Return the tip `among` some cells that stands farthest out of the arms so far, and its node in each sketch."""
    arms = landscape.height - landscape.meetings(spanned)
    places = landscape.places
    support = (arms >= landscape.least)[places].mean(axis=0)
    merit = np.minimum(support, min_support) + arms[places].mean(axis=0)
    best = np.where(among, merit, -1).argmax()
    gain = (arms - landscape.height + landscape.meetings([*spanned, places[:, best]]))[places].mean(axis=0)
    on_arm = among & (gain >= 0.5 * gain[best])
    cells = np.argsort(-np.where(on_arm, gain, -1), kind="stable")[: min(_TIP_CELLS, on_arm.sum())]
    nodes = landscape.top(cells, arms)
    least = landscape.least[nodes]
    meets = landscape.meetings([nodes])[places]
    return Tip(cells, int(on_arm.sum()), float(np.mean(arms[nodes] >= least)), meets, least), nodes


@kernel
def _merge_islands(
    order: np.ndarray, indptr: np.ndarray, indices: np.ndarray, lowest: np.ndarray, parent: np.ndarray
) -> None:
    """Lower a level through the nodes in `order`. A node's parent is the one at which its island next grows."""
    for node in order:
        lowest[node] = node
        for entry in range(indptr[node], indptr[node + 1]):
            other = indices[entry]
            if lowest[other] >= 0:
                while lowest[other] != other:
                    other = lowest[other]
                if other != node:
                    parent[other] = node
                    lowest[other] = node


@kernel
def _meet(tips: np.ndarray, height: np.ndarray, parent: np.ndarray, order: np.ndarray, meets: np.ndarray) -> None:
    for node in tips:
        while node >= 0 and meets[node] < 0:
            meets[node] = height[node]
            node = parent[node]
    for place in range(len(order) - 1, -1, -1):
        node = order[place]
        if meets[node] < 0:
            meets[node] = height[node] if parent[node] < 0 else meets[parent[node]]
