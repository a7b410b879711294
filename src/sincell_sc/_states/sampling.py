"""The cells that a fit is made on. All others are placed by their neighbours among them."""

import numpy as np

from .._compute.jit import kernel
from .._matrix import digest_rows
from .._space import Expression, Points, pca
from .._space.mnn import neighbor_matrix
from .._space.representation import ROUGH
from .mixture import nearest_centre

#: Most cells in a fit. More add little to the shape of a tree, as long as rare states are among them.
FITTED_CELLS = 4000

_CANDIDATES = 100_000  # enough for hundreds of cells of a rare fate
_COMPONENTS = 24
_NEIGHBORS = 8
_REGIONS = 30  # few enough that each gets the cells of a small branch
_SHARED_VARIANCE = 0.05  # of the mean gene's, so that a gene that is seldom seen is not blown up
_TAIL = (3.5, 5.0)  # standard deviations at which its two stretches start
_ONE_SIDED = 6.0  # standard errors between the numbers of cells on the two sides


def shuffled_cells(data: Expression) -> np.ndarray:
    """Return the cells that are not set aside, in an order that looks random but depends on their values alone."""
    order = data.remember("shuffled", None, lambda: np.argsort(digest_rows(data.matrix), kind="stable"))
    usable = order[~data.set_aside[order]]
    return usable if len(usable) > 2 else order


def representative_cells(data: Expression) -> tuple[np.ndarray, np.ndarray]:
    """Return at most `FITTED_CELLS` of the `shuffled_cells`, and the number of cells that each stands for.

    Half are drawn at random. The others are spread evenly over the space of states, so that a rare fate has its share.
    """
    usable = shuffled_cells(data)
    if len(usable) <= FITTED_CELLS:
        return usable, np.ones(len(usable))
    cells = usable[:_CANDIDATES]
    if data.embedding:
        points = data.block(cells)
    elif len(cells) == len(usable):
        points = _components(data)[cells]
    else:
        candidates = Expression(data.matrix[cells])
        candidates = candidates.with_genes(np.intersect1d(data.genes, candidates.genes))
        points = _components(candidates)
    # Averaged cells differ by their state and not by their noise, which would make the shallowest look the rarest.
    neighbors, _ = Points(points[:FITTED_CELLS]).query(points, _NEIGHBORS)
    averaged = neighbor_matrix(neighbors, FITTED_CELLS) @ points[:FITTED_CELLS]
    region = nearest_centre(averaged, averaged[farthest_points(averaged[:FITTED_CELLS], _REGIONS, 0)])
    tail = _tails(points)
    region = np.where(tail < 0, region, _REGIONS + tail)

    sizes = np.bincount(region)
    at_random = sizes * (FITTED_CELLS / 2 / len(cells))
    left = np.sort(sizes - at_random)
    level = ((FITTED_CELLS / 2 - (np.cumsum(left) - left)) / np.arange(len(left), 0, -1)).max()
    quota = np.minimum(at_random + level, sizes).astype(np.int64)
    order = np.argsort(region, kind="stable")
    place = np.empty(len(cells), np.int64)
    place[order] = np.arange(len(cells)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    chosen = place < quota[region]
    weights = sizes[region[chosen]] / quota[region[chosen]] * len(usable) / len(cells)
    mixed = np.argsort(place[chosen] / quota[region[chosen]], kind="stable")  # so that any stretch is a fair sample
    return cells[chosen][mixed], weights[mixed]


def _components(data: Expression) -> np.ndarray:
    """Return components of genes with about equal noise, above which a rare state's small axis can stand out."""
    variance = data.summary.variance[data.genes]
    factors = 1 / np.sqrt(variance + _SHARED_VARIANCE * variance.mean())
    return pca(data, _COMPONENTS, scale=factors, tolerance=ROUGH).scores


def _tails(points: np.ndarray) -> np.ndarray:
    """Return a number for each stretch of a one-sided tail; -1 for other cells. Noise makes tails on both sides.

    Such a tail is a state too rare to have neighbours among a few thousand cells.
    """
    scores = (points - points.mean(axis=0)) / np.maximum(points.std(axis=0), 1e-30)
    excess = (np.sign(scores) * (np.abs(scores) > _TAIL[0])).sum(axis=0)
    scores *= np.sign(excess) * (np.abs(excess) > _ONE_SIDED * np.sqrt((np.abs(scores) > _TAIL[0]).sum(axis=0)))
    stretch = np.digitize(scores.max(axis=1), _TAIL) - 1
    return np.where(stretch < 0, -1, len(_TAIL) * scores.argmax(axis=1) + stretch)


def typical_cells(weights: np.ndarray, size: int) -> np.ndarray:
    """Return at most `size` of some `representative_cells`, in the proportions that their states have among all."""
    if not np.ptp(weights):
        return np.arange(min(size, len(weights)))
    turn = np.random.default_rng(0).random(len(weights)) / weights
    return np.sort(np.argsort(turn)[: min(size, int(weights.sum() / weights.max()))])


def farthest_points(points: np.ndarray, size: int, first: int) -> np.ndarray:
    """Return up to `size` points: the `first`, then again and again the one farthest from those before."""
    chosen = np.empty(size, np.int64)
    columns = np.ascontiguousarray(points.T, np.float32)
    return chosen[: _farthest(columns, first, np.full(len(points), np.inf, np.float32), columns[0].copy(), chosen)]


@kernel
def _farthest(columns: np.ndarray, newest: int, gap: np.ndarray, squared: np.ndarray, chosen: np.ndarray) -> int:
    for step in range(len(chosen)):
        chosen[step] = newest
        for point in range(len(gap)):
            squared[point] = 0
        for column in columns:
            own = column[newest]
            for point in range(len(gap)):
                squared[point] += (column[point] - own) * (column[point] - own)
        widest = np.float32(0)
        for point in range(len(gap)):
            gap[point] = min(gap[point], squared[point])
            if gap[point] > widest:
                widest = gap[point]
                newest = point
        if widest == 0:
            return step + 1
    return len(chosen)
