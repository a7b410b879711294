"""Where the map places the cells, and the lines that it draws over them."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from .. import _store, get
from .._graph.layout import igraph_layout, tree_layout
from .._hierarchy.stored import read_hierarchy
from .._space.axes import leading_axes
from .._store.keys import Keys
from ._current import Results
from ._packing import pack

_EMBEDDINGS = {"umap": "UMAP", "tsne": "t-SNE", "draw_graph_fa": "Force layout", "pca": "PCA"}
_MAX_EMBEDDINGS = 2
_MAX_FORCE_CELLS = 1000
_POSITION_BITS = 13


def views(results: Results, drawn: np.ndarray) -> list[dict[str, Any]]:
    """Return every view of the `drawn` cells that the results allow."""
    return [*_hierarchy_views(results, drawn), *_other_views(results, drawn)]


def _hierarchy_views(results: Results, drawn: np.ndarray) -> Iterator[dict[str, Any]]:
    adata = results.adata
    key = results.key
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

    points = _embedding(results, Keys(key).embedding)
    if (points is None or points.shape[1] < 3) and 2 < adata.n_obs <= _MAX_FORCE_CELLS:
        points = igraph_layout(tree, tree, "kamada_kawai", 3)
        note = "A force layout of the spanning tree."
    else:
        note = "The first axes of the space that the hierarchy was built in."
    if points is not None:
        yield _view("3-D", note, leading_axes(points, 3), drawn) | {"edges": True}


def _other_views(results: Results, drawn: np.ndarray) -> Iterator[dict[str, Any]]:
    for record in results.of("tl.lineages")[:_MAX_EMBEDDINGS]:
        basis = record.settings["use_rep"]
        curves = get.lineage_curves(results.adata, key=record.key)
        points = _embedding(results, basis)
        support = get.lineages(results.adata, key=record.key)["support"]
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
