"""Each cell's sequencing depth, also when most genes have been removed."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from .inputs import cell_totals, read_cells, read_column, sample_cells, stored_matrix

if TYPE_CHECKING:
    from anndata import AnnData

#: The columns of `obs` in which scanpy, Seurat, scater and `pp.flag_outliers` keep the cells' total counts.
TOTALS = ("total_counts", "n_counts", "nCount_RNA", "nUMI", "outlier_counts", "sum")

_MOST_COUNTS = 0.9  # genes that hold this share of the counts give the depth as well as all genes did
_ROUNDING = 1e-4  # of totals that were summed in single precision


def read_depth(adata: AnnData, layer: str | None) -> np.ndarray:
    """Return each cell's total of the counts in `X`, a layer or `RAW`, over all genes that were measured."""
    totals = cell_totals(stored_matrix(adata, layer))
    recorded = depth_before_slicing(adata, totals)
    # Single precision, so that the order of the genes cannot change the last digits.
    return (totals if recorded is None else recorded).astype(np.float32).astype(np.float64)


def depth_before_slicing(adata: AnnData, totals: np.ndarray) -> np.ndarray | None:
    """Return the cells' totals from `obs` or `.raw`, if the genes that are left, with these `totals`, are only a part.

    None means that `totals` are the best measure of depth that there is.
    """
    for recorded in _recorded_totals(adata):
        are_counts = (recorded >= totals * (1 - _ROUNDING)).all() and np.ptp(recorded) > _ROUNDING * recorded.max()
        if are_counts and totals.sum() < _MOST_COUNTS * recorded.sum():
            return recorded
    return None


def _recorded_totals(adata: AnnData) -> Iterator[np.ndarray]:
    for name in TOTALS:
        if name in adata.obs.columns and pd.api.types.is_numeric_dtype(column := read_column(adata, name, name)):
            recorded = column.to_numpy(np.float64, na_value=np.nan)
            if not _has_every_gene(adata, recorded):
                yield recorded
    if adata.raw is not None and adata.raw.n_vars > adata.n_vars:
        values = read_cells(adata.raw.X, sample_cells(adata.n_obs)).data
        if np.array_equal(values, np.abs(np.rint(values))):
            yield cell_totals(adata.raw.X)


def _has_every_gene(adata: AnnData, recorded: np.ndarray) -> bool:
    """Say whether scanpy's gene means add up to the totals: counts that fall short were then thinned, not sliced."""
    if "mean_counts" not in adata.var.columns:
        return False
    share = read_column(adata, "mean_counts", "mean_counts", "var").sum() / max(recorded.mean(), 1)
    return bool(share >= _MOST_COUNTS)
