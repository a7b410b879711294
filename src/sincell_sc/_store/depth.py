"""Each cell's sequencing depth, also when most genes have been removed."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from . import evidence
from .inputs import cell_totals, read_cells, read_column, read_matrix, sample_cells, stored_columns, stored_matrix

if TYPE_CHECKING:
    from anndata import AnnData

#: The columns of `obs` in which scanpy, Seurat and `pp.flag_outliers` keep the cells' total counts.
TOTALS = ("total_counts", "n_counts", "nCount_RNA", "nUMI", "outlier_counts")

_MOST_COUNTS = 0.5  # genes with this share of the counts give the depth; the rest, often ribosomal, left on purpose
_UNEQUAL_TOTALS = 0.05  # the spread of the normalised log totals above which genes that matter were removed
_ROUNDING = 1e-4  # of totals that were summed in single precision


def read_depth(adata: AnnData, layer: str | None) -> np.ndarray:
    """Return each cell's total of the counts in `X`, a layer or `RAW`, over all genes that were measured."""
    totals = cell_totals(stored_matrix(adata, layer))
    recorded = depth_before_slicing(adata, totals, layer)
    # Single precision, so that the order of the genes cannot change the last digits.
    return (totals if recorded is None else recorded).astype(np.float32).astype(np.float64)


def depth_before_slicing(adata: AnnData, totals: np.ndarray, layer: str | None = None) -> np.ndarray | None:
    """Return the cells' totals from `obs` or `.raw`, if the genes that are left, with these `totals`, are only a part.

    For the counts of a `layer`, the factors that `X` was normalised with serve too; they give depth up to a constant.
    None means that `totals` are the best measure of depth that there is.
    """
    for recorded in _recorded_totals(adata):
        if (recorded >= totals * (1 - _ROUNDING)).all() and np.ptp(recorded) > _ROUNDING * recorded.max():
            return recorded if totals.sum() < _MOST_COUNTS * recorded.sum() else None
    return None if layer is None or adata.X is None else _depth_behind_x(adata, layer, totals)


def _depth_behind_x(adata: AnnData, layer: str, totals: np.ndarray) -> np.ndarray | None:
    cells = sample_cells(adata.n_obs)
    sample = read_cells(adata.X, cells)
    counts = read_cells(stored_matrix(adata, layer), cells, stored_columns(adata, layer))
    for base in evidence.bases_in_proportion(sample, counts) if sample.data.min(initial=0) >= 0 and sample.nnz else ():
        sampled = evidence.linear(sample, base).sum(axis=1)
        sampled_factors = totals[cells][sampled > 0] / sampled[sampled > 0]
        if min(evidence.spread(sampled), evidence.spread(sampled_factors)) > _UNEQUAL_TOTALS:
            normalized = evidence.linear(read_matrix(adata), base).sum(axis=1)
            known = normalized > 0
            factors = np.full(adata.n_obs, np.median(sampled_factors))
            factors[known] = totals[known] / normalized[known]
            return factors * normalized.max()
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
