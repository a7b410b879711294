"""The stored form of a backbone and its resamples, which `tl.branches` and `tl.pseudotime` share."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..._graph import Graph
from ..._store.keys import Keys
from ..._store.records import Record, read, stored_keys, write
from ..branches import Backbone, Rejected
from ..ensemble import Resampled
from ..places import Placed
from ..skeleton import Skeleton

if TYPE_CHECKING:
    from anndata import AnnData

_CALL = "tl.branches"


@dataclass(frozen=True)
class Fitted:
    """A backbone with its resamples and settings; `record` is None until it is stored."""

    backbone: Backbone
    resamples: list[Resampled]
    settings: dict[str, Any]
    record: Record | None = None


def write_backbone(adata: AnnData, parent: Record, fitted: Fitted) -> Record:
    """Store a backbone, unless it is the stored one, and return its record."""
    if fitted.record is not None:
        return fitted.record
    key = Keys(parent.key).backbone
    backbone = fitted.backbone
    skeleton = backbone.placed.skeleton
    rejected = backbone.rejected
    data = {
        "nodes": skeleton.nodes,
        "shares": skeleton.shares,
        "edges": skeleton.edges,
        "support": backbone.support,
        "rejected_routes": np.concatenate([skeleton.nodes[:0], *(branch.route for branch in rejected)]),
        "resampled_edges": np.concatenate(
            [np.empty((0, 3)), *(np.column_stack(fit.graph.edges()) for fit in fitted.resamples)]
        ),
    }
    sizes = {
        "rejected": [[branch.kind, branch.support, branch.n_cells, len(branch.route)] for branch in rejected],
        "resampled": [[fit.graph.n_nodes, len(fit.graph.indices) // 2] for fit in fitted.resamples],
    }
    obsm = {key: backbone.placed.points}
    if fitted.resamples:
        obsm[Keys(key).resampled] = np.column_stack([fit.places for fit in fitted.resamples])
    write(adata, key, call=_CALL, settings=fitted.settings | sizes, data=data, parents=(parent,), obsm=obsm)
    return read(adata, key, _CALL)


def has_backbone(adata: AnnData, key: str) -> bool:
    """Say whether the hierarchy `key` has a backbone that is whole and not stale."""
    name = Keys(key).backbone
    if name not in stored_keys(adata, _CALL) or name not in adata.obsm:
        return False
    return f"{name}_resampled" in adata.obsm or not read(adata, name, _CALL).settings["resampled"]


def read_backbone(adata: AnnData, key: str, *, resamples: bool = False) -> Fitted:
    """Return the backbone of the hierarchy `key`, with the cells that `adata` has now."""
    record = read(adata, Keys(key).backbone, _CALL)
    data = record.data
    settings = dict(record.settings)
    skeleton = Skeleton(*(np.asarray(data[name]) for name in ("nodes", "shares", "edges")))
    placed = Placed(skeleton, np.asarray(record.slot(adata, "obsm", record.key)))
    branches = settings.pop("rejected")
    sizes = settings.pop("resampled")
    routes = np.split(
        np.asarray(data["rejected_routes"]), np.cumsum([branch[3] for branch in branches], dtype=np.int64)
    )
    rejected = [
        Rejected(kind, support, n_cells, route)
        for (kind, support, n_cells, _), route in zip(branches, routes, strict=False)
    ]
    fits = []
    if resamples and sizes:
        places = np.asarray(record.slot(adata, "obsm", Keys(record.key).resampled))
        edges = np.split(np.asarray(data["resampled_edges"]), np.cumsum([n_edges for _, n_edges in sizes]))
        for column, ((n_nodes, _), own) in enumerate(zip(sizes, edges, strict=False)):
            graph = Graph.from_edges(n_nodes, (own[:, 0].astype(np.int64), own[:, 1].astype(np.int64), own[:, 2]))
            fits.append(Resampled(graph, places[:, column]))
    return Fitted(Backbone(placed, np.asarray(data["support"]), rejected), fits, settings, record)


def write_branches(
    adata: AnnData, parent: Record, key: str, groupby: str | None, table: pd.DataFrame, codes: np.ndarray
) -> None:
    """Store the table of all branches, kept ones first, and each cell's kept branch."""
    labels = pd.Categorical.from_codes(codes, list(table["branch"][table["kept"]]))
    settings = {"groupby": groupby}
    write(
        adata,
        Keys(key).branches,
        call=_CALL,
        settings=settings,
        data={"table": table},
        parents=(parent,),
        obs={Keys(key).branch: labels},
    )


def read_branches(adata: AnnData, key: str) -> Record:
    """Return the branches of the hierarchy `key`."""
    if Keys(key).branches not in adata.uns:
        raise ValueError(f"The hierarchy {key!r} has no branches. Run `scs.tl.hierarchy` and `scs.tl.branches` first.")
    return read(adata, Keys(key).branches, _CALL)
