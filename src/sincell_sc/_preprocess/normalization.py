"""Each method of normalisation, from counts to its result."""

from dataclasses import dataclass, field
from typing import Any, Literal, get_args

import numpy as np

from .._checks import warn
from .._matrix import Matrix, blocks, dense, take_columns
from . import size_factors
from .residuals import fit_regression, regress_out, regression_design, residual_variance, residuals, spread_columns
from .sctransform import LEAST_CELLS, fit_sctransform
from .vst import fit_trend

Scaling = Literal["rpm", "upper_quartile", "median_ratio", "poscounts"]
SCALINGS = get_args(Scaling)
Regression = Literal["poisson", "negbinom"]
REGRESSIONS = get_args(Regression)

#: Most values of a result that has no zeros.
MAX_DENSE_ENTRIES = 2 * 10**9

_FEW_GENES = 50


@dataclass(frozen=True)
class Normalized:
    """The values, with what was estimated for each cell, for each gene and for the whole."""

    values: Matrix
    cells: dict[str, np.ndarray] = field(default_factory=dict)
    genes: dict[str, np.ndarray] = field(default_factory=dict)
    estimates: dict[str, Any] = field(default_factory=dict)
    log_base: float | None = None


def check_dense(n_cells: int, n_genes: int, remedy: str) -> None:
    """Refuse a result without zeros that would be too large."""
    if n_cells * n_genes > MAX_DENSE_ENTRIES:
        raise ValueError(
            f"The result has a value for each of {n_cells:,} cells and {n_genes:,} genes, which takes "
            f"{4e-9 * n_cells * n_genes:,.0f} GB or more. The limit is {MAX_DENSE_ENTRIES:,} values. {remedy}"
        )


def scale(counts: Matrix, totals: np.ndarray, method: str, log: bool, dtype: np.dtype) -> Normalized:
    """Divide each cell by its size factor."""
    factors, rule = (
        (size_factors.in_millions(totals), method) if method == "rpm" else estimate_size_factors(counts, method)
    )
    if rule != "rpm" and size_factors.miss_depth(counts, factors):
        warn(f'Most counts above 0 are 1, so {rule!r} leaves the differences in depth. Use "rpm" or "sctransform".')
    values = size_factors.divide_cells(counts, factors, np.log1p if log else None, dtype)
    return Normalized(values, {"size_factor": factors}, {}, {"size_factors": rule}, np.e if log else None)


def stabilise(counts: Matrix, chosen: str | None, keep_zeros: bool, dtype: np.dtype, n_jobs: int | None) -> Normalized:
    """Apply the variance stabilising transformation, with the `chosen` size factors at a geometric mean near 1."""
    factors, rule = estimate_size_factors(counts, chosen or "median_ratio")
    if chosen is None and size_factors.miss_depth(counts, factors):
        warn('Most counts above 0 are 1, so ratios miss the depth. The totals are used instead (size_factors="rpm").')
        factors, rule = estimate_size_factors(counts, "rpm")
    if rule in {"rpm", "upper_quartile"}:
        factors = size_factors.centred(factors)
    trend = fit_trend(counts, factors, n_jobs)
    if not trend.b:
        warn(f"The dispersions do not fall with the mean as a + b / mean, so their mean ({trend.a:.3g}) is used.")
    values = size_factors.divide_cells(counts, factors, trend.stabilise, dtype)
    if not keep_zeros:
        shifted = values if isinstance(values, np.ndarray) else np.empty(values.shape, dtype)
        for cells in blocks(values.shape[0], values.shape[1], size_factors.CACHED_ENTRIES):
            shifted[cells] = dense(values[cells]) + trend.zero_level
        values = shifted
    estimates = {"size_factors": rule, "trend": [trend.a, trend.b], "zero_level": trend.zero_level}
    return Normalized(values, {"size_factor": factors}, {}, estimates, 2.0)


def estimate_size_factors(counts: Matrix, rule: str) -> tuple[np.ndarray, str]:
    """Return the size factors, and the rule that gave them."""
    if rule != "median_ratio":
        rules = {
            "rpm": size_factors.per_million,
            "upper_quartile": size_factors.upper_quartile,
            "poscounts": size_factors.positive_counts,
        }
        return rules[rule](counts), rule
    genes = size_factors.genes_without_zero(counts)
    if not len(genes):
        warn('Every gene has a zero, so each cell\'s median ratio is taken over the genes that it has ("poscounts").')
        return estimate_size_factors(counts, "poscounts")
    if len(genes) < min(_FEW_GENES, counts.shape[1]):
        warn(f'The size factors rest on the {len(genes)} genes that have no zero. "poscounts" uses all genes.')
    return size_factors.median_of_ratios(take_columns(counts, genes)), rule


def regress(
    counts: Matrix,
    cells: np.ndarray,
    mask: np.ndarray,
    columns: np.ndarray,
    family: str,
    log: bool,
    clip: float,
    n_jobs: int | None,
) -> Normalized:
    """Return the residuals of the genes in `mask` on `columns`, which describe the `cells` that have counts."""
    genes = np.flatnonzero(mask)
    chosen = counts if mask.all() else take_columns(counts, genes)
    model = fit_regression(chosen, regression_design(columns, cells), family, n_jobs)
    values = residuals(chosen, np.arange(len(genes)), model, clip, n_jobs)
    if log:
        values -= values.min(axis=0)
        np.log1p(values, out=values)
    estimates = {"theta": _scatter(model.theta, mask)} if family == "negbinom" else {}
    return Normalized(spread_columns(values, genes, len(mask)), genes={"genes": mask, **estimates})


def sctransform(
    counts: Matrix,
    totals: np.ndarray,
    mask: np.ndarray,
    n_genes: int | None,
    covariates: np.ndarray,
    clip: float | None,
    bandwidth: float | None,
    n_jobs: int | None,
) -> Normalized:
    """Model all genes; return the residuals of those in `mask`, or of the `n_genes` of them that vary most."""
    modelled = size_factors.count_nonzero(counts, 0) >= LEAST_CELLS
    cells = totals > 0
    if not (mask & modelled).any():
        raise ValueError(f"sctransform needs genes that {LEAST_CELLS} cells have, but no chosen gene is so common.")
    seen = counts if modelled.all() else take_columns(counts, np.flatnonzero(modelled))
    fit = fit_sctransform(seen, regression_design(np.log10(totals[cells, None]), cells), n_jobs, bandwidth)
    variance = _scatter(residual_variance(seen, fit.model, n_jobs), modelled)
    del seen
    genes = np.flatnonzero(mask & modelled)
    genes = np.sort(genes[np.argsort(-variance[genes], kind="stable")[:n_genes]])

    model = fit.model.of_genes(np.cumsum(modelled)[genes] - 1)
    values = residuals(counts, genes, model, clip or np.sqrt(cells.sum()), n_jobs)
    if covariates.shape[1]:
        regress_out(values, regression_design(covariates, cells))
    parameters = {"theta": fit.model.theta, "b0": fit.model.coefficients[:, 0], "b1": fit.model.coefficients[:, 1]}
    table = {name: _scatter(column, modelled) for name, column in parameters.items()}
    table |= {"residual_variance": variance, "genes": np.isin(np.arange(len(mask)), genes)}
    return Normalized(spread_columns(values, genes, len(mask)), genes=table, estimates={"bandwidth": fit.bandwidth})


def _scatter(values: np.ndarray, mask: np.ndarray) -> np.ndarray:
    result = np.full(len(mask), np.nan)
    result[mask] = values
    return result
