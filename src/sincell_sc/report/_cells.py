"""The map of the cells: its views, and what can colour it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from .. import _store, get
from .._graph.layout import igraph_layout, tree_layout
from .._matrix import blocks, dense
from .._store.hierarchy import read_hierarchy
from ..pl._style import palette
from ._current import Results
from ._packing import Budget, pack, pack_json

_EMBEDDINGS = {"umap": "UMAP", "tsne": "t-SNE", "draw_graph_fa": "Force layout", "pca": "PCA"}
_MAX_EMBEDDINGS = 2
_MAX_FORCE_CELLS = 1000
_MAX_GENES = 2000
_MAX_GROUPS, _MAX_NUMBERED_GROUPS = 100, 8
_METADATA_SHARE, _GENE_BYTES = 0.3, 6_000_000
_POSITION_BITS, _NUMBER_BITS, _GENE_BITS = 13, 12, 7
_BOOKKEEPING = ("_offset", "_lineage", "_time", "_pseudotime_low", "_pseudotime_high")


def cell_map(
    results: Results, max_cells: int, color: str | None, budget: Budget
) -> tuple[dict[str, Any] | None, np.ndarray]:
    """Return the map, or None if nothing places the cells; and the cells that it draws."""
    adata = results.adata
    # In random order, so that no group is painted over the others.
    drawn = np.random.default_rng(0).permutation(adata.n_obs)[:max_cells]
    views = [*_hierarchy_views(results, drawn), *_other_views(results, drawn)]
    if not views:
        return None, drawn
    cells: dict[str, Any] = {"n": len(drawn), "names": pack_json(list(adata.obs_names[drawn])), "views": views}
    budget.take(cells)
    labels, floor = _labels(results, color), budget.left * (1 - _METADATA_SHARE)
    colors = (_color(results, column, label, drawn) for column, label in labels.items() if budget.left > floor)
    cells["colors"] = [budget.take(each) for each in colors if each is not None]
    cells["first"], cells["n_omitted"] = color, len(labels) - len(cells["colors"])
    return cells, drawn


def gene_colors(
    results: Results, genes: list[str], n_wanted: int, drawn: np.ndarray, budget: Budget
) -> list[dict[str, str]]:
    """Return the values of the first `n_wanted` genes, and of as many more as there is room for."""
    names, positions = results.locate(genes)
    floor, colors = max(budget.left - _GENE_BYTES, 0), list[dict[str, str]]()
    for block in blocks(min(len(names), max(_MAX_GENES, n_wanted)), results.adata.n_obs, 2**23):
        if (matrix := results.expression(positions[block])) is None:
            break
        for name, values in zip(names[block], dense(matrix[drawn]).T, strict=True):
            colors.append(budget.take({"name": name, "values": pack(values, _GENE_BITS)}))
            if budget.left < floor and len(colors) >= n_wanted:
                return colors
    return colors


def _hierarchy_views(results: Results, drawn: np.ndarray) -> Iterator[dict[str, Any]]:
    adata, key = results.adata, results.key
    try:
        tree = read_hierarchy(adata, key, tree=True)[1]
    except ValueError:
        return
    if results.part("branches"):
        note = "The backbone is spread out with its true lengths; each cell stands beside its place on it."
        yield _view("Branches", note, get.backbone(adata, key=key)[0].to_numpy(), drawn, _branch_lines(results, None))

    place = np.full(adata.n_obs, -1)
    place[drawn] = np.arange(len(drawn))
    ends = place[np.column_stack(tree.edges()[:2])]
    ends = ends[(ends >= 0).all(axis=1)]
    edges = {"edges": pack(ends[np.argsort(ends[:, 0])].T)}
    note = "Lines join each cell to its neighbours in the spanning tree. Small twigs are noise."
    yield _view("Tree of cells", note, tree_layout(tree), drawn) | edges

    points = _embedding(results, f"X_{key}")
    if (points is None or points.shape[1] < 3) and 2 < adata.n_obs <= _MAX_FORCE_CELLS:
        points, note = igraph_layout(tree, tree, "kamada_kawai", 3), "A force layout of the spanning tree."
    else:
        note = "The first axes of the space that the hierarchy was built in."
    if points is not None:
        yield _view("3-D", note, np.pad(points[:, :3], ((0, 0), (0, 2)))[:, :3], drawn) | {"edges": True}


def _other_views(results: Results, drawn: np.ndarray) -> Iterator[dict[str, Any]]:
    for record in results.of("tl.lineages")[:_MAX_EMBEDDINGS]:
        basis, curves = record.settings["use_rep"], get.lineage_curves(results.adata, key=record.key)
        points, support = _embedding(results, basis), get.lineages(results.adata, key=record.key)["support"]
        if points is not None and "x2" in curves:
            lines = [
                _line(f"Lineage {name}", support[name], own[["x1", "x2"]], "solid", at=-1)
                for name, own in curves.groupby("lineage", observed=True)
            ]
            name = "Lineages" if record.key == "lineages" else record.key
            yield _view(name, f"Lineage curves on the first two axes of {basis}.", points[:, :2], drawn, lines)
    found = {basis: _embedding(results, basis) for basis in _EMBEDDINGS}
    usable = [(basis, points) for basis, points in found.items() if points is not None and points.shape[1] > 1]
    for basis, points in usable[:_MAX_EMBEDDINGS]:
        lines = _branch_lines(results, basis) if results.part("branches") else []
        yield _view(_EMBEDDINGS[basis], "An embedding that came with the data.", points[:, :2], drawn, lines)


def _embedding(results: Results, basis: str) -> np.ndarray | None:
    with suppress(ValueError):
        return _store.read_embedding(results.adata, basis)
    return None


def _view(
    name: str, note: str, points: np.ndarray, drawn: np.ndarray, lines: list[dict[str, Any]] | None = None
) -> dict[str, Any]:
    centre = points.mean(axis=0)  # few digits are kept, so they go where the cells differ
    return {
        "name": name,
        "note": note,
        "axes": [pack(axis, _POSITION_BITS) for axis in (points[drawn] - centre).T],
        "lines": [line | {"points": (line["points"] - centre).T.tolist()} for line in lines or ()],
    }


def _branch_lines(results: Results, basis: str | None) -> list[dict[str, Any]]:
    table = get.branches(results.adata, rejected=True, key=results.key)
    lines = []
    for name, points in get.backbone(results.adata, basis=basis, key=results.key)[1].groupby("branch", sort=False):
        row = table.loc[name]
        if len(points) > 1:
            style = "dash" if row["support"] < table.attrs["min_support"] else "dot" if row["gap"] else "solid"
            label, at = (str(name), len(points) // 2) if row["kept"] else ("rejected", 0)
            lines.append(_line(label, row["support"], points[["x", "y"]], style, at))
    return lines


def _line(name: str, support: float, points: pd.DataFrame, style: str, at: int) -> dict[str, Any]:
    label = name if np.isnan(support) else f"{name} · {support:.0%}"
    return {"label": label, "points": points.to_numpy(), "style": style, "at": at}


def _labels(results: Results, color: str | None) -> dict[str, str]:
    """Return the columns of `obs` that may colour the cells, the most useful first, with their names in the menu."""
    key, obs = results.key, results.adata.obs
    known = {f"{key}_branch": "Branch", f"{key}_pseudotime": "Pseudotime"}
    known |= {"nmf": "NMF group"} if "nmf" in results.current else {}
    own, stale = results.written(results.current, "obs"), results.written(results.left_out, "obs")
    groups = [column for column in obs if not pd.api.types.is_float_dtype(obs[column]) and column not in own]
    columns: list[Any] = [color, *known, *groups, *own, *obs]
    hidden = {*stale, *(column for column in own if column.endswith(_BOOKKEEPING))} - {color}
    return {column: known.get(column, str(column)) for column in columns if column in obs and column not in hidden}


def _color(results: Results, column: str, label: str, drawn: np.ndarray) -> dict[str, Any] | None:
    """Return a column as numbers or as groups; None if it has too many groups to tell apart."""
    values = results.adata.obs[column]
    section = "Results" if column in results.written(results.current, "obs") else "Metadata"
    color: dict[str, Any] = {"name": label, "column": str(column), "section": section}
    whole = pd.api.types.is_integer_dtype(values)
    if pd.api.types.is_any_real_numeric_dtype(values) and not (whole and values.nunique() <= _MAX_NUMBERED_GROUPS):
        bits = 23 if whole else _NUMBER_BITS
        color["values"] = pack(values.to_numpy(np.float64, na_value=np.nan)[drawn], bits)
        if column == f"{results.key}_pseudotime" and results.part("pseudotime"):
            table = get.pseudotime(results.adata, key=results.key)
            color["interval"] = [pack(table[end].to_numpy()[drawn], bits) for end in ("low", "high") if end in table]
        return color
    try:
        groups = _store.read_labels(results.adata, column, "color")
    except (TypeError, ValueError):  # lists in the cells of a column, or a name that is not text
        return None
    if not 0 < len(groups.categories) <= _MAX_GROUPS:
        return None
    names = list(groups.categories)
    return color | {"values": pack(groups.codes[drawn]), "groups": names, "palette": palette(len(names))}
