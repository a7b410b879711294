"""Distance from a root along a backbone: for each cell, for each lineage, and across the resamples."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .._graph import Graph, component_labels, distances_from
from .._matrix import blocks
from .ensemble import Resampled
from .places import Placed

_MIN_WEIGHT = 0.05
_MAX_ROOT_CELLS = 500


@dataclass(frozen=True)
class Order:
    """Each cell's `time`, NaN if no root reaches it, and its time and weight on each lineage."""

    time: np.ndarray
    lineage_time: np.ndarray
    weights: np.ndarray

    def moved_to(self, time: np.ndarray) -> Order:
        """Return the order with another `time`; the times on the lineages move along."""
        return Order(time, np.maximum(self.lineage_time + (time - self.time)[:, None], 0), self.weights)


def root_node(graph: Graph, mass: np.ndarray) -> int:
    """Return the node that stands for root cells with this `mass` on the nodes: their centre, or a tip within reach.

    Noise puts the earliest cells some way from the tip, and time must not run backwards from them.
    """
    held = np.flatnonzero(mass > 1e-4 * mass.max())
    distance = distances_from(graph, held)
    far = np.isinf(distance)
    centre = int((np.where(far, 1e9, distance) @ mass[held]).argmin())
    near = ~far[centre]
    spread = np.sqrt(np.average(distance[centre, near] ** 2, weights=mass[held][near]))
    to_tips = np.where(np.diff(graph.indptr) == 1, distances_from(graph, np.array([centre]))[:, 0], np.inf)
    return int(to_tips.argmin()) if to_tips.min() <= 2.5 + 2 * spread else centre


def root_nodes(placed: Placed, roots: list[np.ndarray]) -> list[int]:
    """Return the node for each root, which is given as some cells."""
    graph = placed.skeleton.graph()
    identity = np.eye(len(placed.skeleton.nodes))
    few = (Placed(placed.skeleton, placed.points[cells[:: -(-len(cells) // _MAX_ROOT_CELLS)]]) for cells in roots)
    return [root_node(graph, cells.posterior_mean(identity).sum(axis=0)) for cells in few]


def peak_cells(placed: Placed, values: np.ndarray) -> np.ndarray:
    """Return the cells on the stretch where a gene, or the share of a group, is highest; single cells are too noisy."""
    own = placed.likeliest()
    skeleton = placed.skeleton
    distance = distances_from(skeleton.graph(), np.arange(len(skeleton.nodes)))
    window = np.exp(-0.5 * (distance / max(1.5, 0.02 * skeleton.lengths.sum())) ** 2)
    counts, excess = (np.bincount(own, weights, len(window)) for weights in (None, values - values.mean()))
    mean = window @ excess / (window @ counts + 3)
    high = mean >= 0.5 * mean.max()
    stretch = component_labels(len(high), *skeleton.edges[high[skeleton.edges].all(axis=1)].T)
    inside = stretch[own] == np.bincount(stretch, excess * high).argmax()
    cells = np.flatnonzero(inside & (values > values.mean()))
    return cells if len(cells) else np.flatnonzero(values == values.max())


def order_cells(placed: Placed, roots: list[int]) -> Order:
    """Return the cells' expected distance from the nearest of some root nodes."""
    graph = placed.skeleton.graph()
    node_time = distances_from(graph, np.array(roots)).min(axis=1)
    reached = np.isfinite(node_time)
    routes = _routes(graph, node_time)
    members = np.zeros((graph.n_nodes, 1 + len(routes)))
    members[:, 0] = reached
    for column, route in enumerate(routes, 1):
        members[route, column] = 1
    weights, total = np.hsplit(
        placed.posterior_mean(np.hstack([members, members * np.where(reached, node_time, 0)[:, None]])), 2
    )
    kept = (weights >= np.minimum(_MIN_WEIGHT, weights[:, 1:].max(axis=1, keepdims=True))) & (weights[:, :1] >= 0.5)
    time = np.where(kept, total / np.where(kept, weights, 1), np.nan)
    return Order(time[:, 0], time[:, 1:], np.where(kept, np.minimum(weights, 1), 0)[:, 1:])


def anchor_cells(placed: Placed, roots: list[int]) -> list[np.ndarray]:
    """Return the cells nearest to each root node, by which it can be found on another backbone."""
    distance = distances_from(placed.skeleton.graph(), np.array(roots))
    expected = placed.posterior_mean(np.minimum(distance, 1e6))
    size = int(np.clip(len(expected) // 50, min(5, len(expected)), _MAX_ROOT_CELLS))
    return [np.argpartition(column, size - 1)[:size] for column in expected.T]


def resampled_order(
    time: np.ndarray, anchors: list[np.ndarray], resamples: list[Resampled], level: float, rng: np.random.Generator
) -> np.ndarray:
    """Return each cell's mean rank over the resamples and the bounds of its rank, all as values of `time`.

    The mean depends on no single topology. Each resample holds a draw from the cell's posterior, so the bounds cover
    the cell's own noise as well as the backbone's.
    """
    reached = np.flatnonzero(~np.isnan(time))
    ranks = np.empty((len(reached), len(resamples)), np.float32)
    total = np.zeros(len(reached))
    for column, fit in enumerate(resamples):
        masses = (np.bincount(fit.places[cells], minlength=fit.graph.n_nodes).astype(np.float64) for cells in anchors)
        node_time = distances_from(fit.graph, np.array([root_node(fit.graph, mass) for mass in masses])).min(axis=1)
        nodes = fit.places[reached]
        order = np.argsort(node_time, kind="stable")
        counts = np.bincount(nodes, minlength=len(order))
        before = np.empty(len(order))
        before[order] = np.cumsum(counts[order]) - counts[order]
        total += before[nodes] + counts[nodes] / 2
        ranks[:, column] = (before[nodes] + rng.random(len(nodes)) * counts[nodes]) / len(reached)

    tails = [(1 - level) / 2, (1 + level) / 2]
    bounds = np.hstack([np.quantile(ranks[part], tails, axis=1, method="weibull") for part in blocks(*ranks.shape)])
    ordered = np.sort(time[reached])
    found = np.full((3, len(time)), np.nan)
    found[0, reached[np.lexsort((time[reached], total))]] = ordered
    found[1:, reached] = np.interp(bounds, (np.arange(len(reached)) + 0.5) / len(reached), ordered)
    return found


def _routes(graph: Graph, node_time: np.ndarray) -> list[np.ndarray]:
    """Return the shortest path from a root to each farthest point, longest first. A cycle has one each way round."""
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
