"""From columns of `obs` to columns of a design matrix."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from .._checks import listing, warn
from .._stats.design import independent_columns
from .inputs import read_column, read_labels

if TYPE_CHECKING:
    from anndata import AnnData

#: Most levels of one categorical covariate.
MAX_LEVELS = 300


@dataclass(frozen=True)
class Covariates:
    """Design columns without an intercept, independent of each other and of the intercept."""

    values: np.ndarray  # cells x columns; numbers as they are, categories as 0/1 columns for all levels but the first
    names: list[str]  # such as "age" and "batch[b2]"
    sources: list[str]  # the `obs` column behind each


def covariate_names(covariates: str | Sequence[str] | None) -> list[str]:
    """Return what a user passed as `covariates` as a list without repeats."""
    if covariates is None:
        return []
    return list(dict.fromkeys([covariates] if isinstance(covariates, str) else covariates))


def read_covariates(
    adata: AnnData,
    covariates: str | Sequence[str] | None,
    cells: np.ndarray | None = None,
    argument: str = "covariates",
) -> Covariates:
    """Return the design columns of `covariates`, with one row for each of the `cells` (a mask or positions).

    Missing values are refused. A covariate that is constant, or follows from earlier ones, is dropped with a warning.
    """
    rows = np.arange(adata.n_obs) if cells is None else np.arange(adata.n_obs)[cells]
    wanted = covariate_names(covariates)
    columns = [(source, *column) for source in wanted for column in _encode(adata, source, rows, argument)]
    values = np.column_stack([np.empty((len(rows), 0)), *(column[2] for column in columns)])
    kept = np.flatnonzero(independent_columns(values))
    sources = [columns[index][0] for index in kept]
    if dropped := [source for source in wanted if source not in sources]:
        warn(f"The covariates {listing(dropped)} are constant in these cells, or follow from the others: dropped.")
    return Covariates(np.ascontiguousarray(values[:, kept]), [columns[index][1] for index in kept], sources)


def _encode(adata: AnnData, source: str, rows: np.ndarray, argument: str) -> list[tuple[str, np.ndarray]]:
    column = read_column(adata, source, argument).iloc[rows]
    if column.dtype == object:
        column = column.infer_objects()
    if column.dtype.kind in "mM":
        column = (column - column.min()).dt.total_seconds() / 86_400
    if column.dtype.kind in "biuf":
        numbers = column.to_numpy(np.float64, na_value=np.nan)
        _check_complete(~np.isfinite(numbers), column)
        return [(source, numbers)]

    labels = read_labels(adata, source, argument)[rows].remove_unused_categories()
    _check_complete(labels.codes < 0, column)
    if len(labels.categories) > MAX_LEVELS:
        raise ValueError(
            f"The covariate {source!r} has {len(labels.categories):,} levels, and the limit is {MAX_LEVELS}. "
            "If it holds numbers, convert it with `pandas.to_numeric`; else merge levels."
        )
    return [(f"{source}[{name}]", labels.codes == code) for code, name in enumerate(labels.categories) if code]


def _check_complete(missing: np.ndarray, column: pd.Series) -> None:
    if missing.any():
        raise ValueError(
            f"The covariate {column.name!r} is missing or infinite in {missing.sum():,} cells "
            f"({listing(column.index[missing], 5)}). Fill in the values, or remove those cells."
        )
