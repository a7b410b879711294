"""The columns of a regression on counts, in which sequencing depth enters once and as its logarithm."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from .._checks import warn
from .._stats.design import independent_columns
from .._store.depth import TOTALS
from .._store.design import read_covariates

if TYPE_CHECKING:
    from anndata import AnnData

_SAME_MEASURE = 0.999  # the correlation above which a covariate is taken to be depth


def regression_columns(adata: AnnData, covariates: str | Sequence[str] | None, totals: np.ndarray) -> np.ndarray:
    """Return standardised columns for the cells that have counts: the covariates, and log depth unless they hold it."""
    given = read_covariates(adata, covariates, totals > 0)
    totals = totals[totals > 0]
    columns = []
    has_depth = False
    for name, column in zip(given.names, given.values.T, strict=True):
        raw, logged = (np.corrcoef(column, each)[0, 1] if np.ptp(totals) else 0 for each in (totals, np.log(totals)))
        is_total = column.min() > 0 and (name in TOTALS or raw > max(logged, _SAME_MEASURE))
        if is_total:
            warn(
                f"The covariate {name!r} is the depth, so its logarithm is used. Leave it out: depth is always fitted."
            )
        columns.append(np.log(column) if is_total else column)
        has_depth |= is_total or logged > _SAME_MEASURE
    values = np.column_stack(columns if has_depth else [np.log(totals), *columns])
    values = values[:, independent_columns(values)]
    return (values - values.mean(axis=0)) / values.std(axis=0)
