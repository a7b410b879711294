"""Cells with their hierarchy, or in a reduction."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, get_args

import numpy as np

from ... import _store
from ..._checks import check_choice, listing
from ..._graph import Graph
from ..._graph.layout import IGRAPH_LAYOUTS, igraph_layout, spread_layout, tree_layout
from ..._plotting.cells import (
    Projection,
    basis_labels,
    basis_positions,
    cell_axes,
    cell_values,
    count_dimensions,
    draw_cells,
    draw_edges,
)
from ..._plotting.options import figure
from ..._plotting.style import FAINT, INK, MUTED, axes, palette, plain
from ..._plotting.verdict import state_verdict, stored_parts, stored_verdict
from ..._space import REDUCTIONS
from ..._store.keys import Keys
from ..stored import read_hierarchy

if TYPE_CHECKING:
    from anndata import AnnData
    from matplotlib.axes import Axes

DrawnEdges = Literal["tree", "all", "none"]

_MAX_LABELS = 2_000
_MAX_DEFAULT_EDGES = 20_000


@figure
def hierarchy(
    adata: AnnData,
    *,
    color: str | None = None,
    layout: str | None = None,
    basis: str | None = None,
    projection: Projection | None = None,
    edges: DrawnEdges | None = None,
    labels: bool | str | Sequence[str] = False,
    size: float | None = None,
    cmap: str = "viridis",
    layer: str | None = None,
    key: str = "hierarchy",
    ax: Axes | None = None,
) -> Axes:
    """Draw a hierarchy, under its verdict if :func:`~sincell_sc.tl.structure` has given one.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.hierarchy`, or a subset of it.
    color
        A column of `obs`, or a gene.
    layout
        `"tree"` spreads the spanning tree out so that its cells show, at any size. It is the default in 2-D; for the
        method `"auto"`, the default also blurs the twigs, and draws each part without a trajectory as a disc. igraph's
        `"kamada_kawai"` (the default in 3-D), `"fruchterman_reingold"`, `"reingold_tilford"`,
        `"reingold_tilford_circular"`, `"drl"` and `"mds"` take up to 5,000 cells.
    basis
        An embedding to draw on instead, such as `"umap"`; `basis=key` is the hierarchy's own space.
    projection
        `"2d"` or `"3d"`.
    edges
        `"tree"`, `"all"` or `"none"`. By default all edges of Sincell's methods (up to 20,000), and the tree of
        `"auto"` within the parts that are trajectories.
    labels
        Write text beside the cells: `True` for their names, a column of `obs`, or a list of the cells to name.
    size
        The marker area.
    cmap
        The colour map for numbers.
    layer
        The layer that a gene's values come from.
    key
        The `key_added` of the hierarchy.
    ax
        The axes to draw on.

    Returns
    -------
    The axes.
    """
    check_choice("edges", edges, (None, *get_args(DrawnEdges)))
    n_dims = count_dimensions(ax, projection)
    record, tree = read_hierarchy(adata, key, tree=True)
    is_auto = record.settings["recipe"]["method"] == "auto"
    parts, shapeless = stored_parts(adata, key)
    drawn_tree = tree
    if edges is None and is_auto:
        edges = "tree"
        first, second, length = tree.edges()
        believed = (parts[first] == parts[second]) & ~shapeless[parts[first]]
        drawn_tree = Graph.from_edges(adata.n_obs, (first[believed], second[believed], length[believed]))
    elif edges is None:
        edges = "tree" if record.slot(adata, "obsp", Keys(key).connectivities).nnz > 2 * _MAX_DEFAULT_EDGES else "all"
    graph = read_hierarchy(adata, key)[1] if edges == "all" else tree
    values = None if color is None else cell_values(adata, color, layer)
    texts = _texts(adata, labels)
    if is_auto and layout is None and basis is None and n_dims == 2:
        positions = spread_layout(tree, parts, shapeless)
    else:
        positions = _positions(adata, tree, graph, layout, basis, n_dims)

    ax = cell_axes(ax, n_dims, None if basis is None else basis_labels(basis, n_dims))
    width = float(np.clip(12 / np.sqrt(adata.n_obs), 0.15, 0.8))
    for drawn, shade in {"none": [], "tree": [(drawn_tree, MUTED)], "all": [(graph, FAINT), (tree, MUTED)]}[edges]:
        first, second, _ = drawn.edges()
        draw_edges(ax, positions[first], positions[second], color=shade, linewidth=width, zorder=1)
    draw_cells(ax, adata, positions, values, color, size=size, cmap=cmap)
    for cell, text in texts.items():
        ax.text(*positions[cell], f" {plain(text)}", fontsize="xx-small", color=INK, va="bottom", zorder=3)
    has_arms = basis is None and stored_verdict(adata, key) is not None and not shapeless[parts].all()
    state_verdict(ax, adata, key, "Not every arm of this tree is a supported branch" * has_arms)
    return ax


def _positions(
    adata: AnnData, tree: Graph, graph: Graph, layout: str | None, basis: str | None, n_dims: int
) -> np.ndarray:
    if basis is not None:
        if layout is not None:
            raise ValueError("`layout` and `basis` both place the cells. Pass one of them.")
        return basis_positions(adata, basis, n_dims)
    layout = layout or ("tree" if n_dims == 2 else "kamada_kawai")
    layout = {"kk": "kamada_kawai", "fr": "fruchterman_reingold", "rt": "reingold_tilford"}.get(layout, layout)
    check_choice("layout", layout, [name for name, most in {"tree": 2, **IGRAPH_LAYOUTS}.items() if most >= n_dims])
    return tree_layout(tree, bushy=True) if layout == "tree" else igraph_layout(graph, tree, layout, n_dims)


def _texts(adata: AnnData, labels: bool | str | Sequence[str]) -> dict[int, str]:
    if labels is False:
        return {}
    if labels is True or isinstance(labels, str):
        names = adata.obs_names if labels is True else _store.read_column(adata, labels, "labels")
        texts = dict(enumerate(names))
    else:
        texts = dict(zip(_store.cell_positions(adata, labels, "labels"), labels, strict=True))
    if len(texts) > _MAX_LABELS:
        raise ValueError(
            f"{len(texts):,} labels cannot be read; the limit is {_MAX_LABELS:,}. List the cells to label."
        )
    return texts


@figure
def reduce(
    adata: AnnData,
    key: str | None = None,
    *,
    color: str | None = None,
    scree: bool = False,
    projection: Projection | None = None,
    size: float | None = None,
    cmap: str = "viridis",
    layer: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the cells after a reduction, with the variance that each axis explains.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.pp.reduce`.
    key
        The reduction's name, such as `"ica"`, or its `key_added`. Not needed if there is only one.
    color
        A column of `obs`, or a gene.
    scree
        Draw the variance explained by every axis instead (PCA and classical MDS).
    projection
        `"2d"` or `"3d"`.
    size
        The marker area.
    cmap
        The colour map for numbers.
    layer
        The layer that a gene's values come from.
    ax
        The axes to draw on.

    Returns
    -------
    The axes.
    """
    stored = _store.stored_keys(adata, "pp.reduce")
    if key is None and len(stored) > 1:
        raise ValueError(f"`adata` has several reductions. Pass one of {listing(stored)} as `key`.")
    key = (stored or ["pca"])[0] if key is None else key.removeprefix("X_")
    record = _store.read(adata, f"sincell_{key}" if key in REDUCTIONS and key not in stored else key, "pp.reduce")
    reduction = record.settings["reduction"]
    ratio = record.data.get("variance_ratio")

    if scree:
        if ratio is None:
            raise ValueError(f"The axes of {reduction!r} have no variance explained. Leave out `scree`.")
        ax = axes(ax, (4.4, 3.2))
        ax.bar(np.arange(1, len(ratio) + 1), 100 * ratio, color=palette(1)[0])
        ax.set(xlabel="Component", ylabel="Variance explained (%)")
        ax.locator_params(axis="x", integer=True)
        return ax

    n_dims = count_dimensions(ax, projection)
    positions = basis_positions(adata, Keys(record.key).embedding, n_dims)
    values = None if color is None else cell_values(adata, color, layer)
    labels = basis_labels(reduction, n_dims)
    for axis, share in enumerate(() if ratio is None else ratio[:n_dims]):
        labels[axis] += f" ({share:.1%} of variance)"
    if "stress" in record.data:
        labels[0] += f" (stress {record.data['stress']:.1f}%)"
    ax = cell_axes(ax, n_dims, labels)
    draw_cells(ax, adata, positions, values, color, size=size, cmap=cmap)
    return ax
