"""A backbone in the plane: spread out on its own, as a dendrogram, or laid over an embedding of its cells."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from .._graph import distances_from, spanning_forest
from .._graph.layout import in_disc, on_circle, shelve, stress_layout, tree_layout
from .._graph.rooted import Rooted
from .._graph.tracing import trace
from .._states.mixture import nearest_centre
from .backbone import Backbone, Rejected
from .skeleton import Skeleton, chains

_MAX_REJECTED = 4  # arms, the best supported; more would hide the backbone
_TIP_CELLS = 10  # show where a rejected arm ends in an embedding
_BAND = 0.05  # of the extent: half the width of the band of cells where they are densest
_THINNEST = 0.35  # of that
_DISC = 0.3  # of the extent: the radius of a disc that holds all the cells
_GAP = 0.14  # of the extent, between parts: room for a label
_RING_NODES = 48
_RING_SMOOTHING = 0.15  # an embedding shows the phase only faintly
_RING_BAND = 0.16  # of the radius
_ROW = 0.36  # of the distance between two rows of a dendrogram: half the widest band
_TURN = 0.06  # of the pseudotime: how long a branch takes to reach its row


@dataclass(frozen=True)
class Drawing:
    """Positions of the cells and nodes, and a line for each kept branch (fork first) and rejected one (tip first).

    `paths` are the nodes of the kept ones. A rejected branch that is not drawn has a single point. What has no place,
    such as a part of which a subset has no cells, is NaN.
    """

    cells: np.ndarray
    lines: list[np.ndarray]
    nodes: np.ndarray
    paths: list[list[int]]


@dataclass(frozen=True)
class Dendrogram:
    """Positions of the cells and a line for each segment, with pseudotime as the first coordinate."""

    cells: np.ndarray
    lines: list[np.ndarray]


def draw_backbone(backbone: Backbone, embedding: np.ndarray | None) -> Drawing:
    """Trace the backbone through its cells in `embedding`; with none, lay it out and scatter the cells along it."""
    skeleton = backbone.placed.skeleton
    degree = skeleton.degree
    paths = chains(len(skeleton.nodes), skeleton.edges)
    paths = [path[::-1] if degree[path[0]] == 1 and degree[path[-1]] > 2 else path for path in paths]
    has_place = np.isfinite(backbone.placed.points[:, 0])
    if not has_place.any():
        raise ValueError("None of these cells has a place on the backbone, so there is nothing to draw.")
    placed = backbone.placed.subset(has_place)
    own = placed.likeliest()
    if embedding is None:
        nodes, radius = _spread_out(skeleton)
        cells = np.full((len(has_place), 2), np.nan)
        cells[has_place] = nodes[own] + radius[own, None] * in_disc(*_chance(placed.points))
    else:
        cells = embedding
        nodes = trace(skeleton.edges, len(degree), own, embedding[has_place])

    def arm(branch: Rejected, foot: int) -> np.ndarray:
        if embedding is None:
            length = np.linalg.norm(np.diff(branch.route, axis=0), axis=1).sum()
            return _into_the_open(nodes, foot, max(length, 1.8 * radius[foot]), lines)
        nearest = np.argsort(np.square(placed.points - branch.route[0]).sum(axis=1))[:_TIP_CELLS]
        around = embedding[has_place][nearest]
        return around[np.square(around - np.median(around, axis=0)).sum(axis=1).argmin()]

    lines = [nodes[path] for path in paths]
    shown = np.argsort([-branch.support for branch in backbone.rejected], kind="stable")[:_MAX_REJECTED]
    for number, branch in enumerate(backbone.rejected):
        first, last = nearest_centre(branch.route[[0, -1]], skeleton.nodes).tolist()
        if branch.kind == "terminal" and number in shown:
            lines.append(np.array([arm(branch, last), nodes[last]]))
        else:
            lines.append(nodes[[first, last] if branch.kind == "cycle" and first != last else [last]])
    return Drawing(cells, lines, nodes, paths)


def draw_cell_cycle(phase: np.ndarray, points: np.ndarray, embedding: np.ndarray | None) -> Drawing:
    """Draw a ring that starts at phase 0. Its cells are known by their phase, which their other genes hardly show."""
    path = [*range(_RING_NODES), 0]
    if embedding is None:
        nodes = on_circle(np.linspace(0, 2 * np.pi, _RING_NODES, endpoint=False))
        return Drawing(on_circle(phase) + _RING_BAND * in_disc(*_chance(points)), [nodes[path]], nodes, [path])
    known = np.isfinite(phase)
    own = np.rint(phase[known] / (2 * np.pi) * _RING_NODES).astype(np.int64) % _RING_NODES
    nodes = trace(np.column_stack([path[:-1], path[1:]]), _RING_NODES, own, embedding[known], _RING_SMOOTHING)
    return Drawing(embedding, [nodes[path]], nodes, [path])


def draw_dendrogram(tree: Rooted, points: np.ndarray) -> Dendrogram:
    """Give each lineage a row, and set each cell at its pseudotime in a band that is wider where there are more."""
    segments = tree.segments
    rows = _rows(tree)
    span = np.nanmax(tree.time) - np.nanmin(tree.time) or 1.0
    turn = _TURN * span

    def height(number: int, time: np.ndarray) -> np.ndarray:
        segment = segments[number]
        if segment.parent < 0:
            return np.full(len(time), rows[number])
        progress = np.clip((time - segment.start) / np.clip(segment.end - segment.start, 1e-9, turn), 0, 1)
        return height(segment.parent, time) + (rows[number] - rows[segment.parent]) * np.sin(np.pi / 2 * progress) ** 2

    centre, crowd = np.full((2, len(tree.time)), np.nan)
    lines = []
    for number, segment in enumerate(segments):
        own = tree.segment == number
        time = np.sort(tree.time[own])
        centre[own] = height(number, tree.time[own])
        crowd[own] = np.subtract(*np.searchsorted(time, [tree.time[own] + turn, tree.time[own] - turn]))
        along = np.linspace(segment.start, max(segment.end, time.max(initial=0) * (not segment.children)), 200)
        lines.append(np.column_stack([along, height(number, along)]))
    width = _ROW * np.sqrt(crowd / np.nanmax(crowd)).clip(_THINNEST, 1)
    return Dendrogram(np.column_stack([tree.time, centre + width * (2 * _chance(points)[0] - 1)]), lines)


def _rows(tree: Rooted) -> np.ndarray:
    """Return the height of each segment: the ends one below another, and a fork between its two middle branches."""
    rows = np.zeros(len(tree.segments))
    free = iter(range(0, -len(rows), -1))

    def place(number: int) -> float:
        below = [place(child) for child in tree.segments[number].children]
        rows[number] = np.mean(below[len(below) // 2 - 1 :][:2]) if below else next(free)
        return rows[number]

    for number, segment in enumerate(tree.segments):
        if segment.parent < 0:
            place(number)
    return rows


def _spread_out(skeleton: Skeleton) -> tuple[np.ndarray, np.ndarray]:
    """Return the nodes with their true distances along the branches, and how far from each its cells are scattered."""
    graph = skeleton.graph()
    parts = skeleton.parts
    nodes = stress_layout(graph, tree_layout(spanning_forest(graph)))
    extent = max(np.ptp(nodes[parts == part], axis=0).max() for part in np.unique(parts)) or 1.0
    is_point = skeleton.degree == 0
    shares = skeleton.shares / skeleton.shares.sum()
    near = np.exp(-0.5 * (distances_from(graph, np.arange(len(nodes))) / (_BAND * extent)) ** 2)
    crowd = near @ shares / near.sum(axis=1)
    band = _BAND * np.sqrt(crowd / crowd[~is_point].max(initial=1e-12)).clip(_THINNEST, 1)
    # Discs that are narrower than the step between two nodes would look like beads.
    radius = np.where(
        is_point, _DISC * extent * np.sqrt(shares), np.maximum(band * extent, skeleton.lengths.max(initial=0))
    )
    corners = np.vstack([nodes - radius[:, None], nodes + radius[:, None]])
    corners = shelve(corners, np.tile(parts, 2), _GAP * extent, aspect=2.2)
    return corners[: len(nodes)] + radius[:, None], radius


def _chance(points: np.ndarray) -> np.ndarray:
    """Return two uniform numbers for each cell that follow from the cell alone, so that it stays put in a subset."""
    bits = pd.util.hash_array(np.ascontiguousarray(points[:, 0], np.float64))
    return np.array([bits >> np.uint64(32), bits & np.uint64(2**32 - 1)]) / 2**32


def _into_the_open(nodes: np.ndarray, foot: int, length: float, lines: list[np.ndarray]) -> np.ndarray:
    """Return the point at a distance from the node `foot` that is furthest from all lines."""
    ends = nodes[foot] + length * on_circle(np.linspace(0, 2 * np.pi, 24, endpoint=False))
    return ends[np.linalg.norm(ends[:, None] - np.vstack(lines), axis=2).min(axis=1).argmax()]
