"""Batch correction by anchors in a canonical correlation space (Stuart et al. 2019)."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._compute.runner import in_threads, run
from .._matrix import BLOCK_ENTRIES, Matrix, blocks, dense, summarize_columns, take_columns
from .._space import Points
from .._space.eigen import leading_eigenpairs
from .._space.mnn import Merged, merge_order, neighbor_matrix
from .mixing import count_shared

#: Fewest cells in a batch, whose genes are standardised within it.
MIN_BATCH_CELLS = 10

_MAX_GENES = 4000
_MAX_Z = 10
_N_SCORING, _N_WEIGHTING = 30, 100  # neighbours that score an anchor, and anchor cells that move a cell


class Anchors(NamedTuple):
    """Pairs of a reference cell and a cell of the batch, with scores from 0 to 1."""

    first: np.ndarray
    second: np.ndarray
    score: np.ndarray


@dataclass(frozen=True)
class Standardized:
    """A batch whose genes, and then cells, are standardised a block at a time."""

    matrix: Matrix
    mean: np.ndarray
    factor: np.ndarray

    @classmethod
    def of(cls, matrix: Matrix) -> Standardized:
        """Measure the genes of one batch."""
        summary = summarize_columns(matrix)
        factor = ~summary.constant / np.sqrt(np.maximum(summary.variance, 1e-60))
        return cls(matrix, summary.mean, factor)

    def block(self, cells: slice) -> np.ndarray:
        """Return some cells in single precision, which halves the time of the products."""
        values = np.empty((cells.stop - cells.start, len(self.mean)), np.float32)
        np.subtract(dense(self.matrix[cells]), self.mean, out=values)
        values *= self.factor.astype(np.float32)
        np.minimum(values, _MAX_Z, out=values)
        values -= values.mean(axis=1, keepdims=True)
        return _unit_rows(values)

    def scatter(self) -> np.ndarray:
        """Return the cross-products of the genes."""
        total = np.zeros((len(self.mean),) * 2, np.float32)
        for part in run(self._scatter, _even_blocks(*self.matrix.shape), description="Correlating genes"):
            total += part
        return total

    def project(self, loadings: np.ndarray) -> np.ndarray:
        """Return the cells times `loadings`."""
        return np.concatenate(
            in_threads(lambda cells: self.block(cells) @ loadings, blocks(self.matrix.shape[0], len(self.mean), 2**18))
        )

    def _scatter(self, cells: slice) -> np.ndarray:
        values = self.block(cells)
        return values.T @ values


def merge_by_anchors(coordinates: np.ndarray, matrix: Matrix, batch_codes: np.ndarray, k: int = 5) -> Merged:
    """Move each batch in turn onto those merged before, by the anchors that the genes of `matrix` give.

    The correction is linear, so moving the coordinates equals projecting corrected genes.
    """
    if matrix.shape[1] > _MAX_GENES:
        matrix = take_columns(matrix, np.sort(np.argsort(-summarize_columns(matrix).variance)[:_MAX_GENES]))
    corrected = coordinates.copy()
    paired = np.zeros(len(coordinates), bool)
    members = merge_order(coordinates, batch_codes)
    batches = [Standardized.of(matrix[cells]) for cells in members]
    pooled = batches[0].scatter()
    for place, cells in enumerate(members[1:], 1):
        merged = np.concatenate(members[:place])
        scatter = batches[place].scatter()
        n_dims = min(coordinates.shape[1], len(cells) - 1, max(matrix.shape[1] - 1, 1))
        anchors = find_anchors(*canonical_vectors(batches[:place], batches[place], pooled, scatter, n_dims), k)
        corrected[cells] += _anchor_shifts(corrected[merged], corrected[cells], anchors)
        paired[merged[anchors.first]] = paired[cells[anchors.second]] = True
        pooled += scatter
    return Merged(corrected, paired)


def canonical_vectors(
    reference: list[Standardized], batch: Standardized, pooled: np.ndarray, scatter: np.ndarray, n_dims: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the leading singular vectors of A B', a row of length 1 a cell, from `pooled` = A'A and `scatter` = B'B.

    With B'B = L L' and y an eigenvector of L' A'A L, the left vector is A L y and the right one B A'A L y. So no
    matrix of cells x cells is formed.
    """
    lifted = scatter.astype(np.float64)
    lifted[np.diag_indices_from(lifted)] += 1e-6 * np.trace(lifted) + 1e-30  # above the rounding of single precision
    root = np.linalg.cholesky(lifted).astype(np.float32)
    _, vectors = leading_eigenpairs((root.T @ pooled @ root).astype(np.float64), n_dims, 1e-6)
    left = root @ vectors.astype(np.float32)
    return _project(reference, left), _project([batch], pooled @ left)


def find_anchors(reference: np.ndarray, batch: np.ndarray, k: int) -> Anchors:
    """Return the mutual neighbours, scored by the cells that their neighbourhoods in both batches share."""
    spaces = Points(reference), Points(batch)
    forward, backward = (  # one search across the batches serves both the pairs and their scores
        space.query(points, min(max(k, _N_SCORING), space.n_cells))[0]
        for space, points in zip(spaces, (batch, reference), strict=True)
    )
    mutual = neighbor_matrix(forward[:, :k], len(reference)).T.multiply(neighbor_matrix(backward[:, :k], len(batch)))
    first, second = mutual.nonzero()
    shared = np.zeros(len(first))
    for space, own_ends, across, other_ends in zip(
        spaces, (first, second), (forward, backward), (second, first), strict=True
    ):
        cells, row = np.unique(own_ends, return_inverse=True)
        within = space.query(space.coordinates[cells], min(_N_SCORING, space.n_cells))[0]
        for part in blocks(len(row), _N_SCORING, 2**16):
            shared[part] += count_shared(within[row[part]], across[other_ends[part], :_N_SCORING])
    low, high = np.quantile(shared, [0.01, 0.9])
    return Anchors(first, second, np.clip((shared - low) / (high - low), 0, 1) if high > low else np.ones(len(first)))


def _anchor_shifts(reference: np.ndarray, batch: np.ndarray, anchors: Anchors) -> np.ndarray:
    """Return for each cell of `batch` the mean difference across the anchors near it.

    Anchors chosen by their end in the batch, as in Seurat, draw its cells to the middle of their type, the more so
    the more cells there are. Those chosen by their other end push outwards, so both count alike.
    """
    inwards = _to_partners(batch, anchors.second, reference[anchors.first], anchors.score, batch)
    return (inwards - _to_partners(reference, anchors.first, batch[anchors.second], anchors.score, batch + inwards)) / 2


def _to_partners(
    own: np.ndarray, ends: np.ndarray, partners: np.ndarray, score: np.ndarray, places: np.ndarray
) -> np.ndarray:
    """Return the weighted mean step from `own[ends]` to `partners`, over the anchor cells nearest to each place."""
    order = np.argsort(ends, kind="stable")
    cells, starts, row = np.unique(ends[order], return_index=True, return_inverse=True)
    turn = np.arange(len(row)) - starts[row]  # among the anchors of one cell
    scores = np.zeros((turn.max() + 1, len(cells)))
    differences = np.zeros((*scores.shape, own.shape[1]))
    scores[turn, row] = np.maximum(score[order], 1e-6)  # so that a cell among poor anchors still moves
    differences[turn, row] = (partners - own[ends])[order]

    index, distance = Points(own[cells]).query(places, min(_N_WEIGHTING, len(cells)))
    nearness = np.maximum(1 - distance / np.maximum(distance[:, -1:], np.finfo(float).tiny), 1e-6)
    shifts = np.zeros_like(places)
    total = np.zeros((len(places), 1))
    for each, difference in zip(scores, differences, strict=True):
        weights = -np.expm1(each[index] * nearness / -4)
        shifts += neighbor_matrix(index, len(cells), weights) @ difference
        total += weights.sum(axis=1, keepdims=True)
    return shifts / total


def _even_blocks(n_cells: int, n_genes: int) -> list[slice]:
    """Return an even number of equal blocks, so that two workers end together."""
    n_blocks = 2 * -(-n_cells * n_genes // (2 * BLOCK_ENTRIES))
    return blocks(n_cells, 1, -(-n_cells // n_blocks))


def _project(batches: list[Standardized], loadings: np.ndarray) -> np.ndarray:
    vectors = np.concatenate([batch.project(loadings) for batch in batches], dtype=np.float64)
    return _unit_rows(_unit_rows(vectors.T).T)


def _unit_rows(values: np.ndarray) -> np.ndarray:
    """Scale each row to length 1, in place; a row of zeros stays."""
    lengths = np.sqrt(np.einsum("ij,ij->i", values, values))
    values /= np.where(lengths > 0, lengths, 1)[:, None]
    return values
