"""Is there a trajectory? The separate parts of the cells, a verdict on each, and one on them all.

Every real cell type has some shape of its own, so shape alone is not enough. Discreteness lies between groups.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from .._cluster import communities
from .._graph import component_labels
from .._space import Points
from .._space.mnn import neighbor_matrix
from .._states.depth import depth_design, residuals
from .._states.sampling import typical_cells
from .._states.shape import ALPHA, FEWEST_SURROGATES, TEST_CELLS, Shape, measure_shape
from .._states.survey import Survey

_NEIGHBORS = 15
_CELLS_PER_NEIGHBOR = 12  # or the cells of a small type would have to reach out to another
_LEAST_FLOW = 0.015  # of a cluster's links must be returned by another for the two to touch
_WIDE = 0.25  # of the variance of all cells; a cell type beside others has less
_FLAT = -0.3  # the excess kurtosis of an island's first axis: a cell type has tails there, a trajectory has ends
_FEWEST_CELLS = 60  # among fewer, two clumps pass for a trajectory
_MOST = 0.5
_SHORE_CELLS = 5  # a gap is measured to so many cells of either side, since a stray one may lie anywhere
_NO_GAP = 1.0  # in noise: islands this near were parted by the clustering and not by the cells
_CHANCE_GAP = 2.0  # times the `_spacing`
_MISSING_STRETCH = 0.45  # of a trajectory's extent: a shorter gap is a stretch of it that was not sampled
_MISSING_LINK = 0.37  # the same between two trajectories, each of which is an explanation by itself
_NEXT_STAGE = 0.7  # the same, once a root has said that the groups follow one another
_EXTENT_CELLS = 500


@dataclass(frozen=True)
class Parts:
    """Each fitted cell's part, the largest first, and which parts are trajectories."""

    labels: np.ndarray
    continuous: np.ndarray
    verdict: str

    @classmethod
    def whole(cls, n_cells: int, verdict: str) -> Parts:
        """Return all cells as one part."""
        return cls(np.zeros(n_cells, np.int64), np.array([verdict == "continuum"]), verdict)


def shape_of(survey: Survey, *, n_iter: int, seed: int, n_jobs: int | None) -> Shape:
    """Test the fitted cells for shape."""
    cells = typical_cells(survey.weights, TEST_CELLS)
    return measure_shape(*survey.plain(cells), n_iter=n_iter, seed=seed, n_jobs=n_jobs)


def find_parts(survey: Survey, n_jobs: int | None) -> Parts:
    """Divide cells that have shape into parts. They are a continuum if most lie in islands that are drawn out."""
    island = _islands(survey.denoised.points)
    if not island.any():
        return Parts.whole(len(island), "continuum")
    smoothed = survey.denoised.points - survey.noise
    members = [np.flatnonzero(island == each) for each in range(island.max() + 1)]
    drawn_out = np.array([_is_drawn_out(survey, smoothed, cells, n_jobs) for cells in members])
    verdict = "continuum" if np.average(drawn_out[island], weights=survey.weights) >= _MOST else "discrete"

    noise = np.sqrt(np.square(survey.noise).sum(axis=1).mean())
    distances = [Points(smoothed[cells]).query(smoothed, 1)[1][:, 0] for cells in members]
    reach = np.array([[np.sort(far[cells])[:_SHORE_CELLS][-1] for cells in members] for far in distances])
    pairs = sorted((max(reach[a, b], reach[b, a]), a, b) for a in range(len(members)) for b in range(a))
    # Few cells leave gaps by chance, as wide as the neighbourhoods within their islands.
    spacing = np.array([_spacing(smoothed[cells]) for cells in members])
    part = np.arange(len(members))
    for gap, *ends in pairs:
        sides = part[ends]
        if sides[0] != sides[1]:
            trajectories = [side for side in sides if verdict == "continuum" and drawn_out[part == side].any()]
            extent = max((_extent(smoothed[part[island] == side]) for side in trajectories), default=0)
            if gap <= max(
                _NO_GAP * noise,
                _CHANCE_GAP * spacing[ends].max(),
                (_MISSING_STRETCH if len(trajectories) < 2 else _MISSING_LINK) * extent,
            ):
                part[part == sides[1]] = sides[0]
    if not np.ptp(part):  # lumps that touch are a continuum too
        return Parts.whole(len(island), "continuum")
    return merged(Parts(island, drawn_out, verdict), part, survey.weights)


def merged(parts: Parts, groups: np.ndarray, weights: np.ndarray) -> Parts:
    """Return the parts with those of one of the `groups` made into one, which is a trajectory if any of them is."""
    sizes = np.bincount(groups[parts.labels], weights)
    number = np.argsort(np.argsort(-sizes, kind="stable"))[groups]
    return Parts(number[parts.labels], np.bincount(number, parts.continuous) > 0, parts.verdict)


def stages_from(survey: Survey, parts: Parts, root_part: int, root: int) -> np.ndarray:
    """Return which parts form a time course that starts in `root_part`, at the fitted cell `root`.

    A root in a mere group says that the groups are stages. From a root in a trajectory, a stage must lie near and
    go on from the late half: unrelated cells are nearest to the plain ones at the start.
    """
    smoothed = survey.denoised.points - survey.noise
    if not parts.continuous[root_part]:
        return np.ones(len(parts.continuous), bool)
    from_root = np.linalg.norm(smoothed - smoothed[root], axis=1)
    course = np.arange(len(parts.continuous)) == root_part
    tried = course.copy()
    while not tried.all():
        inside = np.flatnonzero(course[parts.labels])
        outside = np.flatnonzero(~tried[parts.labels])
        index, distance = Points(smoothed[inside]).query(smoothed[outside], 1)
        near = inside[index[distance.argmin(), 0]]
        stage = parts.labels[outside[distance.argmin()]]
        extent = _extent(smoothed[inside])
        is_late = from_root[near] >= np.median(from_root[parts.labels == root_part])
        follows = distance.min() <= _NEXT_STAGE * extent and is_late
        course[stage] = follows
        tried = course.copy() if follows else tried | (np.arange(len(course)) == stage)
    return course


def _is_drawn_out(survey: Survey, smoothed: np.ndarray, cells: np.ndarray, n_jobs: int | None) -> bool:
    """Say whether an island shows two of three signs: it is wide beside the rest, evenly filled, and has shape."""
    if len(cells) < _FEWEST_CELLS:
        return False
    is_wide = _variance(smoothed[cells], survey.weights[cells]) >= _WIDE * _variance(smoothed, survey.weights)
    coordinates, depth = survey.plain(cells[typical_cells(survey.weights[cells], TEST_CELLS)])
    # Depth may hide the first axis or be a part of it.
    views = coordinates - coordinates.mean(axis=0), residuals(coordinates, depth_design(depth))
    is_flat = (
        min(len(view) * np.sum(np.linalg.svd(view, full_matrices=False)[0][:, 0] ** 4) - 3 for view in views) < _FLAT
    )
    if is_wide == is_flat:
        return bool(is_wide)
    shape = measure_shape(coordinates, depth, n_iter=FEWEST_SURROGATES, seed=0, n_jobs=n_jobs)
    return shape.present or (is_wide and shape.pvalue <= ALPHA)


def _islands(points: np.ndarray) -> np.ndarray:
    """Join clusters that are each other's neighbours. Links one way are not enough: stray cells make those."""
    n_cells = len(points)
    index, _ = Points(points).nearest(int(np.clip(n_cells // _CELLS_PER_NEIGHBOR, 3, _NEIGHBORS)))
    graph = neighbor_matrix(index, n_cells)
    cluster = communities(sparse.csr_array(graph + graph.T), "leiden", 1.0, np.random.default_rng(0))
    links = np.zeros((cluster.max() + 1,) * 2)
    np.add.at(links, (cluster[:, None], cluster[index]), 1)
    flow = 2 * np.minimum(links, links.T) / np.minimum.outer(links.sum(axis=1), links.sum(axis=1))
    return component_labels(len(links), *np.nonzero(flow >= _LEAST_FLOW))[cluster]


def _variance(points: np.ndarray, weights: np.ndarray) -> float:
    return float(np.average(np.square(points - np.average(points, 0, weights)).sum(axis=1), weights=weights))


def _spacing(points: np.ndarray) -> float:
    """Return the usual distance to a cell's `_NEIGHBORS`-th neighbour, or to its farthest."""
    some = points[:: -(-len(points) // _EXTENT_CELLS)]
    return float(np.median(Points(points).query(some, min(_NEIGHBORS + 1, len(points)))[1][:, -1]))


def _extent(points: np.ndarray) -> float:
    return float(Points(points[:: -(-len(points) // _EXTENT_CELLS)]).condensed().max(initial=0))
