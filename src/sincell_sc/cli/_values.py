"""Telling counts from normalised values, and scanpy's standard preprocessing of counts."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from importlib.metadata import version
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from .. import _store
from .._checks import listing, warn
from .._matrix import LARGEST_LOG_VALUE, Matrix, is_counts, stored_values
from .._trajectory.structure import MIN_CELLS

if TYPE_CHECKING:
    from anndata import AnnData

_N_GENES = 2000


@dataclass(frozen=True)
class Values:
    """Data that are ready: where their log values and their `counts` are (None for `X`), and what was done."""

    adata: AnnData
    steps: list[str]
    layer: str | None = None
    counts: str | None = None  # None if there are none
    signed: bool = False  # the log values are scaled, so 0 does not mean undetected


def prepare(adata: AnnData) -> Values:
    """Normalise raw counts. Leave any other `X` as it is, with its logarithm in a layer if it is on a linear scale."""
    if adata.X is None or 0 in adata.shape:
        raise ValueError("The input has no expression values in X. Save the counts or the normalised values there.")
    matrix = _store.read_matrix(adata)
    _check_size(adata.n_obs, adata.n_vars)
    values = stored_values(matrix)
    if not values.any():
        raise ValueError("The input holds only zeros. Pass the counts or the normalised values.")
    if is_counts(matrix):
        return _preprocess(adata, matrix)

    counts = _find_counts(adata)
    signed = bool(values.min() < 0)
    if signed or values.max() <= LARGEST_LOG_VALUE:
        return Values(adata, ["The values were already normalised, and were left as they are."], None, counts, signed)
    layer = _free_name(adata, "log1p")
    unit = _one_count(matrix)
    adata.layers[layer] = np.log1p(adata.X / unit)
    step = (
        f"The values are not whole counts, and reach {values.max():,.0f}, as TPM or FPKM do. They were left as they "
        f"are, and their logarithm, ln(1 + x / {unit:g}), was analysed (layer '{layer}')."
    )
    return Values(adata, [step], layer, counts)


def _one_count(matrix: Matrix) -> float:
    """Return the smallest value that a typical cell detects, or 1 if that is less.

    With a much smaller pseudocount, the step from no count to one would drown every other difference.
    """
    rows = sparse.csr_array(matrix)
    smallest = np.minimum.reduceat(rows.data, rows.indptr[:-1][np.diff(rows.indptr) > 0])
    return max(1.0, float(f"{np.median(smallest):.2g}"))


def _check_size(n_cells: int, n_genes: int) -> None:
    if n_cells < MIN_CELLS or n_genes < 2:
        raise ValueError(
            f"The input has {n_cells} cells with values and {n_genes} genes, but at least {MIN_CELLS} cells and 2 "
            "genes are needed. If it is a table, check --cells."
        )


def _preprocess(adata: AnnData, matrix: Matrix) -> Values:
    import scanpy as sc

    if (empty := matrix.sum(axis=1) == 0).any():
        warn(f"{empty.sum():,} cells without any count were removed: {listing(adata.obs_names[empty], 5)}.")
        adata = adata[~empty].copy()
        _check_size(*adata.shape)
    counts = "counts"
    if counts not in adata.layers or (adata.layers[counts] != adata.X).sum():
        counts = _free_name(adata, counts)
        adata.layers[counts] = adata.X
    adata.X = adata.X.astype(np.float32)
    adata.uns.pop("log1p", None)  # it described other values
    chooses = "highly_variable" not in adata.var and adata.n_vars > _N_GENES
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # each generation of scanpy announces other changes to come
        sc.pp.normalize_total(adata)
        sc.pp.log1p(adata)
        if chooses:
            sc.pp.highly_variable_genes(adata, flavor="seurat", n_top_genes=_N_GENES)
    genes = f", and the {adata.var['highly_variable'].sum():,} most variable genes were chosen" if chooses else ""
    step = (
        f"The raw counts got the standard preprocessing of scanpy {version('scanpy')} (Wolf et al. 2018): each cell "
        f"was normalised to the median total and log-transformed{genes}. The counts are kept in the "
        f"layer '{counts}'."
    )
    return Values(adata, [step], counts=counts)


def _find_counts(adata: AnnData) -> str | None:
    """Return the layer of the raw counts; those in `raw` are copied to one."""
    for layer in ("counts", "raw_counts", "raw", "umi"):
        if layer in adata.layers and is_counts(_store.read_matrix(adata, layer)):
            return layer
    raw = adata.raw
    if raw is not None and raw.var_names.is_unique and adata.var_names.isin(raw.var_names).all():
        matrix = raw.X[:, raw.var_names.get_indexer(adata.var_names)]
        if is_counts(matrix):
            adata.layers[layer := _free_name(adata, "counts")] = matrix
            return layer
    return None


def _free_name(adata: AnnData, name: str) -> str:
    while name in adata.layers:
        name += "_new"
    return name
