"""What lies behind stored lineages: the genes of their PCA, and whether their cells are more than a cloud."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from ..._space import Expression, pca
from ..._store.inputs import gene_mask, read_matrix
from ..._store.keys import Keys
from ..._store.records import read, stored_keys
from ..._store.replay import NotReplayableError, Origin
from .lineages import read_cells, read_lineages, read_replayable

if TYPE_CHECKING:
    from anndata import AnnData

_SCORE_TOLERANCE = 1e-3  # of the spread of the scores
_CLOUD_SHARE = 0.1  # of the iterations: a cloud beats its surrogates more rarely
_CHANGED = "the genes or their values have changed since the PCA in {!r} was computed"


def cells_in_a_cloud(adata: AnnData, key: str) -> np.ndarray | None:
    """Return the cells of the trees that the support could not tell from one cloud; None if it was skipped."""
    record = read_lineages(adata, key)
    if not record.settings["n_iter"]:
        return None
    edges = record.data["edges"]
    paths = record.settings["paths"]
    in_cloud = np.zeros(len(paths), bool)
    for root in {path[0] for path in paths}:
        own = np.array([path[0] == root for path in paths])
        rows = edges["source"].isin([cluster for path in paths if path[0] == root for cluster in path])
        in_cloud[own] = edges["support"][rows].sum() < _CLOUD_SHARE * edges["stability"][rows].sum()
    return np.asarray(read_cells(adata, record)[1][in_cloud].any(axis=0))


def lineages_origin(adata: AnnData, key: str) -> Origin:
    """Return the genes and values behind the lineages under `key`."""
    stored = read_replayable(adata, key)
    use_rep = stored.record.settings["use_rep"]
    is_ours = use_rep.removeprefix("X_") in stored_keys(adata, "pp.reduce")
    return (_behind_own_pca if is_ours else _behind_scanpy_pca)(adata, use_rep, stored.points)


def _behind_own_pca(adata: AnnData, use_rep: str, scores: np.ndarray) -> Origin:
    """Return the genes and values of `pp.reduce`, if they still give its `scores`."""
    record = read(adata, use_rep.removeprefix("X_"), "pp.reduce")
    settings = record.settings
    column = Keys(record.key).genes
    if settings["reduction"] != "pca" or settings["use_rep"] is not None:
        raise NotReplayableError(f"use_rep={use_rep!r} is not a PCA of genes")
    genes = gene_mask(adata, column)
    data = Expression(read_matrix(adata, settings["layer"], genes))
    again = pca(data, scores.shape[1], scale=settings["scale"]).scores
    if again.shape != scores.shape or not _is_negligible(np.abs(again) - np.abs(scores), scores):
        raise NotReplayableError(_CHANGED.format(use_rep))
    return Origin(genes, data)


def _behind_scanpy_pca(adata: AnnData, use_rep: str, scores: np.ndarray) -> Origin:
    """Return the genes and values of a scanpy PCA, if its loadings still give its `scores`."""
    name = use_rep if use_rep in adata.varm else "PCs" if use_rep in {"X_pca", "pca"} else None
    if name not in adata.varm:
        raise NotReplayableError(f"use_rep={use_rep!r} is not a PCA with stored loadings")
    loadings = np.asarray(adata.varm[name], np.float64)
    entry = adata.uns.get("pca" if name == "PCs" else name)
    layer = entry.get("params", {}).get("layer") if isinstance(entry, Mapping) else None
    genes = np.asarray(loadings.any(axis=1))
    loadings = loadings[:, : scores.shape[1]]
    if genes.any() and loadings.shape[1] == scores.shape[1] and (layer is None or layer in adata.layers):
        matrix = read_matrix(adata, layer, genes)
        if _is_negligible(matrix @ loadings[genes] - scores, scores):
            return Origin(genes, Expression(matrix))
    raise NotReplayableError(_CHANGED.format(use_rep))


def _is_negligible(error: np.ndarray, scores: np.ndarray) -> bool:
    """Say whether `error` is only a shift, such as centring or a subset of the cells leaves."""
    return bool(error.std(axis=0).max() <= _SCORE_TOLERANCE * scores.std(axis=0).max())
