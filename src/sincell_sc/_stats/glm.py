"""The one solver of generalised linear models: many genes on one design, by Newton's method.

A gene enters through one pass over its non-zeros; the iterations then run on the few rows of `Design.rows`. Calls are
serial: give blocks of genes to `_resample.run`.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, fields

import numpy as np
from scipy import sparse

from .._matrix import Matrix
from .design import Design, Rows
from .glm_solver import (
    LOGISTIC,
    NEGBINOM,
    POISSON,
    SMALL_COUNTS,
    Designs,
    Optima,
    Scratch,
    Tallies,
    fit_genes,
    tally_counts,
)

FAMILIES = {"logistic": LOGISTIC, "poisson": POISSON, "negbinom": NEGBINOM}

_MAX_EVALUATIONS = 200


@dataclass(frozen=True)
class Fit:
    """One row a gene. Under separation the coefficients are large but finite, and the likelihood is at its limit."""

    coefficients: np.ndarray
    theta: np.ndarray  # the variance is mu + mu^2 / theta; inf for Poisson and where there is no overdispersion
    loglik: np.ndarray  # without the penalty, and without the terms that no parameter changes (log y!, y * offset)
    information: np.ndarray  # of the coefficients, observed, with the penalty
    converged: np.ndarray


def fit(
    design: Design,
    responses: Matrix | sparse.csc_array,
    family: str,
    *,
    penalty: np.ndarray | None = None,
    start: np.ndarray | None = None,
) -> Fit:
    """Maximise loglik - b' `penalty` b / 2 for each column of the cells x genes `responses`.

    The link is the logit or the log; "negbinom" also maximises over theta, for whole counts. Without a `start`
    (genes x coefficients), the first column of the design must be the intercept.
    """
    responses = sparse.csc_array(responses, dtype=np.float64)
    totals = responses.T @ (design.matrix * design.weights[:, None])
    if family != "negbinom":
        return fit_totals(design, totals, family, penalty=penalty, start=start)
    begin = _flat_start(design.rows, totals, family) if start is None else start

    def on(rows: Rows, genes: np.ndarray | slice) -> Fit:
        part = responses if isinstance(genes, slice) else responses[:, genes]
        counts = (rows.spread.gather(part), *_tally(part, design.weights))
        return _fit(family, _shared(rows), totals[genes], penalty, begin[genes], counts)

    return fit_accurately(design, on)


def fit_totals(
    design: Design,
    totals: np.ndarray,
    family: str,
    *,
    penalty: np.ndarray | None = None,
    start: np.ndarray | None = None,
) -> Fit:
    """Fit logistic or Poisson models from all that they need of a gene: `totals` = responses' (weights * matrix)."""
    begin = _flat_start(design.rows, totals, family) if start is None else start
    return fit_accurately(design, lambda rows, genes: _fit(family, _shared(rows), totals[genes], penalty, begin[genes]))


def fit_own_rows(
    columns: np.ndarray,
    weights: np.ndarray,
    sizes: np.ndarray,
    totals: np.ndarray,
    start: np.ndarray,
    *,
    penalty: np.ndarray | None = None,
    counts: tuple[np.ndarray, ...] | None = None,
) -> Fit:
    """Fit models that each have their own design: the first `sizes` rows of models x coefficients x rows.

    They are logistic, or negative binomial if given `counts`: the weighted sum of the counts in each row, the weight
    of the counts above 0, 1, ..., `SMALL_COUNTS` - 1, the (count, weight) of larger ones, and each model's bounds
    among those.
    """
    rows = Designs(np.ascontiguousarray(columns), np.zeros(weights.shape[1]), np.ascontiguousarray(weights), sizes)
    return _fit("negbinom" if counts else "logistic", rows, totals, penalty, start, counts)


def fit_accurately(design: Design, on: Callable[[Rows, np.ndarray | slice], Fit]) -> Fit:
    """Return `on(rows, genes)` for the design's few rows, redone on its exact rows where those few are not enough."""
    result = on(design.rows, slice(None))
    if design.rows.span.any():
        steep = design.rows.too_steep(result.coefficients[:, : design.matrix.shape[1]])
        if len(genes := np.flatnonzero(steep | ~result.converged)):
            exact = on(design.exact, genes)
            for field in fields(Fit):
                getattr(result, field.name)[genes] = getattr(exact, field.name)
    return result


def theta_derivatives(
    design: Design, responses: Matrix | sparse.csc_array, coefficients: np.ndarray
) -> Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]:
    """Return a function from each gene's theta to its score and information, with the means held fixed."""
    responses = sparse.csc_array(responses, dtype=np.float64)
    rows = design.exact if design.rows.too_steep(coefficients).any() else design.rows
    counts = (rows.spread.gather(responses), *_tally(responses, design.weights))

    def derivatives(theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        parameters = np.column_stack([coefficients, np.log(theta)])
        _, gradient, information, _ = _run(NEGBINOM, _shared(rows), 0 * coefficients, None, parameters, counts, 0)
        return gradient[:, -1] / theta, (information[:, -1, -1] + gradient[:, -1]) / theta**2

    return derivatives


def _flat_start(rows: Rows, totals: np.ndarray, family: str) -> np.ndarray:
    start = np.zeros(totals.shape)
    sums = totals[:, 0]
    if family == "logistic":
        start[:, 0] = np.log((sums + 0.5) / (rows.weights.sum() - sums + 0.5)) - rows.offset.mean()
    else:
        start[:, 0] = np.log(np.maximum(sums, 1e-10) / (rows.weights @ np.exp(rows.offset)))
    return start


def _shared(rows: Rows) -> Designs:
    return Designs(rows.columns[None], rows.offset, rows.weights[None], np.array([len(rows.weights)]))


def _tally(responses: sparse.csc_array, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the weight of the counts above 0, 1, 2, ..., and the large counts with their weights and bounds."""
    n_genes = responses.shape[1]
    above = np.zeros((n_genes, SMALL_COUNTS))
    bounds = np.zeros(n_genes + 1, np.int64)
    large = np.empty((responses.nnz, 2))
    tally_counts(responses.indptr, responses.indices, responses.data, weights, above, large, bounds)
    return above, large[: bounds[-1]], bounds


def _fit(
    family: str,
    rows: Designs,
    totals: np.ndarray,
    penalty: np.ndarray | None,
    start: np.ndarray,
    counts: tuple[np.ndarray, ...] | None = None,
) -> Fit:
    parameters = np.column_stack([start, np.full(len(start), np.inf)])
    loglik, _, information, converged = _run(
        FAMILIES[family], rows, totals, penalty, parameters, counts, _MAX_EVALUATIONS
    )
    return Fit(parameters[:, :-1], np.exp(parameters[:, -1]), loglik, information[:, :-1, :-1], converged)


def _run(
    family: int,
    rows: Designs,
    totals: np.ndarray,
    penalty: np.ndarray | None,
    parameters: np.ndarray,
    counts: tuple[np.ndarray, ...] | None,
    max_evaluations: int,
) -> Optima:
    """Move `parameters` (coefficients, then log theta) to the optimum. All families share one compiled signature."""
    n_genes, size = parameters.shape
    counts = counts or (
        np.empty((n_genes, 0)),
        np.empty((n_genes, 0)),
        np.empty((0, 2)),
        np.zeros(n_genes + 1, np.int64),
    )
    penalty = np.zeros((size - 1, size - 1)) if penalty is None else penalty
    optima = Optima(
        np.empty(n_genes), np.zeros((n_genes, size)), np.zeros((n_genes, size, size)), np.zeros(n_genes, bool)
    )
    scratch = Scratch(np.zeros((4, len(rows.offset))), np.zeros((size + 2, size)))
    totals = np.array(totals, np.float64, order="C")
    penalty = np.array(penalty, np.float64, order="C")
    moved = np.array(parameters, order="C")
    fit_genes(family, max_evaluations, rows, totals, penalty, Tallies(*counts), moved, optima, scratch)
    parameters[:] = moved
    return optima
