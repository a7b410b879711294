"""Roots as users name them, and the stored form of a pseudotime."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from ..._checks import listing
from ..._matrix import dense
from ..._store.inputs import cell_positions, gene_position, read_labels, read_matrix
from ..._store.keys import Keys
from ..._store.records import Record, read, write
from ..places import Placed
from ..pseudotime import Order, peak_cells

if TYPE_CHECKING:
    from anndata import AnnData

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
        if "column" in each and each["group"] not in (names := read_labels(adata, each["column"], "root").categories):
            raise ValueError(
                f"root={each['group']!r} is not a group of `adata.obs[{each['column']!r}]`: {listing(names, 30)}."
            )
    return named


def root_cells(adata: AnnData, root: dict[str, str], placed: Placed, layer: str | None) -> np.ndarray:
    """Return the cells that one of `name_roots` stands for."""
    if "cell" in root:
        return cell_positions(adata, [root["cell"]], "root")
    if "column" in root:
        return peak_cells(placed, (read_labels(adata, root["column"], "root") == root["group"]).astype(np.float64))
    values = dense(read_matrix(adata, layer, np.arange(adata.n_vars) == gene_position(adata, root["gene"], "root")))[
        :, 0
    ]
    if not np.ptp(values):
        raise ValueError(f"root={root['gene']!r} has the same value in every cell. Name another marker gene.")
    return peak_cells(placed, values)


def write_pseudotime(
    adata: AnnData,
    parent: Record,
    key: str,
    order: Order,
    bounds: list[np.ndarray] | None,
    settings: dict[str, Any],
) -> None:
    """Store each cell's pseudotime, its interval if there is one, and its pseudotime and weight on each lineage."""
    name = Keys(key).pseudotime
    obs = {name: order.time}
    if bounds is not None:
        obs |= {f"{name}_low": np.minimum(bounds[0], order.time), f"{name}_high": np.maximum(bounds[1], order.time)}
    obsm = {Keys(key).lineage_pseudotime: order.lineage_time, Keys(key).lineage_weights: order.weights}
    write(adata, name, call="tl.pseudotime", settings={"key": key, **settings}, parents=(parent,), obs=obs, obsm=obsm)


def read_pseudotime(adata: AnnData, key: str) -> Record:
    """Return the pseudotime of the hierarchy `key`."""
    if Keys(key).pseudotime not in adata.uns:
        raise ValueError(
            f"The hierarchy {key!r} has no pseudotime. Run `scs.tl.hierarchy` and `scs.tl.pseudotime` first."
        )
    return read(adata, Keys(key).pseudotime, "tl.pseudotime")


def _as_list(values: Any) -> list[Any]:
    return [values] if isinstance(values, Mapping) or np.ndim(np.array(values, object)) == 0 else list(values)


def _kind_of(adata: AnnData, name: Any) -> str:
    if not isinstance(name, str):
        raise ValueError(f"root={name!r} is not a name. Pass a cell's name, such as `adata.obs_names[0]`, or a gene's.")
    if name in adata.obs_names:
        cell_positions(adata, [name], "root")
        return "cell"
    if name not in adata.var_names:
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
