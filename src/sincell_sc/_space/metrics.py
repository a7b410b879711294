"""Distances between cells across all genes in use, computed a block at a time."""

from typing import Literal, get_args

import numpy as np

from .._compute.jit import kernel
from .._compute.runner import in_threads
from .._matrix import blocks
from .._stats.ranks import centred_ranks
from .expression import Expression
from .neighbors import empty_lists, search_rows
from .space import Space

Metric = Literal["euclidean", "l1", "cosine", "pearson", "spearman", "mi"]
METRICS = get_args(Metric)

_KEPT_ENTRIES = 2**24  # features or distances up to this size (128 MB) are computed once
_MI_EDGES = (0, 1, 2)
# Distances are rounded to this share of their scale. Mathematically equal ones then tie and duplicate cells lie at
# exactly 0, whatever order BLAS summed in.
_RESOLUTION = 2.0**-38


class GeneSpace(Space):
    """One of `METRICS` between the cells of `data`, with genes standardised first if `scale`.

    `undefined` lists the cells that have no direction (all zero for cosine, constant for a correlation). They lie
    at distance 1 from all others.
    """

    def __init__(self, data: Expression, metric: str, *, scale: bool = False) -> None:
        self.data = data
        self.metric = metric
        self.scale = scale
        self.n_cells = data.n_cells
        self._every = np.arange(self.n_cells)
        self._kept_distances: np.ndarray | None = None
        self._kept_features = self._features(self._every) if self.n_cells * data.n_genes <= _KEPT_ENTRIES else None
        self.undefined = np.empty(0, np.int64)
        if metric in {"cosine", "pearson", "spearman"}:
            parts = blocks(self.n_cells, data.n_genes)
            self.undefined = np.flatnonzero(np.concatenate([~self._read(part).any(axis=1) for part in parts]))
        spread = np.sqrt(data.summary.variance[data.genes]) * data.gene_factors(scale)
        typical = {"euclidean": spread @ spread, "l1": spread.sum()}.get(metric, 1.0)
        self._step = _RESOLUTION * 2.0 ** np.ceil(np.log2(typical or 1.0))

    def between(self, cells: np.ndarray, others: np.ndarray) -> np.ndarray:
        """Return the distances of `cells` (rows) to `others` (columns)."""
        if self.n_cells**2 <= _KEPT_ENTRIES:
            return self.matrix()[np.ix_(cells, others)]
        return self._compute(cells, others)

    def matrix(self) -> np.ndarray:
        """Return all n x n distances, not to be written to. Call `check_pairwise` first."""
        if self.n_cells**2 > _KEPT_ENTRIES:
            return super().matrix()
        if self._kept_distances is None:
            features = self._kept_features
            whole = self._compute(self._every, self._every) if features is None else self._compare(features, features)
            np.fill_diagonal(whole, 0)
            self._kept_distances = whole
        return self._kept_distances

    def _search(self, cells: np.ndarray, groups: np.ndarray, index: np.ndarray, distance: np.ndarray) -> None:
        if self.n_cells**2 <= _KEPT_ENTRIES:
            search_rows(self.matrix(), cells, groups, groups[cells], empty_lists(1, index.shape[1]), index, distance)
            return

        def search(part: slice) -> None:
            rows = self._compute(cells[part], self._every)
            best = empty_lists(1, index.shape[1])
            search_rows(rows, np.arange(len(rows)), groups, groups[cells[part]], best, index[part], distance[part])

        in_threads(search, blocks(len(cells), self.n_cells, _KEPT_ENTRIES), description="Neighbours")

    def _compute(self, cells: np.ndarray, others: np.ndarray) -> np.ndarray:
        distances = np.empty((len(cells), len(others)))
        for rows in blocks(len(cells), self.data.n_genes):
            features = self._read(cells[rows])
            for columns in blocks(len(others), self.data.n_genes):
                distances[rows, columns] = self._compare(features, self._read(others[columns]))
        for cell in np.intersect1d(self.undefined, cells):
            distances[np.ix_(cells == cell, others == cell)] = 0
        return distances

    def _read(self, cells: slice | np.ndarray) -> np.ndarray:
        return self._features(cells) if self._kept_features is None else self._kept_features[cells]

    def _features(self, cells: slice | np.ndarray) -> np.ndarray:
        values = self.data.block(cells, centre=self.metric == "euclidean", scale=self.scale)
        if self.metric in {"euclidean", "l1"}:
            return values
        if self.metric == "mi":
            padded = np.pad(values, ((0, 0), (0, -values.shape[1] % 64)))
            return np.packbits(padded[:, None, :] > np.array(_MI_EDGES)[:, None], axis=2).view(np.uint64)
        if self.metric == "spearman":
            values = centred_ranks(values)
        elif self.metric == "pearson":
            values -= values[:, :1].copy()  # makes a constant cell exactly 0
            values -= values.mean(axis=1, keepdims=True)
        norms = np.sqrt(np.einsum("ij,ij->i", values, values))
        values /= np.where(norms > 0, norms, 1)[:, None]
        return values

    def _compare(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        if self.metric in {"l1", "mi"}:
            distances = np.empty((len(first), len(second)))
            if self.metric == "l1":
                _manhattan(first, second, first is second, self._step, distances)
            else:
                counts = np.arange(self.data.n_genes + 1)
                _information_distance(first, second, counts * np.log(np.maximum(counts, 1)), self._step, distances)
            return distances
        products = first @ second.T
        if self.metric == "euclidean":
            norms = np.einsum("ij,ij->i", first, first), np.einsum("ij,ij->i", second, second)
            _from_products(products, *norms, 2.0, self._step)
            return np.sqrt(products, out=products)
        _from_products(products, np.full(len(first), 0.5), np.full(len(second), 0.5), 1.0, self._step)
        return products


@kernel
def _from_products(products: np.ndarray, first: np.ndarray, second: np.ndarray, factor: float, step: float) -> None:
    """Replace each product by `first[i] + second[j] - factor * product`, rounded to `step`."""
    for i in range(len(first)):
        for j in range(len(second)):
            total = first[i] + second[j]
            value = total - factor * products[i, j]
            products[i, j] = np.rint(value * (1 / step)) * step if value > 1e-13 * total else 0.0


@kernel(fastmath={"reassoc"})
def _manhattan(first: np.ndarray, second: np.ndarray, same: bool, step: float, out: np.ndarray) -> None:
    last = len(first) - 1
    for tile in range(0, len(second), 32):  # 32 cells stay in the cache while four at a time pass by
        for i in range(tile if same else 0, len(first), 4):
            rows = (i, min(i + 1, last), min(i + 2, last), min(i + 3, last))
            a = first[rows[0]]
            b = first[rows[1]]
            c = first[rows[2]]
            d = first[rows[3]]
            for j in range(tile, min(tile + 32, len(second))):
                other = second[j]
                to_a = to_b = to_c = to_d = 0.0
                for gene in range(len(other)):
                    to_a += abs(a[gene] - other[gene])
                    to_b += abs(b[gene] - other[gene])
                    to_c += abs(c[gene] - other[gene])
                    to_d += abs(d[gene] - other[gene])
                totals = (to_a, to_b, to_c, to_d)
                for lane in range(4):
                    out[rows[lane], j] = np.rint(totals[lane] / step) * step
                    if same:
                        out[j, rows[lane]] = out[rows[lane], j]


@kernel(allocates=True)
def _information_distance(
    first: np.ndarray, second: np.ndarray, n_log_n: np.ndarray, step: float, out: np.ndarray
) -> None:
    """Fill `out` with 1 - I / H, from bit sets that mark the genes above each of the three bin edges."""
    n_genes = len(n_log_n) - 1
    above = np.zeros((5, 5), np.int64)  # [a, b]: genes in bin a or higher in one cell and b or higher in the other
    above[0, 0] = n_genes
    second_above = np.empty((len(second), 3), np.int64)
    for j in range(len(second)):
        for b in range(3):
            second_above[j, b] = _count_shared(second, j, b, second, j, b)
    for i in range(len(first)):
        for a in range(3):
            above[a + 1, 0] = _count_shared(first, i, a, first, i, a)
        for j in range(len(second)):
            for b in range(3):
                above[0, b + 1] = second_above[j, b]
                for a in range(3):
                    above[a + 1, b + 1] = _count_shared(first, i, a, second, j, b)
            joint = n_log_n[n_genes]
            margins = 2 * n_log_n[n_genes]
            for a in range(4):
                margins -= n_log_n[above[a, 0] - above[a + 1, 0]] + n_log_n[above[0, a] - above[0, a + 1]]
                for b in range(4):
                    joint -= n_log_n[above[a, b] - above[a + 1, b] - above[a, b + 1] + above[a + 1, b + 1]]
            out[i, j] = abs(np.rint((2 - margins / joint) / step)) * step if joint > 0 else 0.0


@kernel(inner=True, inline="always")
def _count_shared(first: np.ndarray, i: int, a: int, second: np.ndarray, j: int, b: int) -> int:
    total = 0
    for word in range(first.shape[2]):  # LLVM turns this sequence into one population count
        bits = first[i, a, word] & second[j, b, word]
        bits -= (bits >> np.uint64(1)) & np.uint64(0x5555555555555555)
        bits = (bits & np.uint64(0x3333333333333333)) + ((bits >> np.uint64(2)) & np.uint64(0x3333333333333333))
        bits = (bits + (bits >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
        total += int(np.int64((bits * np.uint64(0x0101010101010101)) >> np.uint64(56)))
    return total
