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

_FEW_VALUES = 12  # so few whole numbers are labels even if some are rare, as a failed batch is
_SHARED_BY = 10  # cells: nine in ten batches have so many, but not the values in the tails of a measurement


@dataclass(frozen=True)
class Covariates:
    """Design columns without an intercept, independent of each other and of the intercept."""

    values: np.ndarray  # cells x columns; measurements as they are, labels as 0/1 columns for all levels but the first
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
    *,
    sample_key: str | None = None,
) -> Covariates:
    """Return the design columns of `covariates`, with one row for each of the `cells` (a mask or positions).

    Missing values are refused. A covariate that is constant, or follows from earlier ones, is dropped with a warning.
    Whole numbers that many cells share are labels, such as batches 1, 2 and 3. If samples are the replicates, pass
    `sample_key`: the ages of a few donors are then a measurement.
    """
    rows = np.arange(adata.n_obs) if cells is None else np.arange(adata.n_obs)[cells]
    wanted = covariate_names(covariates)
    columns = [(source, *column) for source in wanted for column in _encode(adata, source, rows, argument, sample_key)]
    values = np.column_stack([np.empty((len(rows), 0)), *(column[2] for column in columns)])
    kept = np.flatnonzero(independent_columns(values))
    sources = [columns[index][0] for index in kept]
    if dropped := [source for source in wanted if source not in sources]:
        warn(f"The covariates {listing(dropped)} are constant in these cells, or follow from the others: dropped.")
    return Covariates(np.ascontiguousarray(values[:, kept]), [columns[index][1] for index in kept], sources)


def _encode(
    adata: AnnData, source: str, rows: np.ndarray, argument: str, sample_key: str | None
) -> list[tuple[str, np.ndarray]]:
    whole = read_column(adata, source, argument)
    column = whole.iloc[rows]
    if whole.dtype == object:
        whole = whole.convert_dtypes()
    if whole.dtype.kind in "mM":
        whole = (whole - whole.min()).dt.total_seconds() / 86_400
    if whole.dtype.kind in "biuf":
        numbers = whole.to_numpy(np.float64, na_value=np.nan)
        _check_complete(~np.isfinite(numbers[rows]), column)
        samples = None if sample_key is None else read_labels(adata, sample_key, "sample_key").codes
        if not _are_labels(numbers, samples):  # judged on all cells, so that every comparison reads them alike
            return [(source, numbers[rows])]
        return [(f"{source}[{level:.0f}]", numbers[rows] == level) for level in np.unique(numbers[rows])[1:]]

    labels = read_labels(adata, source, argument)[rows].remove_unused_categories()
    _check_complete(labels.codes < 0, column)
    if len(labels.categories) > MAX_LEVELS:
        raise ValueError(
            f"The covariate {source!r} has {len(labels.categories):,} levels, and the limit is {MAX_LEVELS}. "
            "If it holds numbers, convert it with `pandas.to_numeric`; else merge levels."
        )
    return [(f"{source}[{name}]", labels.codes == code) for code, name in enumerate(labels.categories) if code]


def _are_labels(numbers: np.ndarray, samples: np.ndarray | None) -> bool:
    """Say whether numbers name groups. In doubt they do, since a term for each level removes a slope too."""
    known = np.isfinite(numbers)
    levels, sizes = np.unique(numbers[known], return_counts=True)
    if not 2 < len(levels) <= min(MAX_LEVELS, known.sum() / 2) or (levels % 1).any():
        return False
    if samples is not None:
        n_samples = len(np.unique(samples[known]))
        one_a_sample = len(np.unique(numbers[known] + 1j * samples[known])) == n_samples
        is_numbering = levels[0] in {0, 1} and levels[-1] - levels[0] == len(levels) - 1
        if one_a_sample and n_samples < 2 * len(levels) and not is_numbering:  # most samples have their own
            return False
    return len(levels) <= _FEW_VALUES or bool(np.quantile(sizes, 0.1) >= _SHARED_BY)


def _check_complete(missing: np.ndarray, column: pd.Series) -> None:
    if missing.any():
        raise ValueError(
            f"The covariate {column.name!r} is missing or infinite in {missing.sum():,} cells "
            f"({listing(column.index[missing], 5)}). Fill in the values, or remove those cells."
        )
