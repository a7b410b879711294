"""MAST's hurdle model (Finak et al. 2015): a logistic model of detection and a linear model of the detected values."""

from __future__ import annotations

import numpy as np
from scipy import sparse, special

from .._stats import glm
from .._stats.columns import Columns, side_by_side
from .._stats.design import Design
from .._stats.genes import map_genes
from .comparison import Comparison, Options
from .detected import DetectedProducts, Products
from .summary import ROUNDING
from .tails import chi2_test

_INTERCEPT_SCALE, _SLOPE_SCALE = 10.0, 2.5  # of the normal prior on the detection coefficients
_ALIASED = 1e-8


def hurdle(values: sparse.csr_array, comparison: Comparison, options: Options) -> Columns:
    """Return the sum of both parts' likelihood ratios, and for single groups the coefficients."""
    fits = map_genes(HurdleModel(comparison), values, comparison.cells, n_jobs=options.n_jobs)
    n_detected = fits["n_detected"]
    variance, prior_df = variance_prior(n_detected[:, 0], fits["deviations"][:, 0])
    prior_squares = variance * prior_df
    chi2_level = n_detected * np.log1p(fits["explained"] / (fits["residual"] + prior_squares))
    parts = {"chi2_detection": np.where(n_detected > 0, fits["chi2_detection"], 0), "chi2_level": chi2_level}
    df = len(comparison.contrasts[0]) * (n_detected > 0) + fits["df_level"]
    parts["converged"] = fits["converged"]
    if comparison.joint:
        return chi2_test(parts["chi2_detection"] + chi2_level, df, np.ones(df.shape)) | parts

    error = (fits["residual"] + prior_squares) / (np.maximum(fits["df_residual"], 0) + prior_df)
    effect, effect_variance = _effect(fits, error)
    estimates = {
        "coef_detection": fits["coef_detection"],
        "se_detection": np.sqrt(fits["detection_gg"]),
        "coef_level": fits["coef_level"],
        "se_level": np.where(fits["df_level"] > 0, np.sqrt(error * fits["level_gg"]), np.nan),
        "effect": effect,
        "se_effect": np.sqrt(np.maximum(effect_variance, 0)),
    }
    return chi2_test(parts["chi2_detection"] + chi2_level, df, effect) | parts | estimates


class HurdleModel:
    """Both parts' fits to a block of genes, up to where the variance prior is needed. `weights` repeat cells.

    Of a part's entries, `_0` is the intercept, and `_00`, `_0g` and `_gg` are its covariance with the group's
    coefficient (for the level part, in units of the error variance).
    """

    def __init__(self, comparison: Comparison, weights: np.ndarray | None = None) -> None:
        weights = np.ones(len(comparison.cells)) if weights is None else weights
        self.comparison = comparison
        self.products = DetectedProducts(comparison, weights)
        self.null = _penalized(comparison.design(), weights)
        self.full = [_penalized(comparison.design(groups), weights) for groups in comparison.contrasts]

    def __call__(self, block: sparse.csc_array) -> Columns:
        """Return the fits."""
        products = self.products(block)
        return self._detection(products) | _level(products, self.comparison)

    def _detection(self, products: Products) -> Columns:
        totals = products.gram[:, 0]
        null = glm.fit_totals(self.null[0], totals, "logistic", penalty=self.null[1])
        results = []
        for groups, (design, penalty) in zip(self.comparison.contrasts, self.full, strict=True):
            own = products.group_gram[:, groups, 0]
            start = np.column_stack([null.coefficients, 0 * own])
            fit = glm.fit_totals(design, np.column_stack([totals, own]), "logistic", penalty=penalty, start=start)
            ends = np.eye(len(penalty))[:, [0, -1]]
            root = _whiten(fit.information, np.broadcast_to(ends, (len(own), *ends.shape)), 0)[0]
            results.append(
                {
                    "chi2_detection": 2 * (fit.loglik - null.loglik),
                    "coef_detection": np.where(totals[:, 0] > 0, fit.coefficients[:, -1], np.nan),
                    "detection_0": fit.coefficients[:, 0],
                    "detection_00": (root[:, :, 0] ** 2).sum(axis=1),
                    "detection_0g": root[:, -1, 0] * root[:, -1, 1],
                    "detection_gg": np.where(totals[:, 0] > 0, root[:, -1, 1] ** 2, np.nan),
                    "converged": fit.converged & null.converged,
                }
            )
        return side_by_side(results)


def variance_prior(n_detected: np.ndarray, deviations: np.ndarray) -> tuple[float, float]:
    """Return the variance and the degrees of freedom that make the genes' sums of squared `deviations` likeliest."""
    from scipy.optimize import minimize

    usable = (n_detected >= 2) & (deviations > 0)
    if not usable.any():
        return 1.0, 1.0
    half_df = (n_detected[usable] - 1) / 2
    half_squares = deviations[usable] / 2
    distinct, repeats = np.unique(half_df, return_counts=True)

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        shape = np.exp(point[1])
        rate = np.exp(point.sum())
        logged = np.log1p(half_squares / rate)
        value = repeats @ (special.betaln(distinct, shape) + distinct * np.log(rate)) + (half_df + shape) @ logged
        by_rate = half_df.sum() - (half_df + shape) @ (half_squares / (half_squares + rate))
        by_shape = shape * (repeats @ (special.digamma(shape) - special.digamma(distinct + shape)) + logged.sum())
        return value / len(logged), np.array([by_rate, by_rate + by_shape]) / len(logged)

    start = [np.log(np.median(half_squares / half_df)), 1.0]
    bounds = [(start[0] - 30, start[0] + 30), (-7, 9)]
    stop = {"ftol": 1e-14, "gtol": 1e-7}
    variance, shape = np.exp(minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options=stop).x)
    return float(variance), float(2 * shape)


def _penalized(matrix: np.ndarray, weights: np.ndarray) -> tuple[Design, np.ndarray]:
    """Return the design with the precision of the prior, which is scaled to each column's spread."""
    used = np.ascontiguousarray(matrix[weights > 0].T)
    counts = weights[weights > 0]
    mean = used @ counts / counts.sum()
    low = used.min(axis=1)
    high = used.max(axis=1)
    two_valued = ((used == low[:, None]) | (used == high[:, None])).all(axis=1)
    width = np.where(two_valued, high - low, 2 * np.sqrt((used - mean[:, None]) ** 2 @ counts / (counts.sum() - 1)))
    width[1:][width[1:] == 0] = 1  # a resample can lose a level
    penalty = np.outer(mean, mean) / _INTERCEPT_SCALE**2 + np.diag((width / _SLOPE_SCALE) ** 2)
    design = Design(matrix, weights=weights)
    design.rows  # noqa: B018  Built here, so that the workers share it.
    return design, penalty


def _whiten(gram: np.ndarray, sides: np.ndarray, floor: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
    """Return L^-1 `sides` and the rank, for each gene's `gram` = L L'. A pivot up to `floor` gives a zero row."""
    size = gram.shape[1]
    work = np.ascontiguousarray(np.concatenate([gram, sides], axis=2).transpose(1, 2, 0))  # genes last: long vectors
    floors = np.broadcast_to(floor, gram.shape[:2])
    rank = np.zeros(len(gram))
    for j in range(size):
        kept = work[j, j] > floors[:, j]
        work[j, j:] *= kept / np.sqrt(np.where(kept, work[j, j], 1))
        work[j + 1 :, j + 1 :] -= work[j, j + 1 : size, None] * work[j, j + 1 :]
        rank += kept
    return work[:, size:].transpose(2, 0, 1), rank


def _level(products: Products, comparison: Comparison) -> Columns:
    """Fit the null model by least squares, then add each group's indicator to it."""
    gram = products.gram
    squares = products.squares[:, None]
    groups = comparison.targets[1:] if comparison.joint else comparison.targets
    n_detected = gram[:, 0, :1]
    n_inside = products.group_gram[:, groups, 0]
    origin = np.broadcast_to(np.eye(gram.shape[1])[:, :1], (*gram.shape[:2], 1))
    sides = np.concatenate([products.cross[:, :, None], origin, products.group_gram[:, groups].transpose(0, 2, 1)], 2)
    white, null_rank = _whiten(gram, sides, _ALIASED * gram.diagonal(axis1=1, axis2=2))
    response = white[:, :, :1]
    origin = white[:, :, 1:2]
    indicators = white[:, :, 2:]
    null_residual = np.maximum(squares - (response**2).sum(axis=1), 0)
    cross = products.group_cross[:, groups] - (indicators * response).sum(axis=1)

    if comparison.joint:
        left = n_inside[:, :, None] * np.eye(len(groups)) - indicators.transpose(0, 2, 1) @ indicators
        root, added = _whiten(left, cross[:, :, None], _ALIASED * n_inside)
        explained = (root**2).sum(axis=1)
        added = added[:, None]
    else:
        left = n_inside - (indicators**2).sum(axis=1)
        added = left > _ALIASED * n_inside
        inverse = added / np.where(added, left, 1)
        explained = cross**2 * inverse
    df_residual = n_detected - null_rank[:, None] - added
    fitted = (df_residual > 1) & (added > 0)
    deviations = squares - products.cross[:, :1] ** 2 / np.maximum(n_detected, 1)
    result = {
        "n_detected": n_detected,
        "deviations": np.where(deviations > ROUNDING * squares, deviations, 0),
        "explained": explained * fitted,
        "residual": np.maximum(null_residual - explained * fitted, 0),
        "df_level": 1.0 * added * fitted,
        "df_residual": df_residual,
    }
    if comparison.joint:
        return result
    leverage = (indicators * origin).sum(axis=1)
    # Where the group's coefficient cannot be estimated, both sides get the mean of the detected values.
    return result | {
        "coef_level": np.where(fitted, cross * inverse, np.nan),
        "level_0": np.where(
            fitted,
            (response * origin).sum(axis=1) - leverage * cross * inverse,
            products.cross[:, :1] / np.maximum(n_detected, 1),
        ),
        "level_00": np.where(fitted, (origin**2).sum(axis=1) + leverage**2 * inverse, 1 / np.maximum(n_detected, 1)),
        "level_0g": -leverage * inverse * fitted,
        "level_gg": inverse * fitted,
    }


def _effect(fits: Columns, error: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the difference of the expected values, detection rate times level, and its delta-method variance."""
    rates = [special.expit(fits["detection_0"] + side * np.nan_to_num(fits["coef_detection"])) for side in (0, 1)]
    levels = [fits["level_0"] + side * np.nan_to_num(fits["coef_level"]) for side in (0, 1)]

    def covariance(i: int, j: int) -> np.ndarray:
        rate, level = (
            fits[f"{part}_00"] + (i + j) * fits[f"{part}_0g"] + i * j * fits[f"{part}_gg"]
            for part in ("detection", "level")
        )
        rate = rate * rates[i] * (1 - rates[i]) * rates[j] * (1 - rates[j])
        level = level * error
        return rate * level + levels[i] * levels[j] * rate + rates[i] * rates[j] * level

    return rates[1] * levels[1] - rates[0] * levels[0], covariance(0, 0) + covariance(1, 1) - 2 * covariance(0, 1)
