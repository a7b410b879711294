"""The figure of lineages."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np
import pandas as pd

from .._checks import check_choice, check_number
from .._graph.rooted import find_lineage
from .._plotting.cells import basis_labels, basis_positions, cell_axes, cell_values, count_dimensions, draw_cells
from .._plotting.curves import STYLES, draw_curve, draw_ends, draw_roots, past_the_end
from .._plotting.labels import Label, label_outwards
from .._plotting.options import figure
from .._plotting.style import plain, shortened
from .._space.axes import leading_axes
from .._store.keys import Keys
from . import tables
from .inputs import read_clusters, read_coordinates
from .stored.lineages import read_lineages

if TYPE_CHECKING:
    from anndata import AnnData
    from matplotlib.axes import Axes

_GAP = 0.1  # of continuity
_EARLY_SHARE = 0.2  # of a lineage's length: without a cell this early, the root is not among those shown
_BACKING = {"boxstyle": "round,pad=0.15", "facecolor": "white", "edgecolor": "none", "alpha": 0.85}

Kind = Literal["curves", "tree"]


@figure
def lineages(
    adata: AnnData,
    *,
    kind: Kind = "curves",
    color: str | None = None,
    basis: str | None = None,
    projection: Literal["2d", "3d"] | None = None,
    lineage: int | str | None = None,
    min_support: float = 0.5,
    labels: bool = True,
    size: float | None = None,
    cmap: str = "viridis",
    layer: str | None = None,
    key: str = "lineages",
    ax: Axes | None = None,
) -> Axes:
    """Draw the curves, or the tree of clusters, over the cells.

    A star marks the root. A tip is a square if it was asked for as `end`, else a circle. Labels point out a
    continuity below 0.1 as a gap.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.lineages`, or a subset of it.
    kind
        `"curves"`, or `"tree"` for the edges between the clusters' centres.
    color
        A column of `obs`, or a gene. By default the clusters, or the pseudotime of `lineage`.
    basis
        An embedding to draw on, such as `"umap"`; by default the coordinates of the fit.
    projection
        `"2d"` or `"3d"`.
    lineage
        The name or number of the only lineage to draw.
    min_support
        Curves and edges with less support are dashed.
    labels
        Write each lineage's name and support at its tip, or each cluster's name and each edge's support.
    size
        The marker area.
    cmap
        The colour map for numbers.
    layer
        The layer that a gene's values come from.
    key
        The `key_added` of the lineages.
    ax
        The axes to draw on.

    Returns
    -------
    The axes.
    """
    check_choice("kind", kind, get_args(Kind))
    min_support = check_number("min_support", min_support, 0, 1)
    n_dims = count_dimensions(ax, projection)
    record = read_lineages(adata, key)
    table = tables.lineages(adata, key=key)
    only = None if lineage is None else find_lineage(list(table.index), lineage)
    groupby = table.attrs["groupby"]
    use_rep = table.attrs["use_rep"]
    positions = _positions(adata, basis or use_rep, table.attrs, n_dims)
    time = np.asarray(record.slot(adata, "obsm", Keys(key).pseudotime))
    table["rooted"] = (time <= _EARLY_SHARE * table["length"].to_numpy()).any(axis=0)
    if color is None and only is not None:
        color = f"Pseudotime on lineage {table.index[only]}"
        values = time[:, only]
    elif color is None and groupby in adata.obs:
        color = groupby
        values = pd.Categorical(adata.obs[groupby])
    else:
        color = Keys(key).pseudotime if color is None else color
        values = cell_values(adata, color, layer)
    shown = table if only is None else table.iloc[[only]]
    if kind == "curves":
        curves = tables.lineage_curves(adata, basis=None if basis in {None, use_rep} else basis, key=key)
    else:
        clusters, names = read_clusters(adata, groupby)
        centers = dict(zip(names, clusters.centers(positions), strict=True))

    ax = cell_axes(ax, n_dims, basis_labels(basis or use_rep, n_dims))
    draw_cells(ax, adata, positions, values, color, size=size, cmap=cmap, alpha=0.7)
    if kind == "curves":
        texts = _draw_curves(ax, shown, curves, positions, "pseudotime" not in curves, min_support)
    else:
        texts = _draw_tree(ax, shown, tables.lineage_edges(adata, key=key), centers, min_support)
    if n_dims == 3:
        ax.computed_zorder = False
        for text, point, _, style in texts * labels:
            ax.text(*point, text, ha="center", va="bottom", bbox=_BACKING, zorder=6, **style)
    else:
        ax.margins(0.15)  # room for the labels
        label_outwards(ax, texts * labels)
    return ax


def _positions(adata: AnnData, basis: str, settings: dict[str, Any], n_dims: int) -> np.ndarray:
    if basis == settings["use_rep"] == "X":
        return leading_axes(read_coordinates(adata, basis, settings["n_pcs"])[0], n_dims)
    return basis_positions(adata, basis, n_dims)


def _draw_curves(
    ax: Axes, table: pd.DataFrame, curves: pd.DataFrame, cells: np.ndarray, traced: bool, min_support: float
) -> list[Label]:
    labels = []
    for row in table.itertuples():
        points = leading_axes(curves[curves["lineage"] == row.Index].filter(regex=r"^x\d").to_numpy(), cells.shape[1])
        if not len(points):
            continue
        draw_curve(ax, points, _style(row.support, min_support), cells if traced else None)
        if row.rooted:
            draw_roots(ax, points[:1])
        draw_ends(ax, points[-1:], "s" if row.end_given else "o")
        text = f"Lineage {row.Index}" if row.Index.isdecimal() else plain(shortened(row.Index))
        text += "" if np.isnan(row.support) else f"\nsupport {row.support:.2f}"
        text += "\ncrosses a gap" if row.continuity < _GAP else ""
        labels.append((text, points[-1], past_the_end(points), {"fontsize": "small" if len(table) < 7 else "x-small"}))
    return labels


def _draw_tree(
    ax: Axes, table: pd.DataFrame, edges: pd.DataFrame, centers: dict[str, np.ndarray], min_support: float
) -> list[Label]:
    on_paths = {cluster for path in table["path"] for cluster in path}
    centers = {name: center for name, center in centers.items() if name in on_paths}
    tips = {row.end: "s" if row.end_given else "o" for row in table.itertuples()}
    labels: list[Label] = []
    for name, center in centers.items():
        if name in set(table["start"]):
            draw_roots(ax, center[None])
        else:
            draw_ends(ax, center[None], tips.get(name, "."))
        labels.append((plain(name), center, np.array([0.0, 1.0]), {"fontsize": "x-small", "fontweight": "bold"}))
    for edge in edges.itertuples():
        if edge.source in centers and edge.target in centers:
            ends = np.array([centers[edge.source], centers[edge.target]])
            draw_curve(ax, ends, _style(edge.support, min_support))
            if not np.isnan(edge.support):
                text = f"{edge.support:.2f}" + (", gap" if edge.continuity < _GAP else "")
                labels.append((text, ends.mean(axis=0), (ends[1] - ends[0])[1::-1] * [-1, 1], {"fontsize": "x-small"}))
    return labels


def _style(support: float, min_support: float) -> dict[str, Any]:
    return STYLES["not supported" if support < min_support else "supported"]
