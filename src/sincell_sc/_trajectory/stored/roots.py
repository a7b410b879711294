"""Roots as users name them, which is also how they are stored."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from ..._checks import listing
from ..._matrix import dense
from ..._store.inputs import cell_positions, find_group, gene_position, read_column, read_labels, read_matrix
from ..._store.symbols import find_gene
from ..places import Placed
from ..pseudotime import root_places
from ..sampling import time_order

if TYPE_CHECKING:
    from anndata import AnnData

#: The name of a cell, a gene, a tip or a column of sampling times; `{column: group}`; or a list of them.
Root: TypeAlias = str | Mapping[str, Any] | Sequence[str | Mapping[str, Any]]


def name_roots(adata: AnnData, root: Root, groupby: str | None, tips: Collection[str] = ()) -> list[dict[str, str]]:
    """Return each root as {"column": name, "group": name}, or with the one key "cell", "gene", "tip" or "times"."""
    if isinstance(root, tuple) and len(root) == 2 and groupby is None and root[0] in adata.obs:
        root = {str(root[0]): root[1]}
    labels = None if groupby is None else read_labels(adata, groupby, "groupby")
    named = []
    for each in _as_list(root):
        if isinstance(each, Mapping):
            named += [_group(adata, column, group) for column in each for group in _as_list(each[column])]
        elif (labels is None or find_group(labels, each) is None) and (kind := _kind_of(adata, each, tips)):
            named.append({kind: each})
        elif groupby is not None:
            named.append(_group(adata, groupby, each))
        else:
            raise ValueError(_unknown(adata, each, tips))
    if not named:
        raise ValueError("`root` is empty. Name a cell, a gene, or a group such as {'cell_type': 'stem'}.")
    return named


def root_cells(adata: AnnData, root: dict[str, str], placed: Placed, layer: str | None) -> list[np.ndarray]:
    """Return the cells that one of `name_roots`, other than a tip, stands for in each of the places where it lies."""
    if "cell" in root:
        return [cell_positions(adata, [root["cell"]], "root")]
    if "column" in root:
        return root_places(placed, (read_labels(adata, root["column"], "root") == root["group"]).astype(np.float64))
    if "times" in root:
        times = read_times(adata, root["times"])
        return root_places(placed, (times == np.nanmin(times)).astype(np.float64))[:1]
    gene = np.arange(adata.n_vars) == gene_position(adata, root["gene"], "root")
    values = dense(read_matrix(adata, layer, gene))[:, 0]
    if not np.ptp(values):
        raise ValueError(f"root={root['gene']!r} has the same value in every cell. Name another marker gene.")
    return root_places(placed, values)


def read_times(adata: AnnData, column: str) -> np.ndarray:
    """Return numbers that rise with a column of sampling times."""
    values = read_column(adata, column, "root")
    times = time_order(values)
    if times is None:
        raise ValueError(
            f"root={column!r} is a column with no plain order in time: {listing(values.dropna().unique())}. "
            f"Make it an ordered categorical, or name its first group with root={{{column!r}: group}}."
        )
    if len(np.unique(times[np.isfinite(times)])) < 2:
        raise ValueError(f"root={column!r} holds fewer than two sampling times. Name a cell, a gene or a group.")
    return times


def _group(adata: AnnData, column: str, group: Any) -> dict[str, str]:
    labels = read_labels(adata, column, "root")
    if (code := find_group(labels, str(group))) is None:
        raise ValueError(
            f"root={str(group)!r} is not a group of `adata.obs[{column!r}]`: {listing(labels.categories, 30)}."
        )
    return {"column": column, "group": labels.categories[code]}


def _as_list(values: Any) -> list[Any]:
    return [values] if isinstance(values, Mapping) or np.ndim(np.array(values, object)) == 0 else list(values)


def _kind_of(adata: AnnData, name: Any, tips: Collection[str]) -> str | None:
    if not isinstance(name, str):
        return None
    if name in adata.obs_names:
        cell_positions(adata, [name], "root")
        return "cell"
    if len(find_gene(adata, name)):
        gene_position(adata, name, "root")
        return "gene"
    if name in tips:
        return "tip"
    if name in adata.obs:
        read_times(adata, name)
        return "times"
    return None


def _unknown(adata: AnnData, name: Any, tips: Collection[str]) -> str:
    if not isinstance(name, str):
        return f"root={name!r} is not a name. Pass a cell's name, such as `adata.obs_names[0]`, or a gene's."
    choice = f" The tips are {listing(tips, 30)}." if tips else ""
    for column, values in adata.obs.select_dtypes(exclude="number").items():
        if (values == name).any():
            return f"root={name!r} is a group, not a cell or a gene. Pass root={{{column!r}: {name!r}}}.{choice}"
    near = [other for names in (adata.var_names, adata.obs_names) for other in names[names.str.lower() == name.lower()]]
    hint = f"Did you mean {listing(near)}?" if near else "For a group of cells pass root={column: group}."
    return f"root={name!r} is in neither `adata.obs_names` nor `adata.var_names`, and is no column. {hint}{choice}"
