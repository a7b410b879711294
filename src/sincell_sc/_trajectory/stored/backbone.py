"""The stored form of a backbone and its resamples, which `tl.branches` and `tl.pseudotime` share."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..._graph import Graph
from ..._store.keys import Keys
from ..._store.records import Record, is_placed, read, stored_keys, write
from ..backbone import Backbone, Rejected
from ..naming import Names
from ..places import Placed
from ..skeleton import Skeleton
from ..sketches import Sketch
from ..tips import branch_codes, tip_cells

if TYPE_CHECKING:
    from anndata import AnnData

_CALL = "tl.branches"
_REVISION = 1


@dataclass(frozen=True)
class Fitted:
    """A backbone with the sketches of its resamples, and its settings; `record` is None until it is stored.

    `dropped` marks the cells of the branches that a user dropped, if there are any.
    """

    backbone: Backbone
    sketches: list[Sketch]
    settings: dict[str, Any]
    record: Record | None = None
    dropped: np.ndarray | None = None

    @cached_property
    def tip_cells(self) -> dict[int, np.ndarray]:
        """The outermost cells at each tip."""
        placed = self.backbone.placed
        return tip_cells(
            placed, self.sketches, np.ones(len(placed.points), bool) if self.dropped is None else ~self.dropped
        )

    @property
    def end_tips(self) -> list[list[int]]:
        """The tips of each of the user's `ends`."""
        return self.settings.get("end_tips", [])

    @property
    def ends(self) -> dict[int, str]:
        """The end that each of those tips stands for."""
        return {tip: self.settings["ends"][end] for end, tips in enumerate(self.end_tips) for tip in tips}


@dataclass(frozen=True)
class Described:
    """A backbone's `names`, its `table` of branches, kept ones first, and each cell's kept branch."""

    settings: dict[str, Any]
    names: Names
    table: pd.DataFrame
    codes: np.ndarray


def write_backbone(adata: AnnData, parent: Record, key: str, fitted: Fitted) -> Record:
    """Store the backbone of the hierarchy `key`, which rests on the `parent` that holds its parts."""
    name = Keys(key).backbone
    backbone = fitted.backbone
    skeleton = backbone.placed.skeleton
    sketches = fitted.sketches
    data = {
        "nodes": skeleton.nodes,
        "shares": skeleton.shares,
        "edges": skeleton.edges,
        "support": backbone.support,
        "rejected_routes": np.concatenate([skeleton.nodes[:0], *(branch.route for branch in backbone.rejected)]),
        "resampled_edges": np.concatenate([np.column_stack(sketch.graph.edges()) for sketch in sketches]),
        "resampled_noise": np.concatenate([sketch.noise for sketch in sketches]),
        "resampled_on_ring": np.concatenate([sketch.on_ring for sketch in sketches]),
    }
    sizes = {
        "rejected": [[branch.kind, branch.support, branch.n_cells, len(branch.route)] for branch in backbone.rejected],
        "resampled": [[sketch.graph.n_nodes, len(sketch.graph.indices) // 2] for sketch in sketches],
    }
    obsm = {name: backbone.placed.points, Keys(name).resampled: np.column_stack([each.places for each in sketches])}
    settings = fitted.settings | sizes
    slots: dict[str, Any] = {"obsm": obsm} | (
        {} if fitted.dropped is None else {"obs": {Keys(key).named("dropped"): fitted.dropped}}
    )
    write(adata, name, call=_CALL, settings=settings, data=data, parents=(parent,), revision=_REVISION, **slots)
    return read(adata, name, _CALL)


def has_backbone(adata: AnnData, key: str) -> bool:
    """Say whether the hierarchy `key` has a backbone that can be built on: whole, not stale, and of this revision."""
    name = Keys(key).backbone
    is_whole = name in adata.obsm and Keys(name).resampled in adata.obsm and Keys(key).named("part") in adata.obs
    if not is_whole or name not in stored_keys(adata, _CALL):
        return False
    record = read(adata, name, _CALL)
    return record.revision == _REVISION and (
        "dropped" not in record.settings or Keys(key).named("dropped") in adata.obs
    )


def read_backbone(adata: AnnData, key: str, *, sketches: bool = False) -> Fitted:
    """Return the backbone of the hierarchy `key`, with the cells that `adata` has now."""
    record = read(adata, Keys(key).backbone, _CALL)
    data = record.data
    settings = dict(record.settings)
    skeleton = Skeleton(*(np.asarray(data[name]) for name in ("nodes", "shares", "edges")))
    parts = record.numbers(adata, Keys(key).named("part")) - 1 if record.revision else None
    placed = Placed(skeleton, np.asarray(record.slot(adata, "obsm", record.key)), parts)
    branches = settings.pop("rejected")
    sizes = settings.pop("resampled")
    routes = _split(data["rejected_routes"], [branch[3] for branch in branches])
    rejected = [Rejected(*branch[:3], route) for branch, route in zip(branches, routes, strict=True)]  # type: ignore[call-arg]
    found = []
    dropped = None
    if sketches:
        record.check_revision(_REVISION)
        if "dropped" in settings:
            dropped = np.asarray(record.slot(adata, "obs", Keys(key).named("dropped")), bool)
        places = np.asarray(record.slot(adata, "obsm", Keys(record.key).resampled))
        n_nodes, n_edges = np.array(sizes).T
        noise, on_ring = (_split(data[f"resampled_{name}"], n_nodes) for name in ("noise", "on_ring"))
        for column, edges in enumerate(_split(data["resampled_edges"], n_edges)):
            first, second = edges[:, :2].T.astype(np.int64)
            graph = Graph.from_edges(n_nodes[column], (first, second, edges[:, 2]))
            found.append(Sketch(graph, places[:, column], noise[column], on_ring[column]))
    return Fitted(Backbone(placed, np.asarray(data["support"]), rejected), found, settings, record, dropped)


def _split(values: Any, sizes: Any) -> list[np.ndarray]:
    return np.split(np.asarray(values), np.cumsum(sizes, dtype=np.int64))[:-1]


def write_branches(adata: AnnData, parent: Record, key: str, described: Described) -> None:
    """Store the branches of the backbone `parent`."""
    names = described.names
    labels = pd.Categorical.from_codes(described.codes, names.branches)
    settings = described.settings | {"tips": sorted(names.tips.items()), "dropped": names.dropped}
    write(
        adata,
        Keys(key).branches,
        call=_CALL,
        settings=settings,
        data={"table": described.table},
        parents=(parent,),
        obs={Keys(key).branch: labels},
    )


def read_branches(adata: AnnData, key: str) -> Record:
    """Return the branches of the hierarchy `key`."""
    if Keys(key).branches not in adata.uns:
        raise ValueError(f"The hierarchy {key!r} has no branches. Run `scs.tl.hierarchy` and `scs.tl.branches` first.")
    return read(adata, Keys(key).branches, _CALL)


def read_cell_branches(adata: AnnData, key: str) -> pd.Categorical:
    """Return each cell's branch by the stored names, even if the user has relabelled or deleted the column."""
    names = read_names(read_branches(adata, key)).branches
    if (column := Keys(key).branch) in adata.obs:
        labels = pd.Categorical(adata.obs[column])
        if is_placed(adata, key) or labels.isin(names).all():  # a cell that was not placed has no branch
            return labels.set_categories(names)
    placed = read_backbone(adata, key).backbone.placed
    return pd.Categorical.from_codes(branch_codes(placed), names)


def read_names(record: Record) -> Names:
    """Return the names in a record of branches."""
    table = record.data["table"]
    kept = list(map(str, table["branch"][table["kept"]]))
    return Names(kept, dict(record.settings.get("tips", [])), record.settings.get("dropped", []))
