"""New cells in the principal components of a reference, from their genes."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import sparse

from .._matrix import dense
from .inputs import read_embedding, read_matrix
from .ownership import embedding_name
from .symbols import read_symbols
from .values import read_kind, read_logs

if TYPE_CHECKING:
    from anndata import AnnData

_LEAST_EXPLAINED = 0.8  # of the variance of the reference's coordinates; below it, cells drift to the middle
_ROUNDING = 1e-3  # of values that were normalised or scaled in single precision
_USUAL_TOTALS = (0.1, 0.9)  # quantiles of the reference, between which cells on its scale have their median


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
    theirs, ours = _shared_genes(reference, adata)
    used = np.asarray(loadings.any(axis=1))
    if not used[theirs].any():
        raise ValueError(f"The new cells have none of the genes of the reference's PCA. Name the genes alike. {remedy}")
    known, _ = _log_values(reference, layer, theirs, "reference", remedy)
    new, from_counts = _log_values(adata, layer if layer and layer in adata.layers else None, ours, "adata", remedy)

    totals = known.expm1().sum(axis=1)
    low, high = np.quantile(totals, _USUAL_TOTALS) * [1 - _ROUNDING, 1 + _ROUNDING]
    if from_counts or not low <= np.median(new.expm1().sum(axis=1)) <= high:
        known, new = (_with_total(values, np.median(totals)) for values in (known, new))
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
    """Return the positions of the same genes in both: by name or, if that finds more, by symbol."""
    if reference.var_names.equals(adata.var_names):
        return np.arange(adata.n_vars), np.arange(adata.n_vars)
    matches = []
    for theirs, ours in ((reference.var_names, adata.var_names), (read_symbols(reference), read_symbols(adata))):
        positions = [pd.Series(range(len(names)), names)[~names.duplicated(keep=False)] for names in (theirs, ours)]
        matches.append(pd.concat(positions, axis=1, join="inner").to_numpy(np.int64))
    best = max(matches, key=len)
    return best[:, 0], best[:, 1]


def _log_values(
    adata: AnnData, layer: str | None, genes: np.ndarray, argument: str, remedy: str
) -> tuple[sparse.csr_array, bool]:
    """Return the logarithms of the genes at these positions, and whether they were made from counts."""
    logs = read_logs(adata, layer, np.isin(np.arange(adata.n_vars), genes))
    values = logs.matrix[:, genes.argsort().argsort()]
    if logs.stored.kind == "scaled" and "std" in adata.var and "mean" in adata.var:
        mean, deviation = adata.var[["mean", "std"]].to_numpy(np.float64)[genes].T
        values = dense(values) * deviation + mean * (values.min() < 0)
        values[np.abs(values) < _ROUNDING] = 0
    if values.min() < 0:
        raise ValueError(f"`{argument}` holds only scaled values. Keep the counts in `layers['counts']`. {remedy}")
    return sparse.csr_array(values, copy=True), logs.stored.kind == "counts"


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
