"""Likelihood ratios of generalised linear models: of the counts on the group, and of the group on a gene."""

from __future__ import annotations

from functools import partial

import numpy as np
from scipy import sparse

from .._matrix import blocks
from .._stats import glm
from .._stats.columns import Columns, side_by_side, stack
from .._stats.design import Design, Rows
from .._stats.genes import map_genes
from .comparison import Comparison, Options
from .tails import chi2_test


def likelihood_ratio(null: glm.Fit, full: glm.Fit, coefficient: int = -1) -> Columns:
    """Return the test of one added coefficient."""
    test = chi2_test(2 * (full.loglik - null.loglik), 1, full.coefficients[:, coefficient])
    return test | {"converged": null.converged & full.converged}


def count_model(family: str, counts: sparse.csr_array, comparison: Comparison, options: Options) -> Columns:
    """Test the group in a Poisson or negative binomial model whose offset is the log of a cell's total."""
    totals = options.totals(counts)[comparison.cells]
    offset = np.log(np.maximum(totals, 1))
    weights = totals > 0
    null, *full = (Design(comparison.design(groups), offset, weights) for groups in (None, *comparison.contrasts))
    return map_genes(
        partial(_count_block, family, null, full), counts, comparison.cells, passes=len(full), n_jobs=options.n_jobs
    )


def _count_block(family: str, null_design: Design, designs: list[Design], block: sparse.csc_array) -> Columns:
    null = glm.fit(null_design, block, family)
    start = np.column_stack([null.coefficients, np.zeros(block.shape[1])])
    fits = [glm.fit(design, block, family, start=start) for design in designs]
    extras = [
        {"coef": fit.coefficients[:, -1]} | ({"theta": fit.theta} if family == "negbinom" else {}) for fit in fits
    ]
    return side_by_side([likelihood_ratio(null, fit) | extra for fit, extra in zip(fits, extras, strict=True)])


def logistic_ratio(values: sparse.csr_array, comparison: Comparison, options: Options) -> Columns:
    """Test whether a gene, added to the covariates, tells the group's cells from the others."""
    design = Design(comparison.design())
    members = sparse.csc_array(comparison.codes[:, None] == comparison.targets, dtype=np.float64)
    task = partial(_logistic_block, design, members, glm.fit(design, members, "logistic"))
    return map_genes(task, values, comparison.cells, passes=4 * len(comparison.targets), n_jobs=options.n_jobs)


def _logistic_block(design: Design, members: sparse.csc_array, null: glm.Fit, block: sparse.csc_array) -> Columns:
    design_totals = members.T @ design.matrix
    gene_totals = (block.T @ members).toarray()
    results: list[list[Columns]] = [[] for _ in design_totals]
    for part in blocks(block.shape[1], design.matrix.size):
        own = _OwnRows(design, block[:, part])
        for target, totals in enumerate(design_totals):
            n_genes = part.stop - part.start
            both = np.column_stack([np.tile(totals, (n_genes, 1)), gene_totals[part, target]])
            start = np.tile(np.append(null.coefficients[target], 0), (n_genes, 1))
            fit = glm.fit_accurately(design, partial(own.fit, both, start))
            alone = glm.Fit(*(field[target] for field in vars(null).values()))
            results[target].append(likelihood_ratio(alone, fit))
    return side_by_side([stack(parts, 0) for parts in results])


class _OwnRows:
    """Each gene's design: the shared rows for its zeros, then one row for each cell that detects it."""

    def __init__(self, design: Design, block: sparse.csc_array) -> None:
        self.design = design
        self.block = block
        self.usual = self._build(design.rows, block)

    def fit(self, totals: np.ndarray, start: np.ndarray, rows: Rows, genes: np.ndarray | slice) -> glm.Fit:
        built = self.usual if isinstance(genes, slice) else self._build(rows, self.block[:, genes])
        return glm.fit_own_rows(*built, totals[genes], start[genes])

    def _build(self, rows: Rows, block: sparse.csc_array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        (n_columns, n_rows) = rows.columns.shape
        n_detected = np.diff(block.indptr).astype(np.int64)
        columns = np.zeros((block.shape[1], n_columns + 1, n_rows + n_detected.max()))
        weights = np.ones(columns[:, 0].shape)
        columns[:, :-1, :n_rows] = rows.columns
        weights[:, :n_rows] = rows.undetected(block)
        filled = np.arange(n_detected.max()) < n_detected[:, None]
        for index, column in enumerate(self.design.matrix.T):
            columns[:, index, n_rows:][filled] = column[block.indices]
        columns[:, -1, n_rows:][filled] = block.data
        return columns, weights, n_rows + n_detected
