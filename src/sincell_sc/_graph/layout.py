"""Positions for drawing a graph."""

from dataclasses import replace

import numpy as np

from .._compute.jit import kernel
from .graph import Graph
from .paths import distances_from
from .seeding import seeded_igraph

#: The layouts taken from igraph, with the most dimensions that each has.
IGRAPH_LAYOUTS = {
    "kamada_kawai": 3,
    "fruchterman_reingold": 3,
    "drl": 3,
    "mds": 3,
    "reingold_tilford": 2,
    "reingold_tilford_circular": 2,
}

_MAX_IGRAPH_NODES = 5_000
_DISC = 0.3  # the radius of a part without shape, where a tree of as many nodes is 1 long
_BLUR = 0.028  # of the extent: wide enough to merge neighbouring twigs
_GAP = 0.12  # of the extent, between parts


def igraph_layout(graph: Graph, forest: Graph, name: str, n_dims: int) -> np.ndarray:
    """Return one of `IGRAPH_LAYOUTS`. The force layouts start from the `forest` spread out, which avoids tangles."""
    if graph.n_nodes > _MAX_IGRAPH_NODES:
        raise ValueError(
            f"layout={name!r} is too slow for {graph.n_nodes:,} cells; the limit is {_MAX_IGRAPH_NODES:,}. "
            'Use layout="tree" in 2-D, or a `basis`.'
        )
    with seeded_igraph(0):
        if name.startswith("reingold"):
            return np.array(forest.to_igraph().layout(name).coords) * [1, -1]
        options: dict[str, object] = {"dim": n_dims}
        if name in {"kamada_kawai", "fruchterman_reingold"} and n_dims == 2:
            start = tree_layout(replace(forest, lengths=np.ones_like(forest.lengths)))
            options["seed"] = (start * np.sqrt(len(start)) / (np.ptp(start) or 1)).tolist()
        return np.array(graph.to_igraph().layout(name, **options).coords)


def tree_layout(forest: Graph, *, bushy: bool = False) -> np.ndarray:
    """Return plane coordinates by the equal-angle rule, in linear time: no edges cross.

    A subtree gets an angle in proportion to its leaves. Edges have their true length or, if `bushy`, one that falls
    with the cells behind them, so that twigs stand clear of the trunk. Separate trees are set side by side.
    """
    component = forest.components()
    order, parent = forest.breadth_first()
    sizes = _subtree_sums(order, parent, np.ones(forest.n_nodes))
    # A tree's centre is its smallest subtree that holds more than half of the nodes.
    central = np.flatnonzero(2 * sizes > np.bincount(component)[component])
    central = central[np.lexsort((sizes[central], component[central]))]
    centres = central[np.unique(component[central], return_index=True)[1]]

    hub = forest.n_nodes  # an extra node joined to every centre, so that one traversal starts from them all
    rooted = Graph.from_edges(hub + 1, forest.edges(), (np.full(len(centres), hub), centres, np.zeros(len(centres))))
    order, parent = rooted.breadth_first(hub)
    first, second, length = rooted.edges()
    to_parent = np.zeros(hub + 1)
    to_parent[np.where(parent[first] == second, first, second)] = length
    if bushy:
        to_parent = _subtree_sums(order, parent, np.ones(hub + 1)) ** -0.4
    leaves = _subtree_sums(order, parent, (np.bincount(parent[:hub], minlength=hub + 1) == 0).astype(np.float64))
    positions = np.zeros((hub + 1, 2))
    _place(order, parent, to_parent, leaves, np.zeros(hub + 1), np.zeros(hub + 1), positions)
    if len(centres) > 1:
        return shelve(positions[:hub], component, float(np.mean(to_parent)) or 1.0)
    return _lay_flat(positions[:hub])


def spread_layout(forest: Graph, parts: np.ndarray, shapeless: np.ndarray) -> np.ndarray:
    """Return the layout of a tree with its twigs blurred and its `parts` apart. A `shapeless` part is a disc.

    Twigs are noise, and as rays they would catch the eye.
    """
    positions = tree_layout(forest, bushy=True)
    disc = in_disc(*np.random.default_rng(0).random((2, len(parts))))
    for part in np.unique(parts):
        own = parts == part
        points = _lay_flat(positions[own])
        points /= np.ptp(points[:, 0]) or 1
        points = _DISC * disc[own] if shapeless[part] else points + _BLUR * disc[own]
        positions[own] = np.sqrt(own.mean()) * points
    return shelve(positions, np.unique(parts, return_inverse=True)[1], _GAP, aspect=2)


def in_disc(area: np.ndarray, turn: np.ndarray) -> np.ndarray:
    """Return points that fill the unit disc evenly, from two uniform numbers each."""
    return np.sqrt(area)[:, None] * on_circle(2 * np.pi * turn)


def on_circle(angles: np.ndarray) -> np.ndarray:
    """Return points of the unit circle, clockwise from the top."""
    return np.column_stack([np.sin(angles), np.cos(angles)])


def stress_layout(graph: Graph, start: np.ndarray, n_steps: int = 60) -> np.ndarray:
    """Move a small graph from `start` until its distances in the plane match its path lengths (stress majorisation)."""
    paths = distances_from(graph, np.arange(graph.n_nodes))
    component = graph.components()
    weights = np.where(np.isfinite(paths) & (paths > 0), 1 / np.maximum(paths, 1e-9) ** 1.5, 0)
    pulls = weights * np.where(weights > 0, paths, 0)
    solve = np.linalg.pinv(np.diag(weights.sum(axis=1)) - weights, hermitian=True)
    positions = start + 0.01 * np.random.default_rng(0).standard_normal(start.shape)  # lets a straight ring open
    for _ in range(n_steps):
        ratio = pulls / np.maximum(np.hypot(*(np.subtract.outer(axis, axis) for axis in positions.T)), 1e-9)
        positions = solve @ (ratio.sum(axis=1)[:, None] * positions - ratio @ positions)
    for own in (component == number for number in range(component.max() + 1)):
        positions[own] = _lay_flat(positions[own])
    return shelve(positions, component, float(6 + 0.1 * np.ptp(positions)))


def _lay_flat(positions: np.ndarray) -> np.ndarray:
    centred = positions - positions.mean(axis=0)
    return centred @ np.linalg.eigh(centred.T @ centred)[1][:, ::-1]


def _subtree_sums(order: np.ndarray, parent: np.ndarray, values: np.ndarray) -> np.ndarray:
    _add_to_parents(order, parent, values)
    return values


def shelve(positions: np.ndarray, component: np.ndarray, gap: float, aspect: float = 1) -> np.ndarray:
    """Move the trees apart, into rows that fill a box `aspect` times as wide as high."""
    n_trees = component.max() + 1
    low, high = np.full((n_trees, 2), np.inf), np.full((n_trees, 2), -np.inf)
    np.minimum.at(low, component, positions)
    np.maximum.at(high, component, positions)
    extent = high - low + gap
    row_width = max(np.sqrt(aspect * extent.prod(axis=1).sum()), extent[:, 0].max())
    corner = np.empty((n_trees, 2))
    x = 0.0
    y = 0.0
    row_height = 0.0
    for tree in np.argsort(-extent[:, 1], kind="stable"):
        if x + extent[tree, 0] > row_width:
            x = 0.0
            y = y - row_height
            row_height = 0.0
        corner[tree] = x, y - extent[tree, 1]
        x = x + extent[tree, 0]
        row_height = max(row_height, extent[tree, 1])
    return positions + (corner - low)[component]


@kernel
def _add_to_parents(order: np.ndarray, parent: np.ndarray, values: np.ndarray) -> None:
    for position in range(len(order) - 1, -1, -1):
        if parent[order[position]] >= 0:
            values[parent[order[position]]] += values[order[position]]


@kernel
def _place(
    order: np.ndarray,
    parent: np.ndarray,
    to_parent: np.ndarray,
    leaves: np.ndarray,
    wedge: np.ndarray,
    free_angle: np.ndarray,
    positions: np.ndarray,
) -> None:
    for position in range(1, len(order)):
        node = order[position]
        above = parent[node]
        if above == order[0]:
            wedge[node] = 2 * np.pi
            continue
        wedge[node] = wedge[above] * leaves[node] / leaves[above]
        free_angle[node] = free_angle[above]
        free_angle[above] += wedge[node]
        angle = free_angle[node] + wedge[node] / 2
        positions[node, 0] = positions[above, 0] + to_parent[node] * np.cos(angle)
        positions[node, 1] = positions[above, 1] + to_parent[node] * np.sin(angle)
