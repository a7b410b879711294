"""The names and the scaled curves of the smoothers, for the figures of trends."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from .. import get
from .._trends.patterns import standardise

if TYPE_CHECKING:
    from anndata import AnnData


class Patterns(NamedTuple):
    """Standardised log means: genes x smoothers x points, with the smoothers' times, names and heading."""

    values: np.ndarray
    time: np.ndarray
    smoothers: list[str]
    title: str


def smoother_names(table: pd.DataFrame) -> pd.Series:
    """Return each row's lineage, with its condition if it has one."""
    lineage = table["lineage"]
    return lineage.astype(str) + ": " + table["condition"].astype(str) if "condition" in table else lineage


def smoother_title(table: pd.DataFrame) -> str:
    """Return the heading of `smoother_names`."""
    return "Lineage: condition" if "condition" in table else "Lineage"


def read_patterns(adata: AnnData, genes: Sequence[str], n_points: int, key: str) -> Patterns:
    """Return the fitted curves of `genes` on a common scale."""
    table = get.trends(adata, genes, n_points=n_points, key=key)
    values = np.log(np.maximum(table["mean"].to_numpy(), 1e-300)).reshape(len(genes), -1)
    grid = table.iloc[: values.shape[1]]
    return Patterns(
        standardise(values).reshape(len(genes), -1, n_points),
        grid["time"].to_numpy().reshape(-1, n_points),
        list(smoother_names(grid))[::n_points],
        smoother_title(grid),
    )
