"""Fits of many genes: starting values, statuses and the fitted smoothers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

from .design import Block, Design, Observations, map_blocks
from .solver import LEAST_SMOOTHING, Cells, Counts, Scratch, fit_genes
from .trajectory import Frame

#: A gene must be seen in this many cells to be fitted.
MIN_CELLS = 6
STATUSES = ("ok", "zero on a lineage", "not converged", "too few cells", "no counts")
OK, ZERO_ON_A_LINEAGE, NOT_CONVERGED, TOO_FEW_CELLS, NO_COUNTS = range(len(STATUSES))


@dataclass(frozen=True)
class Fit:
    """The smoothers of some genes, with one row a gene in every array; NaN for a gene that was not fitted.

    The covariance of a smoother's coefficients is `root @ root.T`. Two smoothers covary through the columns of their
    roots after the first K, which stand for the covariates.
    """

    coefficients: np.ndarray  # genes x smoothers x knots: log means at offset 0 and average covariates
    root: np.ndarray  # genes x smoothers x knots x (knots + covariates)
    effects: np.ndarray  # genes x covariates
    mean_offset: np.ndarray
    theta: np.ndarray
    smoothing: np.ndarray
    edf: np.ndarray
    aic: np.ndarray
    status: np.ndarray

    @classmethod
    def empty(cls, n_genes: int, design: Design) -> Fit:
        """Return room for the fits."""
        n_smoothers = design.frame.present.size
        n_knots = len(design.frame.knots)
        n_covariates = len(design.covariates)
        shapes = [(n_smoothers, n_knots), (n_smoothers, n_knots, n_knots + n_covariates), (n_covariates,), *[()] * 5]
        arrays = [np.full((n_genes, *shape), np.nan) for shape in shapes] + [np.full(n_genes, NO_COUNTS, np.int8)]
        return cls(*arrays)

    def __getitem__(self, genes: np.ndarray | slice) -> Fit:
        return Fit(*(getattr(self, field.name)[genes] for field in fields(self)))

    def curve(self, frame: Frame, smoother: int, time: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the log mean at the mean offset, and its standard error; both stay level beyond the cells."""
        span = frame.span(*divmod(smoother, frame.extents.shape[1]))
        basis = frame.spline.basis(np.clip(time, *span))
        error = np.linalg.norm(basis @ self.root[:, smoother], axis=2)
        return self.coefficients[:, smoother] @ basis.T + self.mean_offset[:, None], error


@dataclass(frozen=True)
class Solution:
    """What the solver found, for the smoothers that have cells and in its own basis."""

    coefficients: np.ndarray
    root: np.ndarray
    theta: np.ndarray
    smoothing: np.ndarray
    edf: np.ndarray
    log_likelihood: np.ndarray
    n_sweeps: np.ndarray  # 0 if it did not converge


def fit_trends(data: Observations, designs: Sequence[Design], fold: np.ndarray, n_jobs: int | None = None) -> Fit:
    """Fit each gene on the design that its `fold` names."""
    fit = Fit.empty(len(fold), designs[0])
    for genes, part in map_blocks(fit_block, data, designs, fold, n_jobs=n_jobs, description="Fitting trends"):
        for field in fields(fit):
            getattr(fit, field.name)[genes] = getattr(part, field.name)
    return fit


def fit_block(design: Design, block: Block) -> Fit:
    """Fit the genes of a block that have enough counts."""
    fit = Fit.empty(len(block.counts), design)
    spline = design.frame.spline
    seen = (block.counts > 0) & (block.weights > 0)
    n_seen = np.count_nonzero(seen, axis=1)
    fit.status[n_seen > 0] = TOO_FEW_CELLS
    fit.mean_offset[:] = block.offsets.mean(axis=1)
    genes = np.flatnonzero(n_seen >= MIN_CELLS)
    if not len(genes):
        return fit
    block = block if len(genes) == len(seen) else block[genes]
    found = solve(design, block, spline.cubics @ spline.modes)
    n_knots = len(spline.knots)

    where = np.ix_(genes, np.fromiter(design.runs, np.int64))
    fit.coefficients[where] = found.coefficients[..., :n_knots] @ spline.modes.T
    fit.root[where] = spline.modes @ found.root[:, :, :n_knots]
    fit.effects[genes] = found.coefficients[:, 0, n_knots:]
    fit.theta[genes] = found.theta
    fit.smoothing[genes] = found.smoothing * np.ptp(spline.knots) ** 3
    fit.edf[genes] = found.edf
    fit.aic[genes] = 2 * (found.edf - found.log_likelihood)
    everywhere = np.all([seen[:, cells].any(axis=1) for cells in design.runs.values()], axis=0)[genes]
    fit.status[genes] = np.where(found.n_sweeps == 0, NOT_CONVERGED, np.where(everywhere, OK, ZERO_ON_A_LINEAGE))
    return fit


def solve(design: Design, block: Block, cubics: np.ndarray) -> Solution:
    """Fit genes that have counts. `cubics` is the basis: a constant, perhaps a line, and then penalised curves."""
    n_genes, n_cells = block.counts.shape
    n_smoothers = len(design.runs)
    n_knots = cubics.shape[2]
    n_covariates = len(design.covariates)
    width = n_knots + n_covariates
    totals, shifts, state = _start(design, block)
    coefficients = np.zeros((n_genes, n_smoothers, width))
    root = np.zeros((n_genes, n_smoothers, width, width))
    coefficients[..., 0] = shifts

    # A vague prior keeps the line of a smoother with few counts or none finite. With many counts it has no effect.
    ridge = np.full(coefficients.shape, 1e-3)
    ridge[..., :n_knots] = LEAST_SMOOTHING
    ridge[..., : min(2, n_knots)] = 1e-4 + 0.2 / (1 + totals[..., None]) ** 2
    pieces, position = design.pieces
    reach = np.abs(design.covariates).max(axis=1)
    observed = Counts(block.counts, block.weights, block.offsets)
    cells = Cells(position, design.covariates, pieces, cubics, reach)
    scratch = Scratch.zeros(n_cells, n_smoothers, n_knots, n_covariates)
    fit_genes(observed, cells, ridge, coefficients, root, state, scratch)

    level, _, dispersion, rho, log_likelihood, n_sweeps = state.T
    coefficients[..., 0] += level[:, None]
    ridge[..., 2:n_knots] += np.exp(rho)[:, None, None]
    free = 1 - ridge * np.einsum("gmij,gmij->gmi", root, root)
    edf = free[..., :n_knots].sum(axis=(1, 2)) + free[:, 0, n_knots:].sum(axis=1)
    return Solution(coefficients, root, 1 / dispersion, np.exp(rho), edf, log_likelihood, n_sweeps)


def _start(design: Design, block: Block) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each smoother's total count and log rate over the gene's, and the solver's state by moments."""
    starts = [cells.start for cells in design.runs.values()]
    centre = block.offsets.mean(axis=1)
    depth = np.exp(block.offsets - centre[:, None])
    weighted = block.counts if (block.weights == 1).all() else block.counts * block.weights
    totals = np.add.reduceat(weighted, starts, axis=1)
    exposure = np.add.reduceat(block.weights * depth, starts, axis=1)
    total = totals.sum(axis=1)
    rate = total / exposure.sum(axis=1)
    squares = rate**2 * np.vecdot(block.weights * depth, depth)
    excess = np.vecdot(weighted, block.counts) - 2 * rate * np.vecdot(weighted, depth) + squares - total
    state = np.zeros((len(total), 6))
    state[:, 0] = np.log(rate) - centre
    state[:, 1] = total / block.weights.sum(axis=1)
    state[:, 2] = np.clip(excess / squares, 0, 5)
    return totals, np.log((totals + 0.5) / (exposure * rate[:, None] + 0.5)), state
