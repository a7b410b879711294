"""New cells beside a reference: on the genes that both have, and in its principal components."""

from __future__ import annotations

import re
from dataclasses import dataclass
from itertools import product
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import sparse

from .._checks import listing
from .._matrix import dense
from .inputs import read_embedding, read_matrix
from .ownership import embedding_name
from .symbols import read_symbols, without_genome
from .values import read_kind, read_logs

if TYPE_CHECKING:
    from anndata import AnnData

_LEAST_EXPLAINED = 0.8  # of the variance of the reference's coordinates; below it, cells drift to the middle
_ROUNDING = 1e-3  # of values that were normalised or scaled in single precision
_USUAL_TOTALS = (0.1, 0.9)  # quantiles of the reference, between which cells on its scale have their median
_ID_COLUMN = re.compile(r"(gene|feature|ensembl(.?gene)?).?ids?|ensembl|ids?|accession", re.IGNORECASE)


@dataclass(frozen=True)
class Shared:
    """The logarithms of the `known` cells and the `new` ones on one scale, and the reference's `genes` in use.

    If neither has anything but scaled values, these stand as they are.
    """

    known: sparse.csr_array
    new: sparse.csr_array
    genes: np.ndarray
    is_scaled: bool


def shared_values(
    adata: AnnData, reference: AnnData, layer: str | None, reference_layer: str | None, remedy: str = ""
) -> Shared:
    """Return the cells of `reference` and of `adata` on the genes that both have."""
    theirs, ours = _shared_genes(reference, adata)
    if not len(theirs):
        raise ValueError(
            f"The new cells have none of the genes of the reference: theirs are {listing(adata.var_names, 3)}, and its "
            f"are {listing(reference.var_names, 3)}. Name the genes alike, or put the other kind of name in "
            f"`var['gene_symbols']` or `var['gene_ids']`. {remedy}".strip()
        )
    known, _ = _log_values(reference, reference_layer, theirs)
    new, from_counts = _log_values(adata, layer, ours)
    scaled = [name for name, values in {"reference": known, "adata": new}.items() if values.data.min(initial=0) < 0]
    if len(scaled) == 1:
        raise ValueError(f"{_only_scaled(scaled[0])} {remedy}".strip())
    if not scaled:
        totals = known.expm1().sum(axis=1)
        low, high = np.quantile(totals, _USUAL_TOTALS) * [1 - _ROUNDING, 1 + _ROUNDING]
        if from_counts or not low <= np.median(new.expm1().sum(axis=1)) <= high:
            known, new = (_with_total(values, np.median(totals)) for values in (known, new))
    return Shared(known, new, theirs, bool(scaled))


def read_loadings(reference: AnnData, use_rep: str) -> np.ndarray | None:
    """Return the genes x components that scanpy stored with a PCA; None for any other embedding."""
    name = embedding_name(reference, use_rep)
    name = "PCs" if name == "X_pca" else name
    return np.asarray(reference.varm[name], np.float64) if name in reference.varm else None


def project_cells(adata: AnnData, reference: AnnData, use_rep: str, n_pcs: int, loadings: np.ndarray) -> np.ndarray:
    """Return the first `n_pcs` coordinates that the cells of `adata` have in the PCA `use_rep` of `reference`.

    Both sets are projected with the genes that they share. A regression on the reference's own cells then maps those
    scores to the stored ones, which restores the reference's centre and makes up for missing genes.
    """
    remedy = f"If the new cells are in those coordinates already, pass use_rep={use_rep!r}."
    name = embedding_name(reference, use_rep)
    layer = reference.uns.get("pca" if name == "X_pca" else name, {}).get("params", {}).get("layer")
    shared = shared_values(adata, reference, layer if layer and layer in adata.layers else None, layer, remedy)
    known, new, theirs = shared.known, shared.new, shared.genes
    used = np.asarray(loadings.any(axis=1))
    if not used[theirs].any():
        raise ValueError(f"The new cells have none of the genes of the reference's PCA. Name the genes alike. {remedy}")
    if shared.is_scaled:
        raise ValueError(f"{_only_scaled('reference')} {remedy}")
    weights = loadings[theirs]
    if _was_scaled(reference, layer):
        weights = weights / reference.var["std"].to_numpy(np.float64)[theirs, None]
        if (ceiling := _clipped_at(reference, layer)) is not None:
            for values in (known, new):
                np.minimum(values.data, ceiling[theirs][values.indices], out=values.data)

    stored = read_embedding(reference, use_rep, n_pcs)
    scores = known @ weights
    centre = scores.mean(axis=0)
    mapping = np.linalg.lstsq(scores - centre, stored - stored.mean(axis=0), rcond=_ROUNDING)[0]
    explained = ((scores - centre) @ mapping).var(axis=0).sum() / stored.var(axis=0).sum()
    if explained < _LEAST_EXPLAINED:
        raise ValueError(
            f"The new cells have {used[theirs].sum():,} of the {used.sum():,} genes of the reference's PCA, which give "
            f"back only {explained:.0%} of its variance. Run the PCA and the fit again on the shared genes. {remedy}"
        )
    return (new @ weights - centre) @ mapping + stored.mean(axis=0)


def _shared_genes(reference: AnnData, adata: AnnData) -> tuple[np.ndarray, np.ndarray]:
    """Return the positions of the same genes in both, by the kind of label that finds the most."""
    if reference.var_names.equals(adata.var_names):
        return np.arange(adata.n_vars), np.arange(adata.n_vars)
    matches = (
        pd.concat(positions, axis=1, join="inner").to_numpy(np.int64)
        for positions in product(_positions_by_label(reference), _positions_by_label(adata))
    )
    best = max(matches, key=len)
    return best[:, 0], best[:, 1]


def _positions_by_label(adata: AnnData) -> list[pd.Series]:
    """Return the genes' positions by name, symbol and ID. A label that several genes bear stands for none."""
    names = pd.Index(adata.var_names).astype(str)
    symbols = without_genome(read_symbols(adata))
    columns = [adata.var[column] for column in adata.var if _ID_COLUMN.fullmatch(str(column))]
    # An ID's version changes with the annotation, and a symbol's case with the pipeline.
    ids = [pd.Index(each).astype(str).str.replace(r"^(ENS\w+)\.\d+$", r"\1", regex=True) for each in (names, *columns)]
    labels = [names, symbols, *ids, symbols.str.upper()]
    return [pd.Series(range(len(each)), each)[~each.duplicated(keep=False)] for each in labels]


def _only_scaled(argument: str) -> str:
    return f"`{argument}` holds only scaled values. Keep the counts in `layers['counts']`."


def _log_values(adata: AnnData, layer: str | None, genes: np.ndarray) -> tuple[sparse.csr_array, bool]:
    """Return the logarithms of the genes at these positions, and whether they were made from counts."""
    logs = read_logs(adata, layer, np.isin(np.arange(adata.n_vars), genes))
    values = logs.matrix[:, genes.argsort().argsort()]
    if logs.stored.kind == "scaled" and "std" in adata.var and "mean" in adata.var:
        mean, deviation = adata.var[["mean", "std"]].to_numpy(np.float64)[genes].T
        values = dense(values) * deviation + mean * (values.min() < 0)
        values[np.abs(values) < _ROUNDING] = 0
    values = sparse.csr_array(values, copy=True)
    values.eliminate_zeros()
    return values, logs.stored.kind == "counts"


def _with_total(logs: sparse.csr_array, total: float) -> sparse.csr_array:
    values = logs.expm1()
    values.data *= np.repeat(total / np.maximum(values.sum(axis=1), _ROUNDING), np.diff(values.indptr))
    return values.log1p()


def _was_scaled(reference: AnnData, layer: str | None) -> bool:
    return "std" in reference.var and read_kind(reference, layer).kind == "scaled"


def _clipped_at(reference: AnnData, layer: str | None) -> np.ndarray | None:
    """Return for each gene the logarithm at which scanpy's `max_value` cut it; None if nothing was cut."""
    scaled = read_matrix(reference, layer)
    largest = dense(scaled.max(axis=0)).ravel()
    if (largest == largest.max()).sum() < 2:
        return None
    mean, deviation = reference.var[["mean", "std"]].to_numpy(np.float64).T
    return largest.max() * deviation + mean * (scaled.min() < 0)
