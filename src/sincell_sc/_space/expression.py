"""A matrix with its gene filter, whose gene subsets share the work already done."""

from __future__ import annotations

from collections.abc import Callable
from copy import copy
from typing import Any, ClassVar, TypeVar

import numpy as np

from .._matrix import Matrix, dense, summarize_columns, take_columns
from .products import product, scatter, transposed_product

Result = TypeVar("Result")


class Expression:
    """The input of every recipe: `matrix`, of which the columns `genes` are in use.

    Constant genes, and all but the first of identical genes, are not in use. The columns of an `embedding` all are.
    `batches` gives each cell's batch as a code from 0. The cells marked in `set_aside` are placed, but shape no fit.
    """

    _last: ClassVar[tuple[object, dict[str, tuple[object, Any]]]] = (None, {})

    def __init__(
        self,
        matrix: Matrix,
        *,
        embedding: bool = False,
        batches: np.ndarray | None = None,
        set_aside: np.ndarray | None = None,
    ) -> None:
        self.matrix = matrix
        self.embedding = embedding
        self.batches = batches
        self.set_aside = np.zeros(matrix.shape[0], bool) if set_aside is None else set_aside
        self.summary = summarize_columns(matrix)
        if embedding:
            self.genes = np.arange(matrix.shape[1])
        else:
            distinct = np.sort(np.unique(self.summary.digest, return_index=True)[1])
            self.genes = distinct[~self.summary.constant[distinct]]
        #: The genes that pass the filter; `with_genes` leaves them as they are.
        self.all_genes = self.genes
        self._shared: dict[str, tuple[object, Any]] = {}

    @property
    def n_cells(self) -> int:
        """Number of cells."""
        return self.matrix.shape[0]

    @property
    def n_genes(self) -> int:
        """Number of genes in use."""
        return len(self.genes)

    def with_genes(self, genes: np.ndarray) -> Expression:
        """Return the same cells with only the columns `genes`, some of `all_genes`, in use. Nothing is copied."""
        subset = copy(self)
        subset.genes = np.sort(genes)
        return subset

    def with_cells(self, cells: np.ndarray) -> Expression:
        """Return the given cells, with the gene filter run again."""
        batches = None if self.batches is None else self.batches[cells]
        return Expression(
            self.matrix[cells], embedding=self.embedding, batches=batches, set_aside=self.set_aside[cells]
        )

    def with_matrix(self, matrix: Matrix) -> Expression:
        """Return the same cells with other values, with the gene filter run again."""
        return Expression(matrix, embedding=self.embedding, batches=self.batches, set_aside=self.set_aside)

    def share_with_last(self) -> None:
        """Take over the work done on the last data that called this, if they had the same values.

        A user's calls follow one another on one matrix, and each would otherwise start with the same PCA.
        """
        identity = (self.embedding, self.n_cells, self.summary.digest.tobytes())
        last_identity, last_shared = Expression._last
        self._shared = last_shared if last_identity == identity else self._shared
        Expression._last = (identity, self._shared)

    def remember(self, name: str, settings: object, compute: Callable[[], Result]) -> Result:
        """Return `compute()`, not to be written to; or its last result under `name`, if the `settings` are the same."""
        known = self._shared.get(name)
        if known is None or known[0] != settings:
            known = self._shared[name] = settings, compute()
        return known[1]

    def gene_factors(self, scale: bool) -> np.ndarray:
        """Return what each gene in use is multiplied by: 1, or with `scale` 1 over its standard deviation."""
        deviation = np.sqrt(self.summary.variance[self.genes])
        return 1 / np.where(scale & (deviation > 0), deviation, 1)

    def block(self, cells: slice | np.ndarray, *, centre: bool = False, scale: bool = False) -> np.ndarray:
        """Return a dense copy of some cells on the genes in use; `scale` centres too."""
        values = dense(take_columns(self.matrix[cells], self.genes))
        if centre or scale:
            values -= self.summary.mean[self.genes]
        if scale:
            values *= self.gene_factors(scale)
        return values

    def gene_scatter(self) -> np.ndarray:
        """Return the centred cross-products of `all_genes`, computed once for all gene subsets."""
        return self.remember(
            "scatter", None, lambda: scatter(self.matrix, self.all_genes, self.summary.mean[self.all_genes])
        )

    def project(self, loadings: np.ndarray) -> np.ndarray:
        """Return the centred genes in use times `loadings`."""
        padded = np.zeros((self.matrix.shape[1], loadings.shape[1]))
        padded[self.genes] = loadings
        scores = product(self.matrix, padded)
        scores -= self.summary.mean @ padded
        return scores

    def back_project(self, scores: np.ndarray) -> np.ndarray:
        """Return the transpose of the centred genes in use times `scores`."""
        return transposed_product(self.matrix, scores - scores.mean(axis=0))[self.genes]
