"""The gene correlation network, computed tile by tile."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import combinations_with_replacement

import numpy as np

from .._compute.runner import run
from .._matrix import Matrix, blocks
from .._space import Expression

#: Most edges in a network.
MAX_EDGES = 10_000_000

_TILE = 2048

Tile = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Network:
    """Each edge once, with its signed correlation and its weight, and each gene's connectivity."""

    first: np.ndarray
    second: np.ndarray
    correlation: np.ndarray
    weight: np.ndarray
    connectivity: np.ndarray


def gene_network(matrix: Matrix, threshold: float, power: float | None, n_jobs: int | None) -> Network:
    """Join genes whose |r| is above `threshold` or, for a soft network, whose |r| ** `power` is.

    Connectivity is the degree or, in a soft network, the sum of |r| ** `power` over all genes that have an edge.
    """
    data, n_genes = Expression(matrix, embedding=True), matrix.shape[1]  # identical genes count as well
    if n_genes <= _TILE:
        data.gene_scatter()  # ahead of the one tile, so that all workers take part
    tiles = _tiles(np.flatnonzero(~data.summary.constant))
    task = partial(_edges, data, threshold ** (1 / (power or 1)))
    parts = [(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))]
    n_edges = 0
    for part in run(task, tiles, n_jobs=n_jobs, description="Correlating genes"):
        parts.append(part)
        n_edges += len(part[0])
        if n_edges > MAX_EDGES:
            raise ValueError(
                f"threshold={threshold:g} gives more than {MAX_EDGES:,} edges. Raise it, or choose fewer genes with "
                "`mask_var`."
            )
    first, second, correlation = map(np.concatenate, zip(*parts, strict=True))
    degree = np.bincount(np.append(first, second), minlength=n_genes).astype(np.float64)
    if power is None:
        return Network(first, second, correlation, np.ones(n_edges), degree)

    connectivity = np.zeros(n_genes)
    tiles = _tiles(np.flatnonzero(degree))
    sums = run(partial(_weight_sums, data, power), tiles, n_jobs=n_jobs, description="Summing weights")
    for (rows, columns), (row_sums, column_sums) in zip(tiles, sums, strict=True):
        connectivity[rows] += row_sums
        connectivity[columns] += column_sums
    return Network(first, second, correlation, np.abs(correlation) ** power, connectivity)


def _tiles(genes: np.ndarray) -> list[Tile]:
    return list(combinations_with_replacement([genes[part] for part in blocks(len(genes), 1, _TILE)], 2))


def _correlations(data: Expression, tile: Tile) -> np.ndarray:
    """Return a tile's correlations, with 0 for a pair that is not above the diagonal."""

    def standardized(genes: np.ndarray) -> Iterator[np.ndarray]:
        return (data.with_genes(genes).block(cells, scale=True) for cells in blocks(data.n_cells, _TILE))

    rows, columns = tile
    products = np.zeros((len(rows), len(columns)))
    if data.n_genes <= _TILE:
        factors = data.gene_factors(True)[rows]
        products = np.triu(data.gene_scatter()[np.ix_(rows, rows)] * np.outer(factors, factors), 1)
    elif rows[0] == columns[0]:
        for block in standardized(rows):
            products += block.T @ block
        products = np.triu(products, 1)
    else:
        for left, right in zip(standardized(rows), standardized(columns), strict=True):
            products += left.T @ right
    products /= data.n_cells - 1
    return np.clip(products, -1, 1, out=products)


def _edges(data: Expression, least: float, tile: Tile) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    correlations = _correlations(data, tile)
    first, second = np.nonzero(np.abs(correlations) > least)
    return tile[0][first], tile[1][second], correlations[first, second]


def _weight_sums(data: Expression, power: float, tile: Tile) -> tuple[np.ndarray, np.ndarray]:
    weights = np.abs(_correlations(data, tile)) ** power
    return weights.sum(axis=1), weights.sum(axis=0)
