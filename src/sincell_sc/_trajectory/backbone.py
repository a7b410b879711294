"""The backbone: for each part a point, a ring, or the tree that joins the tips which its sketches agree on."""

from __future__ import annotations

from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from .._graph import distances_from
from .._states.mixture import nearest_centre
from .arms import LEAST_CANDIDATE, Landscape, Tip, find_tips
from .parts import Parts
from .places import Placed
from .skeleton import Skeleton, chains
from .sketches import Sketch

#: Resamples are drawn this many at a time, until `is_settled`.
ROUND = 20

_MOST_ROUNDS = 4  # what is still unclear then lies within 0.1 of the cut, and is marked as uncertain
_CLEAR = 1.65  # standard errors between a support and the cut
_STEP = 0.05  # between the nodes that are measured, as a share of the trajectory's length
_STEM = 0.7  # of the least arm: a tip is the best of many places, but a stem is measured where it lies
_NODE_CELLS = 8  # the mean of fewer would zigzag
_RING_NODES = 16
_SPACING = 0.75  # between the nodes that cells are placed on, in units of the noise
_MOST_NODES = 300


@dataclass(frozen=True)
class Rejected:
    """A branch that was left out. An arm's route starts at its tip; a cycle's is its cut."""

    kind: str
    support: float
    n_cells: int
    route: np.ndarray


@dataclass(frozen=True)
class Backbone:
    """The cells around the supported skeleton, the support of each of its chains, and what was left out of it."""

    placed: Placed
    support: np.ndarray
    rejected: list[Rejected]


@dataclass
class _Outline:
    """A skeleton in the making. `support` is that of the tips, and of the nodes between two forks."""

    nodes: list[np.ndarray] = field(default_factory=list)
    edges: list[tuple[int, int]] = field(default_factory=list)
    support: dict[int, float] = field(default_factory=dict)
    rejected: list[Rejected] = field(default_factory=list)

    def add(self, positions: list[np.ndarray], after: int | None = None) -> int:
        """Add a chain of nodes, and return the last."""
        numbers = [*[after] * (after is not None), *range(len(self.nodes), len(self.nodes) + len(positions))]
        self.nodes += positions
        self.edges += pairwise(numbers)  # type: ignore[arg-type]
        return len(self.nodes) - 1 if positions or after is None else after


def build_backbone(
    points: np.ndarray, parts: Parts, sketches: list[Sketch], min_support: float, ends: list[np.ndarray]
) -> tuple[Skeleton, np.ndarray, list[Rejected]]:
    """Return the skeleton through the fitted cells at `points`, the support of its chains, and what it leaves out."""
    outlines = []
    for part, continuous in enumerate(parts.continuous):
        cells = np.flatnonzero(parts.labels == part)
        outline = _Outline()
        rings = [sketch for sketch in sketches if sketch.on_ring[sketch.places[cells[0]]]]
        if not continuous:
            outline.support[outline.add([points[cells].mean(axis=0)])] = 0
        elif len(rings) >= max(min_support * len(sketches), 1):
            _ring(outline, points[cells], _angles(rings, cells), len(rings) / len(sketches))
        else:
            tips = _tree(outline, points[cells], Landscape(sketches, cells), min_support, [end[cells] for end in ends])
            if len(rings) >= LEAST_CANDIDATE * len(sketches):
                first, second = (points[cells[tip.cells]].mean(axis=0) for tip in tips[:2])
                cut = np.linspace(first, second, 4)
                outline.rejected.append(Rejected("cycle", len(rings) / len(sketches), 0, cut))
        outlines.append(outline)

    coarse = [_skeleton(outline) for outline in outlines]
    spacing = max(_SPACING, sum(skeleton.lengths.sum() for skeleton in coarse) / _MOST_NODES)
    nodes: list[np.ndarray] = []
    shares, edges, support = [], [], {}
    for part, (outline, skeleton) in enumerate(zip(outlines, coarse, strict=True)):
        start = sum(map(len, nodes))
        fine = skeleton.respaced(spacing)
        # Respacing keeps the ends of the chains, in their order, as the first nodes.
        paths = chains(len(skeleton.nodes), skeleton.edges)
        corners = np.unique([[path[0], path[-1]] for path in paths])
        for path in paths:
            outer = [outline.support[end] for end in (path[0], path[-1]) if skeleton.degree[end] < 2]
            inner = [outline.support.get(node, 0.0) for node in path[1:-1]]
            corner = frozenset(start + np.searchsorted(corners, [path[0], path[-1]]))
            support[corner] = max(outer) if outer else max(inner, default=0.0)
        counts = np.bincount(nearest_centre(points[parts.labels == part], fine.nodes), minlength=len(fine.nodes))
        nodes.append(fine.nodes)
        shares.append((counts + counts.mean()) / (2 * len(points)))
        edges.append(fine.edges + start)
    whole = Skeleton(np.vstack(nodes), np.concatenate(shares), np.vstack(edges))
    by_chain = [support[frozenset((path[0], path[-1]))] for path in chains(len(whole.nodes), whole.edges)]
    return whole, np.array(by_chain, np.float64), [branch for outline in outlines for branch in outline.rejected]


def is_settled(support: np.ndarray, rejected: list[Rejected], min_support: float, n_resamples: int) -> bool:
    """Say whether more resamples are unlikely to carry any branch across the cut, or would take too long."""
    margins = np.abs(np.append(support, [branch.support for branch in rejected]) - min_support)
    error = np.sqrt(min_support * (1 - min_support) / n_resamples)
    return n_resamples >= _MOST_ROUNDS * ROUND or bool((margins >= _CLEAR * error).all())


def _skeleton(outline: _Outline) -> Skeleton:
    n_nodes = len(outline.nodes)
    return Skeleton(
        np.array(outline.nodes), np.full(n_nodes, 1 / n_nodes), np.array(outline.edges, np.int64).reshape(-1, 2)
    )


def _angles(rings: list[Sketch], cells: np.ndarray) -> np.ndarray:
    """Return each cell's angle around a ring, from its distances to two cells that lie a quarter of the way apart."""

    def turn_from(anchor: int) -> np.ndarray:
        far = (distances_from(ring.graph, ring.places[cells[[anchor]]])[ring.places[cells], 0] for ring in rings)
        mean = np.mean([each / each.max() for each in far], axis=0)
        return np.pi * (mean - mean.min()) / np.ptp(mean)

    first = turn_from(0)
    return np.arctan2(np.cos(turn_from(int(np.abs(first - np.pi / 2).argmin()))), np.cos(first))


def _ring(outline: _Outline, points: np.ndarray, angles: np.ndarray, support: float) -> None:
    arcs = np.array_split(np.argsort(angles, kind="stable"), np.clip(len(points) // _NODE_CELLS, 3, _RING_NODES))
    last = outline.add([points[arc].mean(axis=0) for arc in arcs])
    outline.edges.append((last, 0))
    outline.support[1] = support


def _tree(
    outline: _Outline, points: np.ndarray, landscape: Landscape, min_support: float, ends: list[np.ndarray]
) -> list[Tip]:
    """Join the tips at the heights where they meet, and run each branch through the cells of its island."""
    tips, rejected = find_tips(landscape, min_support, ends)
    meets = np.array([[np.median(tip.meets[:, other.cells], axis=1) for other in tips] for tip in tips])
    meets = np.minimum(meets, meets.transpose(1, 0, 2))  # tips x tips x sketches
    heights = np.array([tip.meets.mean(axis=0) for tip in tips])
    leads_to = heights.argmax(axis=0)
    height = heights.max(axis=0)

    def stretch(clade: list[int], low: float, high: float) -> list[np.ndarray]:
        cells = np.flatnonzero(np.isin(leads_to, clade) & (height > low) & (height <= high))
        cells = cells[np.argsort(height[cells], kind="stable")]
        step = np.unique(((height[cells] - low) / _STEP).astype(np.int64), return_index=True)[1]
        cuts = step[np.unique(step // _NODE_CELLS, return_index=True)[1]][1:]
        return [points[group].mean(axis=0) for group in np.split(cells, cuts) if len(group)]

    def grow(clade: list[int], after: int | None, low: float, support: float) -> None:
        if len(clade) == 1:
            tip = tips[clade[0]]
            last = outline.add([*stretch(clade, low, height[tip.cells].min()), points[tip.cells].mean(axis=0)], after)
            outline.support[last] = tip.support
            return
        children, high = _divide(clade, meets, tips, min_support)
        stem = stretch(clade, low, high) if after is not None else []
        near = np.abs(np.where(np.isin(leads_to, clade), height, np.inf) - high * (after is not None))
        fork = points[np.argsort(near, kind="stable")[: max(_NODE_CELLS, int((near < _STEP / 2).sum()))]].mean(axis=0)
        if after is not None:
            after = outline.add(stem[:-1] or [(outline.nodes[after] + fork) / 2], after)
            outline.support[after] = support
        last = outline.add([fork], after)
        for child, own in children:
            grow(child, last, high, own)

    grow(list(range(len(tips))), None, 0.0, 1.0)
    for tip in rejected:
        end = points[tip.cells].mean(axis=0)
        foot = outline.nodes[nearest_centre(end[None], np.array(outline.nodes))[0]]
        outline.rejected.append(Rejected("terminal", tip.support, tip.n_cells, np.linspace(end, foot, 4)))
    return tips


def _divide(
    clade: list[int], meets: np.ndarray, tips: list[Tip], min_support: float
) -> tuple[list[tuple[list[int], float]], float]:
    """Return the groups into which some tips divide at their first fork, with their support; and the fork's height.

    A group is a branch of its own if, in enough sketches, its tips stay together for the length of an arm.
    """
    typical = np.median(meets, axis=2)
    groups = [[tip] for tip in clade]
    while len(groups) > 2:
        pairs = [(a, b) for a in range(len(groups)) for b in range(a)]
        a, b = max(pairs, key=lambda pair: typical[np.ix_(groups[pair[0]], groups[pair[1]])].mean())
        groups[b] += groups.pop(a)
    children = []
    for group, other in (groups, groups[::-1]):
        stem = meets[np.ix_(group, group)].min(axis=(0, 1)) - meets[np.ix_(group, other)].max(axis=(0, 1))
        support = float(np.mean(stem >= _STEM * np.mean([tips[tip].least for tip in group], axis=0)))
        is_branch = len(group) == 1 or support >= min_support
        children += [(group, support)] if is_branch else _divide(group, meets, tips, min_support)[0]
    return children, float(typical[np.ix_(*groups)].mean())
