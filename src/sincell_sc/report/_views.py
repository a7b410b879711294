"""Where the map places the cells, and the lines and labels that it draws over them."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .. import _store, get
from .._compute.blas import serial_blas
from .._graph import Graph
from .._graph.layout import igraph_layout, tree_layout
from .._hierarchy.stored import read_hierarchy, read_quality
from .._space import pca
from .._space.axes import leading_axes
from .._space.mnn import correct_batches
from .._space.representation import ROUGH
from .._states.sampling import FITTED_CELLS
from .._store.keys import Keys
from .._trajectory.drawing import draw_backbone
from .._trajectory.stored.pseudotime import read_paths
from ._current import Results
from ._packing import pack
from ._verdict import sureness

_EMBEDDINGS = {"umap": "UMAP", "tsne": "t-SNE", "draw_graph_fa": "Force layout", "pca": "PCA"}
_MAX_EMBEDDINGS = 2
_MAX_FORCE_CELLS = 1000
_POSITION_BITS = 13
_FAR_QUANTILE = 0.95


@dataclass
class _View:
    """All cells' `points`, with the `lines` over them and the `marks` that label places."""

    name: str
    note: str
    points: np.ndarray
    has_edges: bool = False
    lines: list[dict[str, Any]] = field(default_factory=list)
    marks: list[dict[str, Any]] = field(default_factory=list)

    def data(self, drawn: np.ndarray) -> dict[str, Any]:
        """Return the view of some cells as plain data."""
        centre = self.points.mean(axis=0)  # few digits are kept, so they go where the cells differ
        every = np.vstack([self.points[drawn], *(line["points"] for line in self.lines)]) - centre
        return {
            "name": self.name,
            "note": self.note,
            "axes": [pack(axis, _POSITION_BITS) for axis in (self.points[drawn] - centre).T],
            "bounds": np.column_stack([every.min(axis=0), every.max(axis=0)]).tolist(),
            "edges": self.has_edges,
            "lines": [line | {"points": (line["points"] - centre).T.tolist()} for line in self.lines],
            "marks": [mark | {"point": (mark["point"] - centre).tolist()} for mark in self.marks],
        }


def views(results: Results, drawn: np.ndarray) -> dict[str, Any]:
    """Return every view of the `drawn` cells that the results allow, and the `edges` of the tree that some show."""
    tree = None
    with suppress(ValueError):
        tree = read_hierarchy(results.adata, results.key, tree=True)[1]
    embeddings = list(_embeddings(results))
    if results.claims.is_refuted:
        plain = [view for view in _plain_views(results) if view.name not in [each.name for each in embeddings]]
        found = [*embeddings, *plain, *_backbone(results), *_lineages(results)]
    elif results.claims.is_cell_cycle:
        found = [_cell_cycle(results), *embeddings]
    else:
        trees = [] if tree is None else list(_tree_views(results, tree))
        found = [*_backbone(results), *_lineages(results), *trees, *embeddings]
    edges = None
    if tree is not None and any(view.has_edges for view in found):
        place = np.full(results.adata.n_obs, -1)
        place[drawn] = np.arange(len(drawn))
        ends = place[np.column_stack(tree.edges()[:2])]
        ends = ends[(ends >= 0).all(axis=1)]
        edges = pack(ends[np.argsort(ends[:, 0])].T)
    return {"views": [view.data(drawn) for view in found], "edges": edges}


def _backbone(results: Results) -> Iterator[_View]:
    if results.claims.branches is not None:
        name = "Assumed order" if results.claims.is_assumed else "Branches"
        yield _with_branches(results, name, "Each cell is scattered around its place on the tree.", None)


def _cell_cycle(results: Results) -> _View:
    scores = read_quality(results.adata, results.current[results.key])[["S_score", "G2M_score"]].to_numpy()
    view = _View(
        "Cell cycle", "Cells lie further right with more genes of S phase, and higher with more of G2/M.", scores
    )
    view.marks = [{"label": name, "point": _far_end(scores, axis)} for axis, name in enumerate(("S", "G2/M"))]
    return view


def _tree_views(results: Results, tree: Graph) -> Iterator[_View]:
    """Yield the spanning tree and the 3-D view. The tree joins everything, so it is only for one whole."""
    is_whole = len(results.claims.parts) < 2
    found = []
    if is_whole:
        note = "Lines join each cell to its neighbours in the spanning tree. Small twigs are noise."
        found.append(_View("Tree of cells", note, tree_layout(tree), has_edges=True))
    points = _embedding(results, Keys(results.key).embedding)
    note = "The first axes of the space that the hierarchy was built in."
    if is_whole and (points is None or points.shape[1] < 3) and 2 < tree.n_nodes <= _MAX_FORCE_CELLS:
        points = igraph_layout(tree, tree, "kamada_kawai", 3)
        note = "A force layout of the spanning tree."
    if points is not None:
        found.append(_View("3-D", note, leading_axes(points, 3), has_edges=is_whole))
    for view in found:
        view.marks = [_root_mark(_medoid(view.points[cells])) for cells in _root_cells(results)]
        yield _with_groups(results, view)


def _plain_views(results: Results) -> Iterator[_View]:
    """Yield plain components. The hierarchy's own space is smoothed, which draws even noise out into strands."""
    if (data := results.expression) is None:
        return
    with serial_blas():
        points = leading_axes(pca(data, 3, tolerance=ROUGH).scores, 3)
        if data.batches is not None:
            points = correct_batches(points, data.batches, FITTED_CELLS)
    note = "The first principal components of the cells, with nothing smoothed."
    yield _with_groups(results, _View("PCA", note, points[:, :2]))
    yield _with_groups(results, _View("3-D", note, points))


def _lineages(results: Results) -> Iterator[_View]:
    for record in results.of("tl.lineages")[: _MAX_EMBEDDINGS * results.claims.has_order]:
        basis = record.settings["use_rep"]
        curves = get.lineage_curves(results.adata, key=record.key)
        if (points := _embedding(results, basis)) is None or "x2" not in curves:
            continue
        note = f"Slingshot's curves on the first two axes of {basis}. {results.claims.warning}".strip()
        view = _View("Lineages" if record.key == "lineages" else record.key, note, points[:, :2])
        starts = {}
        table = get.lineages(results.adata, key=record.key)
        for name, own in curves.groupby("lineage", observed=True):
            path = own[["x1", "x2"]].to_numpy()
            is_given = table.at[name, "start_given"]
            view.lines.append({"points": path, "style": "solid", "arrows": [len(path) - 1] * bool(is_given)})
            view.marks.append({"label": str(name), "point": path[-1]})
            starts[table.at[name, "start"]] = _root_mark(path[0], "Start" if is_given else "Start (guessed)")
        view.marks = [*starts.values(), *view.marks]
        yield view


def _embeddings(results: Results) -> Iterator[_View]:
    claims = results.claims
    found = {basis: _embedding(results, basis) for basis in _EMBEDDINGS}
    usable = [(basis, points) for basis, points in found.items() if points is not None and points.shape[1] > 1]
    for basis, points in usable[:_MAX_EMBEDDINGS]:
        named = _EMBEDDINGS[basis], "An embedding that came with the data."
        if claims.branches is None or claims.is_refuted or claims.is_cell_cycle:
            yield _with_groups(results, _View(*named, points[:, :2]))
        else:
            yield _with_branches(results, *named, points[:, :2])


def _embedding(results: Results, basis: str) -> np.ndarray | None:
    with suppress(ValueError):
        return _store.read_embedding(results.adata, basis)
    return None


def _with_groups(results: Results, view: _View) -> _View:
    if (groups := results.claims.groups) is not None:
        view.marks += [{"label": name, "point": _medoid(view.points[groups == name])} for name in groups.categories]
    return view


def _with_branches(results: Results, name: str, note: str, embedding: np.ndarray | None) -> _View:
    """Return a view with a line and a label for each branch, a mark at each root, and an arrow at each fate."""
    claims = results.claims
    table = claims.branches
    assert table is not None
    drawing = draw_backbone(claims.backbone, embedding)
    roots, ends = (claims.time.settings["root_nodes"], _end_nodes(results)) if claims.time else ([], set())
    view = _View(name, note, drawing.cells, marks=[_root_mark(drawing.nodes[node]) for node in dict.fromkeys(roots)])
    for number, (row, line) in enumerate(zip(table.itertuples(), drawing.lines, strict=True)):
        nodes = drawing.paths[number] if row.kept else []
        word = sureness(row, table.attrs["min_support"])
        arrows = [at for at, node in enumerate(nodes) if node in ends and row.kind in {"terminal", "line"}]
        if len(line) > 1:
            is_weak = not row.kept or word == "not confirmed" or claims.is_assumed
            style = "weak" if is_weak else "gap" if row.gap else "solid"
            view.lines.append({"points": line, "style": style, "arrows": arrows})
        if row.kept:
            in_doubt = word in {"uncertain", "not confirmed"} and row.kind != "point" and not claims.is_assumed
            at = -1 if row.kind == "terminal" and nodes[-1] not in roots else len(line) // 2
            view.marks.append({"label": row.Index + f" ({word})" * in_doubt, "point": line[at]})
        elif len(line) > 1 and row.kind == "terminal":
            tip = claims.left_out[row.Index] or "Branch"
            tip = f"{claims.label_column} {tip}" if tip.isdecimal() else tip
            label = f"{claims.dropped[row.Index]} (cut off)" if row.Index in claims.dropped else f"{tip}? (too weak)"
            view.marks.append({"label": label, "point": line[0], "faint": True})
    styles = {line["style"] for line in view.lines}
    view.note += f" {claims.warning or 'A dashed line is not a confirmed branch.'}" * ("weak" in styles)
    view.note += " A dotted line crosses a stretch without cells." * ("gap" in styles)
    return view


def _end_nodes(results: Results) -> set[int]:
    assert results.claims.time is not None
    return {path[-1] for path in read_paths(results.adata, results.claims.time)}


def _root_cells(results: Results) -> list[np.ndarray]:
    claims = results.claims
    if claims.time is None:
        return []
    nodes = claims.backbone.placed.skeleton.nodes
    return [claims.cells_near(nodes[node]) for node in dict.fromkeys(claims.time.settings["root_nodes"])]


def _far_end(points: np.ndarray, axis: int) -> np.ndarray:
    return _medoid(points[points[:, axis] >= np.quantile(points[:, axis], _FAR_QUANTILE)])


def _root_mark(point: np.ndarray, label: str = "Start") -> dict[str, Any]:
    return {"label": label, "point": point, "isRoot": True}


def _medoid(points: np.ndarray) -> np.ndarray:
    """Return the point nearest to the median, which may itself lie in empty space."""
    return np.asarray(points[np.linalg.norm(points - np.median(points, axis=0), axis=1).argmin()])
