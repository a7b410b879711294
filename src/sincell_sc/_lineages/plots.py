"""The figure of lineages."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np
import pandas as pd

from .._checks import check_choice, check_number, listing
from .._plotting.cells import basis_labels, basis_positions, cell_axes, cell_values, count_dimensions, draw_cells
from .._plotting.options import figure
from .._plotting.style import INK, WEAK, plain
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
        The name of the only lineage to draw, such as `1`.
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
    table = tables.lineages(adata, key=key)
    if lineage is not None and str(lineage) not in table.index:
        raise ValueError(f"lineage={lineage!r} is unknown. Choose one of {listing(table.index, 30)}.")
    groupby = table.attrs["groupby"]
    use_rep = table.attrs["use_rep"]
    positions = _positions(adata, basis or use_rep, table.attrs, n_dims)
    time = np.asarray(read_lineages(adata, key).slot(adata, "obsm", Keys(key).pseudotime))
    table["rooted"] = (time <= _EARLY_SHARE * table["length"].to_numpy()).any(axis=0)
    if color is None and lineage is not None:
        color = f"Pseudotime on lineage {lineage}"
        values = time[:, int(lineage) - 1]
    elif color is None and groupby in adata.obs:
        color = groupby
        values = pd.Categorical(adata.obs[groupby])
    else:
        color = Keys(key).pseudotime if color is None else color
        values = cell_values(adata, color, layer)
    shown = table if lineage is None else table.loc[[str(lineage)]]
    if kind == "curves":
        curves = tables.lineage_curves(adata, basis=None if basis in {None, use_rep} else basis, key=key)
    else:
        clusters, names = read_clusters(adata, groupby)
        centers = dict(zip(names, clusters.centers(positions), strict=True))

    ax = cell_axes(ax, n_dims, basis_labels(basis or use_rep, n_dims))
    draw_cells(ax, adata, positions, values, color, size=size, cmap=cmap, alpha=0.7)
    if n_dims == 3:
        ax.computed_zorder = False
    else:
        ax.margins(0.1)  # room for the labels
    if kind == "curves":
        _draw_curves(ax, shown, curves, n_dims, min_support, labels)
    else:
        _draw_tree(ax, shown, tables.lineage_edges(adata, key=key), centers, min_support, labels)
    return ax


def _positions(adata: AnnData, basis: str, settings: dict[str, Any], n_dims: int) -> np.ndarray:
    if basis == settings["use_rep"] == "X":
        return leading_axes(read_coordinates(adata, basis, settings["n_pcs"])[0], n_dims)
    return basis_positions(adata, basis, n_dims)


def _draw_curves(
    ax: Axes, table: pd.DataFrame, curves: pd.DataFrame, n_dims: int, min_support: float, labels: bool
) -> None:
    tips: list[np.ndarray] = []
    sides: list[int] = []
    near = 0.12 * np.ptp(leading_axes(curves.filter(regex=r"^x\d").to_numpy(), n_dims), axis=0)
    for row in table.itertuples():
        points = leading_axes(curves[curves["lineage"] == row.Index].filter(regex=r"^x\d").to_numpy(), n_dims)
        if not len(points):
            continue
        _draw_line(ax, points, row.support < min_support)
        if row.rooted:
            _mark(ax, points[0], "*")
        _mark(ax, points[-1], "s" if row.end_given else "o")
        if labels:
            text = f"Lineage {row.Index}" + ("" if np.isnan(row.support) else f"\nsupport {row.support:.2f}")
            text += "\ncrosses a gap" if row.continuity < _GAP else ""
            crowding = [place for place, tip in enumerate(tips) if (np.abs(tip - points[-1]) <= near).all()]
            side = 1 if points[-1, -1] >= points[len(points) * 3 // 4, -1] else -1
            sides.append(-sides[crowding[-1]] if crowding else side)
            _write(ax, points[-1], text, sides[-1])
            tips.append(points[-1])


def _draw_tree(
    ax: Axes, table: pd.DataFrame, edges: pd.DataFrame, centers: dict[str, np.ndarray], min_support: float, labels: bool
) -> None:
    on_paths = {cluster for path in table["path"] for cluster in path}
    centers = {name: center for name, center in centers.items() if name in on_paths}
    for edge in edges.itertuples():
        if edge.source in centers and edge.target in centers:
            ends = np.array([centers[edge.source], centers[edge.target]])
            _draw_line(ax, ends, edge.support < min_support)
            if labels and not np.isnan(edge.support):
                _write(ax, ends.mean(axis=0), f"{edge.support:.2f}" + (", gap" if edge.continuity < _GAP else ""))
    markers = {row.end: "s" if row.end_given else "o" for row in table.itertuples()}
    markers |= dict.fromkeys(table["start"], "*")
    for name, center in centers.items():
        _mark(ax, center, markers.get(name, "."))
        if labels:
            _write(ax, center, name, 1, fontweight="bold")


def _draw_line(ax: Axes, points: np.ndarray, weak: bool) -> None:
    ax.plot(*points.T, color="white", linewidth=3.2, alpha=0.8, zorder=3)
    style = {"color": WEAK, "linewidth": 1.3, "linestyle": (0, (3, 2))} if weak else {"color": INK, "linewidth": 1.8}
    ax.plot(*points.T, **style, zorder=4 if weak else 4.5)


def _mark(ax: Axes, point: np.ndarray, marker: str) -> None:
    face, edge = ("white", INK) if marker in "so" else (INK, "white")
    size = {"*": 15, ".": 12}.get(marker, 7)
    ax.plot(*point[:, None], marker=marker, markersize=size, markerfacecolor=face, markeredgecolor=edge, zorder=5)


def _write(ax: Axes, point: np.ndarray, text: str, side: int = 0, **style: Any) -> None:
    """Write on a point, or above (1) or below it (-1)."""
    from matplotlib.transforms import offset_copy

    ax.text(
        *point,
        plain(text),
        transform=offset_copy(ax.transData, ax.get_figure(root=True), y=8 * side, units="points"),
        ha="center",
        va=("center", "bottom", "top")[side],
        fontsize="x-small",
        color=INK,
        bbox={"boxstyle": "round,pad=0.15", "facecolor": "white", "edgecolor": "none", "alpha": 0.85},
        zorder=6,
        **style,
    )
