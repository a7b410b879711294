"""Sketches: each resample of the cells, reduced to a small graph of landmarks."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from .._compute.runner import repeat
from .._graph import Graph, component_labels, distances_from, minimum_spanning_tree, spanning_forest
from .._space import Points
from .._space.mnn import neighbor_matrix
from .._states.mixture import nearest_centre
from .._states.sampling import farthest_points
from .._states.smoothing import smooth
from .._states.survey import Draw, Survey
from .parts import Parts

#: The landmarks around a cell cycle.
PHASE_STEPS = 48

_LANDMARKS = 150  # several on the shortest arm that counts
_POINT_LANDMARKS = 20
_CELLS_PER_LANDMARK = 3
_LINKS = 3  # a tree alone would make an arm of every bulge, and more links bridge sister fates
_SETTLING_STEPS = 2
_BAND = (0.2, 0.8)  # of the distance to the farthest landmark
_STRAND_SHARE = 0.1  # of the cells; a thinner way round is a string of doublets
_STRAY_SHARE = 0.05  # of the cells may lie beside both strands; more are an arm
_FRAYED = 0.3  # of the longest path

Edges = tuple[np.ndarray, np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Sketch:
    """A `graph` of landmarks with one component for each part, in units of the noise, and each cell's landmark.

    `noise` is how far from its state a cell lies at each landmark, over all axes; `on_ring` marks closed parts.
    """

    graph: Graph
    places: np.ndarray
    noise: np.ndarray
    on_ring: np.ndarray


def draw_sketches(
    survey: Survey, parts: Parts, *, n_iter: int, seed: int, n_before: int, n_jobs: int | None
) -> list[Sketch]:
    """Sketch `n_iter` resamples, other than the `n_before` of this seed; with 0, the fitted cells as they are."""
    if not n_iter:
        every = np.arange(len(survey.fitted))
        rng = np.random.default_rng(seed)
        graph = None if survey.rebuild is None else survey.rebuild(every, rng)
        return [_sketch(survey, parts, Draw(survey.denoised, every, graph), rng)]
    task = partial(_resampled, survey, parts)
    return list(repeat(task, n_iter, seed=seed, stream=1 + n_before, n_jobs=n_jobs, description="Resamples"))


def phase_sketches(scores: np.ndarray, agreement: np.ndarray, *, n_iter: int, seed: int) -> list[Sketch]:
    """Sketch the cell cycle as a ring, on which each cell lies by the angle of its scores for S and G2/M.

    Each resample adds the noise that the `agreement` of two halves of a phase's genes shows.
    """
    error = np.sqrt((1 - agreement) / (1 + agreement)) * bool(n_iter)
    steps = np.arange(PHASE_STEPS)
    ring = Graph.from_edges(PHASE_STEPS, (steps, np.roll(steps, 1), np.full(PHASE_STEPS, 2 * np.pi / PHASE_STEPS)))
    rng = np.random.default_rng(seed)
    sketches = []
    for _ in range(max(n_iter, 1)):
        angle = np.angle((scores + error * rng.standard_normal(scores.shape)) @ [1, 1j])
        places = np.floor(angle / (2 * np.pi) * PHASE_STEPS).astype(np.int64) % PHASE_STEPS
        sketches.append(Sketch(ring, places, np.zeros(PHASE_STEPS), np.ones(PHASE_STEPS, bool)))
    return sketches


def _resampled(survey: Survey, parts: Parts, rng: np.random.Generator) -> Sketch:
    return _sketch(survey, parts, survey.draw(rng), rng)


def _sketch(survey: Survey, parts: Parts, draw: Draw, rng: np.random.Generator) -> Sketch:
    scale = np.sqrt(survey.denoised.points.var(axis=0).sum() / (draw.cells.points.var(axis=0).sum() or 1)) / survey.unit
    smoothed = smooth(scale * draw.cells.sharpened, draw.kept, scale * draw.cells.points)
    offsets = np.square(scale * draw.cells.points - smoothed.cells).sum(axis=1)
    is_kept = np.isin(np.arange(len(parts.labels)), draw.kept)
    places = np.zeros(len(is_kept), np.int64)
    edges: list[Edges] = []
    on_ring: list[bool] = []
    for part, continuous in enumerate(parts.continuous):
        cells = np.flatnonzero(parts.labels == part)
        kept = cells[is_kept[cells]] if is_kept[cells].any() else cells
        size = int(np.clip(len(kept) // _CELLS_PER_LANDMARK, 2, _LANDMARKS if continuous else _POINT_LANDMARKS))
        nodes = _landmarks(smoothed.cells[kept], size, rng)
        node = np.full(len(is_kept), -1)
        node[cells] = nearest_centre(smoothed.cells[cells], nodes)
        if draw.graph is None:
            links = _nearest_links(nodes)
            near = _cell_links(node[kept, None], node[draw.kept[smoothed.neighbors[kept]]], nodes, 2)
        else:
            links = near = _followed_links(draw, node, nodes)
        closed = Graph.from_edges(len(nodes), links, near)
        is_ring = continuous and _is_ring(closed, np.bincount(node[cells], minlength=len(nodes)) / len(cells))
        first, second, length = closed.edges() if is_ring else links
        edges.append((first + len(on_ring), second + len(on_ring), length))
        places[cells] = node[cells] + len(on_ring)
        on_ring += [is_ring] * len(nodes)
    n_nodes = len(on_ring)
    noise = np.bincount(places, np.sqrt(smoothed.mean @ offsets[draw.kept]), n_nodes) / np.maximum(
        np.bincount(places, minlength=n_nodes), 1
    )
    return Sketch(Graph.from_edges(n_nodes, *edges), places, noise, np.array(on_ring))


def _landmarks(points: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """Cover the cells evenly, however dense they lie: tips are often sparse."""
    nodes = points[farthest_points(points, size, int(rng.integers(len(points))))]
    for _ in range(_SETTLING_STEPS):
        members = neighbor_matrix(nearest_centre(points, nodes)[:, None], len(nodes))
        counts = members.sum(axis=0)
        nodes = (members.T @ points)[counts > 0] / counts[counts > 0, None]
    return nodes


def _nearest_links(nodes: np.ndarray) -> Edges:
    """Link each landmark to its nearest, and bridge what that leaves apart."""
    if len(nodes) == 1:
        return np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0)
    space = Points(nodes)
    index, distance = space.nearest(min(_LINKS, len(nodes) - 1))
    nearest = np.repeat(np.arange(len(nodes)), index.shape[1]), index.ravel(), distance.ravel()
    return Graph.from_edges(len(nodes), nearest, minimum_spanning_tree(space, (index, distance)).edges()).edges()


def _followed_links(draw: Draw, node: np.ndarray, nodes: np.ndarray) -> Edges:
    """Link the landmarks whose cells the user's graph links, and bridge what that leaves apart.

    Noise frays a sparse graph into strands that run side by side. They are joined where the way round is short.
    """
    assert draw.graph is not None
    first, second, _ = draw.graph.edges()
    links = _cell_links(node[draw.kept[first]], node[draw.kept[second]], nodes, 1)
    nearest = _nearest_links(nodes)
    piece = component_labels(len(nodes), *links[:2])
    across = Graph.from_edges(len(nodes), (*links[:2], np.zeros(len(links[0]))), nearest)
    first, second, length = spanning_forest(across).edges()
    bridges = piece[first] != piece[second]
    graph = Graph.from_edges(len(nodes), links, (first[bridges], second[bridges], length[bridges]))
    while True:
        far = distances_from(graph, np.arange(len(nodes)))
        frayed = far[nearest[0], nearest[1]] <= _FRAYED * far.max()
        joined = Graph.from_edges(
            len(nodes), graph.edges(), (nearest[0][frayed], nearest[1][frayed], nearest[2][frayed])
        )
        if len(joined.indices) == len(graph.indices):
            return graph.edges()
        graph = joined


def _cell_links(first: np.ndarray, second: np.ndarray, nodes: np.ndarray, least: int) -> Edges:
    """Return the pairs of landmarks that at `least` so many pairs of cells join. Cells of other parts have -1."""
    inside = (first >= 0) & (second >= 0)
    counts = np.bincount((first * len(nodes) + second)[inside], minlength=len(nodes) ** 2).reshape(len(nodes), -1)
    first, second = np.nonzero(np.triu(counts + counts.T >= least, 1))
    return first, second, np.linalg.norm(nodes[first] - nodes[second], axis=1)


def _is_ring(graph: Graph, shares: np.ndarray) -> bool:
    """Say whether the way from a landmark to the farthest divides into two strands that hold the cells between."""
    height = distances_from(graph, np.array([shares.argmax()]))[:, 0]
    zone = np.digitize(height, np.multiply(_BAND, height.max()))
    first, second, _ = graph.edges()
    same = zone[first] == zone[second]
    piece = component_labels(len(shares), first[same], second[same])
    mass = np.bincount(piece, shares * (zone == 1))
    strands = np.flatnonzero(mass >= _STRAND_SHARE)
    if len(strands) != 2 or mass.sum() - mass[strands].sum() > _STRAY_SHARE:
        return False
    roof = piece[height.argmax()]
    under_roof = np.append(piece[first][piece[second] == roof], piece[second][piece[first] == roof])
    return bool(np.isin(strands, under_roof).all())
