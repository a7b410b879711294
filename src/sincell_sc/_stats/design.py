"""A design matrix reduced to a few weighted rows, on which a fit costs the same for any number of cells."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from .._compute.jit import kernel

#: A column is aliased if the earlier ones leave less than this share of its sum of squares.
ALIASED = 1e-10

_NODES = 10  # of the Gauss rule in one panel
_PANEL_WIDTH = 3.0  # in standard deviations
_LARGEST_RISE = 6.0  # of the linear predictor across a panel; the rule then errs by under 1e-8 a cell
_CANCELLED = 1e-11  # of a row's weight: what rounding leaves when all its cells are subtracted


def independent_columns(values: np.ndarray) -> np.ndarray:
    """Return which columns do not follow from a constant and the columns before them."""
    shifted = values - values[:1]  # leaves a constant column at exactly 0
    shifted = shifted - shifted.mean(axis=0)
    gram = shifted.T @ shifted
    floor = ALIASED * gram.diagonal()
    kept = np.zeros(len(gram), bool)
    for column in range(len(gram)):
        kept[column] = gram[column, column] > floor[column]
        if kept[column]:
            gram -= np.outer(gram[column], gram[column] / gram[column, column])
    return kept


def merge_rows(table: np.ndarray) -> np.ndarray:
    """Return a number for each row, the same for equal rows, counting up in order of appearance."""
    codes = np.zeros(len(table), np.int64)
    for column in table.T:
        codes = pd.factorize(codes * len(table) + pd.factorize(column)[0])[0]
    return codes


@dataclass(frozen=True)
class Spread:
    """A sparse cells x `size` matrix with equally many entries in each row."""

    slots: np.ndarray  # cells x entries, int32
    shares: np.ndarray
    size: int

    def gather(self, responses: sparse.csc_array, *, power: int = 1) -> np.ndarray:
        """Return (responses^power)' times the matrix, genes x `size`. Zeros stay 0, also for the power 0."""
        gathered = np.zeros((responses.shape[1], self.size))
        _gather(responses.indptr, responses.indices, responses.data, power, self.slots, self.shares, gathered)
        return gathered


@dataclass(frozen=True)
class Rows:
    """Weighted rows that stand for the cells in any sum of a smooth function of the linear predictor."""

    columns: np.ndarray  # coefficients x rows
    offset: np.ndarray
    weights: np.ndarray
    spread: Spread  # of each cell's weight over the rows
    span: np.ndarray  # the change of each column, and last of the offset, across a panel; 0 if the rows are exact

    def undetected(self, responses: sparse.csc_array) -> np.ndarray:
        """Return the weights that each gene's zeros give the rows."""
        weights = self.weights - self.spread.gather(responses, power=0)
        return np.where(np.abs(weights) > _CANCELLED * self.weights, weights, 0)

    def too_steep(self, coefficients: np.ndarray) -> np.ndarray:
        """Return which fits need `Design.exact` in place of these rows."""
        return ~(np.abs(coefficients @ self.span[:-1] + self.span[-1]) <= _LARGEST_RISE) & self.span.any()


class Design:
    """The cells x coefficients `matrix` of a regression, with its intercept, an `offset` and the cells' `weights`.

    Cells of weight 0 are left out. Build it once and use it for every block of genes.
    """

    def __init__(self, matrix: np.ndarray, offset: np.ndarray | None = None, weights: np.ndarray | None = None) -> None:
        self.matrix = np.ascontiguousarray(matrix, np.float64)
        self.offset = np.zeros(len(matrix)) if offset is None else np.asarray(offset, np.float64)
        self.weights = np.ones(len(matrix)) if weights is None else np.array(weights, np.float64)

    @cached_property
    def exact(self) -> Rows:
        """The distinct rows."""
        cells, table = self._table()
        codes = merge_rows(table)
        distinct = np.empty((codes.max() + 1, table.shape[1]))
        distinct[codes] = table
        first = np.zeros(len(self.matrix), np.int64)
        first[cells] = codes
        weights = np.bincount(codes, self.weights[cells])
        return _rows(distinct, weights, first, self.weights[:, None].copy(), np.zeros(table.shape[1]))

    @cached_property
    def rows(self) -> Rows:
        """The fewest rows: with one continuous variable, the Gauss rule of its values in each stratum and panel."""
        cells, table = self._table()
        axis = table[:, np.argmax([len(pd.unique(column[:2000])) for column in table.T])]
        if not np.ptp(axis):
            return self.exact
        position = (axis - axis.mean()) / axis.std()
        slope = position @ (table - table[0]) / len(table)
        slope[slope**2 <= (1 - 1e-13) * (table - table[0]).var(axis=0)] = 0  # keeps the axis and its linear images
        panels = np.floor(position / _PANEL_WIDTH)
        strata = merge_rows(np.column_stack([table[:, slope == 0], panels]))
        if 2 * _NODES * (strata.max() + 1) > len(pd.unique(strata + 1j * position)):
            return self.exact

        first = np.zeros(len(self.matrix), np.int64)
        shares = np.zeros((len(self.matrix), _NODES))
        tables = []
        weights = []
        n_rows = 0
        for members in np.split(np.argsort(strata, kind="stable"), np.cumsum(np.bincount(strata))[:-1]):
            nodes, basis = _gauss_rule(position[members], self.weights[cells[members]])
            first[cells[members]] = n_rows
            shares[cells[members], : len(nodes)] = basis
            tables.append(table[members[0]] + np.outer(nodes - position[members[0]], slope))
            weights.append(basis.sum(axis=0))
            n_rows += len(nodes)
        return _rows(np.concatenate(tables), np.concatenate(weights), first, shares, slope * _PANEL_WIDTH)

    def _table(self) -> tuple[np.ndarray, np.ndarray]:
        cells = np.flatnonzero(self.weights)
        return cells, np.vstack([self.matrix[cells].T, self.offset[cells]]).T


def _rows(table: np.ndarray, weights: np.ndarray, first: np.ndarray, shares: np.ndarray, span: np.ndarray) -> Rows:
    slots = np.minimum(first[:, None] + np.arange(shares.shape[1]), len(table) - 1).astype(np.int32)
    return Rows(table[:, :-1].T.copy(), table[:, -1].copy(), weights, Spread(slots, shares, len(table)), span)


def _gauss_rule(values: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the nodes, and each value's weight spread over them by Lagrange interpolation."""
    codes, distinct = pd.factorize(values)
    if len(distinct) <= _NODES:
        return distinct, np.eye(len(distinct))[codes] * weights[:, None]
    root = np.sqrt(np.bincount(codes, weights))
    low = distinct.min()
    width = np.ptp(distinct)
    polynomials = np.empty((_NODES + 1, len(distinct)))
    tridiagonal = np.zeros((_NODES + 1, _NODES + 1))
    polynomials[0] = root
    _orthonormalise(2 * (distinct - low) / width - 1, polynomials, tridiagonal)
    nodes, rotation = np.linalg.eigh(tridiagonal[:-1, :-1])
    basis = polynomials[:-1].T @ rotation
    shares = (basis * (root @ basis) / root[:, None]).take(codes, axis=0)
    return low + (nodes + 1) * (width / 2), np.multiply(shares, weights[:, None], out=shares)


@kernel
def _orthonormalise(x: np.ndarray, polynomials: np.ndarray, tridiagonal: np.ndarray) -> None:
    """Make each row x times the one before, orthonormal to all earlier ones (Lanczos).

    The factors fill the lower half of `tridiagonal`. The last row of both arrays, and its last column, are scratch.
    """
    for degree in range(_NODES):
        squares = 0.0
        for point in range(len(x)):
            squares += polynomials[degree, point] ** 2
        norm = tridiagonal[degree, degree - 1] = squares**0.5
        for point in range(len(x)):
            polynomials[degree, point] /= norm
            polynomials[degree + 1, point] = x[point] * polynomials[degree, point]
        for turn in range(2 * degree + 2):  # twice, against rounding
            earlier = degree - turn % (degree + 1)
            overlap = 0.0
            for point in range(len(x)):
                overlap += polynomials[degree + 1, point] * polynomials[earlier, point]
            for point in range(len(x)):
                polynomials[degree + 1, point] -= overlap * polynomials[earlier, point]
            tridiagonal[degree, degree] += overlap if earlier == degree else 0.0


@kernel
def _gather(
    indptr: np.ndarray,
    cells: np.ndarray,
    values: np.ndarray,
    power: int,
    slots: np.ndarray,
    shares: np.ndarray,
    gathered: np.ndarray,
) -> None:
    for gene in range(len(indptr) - 1):
        for entry in range(np.uint64(indptr[gene]), np.uint64(indptr[gene + 1])):  # unsigned: no test for wrap-around
            cell = np.uint32(cells[entry])
            value = values[entry]
            value = value if power == 1 else value * value if power == 2 else 1.0 * (value != 0)
            for place in range(slots.shape[1]):
                gathered[gene, np.uint32(slots[cell, place])] += value * shares[cell, place]
