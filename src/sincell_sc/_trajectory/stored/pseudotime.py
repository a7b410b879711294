"""The stored form of a pseudotime, and the names of its lineages."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..._checks import listing
from ..._graph.rooted import as_lineage_names
from ..._store.inputs import read_labels
from ..._store.keys import Keys
from ..._store.records import Record, check_writable, read, read_header, stored_keys, write, written_by
from ..lineages import lineage_routes
from ..naming import Names
from ..pseudotime import Times
from ..skeleton import chains
from ..tips import commonest, nearest_cells
from .backbone import Fitted, read_backbone, read_branches, read_names

if TYPE_CHECKING:
    from anndata import AnnData

_CALL = "tl.pseudotime"


def check_pseudotime_writable(adata: AnnData, key: str, hierarchy: str) -> None:
    """Refuse, before any work, a `key` that a pseudotime of the `hierarchy` could not be stored or found under."""
    check_writable(adata, key)
    if key != hierarchy and read_header(adata, key):
        raise ValueError(f"key_added={key!r} names another result. Pass another name.")
    keys = Keys(key)
    obsm = [keys.lineage_pseudotime, keys.lineage_weights]
    check_writable(adata, keys.pseudotime, _CALL, obs=[keys.pseudotime], obsm=obsm)


def write_pseudotime(
    adata: AnnData, fitted: Fitted, key: str, times: Times, weights: np.ndarray, settings: dict[str, Any]
) -> None:
    """Store each cell's pseudotime, its interval if there is one, and its pseudotime and weight on each lineage."""
    parent = fitted.record
    assert parent is not None
    name = Keys(key).pseudotime
    obs = {name: times.mean}
    if settings["level"]:
        obs[f"{name}_low"], obs[f"{name}_high"] = times.bounds(settings["level"])
    obsm = {
        Keys(key).lineage_pseudotime: np.where(weights > 0, times.mean[:, None], np.nan),
        Keys(key).lineage_weights: weights,
    }
    sizes = _sizes(obsm[Keys(key).lineage_pseudotime])
    write(adata, name, call=_CALL, settings=settings, data=sizes, parents=(parent,), obs=obs, obsm=obsm)


def read_pseudotime(adata: AnnData, key: str) -> Record:
    """Return the pseudotime that was stored under `key`, which by default is its hierarchy's."""
    if Keys(key).pseudotime not in adata.uns:
        others = [name.removesuffix("_pseudotime") for name in stored_keys(adata, _CALL)]
        raise ValueError(
            f"The hierarchy {key!r} has no pseudotime. Run `scs.tl.hierarchy` and `scs.tl.pseudotime` first"
            + (f", or pass one of the keys {listing(others)}." if others else ".")
        )
    return read(adata, Keys(key).pseudotime, _CALL)


def read_paths(adata: AnnData, record: Record) -> list[list[int]]:
    """Return the nodes of the backbone that each lineage of a pseudotime runs through."""
    graph = read_backbone(adata, record.settings["key"]).backbone.placed.skeleton.graph()
    routes = {int(route[-1]): route.tolist() for route in lineage_routes(graph, record.settings["root_nodes"])}
    # A cell cycle is one lineage, which ends where it starts.
    return [routes.get(end, [end]) for end in record.settings.get("end_nodes", routes)]


def read_tree_lineages(adata: AnnData, record: Record) -> pd.DataFrame:
    """Return one row for each lineage of a pseudotime, with the branches that it runs through."""
    key = record.settings["key"]
    fitted = read_backbone(adata, key)
    skeleton = fitted.backbone.placed.skeleton
    paths = chains(len(skeleton.nodes), skeleton.edges)
    branches = read_names(read_branches(adata, key)).branches
    rows = []
    for route in read_paths(adata, record):
        steps = [{*pair} for pair in pairwise(route)] or [{*route}]
        passed = list(dict.fromkeys(next(n for n, path in enumerate(paths) if step <= {*path}) for step in steps))
        path = [branches[chain] for chain in passed]
        ends = {"start": path[0], "start_given": True, "end": path[-1], "end_given": route[-1] in fitted.ends}
        rows.append({"path": path, "support": fitted.backbone.support[passed[-1]], **ends})
    sizes = record.data
    if "n_cells" not in sizes:  # the first format kept only the cells' entries
        sizes = _sizes(record.slot(adata, "obsm", Keys(key).lineage_pseudotime))
    table = pd.DataFrame(rows).assign(n_cells=sizes["n_cells"], length=sizes["length"])
    table.attrs = fitted.settings | {"root": record.settings["root"]}
    return table


def name_lineages(
    adata: AnnData, settings: Mapping[str, Any], fitted: Fitted, names: Names, groupby: str | None
) -> list[str]:
    """Name each lineage of a pseudotime as its tip; failing that by the pseudotime's own column, or as its branch."""
    if settings["cell_cycle"]:
        return ["cell cycle"]
    placed = fitted.backbone.placed
    column = groupby or settings["named_by"]
    labels = read_labels(adata, column, "groupby") if column in adata.obs else None
    ends = []
    for node in settings["end_nodes"]:
        name = names.tips.get(node)
        is_tip = placed.skeleton.degree[node] < 2  # a loop has none
        if name is None and labels is not None and not (is_tip and groupby):
            name = commonest(labels, fitted.tip_cells.get(node, nearest_cells(placed, node)))
        ends.append(name or names.of_node(placed.skeleton, node))
    return as_lineage_names(ends, column)


def lineage_ends(adata: AnnData, hierarchy: str) -> dict[str, int]:
    """Return the node at which each lineage of a hierarchy's pseudotimes ends, by its name."""
    found = [record.settings for record in _pseudotimes(adata, hierarchy)]
    return {name: node for each in found for name, node in zip(each["names"], each["end_nodes"], strict=True)}


def follow_names(adata: AnnData, fitted: Fitted, names: Names, groupby: str | None) -> None:
    """Rename the lineages of every pseudotime on a stored backbone. What bears their old names goes stale."""
    backbone = fitted.record
    assert backbone is not None
    for record in _pseudotimes(adata, backbone.key.removesuffix("_backbone")):
        key = record.key
        settings = record.settings
        renamed = name_lineages(adata, settings, fitted, names, groupby)
        if renamed != settings["names"]:
            slots: dict[str, Any] = {"obs": {}, "obsm": {}}
            for slot, name in written_by(adata, key).entries():
                slots[slot][name] = np.asarray(getattr(adata, slot)[name])
            settings = settings | {"names": renamed}
            sizes = {name: record.data[name] for name in ("n_cells", "length")}
            write(adata, key, call=_CALL, settings=settings, data=sizes, parents=(backbone,), **slots)


def _pseudotimes(adata: AnnData, hierarchy: str) -> list[Record]:
    records = [read(adata, key, _CALL) for key in stored_keys(adata, _CALL)]
    return [record for record in records if record.settings["key"] == hierarchy]


def _sizes(times: np.ndarray) -> dict[str, np.ndarray]:
    """Return each lineage's number of cells and largest pseudotime."""
    return {"n_cells": np.isfinite(times).sum(axis=0), "length": np.nan_to_num(times).max(axis=0)}
