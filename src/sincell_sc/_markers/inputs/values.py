"""The values that a marker test reads, and each cell's depth."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import sparse

from ..._matrix import by_cell
from ..._store.counts import read_counts
from ..._store.depth import depth_before_slicing, read_depth
from ..._store.inputs import RAW, count_detected, has_raw, layer_name, read_column, read_matrix
from ..._store.values import read_kind, read_logs

if TYPE_CHECKING:
    from anndata import AnnData

#: The columns of `obs` in which scanpy, Seurat and scater keep the number of genes that a cell detects.
_DETECTED = ("n_genes_by_counts", "n_genes", "nFeature_RNA", "nGene", "detected")

_MOST_DETECTED = 0.9  # genes that hold this share of the non-zeros give the rate as well as all genes did
_TARGET_SUM = 1e4


@dataclass(frozen=True)
class Values:
    """What is `tested` and the `layer` that it came from, and the natural `logs` that describe the groups."""

    tested: sparse.csr_array
    layer: str | None
    logs: sparse.csr_array
    depth: np.ndarray | None = None  # of counts whose genes are a part of those measured


def read_values(adata: AnnData, layer: str | None, on_counts: bool) -> Values:
    """Return the counts, or else the log values, of a test."""
    if on_counts:
        counts = read_counts(adata, layer)
        tested = by_cell(counts.matrix)
        has_logs = adata.X is not None and read_kind(adata).kind != "counts"
        shown = read_logs(adata) if has_logs else None
        if shown is not None and shown.stored.kind in {"log", "normalized"}:
            logs = by_cell(shown.matrix)
        else:
            logs = _normalized(adata, tested, counts.layer)
        values = Values(tested, counts.layer, logs, depth_before_slicing(adata, counts.totals))
    else:
        values = read_log_values(adata, layer)
    if not values.tested.nnz:
        raise ValueError(f"{layer_name(values.layer)} holds only zeros. Name the `layer` with the expression values.")
    return values


def read_log_values(adata: AnnData, layer: str | None) -> Values:
    """Return logarithms in which 0 means that a gene was not detected. Stored ones are tested in their own base."""
    logs = read_logs(adata, layer)
    logs.check_unscaled("A marker test")
    if logs.stored.kind == "counts":
        values = _normalized(adata, by_cell(read_matrix(adata, logs.layer)), logs.layer)
        return Values(values, logs.layer, values)
    values = by_cell(logs.matrix)
    if values.data.min(initial=0) < 0:
        raise ValueError(
            f"{layer_name(logs.layer)} holds negative values, but in a marker test 0 must mean that a gene was not "
            "detected. Name the `layer` with the log-normalised values or the counts."
        )
    tested = values if logs.stored.base in {None, math.e} else by_cell(read_matrix(adata, logs.layer))
    return Values(tested, logs.layer, values)


def _normalized(adata: AnnData, counts: sparse.csr_array, layer: str | None) -> sparse.csr_array:
    """Return ln(1 + counts per 10,000). A fold change adds 1 to each mean, so its scale must not follow the depth."""
    depth = np.repeat(read_depth(adata, layer), np.diff(counts.indptr))
    return sparse.csr_array((np.log1p(_TARGET_SUM * counts.data / depth), counts.indices, counts.indptr), counts.shape)


def detected_before_slicing(adata: AnnData, n_detected: np.ndarray) -> np.ndarray:
    """Return each cell's number of detected genes among all that were measured, if `adata` has kept only some.

    Among a few genes of interest the detection rate is the signal itself, and adjusting for it would remove that.
    """
    for name in _DETECTED:
        if name in adata.obs.columns and pd.api.types.is_numeric_dtype(column := read_column(adata, name, name)):
            recorded = column.to_numpy(np.float64, na_value=np.nan)
            kept = n_detected.sum()
            if "n_cells_by_counts" in adata.var.columns:  # tells counts that were thinned from genes that were dropped
                kept = max(kept, read_column(adata, "n_cells_by_counts", name, "var").sum())
            if (recorded >= n_detected).all() and kept < _MOST_DETECTED * recorded.sum():
                return recorded
    if has_raw(adata) and adata.raw.n_vars > adata.n_vars and read_kind(adata, RAW).kind != "scaled":
        return count_detected(adata, RAW)
    return n_detected
