"""What the figures of trends share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from .._trends.patterns import standardise
from ..get._trends import trends

if TYPE_CHECKING:
    from anndata import AnnData


def smoother_names(table: pd.DataFrame) -> pd.Series:
    """Return each row's lineage, with its condition if it has one."""
    names = table["lineage"].astype(str)
    return names + ": " + table["condition"].astype(str) if "condition" in table else names


def smoother_title(table: pd.DataFrame) -> str:
    """Return the heading of `smoother_names`."""
    return "Lineage: condition" if "condition" in table else "Lineage"


def scaled_curves(adata: AnnData, genes: Sequence[str], n_points: int, key: str) -> tuple[np.ndarray, pd.DataFrame]:
    """Return genes x smoothers x points of standardised log means, and the table of the first gene's curves."""
    table = trends(adata, genes, n_points=n_points, key=key)
    values = np.log(np.maximum(table["mean"].to_numpy(), 1e-300)).reshape(len(genes), -1)
    return standardise(values).reshape(len(genes), -1, n_points), table.iloc[: values.shape[1]]
