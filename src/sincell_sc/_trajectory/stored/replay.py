"""A stored pseudotime, inferred again without some of the genes."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from ..._hierarchy.stored import read_replayable
from ..._space import Expression
from ..._store.keys import Keys
from ..._store.records import Record
from ..._store.replay import NotReplayableError, Replay
from ..ensemble import Tracer
from ..pseudotime import anchor_cells, order_cells, root_nodes
from .backbone import read_backbone

if TYPE_CHECKING:
    from anndata import AnnData


def replay_pseudotime(adata: AnnData, record: Record) -> Replay:
    """Return the replay of a stored pseudotime."""
    key = record.settings["key"]
    stored = read_replayable(adata, key)
    if stored.source.genes is None:
        raise NotReplayableError(f"its hierarchy was built from use_rep={stored.source.use_rep!r}")
    fitted = read_backbone(adata, key)
    tracer, _ = Tracer.tuned(stored.recipe, stored.data, fitted.settings["connect"], stored.seed)
    anchors = anchor_cells(fitted.backbone.placed, record.settings["root_nodes"])
    weights = np.asarray(record.slot(adata, "obsm", Keys(key).lineage_weights))
    # The gene weights have seen every gene, so each replay finds its own.
    genes = stored.source.genes
    return Replay(genes, partial(_replay, replace(tracer, gene_factors=None), stored.data, genes, anchors, weights))


def _replay(
    tracer: Tracer,
    data: Expression,
    genes: np.ndarray,
    anchors: list[np.ndarray],
    weights: np.ndarray,
    held_out: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    data = data.with_genes(data.genes[~held_out[genes][data.genes]])
    whole = bool(weights.any(axis=1).all()) and len(anchors) == 1  # then a gap in a replay is chance
    placed, _ = replace(tracer, connect=tracer.connect or whole).trace(data, np.random.default_rng(0))
    order = order_cells(placed, root_nodes(placed, anchors))
    shared = weights.T @ order.weights
    overlap = shared / np.maximum(np.add.outer((weights**2).sum(axis=0), (order.weights**2).sum(axis=0)) - shared, 1e-9)
    partner = overlap.argmax(axis=1)
    return order.lineage_time[:, partner], order.weights[:, partner]
