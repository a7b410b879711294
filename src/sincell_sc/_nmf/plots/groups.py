"""Figures of the survey and of its groups."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal, get_args

import numpy as np

from ..._checks import check_choice
from ..._plotting.cells import basis_labels, basis_positions, cell_axes, cell_size, draw_cells, group_colors
from ..._plotting.options import figure
from ..._plotting.panels import split
from ..._plotting.style import FAINT, INK, MUTED, axes, palette
from .. import tables
from ..factors import shares

if TYPE_CHECKING:
    import pandas as pd
    from anndata import AnnData
    from matplotlib.axes import Axes

SizeBy = Literal["support", "share", "silhouette"]
Summary = Literal["gene_variance", "genes_detected", "pair_correlation"]

_SCORES = {"cophenetic": "Cophenetic", "dispersion": "Dispersion", "silhouette": "Silhouette", "support": "Support"}

_BASES = ("umap", "tsne", "pca")
_LEVELS = (0.25, 0.5, 1)

_LABELS = {
    "gene_variance": "Variance of a gene",
    "genes_detected": "Genes detected in a cell",
    "pair_correlation": "Correlation of two cells",
}


@figure
def nmf(adata: AnnData, *, key: str = "nmf", ax: Axes | None = None) -> Axes:
    """Draw the survey over K: the consensus scores and, above them, the prediction by which K is chosen.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.nmf`.
    key
        The `key_added` of the factorisation.
    ax
        The axes to draw on.

    Returns
    -------
    The axes: of two panels, the upper one.
    """
    table = tables.nmf(adata, key=key)
    ks = table["k"]
    chosen = int(table.attrs["chosen_k"])
    ax = axes(ax, (5.6, 4.8 if len(table) > 1 else 3))
    panels = split(ax, 2, 1) if len(table) > 1 else [ax]
    scores = panels[-1]
    for (column, label), color, marker in zip(_SCORES.items(), palette(len(_SCORES)), "osD^", strict=True):
        scores.plot(ks, table[column], marker=marker, markersize=4, linewidth=1.3, color=color, label=label)
    scores.set(xticks=ks[:: 1 + len(ks) // 21], xlim=(ks.min() - 0.5, ks.max() + 0.5), ylim=(None, 1.02))
    scores.set(xlabel="Number of factors K", ylabel="Agreement of the fits")
    scores.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False, fontsize="small")
    if len(table) > 1:
        for panel in panels:
            panel.axvline(chosen, color=FAINT, linewidth=6, zorder=0)
        ax.axhline(0, color=MUTED, linewidth=0.8, linestyle=":")
        ax.plot(ks, 100 * table["prediction_gain"], marker="o", markersize=4, linewidth=1.3, color=INK)
        ax.set_ylabel("Gain on hidden entries (%)")
        ax.set_title(f"Chosen: K = {chosen}" + " (one group)" * (chosen == 1), fontsize="medium")
        ax.tick_params(labelbottom=False)
    return ax


@figure
def nmf_cells(
    adata: AnnData,
    *,
    k: int | None = None,
    basis: str | None = None,
    size_by: SizeBy | None = "support",
    key: str = "nmf",
    ax: Axes | None = None,
) -> Axes:
    """Draw the groups on an embedding, with the more certain cells larger.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.nmf`.
    k
        Any surveyed K; by default the chosen one.
    basis
        An entry of `obsm`. By default UMAP, t-SNE or PCA, the first that is there; else the two principal components
        of the cells' mixing shares.
    size_by
        `"support"`, `"share"`, `"silhouette"`, or None for one size.
    key
        The `key_added` of the factorisation.
    ax
        The axes to draw on.

    Returns
    -------
    The axes.
    """
    check_choice("size_by", size_by, (*get_args(SizeBy), None))
    table = tables.nmf_cells(adata, k=k, key=key)
    basis = basis or next((name for name in _BASES if name in adata.obsm or f"X_{name}" in adata.obsm), None)
    if basis is None:
        positions, labels = _own_positions(table.filter(like="usage_").to_numpy())
    else:
        positions = basis_positions(adata, basis)
        labels = basis_labels(basis)

    def area(confidence: np.ndarray | float) -> np.ndarray:
        return 1.5 * cell_size(len(table)) * (0.06 + 0.94 * np.clip(np.nan_to_num(confidence), 0, 1) ** 2)

    ax = cell_axes(ax, 2, labels)
    sizes = None if size_by is None else area(table[size_by])
    draw_cells(ax, adata, positions, table["group"].array, key, size=sizes)
    if size_by is not None:
        from matplotlib.legend import Legend
        from matplotlib.lines import Line2D

        dots = [Line2D([], [], marker="o", ls="", color=MUTED, mew=0, ms=np.sqrt(area(level))) for level in _LEVELS]
        style = {"ncols": len(_LEVELS), "frameon": False, "handletextpad": 0, "columnspacing": 0.6, "borderpad": 0}
        names = [f"{level:g}" for level in _LEVELS]
        ax.add_artist(Legend(ax, dots, names, loc="lower right", bbox_to_anchor=(1, 1), fontsize="small", **style))
        ax.set_title(f"K = {table.attrs['k']}, size by {size_by}", loc="left", fontsize="medium")
    return ax


def _own_positions(usage: np.ndarray) -> tuple[np.ndarray, list[str]]:
    if usage.shape[1] == 2:
        return usage, ["Usage of factor 0", "Usage of factor 1"]
    if usage.shape[1] == 1:
        return np.column_stack([np.arange(len(usage)), usage]), ["Cell", "Usage of factor 0"]
    centred = shares(usage) - shares(usage).mean(axis=0)
    return centred @ np.linalg.eigh(centred.T @ centred)[1][:, :-3:-1], ["PC 1 of the shares", "PC 2 of the shares"]


@figure
def nmf_groups(
    adata: AnnData, *, k: int | None = None, summary: Summary | None = None, key: str = "nmf", ax: Axes | None = None
) -> Axes:
    """Draw how uniform each group is, as boxes with whiskers from the 5th to the 95th percentile.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.nmf`.
    k
        Any surveyed K; by default the chosen one.
    summary
        `"gene_variance"`, `"genes_detected"` or `"pair_correlation"`; by default all three, side by side.
    key
        The `key_added` of the factorisation.
    ax
        The axes to draw on.

    Returns
    -------
    The axes: of three panels, the first.
    """
    check_choice("summary", summary, (*get_args(Summary), None))
    table = tables.nmf_groups(adata, k=k, quantiles=True, key=key)
    colors = group_colors(adata, key, table["group"].array)
    names = list(_LABELS) if summary is None else [summary]
    ax = axes(ax, (len(names) * max(2.8, 0.9 + 0.22 * len(colors)), 2.8))
    for panel, name in zip(split(ax, 1, len(names)), names, strict=True):
        _draw_boxes(panel, table, name, colors)
    return ax


def _draw_boxes(ax: Axes, table: pd.DataFrame, summary: str, colors: list[str]) -> None:
    low, lower, median, upper, high = table[summary].to_numpy().reshape(len(colors), -1)[:, [5, 25, 50, 75, 95]].T
    places = np.arange(len(colors))
    ax.use_sticky_edges = False
    ax.vlines(places, low, high, color=INK, linewidth=0.8, zorder=1)
    ax.bar(places, upper - lower, 0.6, lower, color=colors, edgecolor=INK, linewidth=0.8, zorder=2)
    ax.hlines(median, places - 0.3, places + 0.3, color=INK, linewidth=1.6, zorder=3)
    ax.set(xticks=places, xlim=(-0.6, len(colors) - 0.4), xlabel="Group", ylabel=_LABELS[summary])
