"""Trends of scores, which may be negative: the same splines, fitted by penalised least squares."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from .design import Design
from .fit import OK, Fit

_SMOOTHINGS = np.geomspace(1e-6, 1e5, 56)  # from a free spline to a straight line, as a multiple of sqrt(cells)
_RIDGE = 1e-8  # keeps the line of a smoother with a single time finite
_PRIOR_CELLS = 10  # with the pooled variance, since the residuals of a few cells may all be small


def smooth_scores(values: np.ndarray, design: Design) -> tuple[Fit, np.ndarray]:
    """Fit each column of cells x scores, and return the share of its variance that the trends explain too.

    REML chooses the smoothness. The covariance is a sandwich, as a score is often noisier where it is high.
    """
    spline = design.frame.spline
    n_knots = len(spline.knots)
    basis = spline.basis(design.time) @ spline.modes
    curves = sparse.block_diag([basis[cells] for cells in design.runs.values()], format="csr")
    matrix = sparse.csr_array(sparse.hstack([curves, sparse.csr_array(design.covariates.T)]))
    n_cells, n_terms = matrix.shape
    n_splined = curves.shape[1]
    bends = (np.arange(n_terms) % n_knots >= 2) & (np.arange(n_terms) < n_splined)
    centre = values[design.cells].mean(axis=0)
    centred = values[design.cells] - centre

    gram = (matrix.T @ matrix).toarray() + _RIDGE * np.eye(n_terms)
    products = matrix.T @ centred
    smoothings = _SMOOTHINGS * np.sqrt(n_cells)
    totals = np.square(centred).sum(axis=0)
    choice = np.argmin([_reml(gram, each * bends, products, totals, n_cells) for each in smoothings], axis=0)

    fit = Fit.empty(values.shape[1], design)
    explained = np.zeros(values.shape[1])
    present = list(design.runs)
    for score, smoothing in enumerate(smoothings[choice]):
        inverse = np.linalg.inv(gram + np.diag(smoothing * bends))
        found = inverse @ products[:, score]
        edf = np.vdot(inverse, gram)
        squares = (centred[:, score] - matrix @ found) ** 2
        variance = squares.sum() / max(n_cells - edf, 1)
        for cells in design.runs.values():
            own = squares[cells] * n_cells / max(n_cells - edf, 1)
            squares[cells] = (len(own) * own + _PRIOR_CELLS * variance) / (len(own) + _PRIOR_CELLS)
        scatter = (matrix.T @ (matrix * squares[:, None])).toarray() + np.diag(variance * smoothing * bends)
        covariance = inverse @ scatter @ inverse

        fit.coefficients[score, present] = found[:n_splined].reshape(-1, n_knots) @ spline.modes.T
        fit.root[score, present] = 0
        for start, smoother in zip(range(0, n_splined, n_knots), present, strict=True):
            spread, axes = np.linalg.eigh(covariance[start : start + n_knots, start : start + n_knots])
            fit.root[score, smoother, :, :n_knots] = spline.modes @ axes * np.sqrt(np.maximum(spread, 0))
        fit.effects[score] = found[n_splined:]
        fit.smoothing[score] = smoothing * np.ptp(spline.knots) ** 3
        fit.edf[score] = edf
        if adjusted := np.var(centred[:, score] - found[n_splined:] @ design.covariates, ddof=1):
            explained[score] = max(1 - variance / adjusted, 0)
    fit.mean_offset[:] = centre
    fit.status[:] = OK
    return fit, explained


def _reml(gram: np.ndarray, penalty: np.ndarray, products: np.ndarray, totals: np.ndarray, n_cells: int) -> np.ndarray:
    """Return minus twice each score's restricted log likelihood, up to a constant."""
    information = gram + np.diag(penalty)
    left = totals - (products * np.linalg.solve(information, products)).sum(axis=0)
    df = max(n_cells - np.count_nonzero(penalty == 0), 1)
    size = np.linalg.slogdet(information)[1] - np.log(penalty[penalty > 0]).sum()
    return np.asarray(df * np.log(np.maximum(left, 1e-300)) + size)
