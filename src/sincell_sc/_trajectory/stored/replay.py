"""A stored pseudotime, inferred again without some of the genes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from ..._hierarchy.stored import Replayable
from ..._space import Expression
from ..._store.records import Record
from ..ensemble import Tracer
from ..pseudotime import anchor_cells, order_cells, root_nodes
from .backbone import read_backbone

if TYPE_CHECKING:
    from anndata import AnnData


def pseudotime_without(
    adata: AnnData, record: Record, stored: Replayable
) -> Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]:
    """Return a function from held-out genes (a mask over `var`) to pseudotime and weights on the stored lineages."""
    key = record.settings["key"]
    fitted = read_backbone(adata, key)
    tracer, _ = Tracer.tuned(stored.recipe, stored.data, fitted.settings["connect"], stored.seed)
    anchors = anchor_cells(fitted.backbone.placed, record.settings["root_nodes"])
    weights = np.asarray(record.slot(adata, "obsm", f"{key}_lineage_weights"))
    # The gene weights have seen every gene, so each replay finds its own.
    return partial(
        _replay, replace(tracer, gene_factors=None), stored.data, np.asarray(stored.source.genes), anchors, weights
    )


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
