"""Stored lineages, inferred again without some of the genes."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from ..._space import Expression, pca
from ..._space.pca import uses_gene_scatter
from ..._store.inputs import gene_mask, read_matrix
from ..._store.keys import Keys
from ..._store.records import read, stored_keys
from ..._store.replay import NotReplayableError, Replay
from .. import Lineages, refit
from .lineages import read_replayable

if TYPE_CHECKING:
    from anndata import AnnData

_SCORE_TOLERANCE = 1e-3  # of the spread of the scores
_CHANGED = "the genes or their values have changed since the PCA in {!r} was computed"


def replay_lineages(adata: AnnData, key: str) -> Replay:
    """Return the replay of the lineages under `key`."""
    stored = read_replayable(adata, key)
    use_rep = stored.record.settings["use_rep"]
    is_ours = use_rep.removeprefix("X_") in stored_keys(adata, "pp.reduce")
    genes, data, scale = (_behind_own_pca if is_ours else _behind_scanpy_pca)(adata, use_rep, stored.points)
    if uses_gene_scatter(data):
        data.gene_scatter()  # once for all folds
    return Replay(genes, partial(_lineages_without, stored.fit, data, genes, stored.points.shape[1], scale))


def _behind_own_pca(adata: AnnData, use_rep: str, scores: np.ndarray) -> tuple[np.ndarray, Expression, bool]:
    """Return the genes, values and scaling of `pp.reduce`, if they still give its `scores`."""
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
    return genes, data, settings["scale"]


def _behind_scanpy_pca(adata: AnnData, use_rep: str, scores: np.ndarray) -> tuple[np.ndarray, Expression, bool]:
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
            return genes, Expression(matrix), False
    raise NotReplayableError(_CHANGED.format(use_rep))


def _is_negligible(error: np.ndarray, scores: np.ndarray) -> bool:
    """Say whether `error` is only a shift, such as centring or a subset of the cells leaves."""
    return bool(error.std(axis=0).max() <= _SCORE_TOLERANCE * scores.std(axis=0).max())


def _lineages_without(
    stored: Lineages, data: Expression, genes: np.ndarray, n_pcs: int, scale: bool, held_out: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    points = pca(data.with_genes(data.genes[~held_out[genes][data.genes]]), n_pcs, scale=scale, tolerance=1e-4).scores
    return refit(stored, points)
