"""Normal regression censored at 0, fitted in (b / sigma, 1 / sigma), where its likelihood is concave (Olsen 1978)."""

from __future__ import annotations

from functools import partial

import numpy as np
from scipy import sparse, special

from .._matrix import blocks
from .._stats.columns import Columns, side_by_side
from .._stats.design import Design, Rows
from .._stats.genes import map_genes
from .._stats.glm import Fit, fit_accurately
from .comparison import Comparison, Options
from .detected import DetectedProducts
from .regressions import likelihood_ratio
from .summary import ROUNDING

_MAX_EVALUATIONS = 200
_TOLERANCE = 1e-8
_LOGLIK_ROUNDING = 1e-7  # a step that loses less is not halved
# So few detected values that the design can pass through them all would send sigma to 0. They get this share of their
# squares as a residual.
_UNEXPLAINED = 0.01


def tobit(values: sparse.csr_array, comparison: Comparison, options: Options) -> Columns:
    """Test the group's coefficient by its likelihood ratio."""
    designs = [Design(comparison.design(groups)) for groups in (None, *comparison.contrasts)]
    products = DetectedProducts(comparison, np.ones(len(comparison.cells)))
    task = partial(_test_block, products, designs, comparison.targets)
    return map_genes(task, values, comparison.cells, passes=len(comparison.targets), n_jobs=options.n_jobs)


def _test_block(
    take_products: DetectedProducts, designs: list[Design], targets: np.ndarray, block: sparse.csc_array
) -> Columns:
    products = take_products(block)
    n_genes, size = products.cross.shape
    n_detected = products.gram[:, 0, 0]
    quadratic = np.zeros((n_genes, size + 2, size + 2))  # of the detected cells' (covariates, group, -x)
    quadratic[:, :size, :size] = products.gram
    quadratic[:, -1, :size] = quadratic[:, :size, -1] = -products.cross
    quadratic[:, -1, -1] = products.squares * (1 + np.where(n_detected > size + 1, ROUNDING, _UNEXPLAINED))

    start = np.zeros((n_genes, size + 1))
    start[:, 0] = np.minimum(special.ndtri((n_detected + 0.5) / (block.shape[0] + 1)), 2)
    start[:, -1] = np.sqrt((n_detected + 1e-12) / (products.squares + 1e-12))
    without = np.delete(np.delete(quadratic, size, 1), size, 2)
    null = fit_accurately(designs[0], partial(_fit, block, without, start))
    start = np.insert(null.coefficients, size, 0, axis=1)
    results = []
    for group, design in zip(targets, designs[1:], strict=True):
        inside = products.group_gram[:, group]
        quadratic[:, size] = quadratic[:, :, size] = np.c_[inside, inside[:, 0], -products.group_cross[:, group]]
        results.append(likelihood_ratio(null, fit_accurately(design, partial(_fit, block, quadratic, start)), size))
    return side_by_side(results)


def _fit(
    block: sparse.csc_array, quadratic: np.ndarray, start: np.ndarray, rows: Rows, genes: np.ndarray | slice
) -> Fit:
    weights = rows.undetected(block if isinstance(genes, slice) else block[:, genes])
    quadratic = quadratic[genes]
    points = start[genes].copy()
    loglik = np.zeros(len(points))
    converged = quadratic[:, 0, 0] == 0
    for part in blocks(len(points), rows.columns.size):
        _maximize(rows.columns, weights[part], quadratic[part], points[part], loglik[part], converged[part])
    return Fit(points, np.zeros(len(points)), loglik, np.zeros(len(points)), converged)


def _maximize(
    columns: np.ndarray,
    weights: np.ndarray,
    quadratic: np.ndarray,
    points: np.ndarray,
    loglik: np.ndarray,
    converged: np.ndarray,
) -> None:
    """Take Newton steps, halved until they gain, for all genes that have not converged."""
    steps = np.zeros(points.shape)
    loglik[~converged] = -np.inf
    for _ in range(_MAX_EVALUATIONS):
        if not len(active := np.flatnonzero(~converged)):
            return
        with np.errstate(all="ignore"):  # a step too far gives NaN, and is halved
            value, gradient, information = _evaluate(columns, weights[active], quadratic[active], points[active])
        gained = value >= loglik[active] - _LOGLIK_ROUNDING
        back = active[~gained]
        on = active[gained]
        steps[back] /= 2
        points[back] -= steps[back]
        information = information[gained]
        diagonal = np.arange(points.shape[1])
        information[:, diagonal, diagonal] += 1e-13 * np.abs(information[:, diagonal, diagonal]) + 1e-30
        steps[on] = np.linalg.solve(information, gradient[gained, :, None])[:, :, 0]
        loglik[on] = value[gained]
        converged[on] = np.abs((steps[on] * gradient[gained]).sum(axis=1)) < _TOLERANCE
        points[on] += steps[on] * ~converged[on, None]


def _evaluate(
    columns: np.ndarray, weights: np.ndarray, quadratic: np.ndarray, points: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    n_detected = quadratic[:, 0, 0]
    precision = points[:, -1]
    bound = -points[:, :-1] @ columns
    log_below = special.log_ndtr(bound)
    hazard = np.exp(-(bound**2) / 2 - log_below) / np.sqrt(2 * np.pi)
    gradient = -(quadratic @ points[:, :, None])[:, :, 0]
    value = (weights * log_below).sum(axis=1) + n_detected * np.log(precision) + (gradient * points).sum(axis=1) / 2
    gradient[:, :-1] -= (weights * hazard) @ columns.T
    gradient[:, -1] += n_detected / precision
    information = quadratic.copy()
    information[:, :-1, :-1] += ((weights * hazard * (hazard + bound))[:, None] * columns) @ columns.T
    information[:, -1, -1] += n_detected / precision**2
    return value, gradient, information
