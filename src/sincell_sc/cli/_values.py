"""Making the values ready for the tools, and saying what was done to them."""

from __future__ import annotations

import math
import warnings
from dataclasses import dataclass
from importlib.metadata import version
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from .. import _store
from .._checks import listing, warn
from .._matrix import Matrix, by_cell, dense, stored_values
from .._states.shape import MIN_CELLS
from .._store.evidence import smallest
from .._store.inputs import is_dense, layer_name
from .._store.statements import write_statement
from .._store.values import Reading, check_depth_is_known, find_counts, find_unscaled, read_as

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
    scaled: bool = False  # `X` is, so genes are tested and drawn from `unscaled`, if there is such a layer
    unscaled: str | None = None
    has_genes: bool = True

    @property
    def expression(self) -> str | None:
        """Where the values lie that genes are tested on."""
        return self.unscaled or self.layer


def holds_genes(adata: AnnData, use_rep: str | None) -> bool:
    """Say whether `X` holds more than the embedding, which files without genes often repeat there."""
    if adata.X is None or not adata.n_vars:
        return False
    if use_rep is None:
        return True
    embedding = _store.read_embedding(adata, use_rep)
    if sparse.issparse(adata.X) and not adata.X.nnz:
        return False
    return embedding.shape != adata.shape or not np.allclose(embedding, dense(_store.read_matrix(adata)), atol=1e-5)


def without_genes(adata: AnnData, use_rep: str | None) -> Values:
    """Take an input that has only an embedding."""
    if use_rep is None:
        other = f", or name an embedding with --use-rep: {listing(adata.obsm)}" * bool(adata.obsm)
        raise ValueError(f"The input has no expression values in X. Save the counts or normalised values there{other}.")
    _check_size(*_store.read_embedding(adata, use_rep).shape)
    return Values(adata, [f"The input has only the embedding {use_rep}, so no genes were tested."], has_genes=False)


def prepare(adata: AnnData) -> Values:
    """Normalise raw counts. Leave any other `X` as it is, with its logarithm in a layer if it is on a linear scale."""
    _check_size(adata.n_obs, adata.n_vars)
    matrix = _store.read_matrix(adata)
    values = stored_values(matrix)
    if not values.any():
        raise ValueError("The input holds only zeros. Pass the counts or the normalised values.")
    stored = _store.read_kind(adata)
    if stored.kind == "counts":
        return _preprocess(adata, stored)

    counts = find_counts(adata)
    if stored.kind == "scaled":
        unscaled = find_unscaled(adata)
        genes = "" if unscaled is None else f" Genes were tested on {layer_name(unscaled).replace('`', '')}."
        return Values(
            adata, [f"The values were already scaled, and were left as they are.{genes}"], None, counts, True, unscaled
        )
    if stored.kind == "log":
        base = "natural logarithms" if stored.base == math.e else f"logarithms to base {stored.base:g}"
        return Values(adata, [f"The values were read as normalised {base}, and were left as they are."], None, counts)
    layer = _free_name(adata, "log1p")
    unit = _one_count(matrix)
    adata.layers[layer] = np.log1p(adata.X / unit)
    write_statement(adata, layer, "log", math.e)
    step = (
        "The values are normalised but not logged, as TPM and FPKM are. They were left as they "
        f"are, and their logarithm, ln(1 + x / {unit:g}), was analysed (layer '{layer}')."
    )
    return Values(adata, [step], layer, counts)


def _one_count(matrix: Matrix) -> float:
    """Return the smallest value that a typical cell detects, or 1 if that is less.

    With a much smaller pseudocount, the step from no count to one would drown every other difference.
    """
    return max(1.0, float(f"{np.median(smallest(by_cell(matrix))):.2g}"))


def _check_size(n_cells: int, n_genes: int) -> None:
    if n_cells < MIN_CELLS or n_genes < 2:
        raise ValueError(
            f"The input has {n_cells} cells with values and {n_genes} genes, but at least {MIN_CELLS} cells and 2 "
            "genes are needed. If it is a table, check --cells."
        )


def _preprocess(adata: AnnData, stored: Reading) -> Values:
    import scanpy as sc

    if (empty := _store.read_depth(adata, None) == 0).any():
        warn(f"{empty.sum():,} cells without any count were removed: {listing(adata.obs_names[empty], 5)}.")
        adata = adata[~empty].copy()
        _check_size(*adata.shape)
    check_depth_is_known(adata, None, stored)
    logs = read_as(adata, None, None, stored).astype(np.float32)
    counts = "counts"
    if counts not in adata.layers or (adata.layers[counts] != adata.X).sum():
        counts = _free_name(adata, counts)
        adata.layers[counts] = adata.X
    adata.X = dense(logs) if is_dense(adata, None) else sparse.csr_matrix(logs)
    adata.uns["log1p"] = {"base": math.e}
    write_statement(adata, counts, "counts", None)
    write_statement(adata, None, "log", math.e)
    chooses = "highly_variable" not in adata.var and adata.n_vars > _N_GENES
    if chooses:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # each generation of scanpy announces other changes to come
            sc.pp.highly_variable_genes(adata, flavor="seurat", n_top_genes=_N_GENES)
    genes = f", and the {adata.var['highly_variable'].sum():,} most variable genes were chosen" if chooses else ""
    step = (
        f"The raw counts got the standard preprocessing of scanpy {version('scanpy')} (Wolf et al. 2018): each cell "
        f"was normalised to the median total and log-transformed{genes}. The counts are kept in the "
        f"layer '{counts}'."
    )
    return Values(adata, [step], counts=counts)


def _free_name(adata: AnnData, name: str) -> str:
    while name in adata.layers:
        name += "_new"
    return name
