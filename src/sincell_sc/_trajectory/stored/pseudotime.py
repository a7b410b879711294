"""Roots as users name them, and the stored form of a pseudotime."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pandas as pd

from ..._checks import listing
from ..._graph.rooted import as_lineage_names
from ..._matrix import dense
from ..._store.inputs import cell_positions, find_group, gene_position, read_labels, read_matrix
from ..._store.keys import Keys
from ..._store.records import Record, read, stored_keys, write, written_by
from ..._store.symbols import find_gene
from ..lineages import lineage_routes
from ..naming import Names
from ..places import Placed
from ..pseudotime import Times, root_places
from ..skeleton import chains
from ..tips import commonest
from .backbone import Fitted, read_backbone, read_branches, read_names

if TYPE_CHECKING:
    from anndata import AnnData

_CALL = "tl.pseudotime"

#: A cell or gene name, `{column: group}`, or a list of them.
Root: TypeAlias = str | Mapping[str, Any] | Sequence[str | Mapping[str, Any]]


def name_roots(adata: AnnData, root: Root, groupby: str | None) -> list[dict[str, str]]:
    """Return each root as {"cell": name}, {"gene": name} or {"column": name, "group": name}, if it exists."""
    if isinstance(root, tuple) and len(root) == 2 and groupby is None and root[0] in adata.obs:
        root = {str(root[0]): root[1]}
    named = []
    for each in _as_list(root):
        if isinstance(each, Mapping) or groupby is not None:
            groups = each if isinstance(each, Mapping) else {str(groupby): each}
            named += [
                {"column": column, "group": str(group)} for column in groups for group in _as_list(groups[column])
            ]
        else:
            named.append({_kind_of(adata, each): each})
    if not named:
        raise ValueError("`root` is empty. Name a cell, a gene, or a group such as {'cell_type': 'stem'}.")
    for each in named:
        if "column" in each:
            labels = read_labels(adata, each["column"], "root")
            if (code := find_group(labels, each["group"])) is None:
                raise ValueError(
                    f"root={each['group']!r} is not a group of `adata.obs[{each['column']!r}]`: "
                    f"{listing(labels.categories, 30)}."
                )
            each["group"] = labels.categories[code]
    return named


def root_cells(adata: AnnData, root: dict[str, str], placed: Placed, layer: str | None) -> list[np.ndarray]:
    """Return the cells that one of `name_roots` stands for, in each of the places where it lies."""
    if "cell" in root:
        return [cell_positions(adata, [root["cell"]], "root")]
    if "column" in root:
        return root_places(placed, (read_labels(adata, root["column"], "root") == root["group"]).astype(np.float64))
    gene = np.arange(adata.n_vars) == gene_position(adata, root["gene"], "root")
    values = dense(read_matrix(adata, layer, gene))[:, 0]
    if not np.ptp(values):
        raise ValueError(f"root={root['gene']!r} has the same value in every cell. Name another marker gene.")
    return root_places(placed, values)


def write_pseudotime(
    adata: AnnData, parent: Record, key: str, times: Times, weights: np.ndarray, settings: dict[str, Any]
) -> None:
    """Store each cell's pseudotime, its interval if there is one, and its pseudotime and weight on each lineage."""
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
    """Return the pseudotime of the hierarchy `key`."""
    if Keys(key).pseudotime not in adata.uns:
        raise ValueError(
            f"The hierarchy {key!r} has no pseudotime. Run `scs.tl.hierarchy` and `scs.tl.pseudotime` first."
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
    column = settings["named_by"]
    tips = names.tips
    if groupby is None and column in adata.obs:
        labels = read_labels(adata, column, "groupby")
        tips = {node: commonest(labels, cells) for node, cells in fitted.tip_cells.items()} | tips
    ends = [tips.get(node) or names.of_node(fitted.backbone.placed.skeleton, node) for node in settings["end_nodes"]]
    return as_lineage_names(ends, groupby or column)


def follow_names(adata: AnnData, fitted: Fitted, names: Names, groupby: str | None) -> None:
    """Rename the lineages of every pseudotime on a stored backbone. What bears their old names goes stale."""
    backbone = fitted.record
    assert backbone is not None
    for key in stored_keys(adata, _CALL):
        record = read(adata, key, _CALL)
        settings = record.settings
        if Keys(settings["key"]).backbone != backbone.key:
            continue
        renamed = name_lineages(adata, settings, fitted, names, groupby)
        if renamed != settings["names"]:
            slots: dict[str, Any] = {"obs": {}, "obsm": {}}
            for slot, name in written_by(adata, key).entries():
                slots[slot][name] = np.asarray(getattr(adata, slot)[name])
            settings = settings | {"names": renamed}
            sizes = {name: record.data[name] for name in ("n_cells", "length")}
            write(adata, key, call=_CALL, settings=settings, data=sizes, parents=(backbone,), **slots)


def _sizes(times: np.ndarray) -> dict[str, np.ndarray]:
    """Return each lineage's number of cells and largest pseudotime."""
    return {"n_cells": np.isfinite(times).sum(axis=0), "length": np.nan_to_num(times).max(axis=0)}


def _as_list(values: Any) -> list[Any]:
    return [values] if isinstance(values, Mapping) or np.ndim(np.array(values, object)) == 0 else list(values)


def _kind_of(adata: AnnData, name: Any) -> str:
    if not isinstance(name, str):
        raise ValueError(f"root={name!r} is not a name. Pass a cell's name, such as `adata.obs_names[0]`, or a gene's.")
    if name in adata.obs_names:
        cell_positions(adata, [name], "root")
        return "cell"
    if not len(find_gene(adata, name)):
        for column, values in adata.obs.select_dtypes(exclude="number").items():
            if (values == name).any():
                raise ValueError(f"root={name!r} is a group, not a cell or a gene. Pass root={{{column!r}: {name!r}}}.")
        near = [
            *adata.var_names[adata.var_names.str.lower() == name.lower()],
            *adata.obs_names[adata.obs_names.str.lower() == name.lower()],
        ]
        hint = f"Did you mean {listing(near)}?" if near else "For a group of cells pass root={column: group}."
        raise ValueError(f"root={name!r} is in neither `adata.obs_names` nor `adata.var_names`. {hint}")
    gene_position(adata, name, "root")
    return "gene"
