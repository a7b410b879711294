"""The lineages of a rooted backbone: its paths from a root to each fate, and the cells on them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .._graph import Graph, distances_from
from .places import Placed
from .skeleton import Skeleton

_MIN_WEIGHT = 0.05


@dataclass(frozen=True)
class Lineages:
    """Each cell's `weights`, the node at which each lineage ends, and each cell's `depth` along them from the root.

    Cells that lie `aside`, on an arm that leads to no fate, have those of the place where that arm leaves.
    """

    weights: np.ndarray
    end_nodes: list[int]
    depth: np.ndarray
    aside: np.ndarray


def find_lineages(placed: Placed, roots: list[int], ends: list[list[int]], end_cells: list[np.ndarray]) -> Lineages:
    """Return a lineage for each farthest point or, in a part with tips of some `ends`, for each of those.

    The cells of an end keep to its own lineage, since a short arm cannot tell them from its neighbours'.
    """
    skeleton = placed.skeleton
    graph = skeleton.graph()
    fates = _fates(lineage_routes(graph, roots), ends, skeleton.parts)
    members = np.zeros((graph.n_nodes, len(fates)))
    for column, routes in enumerate(fates):
        members[np.concatenate(routes), column] = 1
    end_nodes = [int(routes[0][-1]) for routes in fates]
    depth = distances_from(graph, np.array(roots)).min(axis=1)
    values = np.column_stack([np.where(np.isinf(depth), 0, depth), members])
    kept = members.any(axis=1) | np.isinf(depth)
    on_lineages, aside = drawn_in(placed, kept)
    means = on_lineages.posterior_mean(values[kept])
    for tips, cells in zip(ends, end_cells, strict=True):
        own = members[:, np.isin(end_nodes, tips)].any(axis=1)
        for part in np.unique(skeleton.parts[own]):
            nodes = own & (skeleton.parts == part)
            if (inside := cells & (placed.parts == part)).any():
                means[inside] = Placed(_pruned(skeleton, nodes), on_lineages.points[inside]).posterior_mean(
                    values[nodes]
                )
    weights = np.minimum(means[:, 1:], 1)
    weights[weights < np.minimum(_MIN_WEIGHT, weights.max(axis=1, keepdims=True))] = 0
    return Lineages(weights, end_nodes, means[:, 0], aside)


def drawn_in(placed: Placed, kept: np.ndarray) -> tuple[Placed, np.ndarray]:
    """Return the cells around the `kept` nodes alone, and which of them slid along their arm to where it leaves those.

    The nearest place in space would not do: it can be the tip of another arm, whose fate they would then seem to have.
    """
    if kept.all():
        return placed, np.zeros(len(placed.points), bool)
    skeleton = placed.skeleton
    foot = np.flatnonzero(kept)[distances_from(skeleton.graph(), np.flatnonzero(kept)).argmin(axis=1)]
    nodes = placed.likeliest()
    moved = ~kept[nodes]
    points = placed.points.copy()
    points[moved] += skeleton.nodes[foot[nodes[moved]]] - skeleton.nodes[nodes[moved]]
    return Placed(_pruned(skeleton, kept), points, placed.parts), moved


def lineage_routes(graph: Graph, roots: list[int]) -> list[np.ndarray]:
    """Return the shortest path from a root to each farthest point, longest first. A cycle has one each way round."""
    node_time = distances_from(graph, np.array(roots)).min(axis=1)
    parent = np.full(graph.n_nodes, -1)
    for node in np.flatnonzero(np.isfinite(node_time) & (node_time > 0)):
        span = slice(graph.indptr[node], graph.indptr[node + 1])
        parent[node] = graph.indices[span][np.argmin(node_time[graph.indices[span]] + graph.lengths[span])]
    ends = np.setdiff1d(np.flatnonzero(np.isfinite(node_time)), parent)
    routes = []
    for end in ends[np.argsort(-node_time[ends], kind="stable")]:
        route = [end]
        while parent[route[-1]] >= 0:
            route.append(parent[route[-1]])
        routes.append(np.array(route[::-1]))
    return routes


def _pruned(skeleton: Skeleton, kept: np.ndarray) -> Skeleton:
    """Return the `kept` nodes, in their order, and the edges among them."""
    edges = skeleton.edges[kept[skeleton.edges].all(axis=1)]
    return Skeleton(skeleton.nodes[kept], skeleton.shares[kept], (np.cumsum(kept) - 1)[edges])


def _fates(routes: list[np.ndarray], ends: list[list[int]], parts: np.ndarray) -> list[list[np.ndarray]]:
    """Group the routes that lead from one root to one end, the route to its first tip in front."""
    end_of = {tip: end for end, tips in enumerate(ends) for tip in tips}
    known_parts = {parts[route[-1]] for route in routes if route[-1] in end_of}
    fates: dict[tuple[int, int], list[np.ndarray]] = {}
    for number, route in enumerate(routes):
        if (end := end_of.get(route[-1])) is not None:
            own = fates.setdefault((route[0], end), [])
            own.insert(0 if route[-1] == ends[end][0] else len(own), route)
        elif parts[route[-1]] not in known_parts:
            fates[-1, number] = [route]
    return list(fates.values())
