"""Where a root lies on the backbone, and each cell's distance from it over the sketches."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from .._graph import component_labels, distances_from
from .._matrix import blocks
from .places import Placed
from .sketches import PHASE_STEPS, Sketch

_MOST_ROOT_CELLS = 500
_ROOT_SHARE = 0.02  # of the cells stand for a tip
_TIP_REACH = 2.5  # in noise, beyond twice the spread of the root's cells
_AT_TIP = 0.3  # of a tip's cells
_WINDOW = 1.5  # in noise, or
_WINDOW_SHARE = 0.02  # of the backbone's length
_SECOND_PLACE = 0.4  # of the first place's root cells make another start
_PLACES_APART = 0.33  # of the longest path; over a shorter way a root is only mixed with other cells
_SPREAD = 1.2  # times the spread over the resamples, which share most of their cells and genes
_OWN_NOISE = 0.3  # in noise: what the genes of a cell leave open about its place, and no resample draws afresh
_PACE = 0.04  # of the way from the root: genes change faster along one branch than along another


@dataclass(frozen=True)
class Times:
    """Each cell's pseudotime, NaN if no root reaches it, and its standard error."""

    mean: np.ndarray
    error: np.ndarray

    def bounds(self, level: float) -> list[np.ndarray]:
        """Return the ends of each cell's interval."""
        half = ndtri((1 + level) / 2) * self.error
        return [np.maximum(self.mean - half, 0), self.mean + half]

    def folded(self, aside: np.ndarray, depth: np.ndarray) -> Times:
        """Give the cells `aside` the time that the others have at their `depth` along the lineages."""
        others = ~aside & np.isfinite(self.mean)
        moved = aside & np.isfinite(self.mean)
        if not (moved.any() and others.any()):
            return self
        mean = self.mean.copy()
        mean[moved] = np.interp(depth[moved], np.sort(depth[others]), np.sort(mean[others]))
        return Times(mean - np.nanmin(mean), self.error)


def root_places(placed: Placed, values: np.ndarray) -> list[np.ndarray]:
    """Return the cells on each stretch where a gene, or the share of a group, is highest; one cell is too noisy."""
    own = placed.likeliest()
    skeleton = placed.skeleton
    distance = distances_from(skeleton.graph(), np.arange(len(skeleton.nodes)))
    window = np.exp(-0.5 * (distance / max(_WINDOW, _WINDOW_SHARE * skeleton.lengths.sum())) ** 2)
    counts, excess = (np.bincount(own, weights, len(window)) for weights in (None, values - values.mean()))
    mean = window @ excess / (window @ counts + 3)
    high = mean >= 0.5 * mean.max()
    stretch = component_labels(len(high), *skeleton.edges[high[skeleton.edges].all(axis=1)].T)
    mass = np.bincount(stretch, excess * high)
    starts = np.argsort(-mass, kind="stable")[: max(1, (mass > _SECOND_PLACE * mass.max() + 1e-9).sum())]
    apart = _PLACES_APART * distance[np.isfinite(distance)].max()
    for start in starts[1:]:
        if distance[np.ix_(stretch == start, stretch == starts[0])].min() < apart:
            stretch[stretch == start] = starts[0]
    places = [np.flatnonzero((stretch[own] == start) & (values > values.mean())) for start in starts]
    return [cells for cells in places if len(cells)] or [np.flatnonzero(values == values.max())]


def root_node(placed: Placed, cells: np.ndarray) -> int:
    """Return the node that stands for a root's cells: their centre, or a tip within reach.

    Noise puts the earliest cells some way from the tip, and time must not run backwards from them. But progenitors
    at a fork lie near the tip of every short arm, so there the tip has to hold some of them.
    """
    graph = placed.skeleton.graph()
    mass = placed.subset(cells[:: -(-len(cells) // _MOST_ROOT_CELLS)]).posterior_mean(np.eye(graph.n_nodes)).sum(axis=0)
    held = np.flatnonzero(mass > 1e-4 * mass.max())
    distance = distances_from(graph, held)
    far = np.isinf(distance)
    centre = int((np.where(far, 1e9, distance) @ mass[held]).argmin())
    near = ~far[centre]
    spread = np.sqrt(np.average(distance[centre, near] ** 2, weights=mass[held][near]))
    from_centre = distances_from(graph, np.array([centre]))[:, 0]
    degree = placed.skeleton.degree
    tip = int(np.where(degree == 1, from_centre, np.inf).argmin())
    if degree[tip] != 1 or from_centre[tip] > _TIP_REACH + 2 * spread:
        return centre
    is_at_fork = from_centre[degree > 2].min(initial=np.inf) < from_centre[tip]
    return centre if is_at_fork and np.isin(start_cells(placed, tip, cells), cells).mean() < _AT_TIP else tip


def start_cells(placed: Placed, node: int, cells: np.ndarray, dropped: np.ndarray | None = None) -> np.ndarray:
    """Return the cells from which time is measured: those at the root's `node` if that is a tip, else its own."""
    if placed.skeleton.degree[node] != 1:
        return cells
    distance = np.linalg.norm(placed.points - placed.skeleton.nodes[node], axis=1)
    if dropped is not None:
        distance[dropped] = np.inf
    return np.argsort(distance, kind="stable")[: int(np.clip(_ROOT_SHARE * len(distance), 5, _MOST_ROOT_CELLS))]


def sketch_times(sketches: list[Sketch], starts: list[np.ndarray]) -> list[np.ndarray]:
    """Return for each sketch its nodes' mean distance from the cells of the nearest start; NaN out of reach."""
    found = []
    for sketch in sketches:
        times = []
        for cells in starts:
            nodes, counts = np.unique(sketch.places[cells].astype(np.int64), return_counts=True)
            far = distances_from(sketch.graph, nodes)
            inside = np.isfinite(far[nodes[counts.argmax()]])
            time = far[:, inside] @ (counts[inside] / counts[inside].sum())
            times.append(time - time.min())
        time = np.min(times, axis=0)
        found.append(np.where(np.isfinite(time), time, np.nan))
    # A sketch whose paths wind more is longer throughout, which says nothing about the order.
    scales = np.array([np.nanmean(time[sketch.places]) or 1.0 for time, sketch in zip(found, sketches, strict=True)])
    return [time * (scales.mean() / scale) for time, scale in zip(found, scales, strict=True)]


def path_times(sketches: list[Sketch], starts: list[np.ndarray]) -> Times:
    """Return the cells' mean distance over the sketches. Its error is their spread and what they all share."""
    node_times = sketch_times(sketches, starts)
    mean = np.empty(len(sketches[0].places))
    spread = np.empty(len(mean))
    for cells in blocks(len(mean), len(sketches)):
        times = np.array([time[sketch.places[cells]] for time, sketch in zip(node_times, sketches, strict=True)])
        mean[cells] = times.mean(axis=0)
        spread[cells] = times.var(axis=0)
    mean -= np.nanmin(mean)
    return Times(mean, np.sqrt(_SPREAD**2 * spread + _OWN_NOISE**2 + (_PACE * mean) ** 2))


def phase_times(sketches: list[Sketch], start: np.ndarray) -> Times:
    """Return the cells' angles from the root's, one way round the cell cycle."""
    circle = np.exp(2j * np.pi * np.arange(PHASE_STEPS) / PHASE_STEPS)
    mean = sum((circle[sketch.places] for sketch in sketches), np.zeros(1)) / len(sketches)
    error = np.sqrt(-2 * np.log(np.clip(np.abs(mean), 0.01, 1)))
    return Times(np.angle(mean / (mean[start].mean() or 1)) % (2 * np.pi), error)
