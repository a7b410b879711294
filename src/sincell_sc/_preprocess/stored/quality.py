"""The quality measures of cells: where they come from, and the stored form of their flags."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pandas as pd

from ..._checks import warn
from ..._matrix import Matrix
from ..._store.inputs import as_mask, read_column
from ..._store.keys import Keys
from ..._store.records import write
from ..._store.symbols import has_only_ids, mitochondrial_genes

if TYPE_CHECKING:
    from anndata import AnnData

#: The reason of a cell that is not flagged.
PASSED = "passed"

Mito: TypeAlias = str | np.ndarray | pd.Series | Sequence[bool] | bool

_MITO_PERCENTAGES = ("pct_counts_mt", "percent_mito", "percent.mt")
_PANEL_GENES = 5000  # a smaller set of genes often has no mitochondrial one by design


def read_measure(adata: AnnData, column: str, argument: str) -> np.ndarray:
    """Return a numeric column of `obs`; a missing value is NaN."""
    values = read_column(adata, column, argument)
    if not pd.api.types.is_numeric_dtype(values):
        raise ValueError(f"`{argument}` names {column!r}, which holds {values.dtype} values. Pass numeric columns.")
    return values.to_numpy(np.float64, na_value=np.nan)


def read_mito(
    adata: AnnData, mito: Mito, gene_symbols: str | None, counts: Matrix, totals: np.ndarray
) -> np.ndarray | None:
    """Return each cell's percentage of mitochondrial counts, or None if `mito` is False or finds no such gene."""
    if mito is False:
        return None
    if isinstance(mito, str) and mito not in adata.var:
        if mito not in adata.obs:
            raise ValueError(f"mito={mito!r} is a column of neither `adata.var` nor `adata.obs`. Check the spelling.")
        return read_measure(adata, mito, "mito")
    if mito is True:
        genes = as_mask(adata.var["mt"]) if "mt" in adata.var else None
        if genes is None or not genes.any():  # scanpy's recipe marks nothing among IDs, or in another species
            genes = mitochondrial_genes(adata, gene_symbols)
        if not genes.any():
            return _stored_mito(adata, gene_symbols)
    else:
        genes = as_mask(adata.var[mito] if isinstance(mito, str) else mito)
        if genes is None or genes.shape != (adata.n_vars,) or not genes.any():
            raise ValueError(f"`mito` must give True or False for each of the {adata.n_vars} genes, and some True.")
    return 100 * (counts @ genes.astype(np.float64)) / np.where(totals > 0, totals, np.nan)


def _stored_mito(adata: AnnData, gene_symbols: str | None) -> np.ndarray | None:
    """Return the percentage that an earlier step left, for data in which no mitochondrial gene is found."""
    for name in _MITO_PERCENTAGES:
        if name in adata.obs and (percentage := read_measure(adata, name, "mito")).any():
            return percentage
    remedy = "Mark them with `mito`, name the column of symbols in `gene_symbols`, or pass `mito=False`."
    if has_only_ids(adata, gene_symbols):
        raise ValueError(f"The genes are named by IDs, among which no mitochondrial gene is known. {remedy}")
    if adata.n_vars > _PANEL_GENES:
        warn(f"No mitochondrial gene was found, so the cells were not checked for them. {remedy}")
    return None


def write_flags(
    adata: AnnData,
    key: str,
    settings: dict[str, Any],
    reasons: pd.Categorical,
    measures: dict[str, np.ndarray],
    thresholds: pd.DataFrame,
) -> None:
    """Store each cell's flag, reason and computed measures, and the table of thresholds."""
    obs = {key: np.asarray(reasons != PASSED), Keys(key).reason: reasons}
    obs |= {Keys(key).named(name): values for name, values in measures.items()}
    write(adata, key, call="pp.flag_outliers", settings=settings, data={"thresholds": thresholds}, obs=obs)
