"""Heat maps whose columns are cells in groups."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ... import _store
from ..._checks import check_count
from ..._matrix import dense
from ..._plotting.cells import explain_groups
from ..._plotting.options import figure
from ..._plotting.style import MUTED, axes, color_bar, plain
from ..._store import HIGHLY_VARIABLE, MaskVar
from .. import tables
from ..tables import Correlation, GeneRanking

if TYPE_CHECKING:
    from anndata import AnnData
    from matplotlib.axes import Axes

_MOST_GENES = 100

_MOST_CELLS = 5_000


@figure
def nmf_consensus(
    adata: AnnData, *, k: int | None = None, max_cells: int = 1000, key: str = "nmf", ax: Axes | None = None
) -> Axes:
    """Draw how often the restarts put two cells together, with the cells in the order of their groups.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.nmf`.
    k
        Any surveyed K; by default the chosen one.
    max_cells
        The most cells to draw; of more, a random sample.
    key
        The `key_added` of the factorisation.
    ax
        The axes to draw on.

    Returns
    -------
    The axes.
    """
    table = tables.nmf_cells(adata, k=k, key=key)
    fitted = table["group"].notna().to_numpy()
    cells = sample_cells(fitted, max_cells)
    consensus = tables.nmf_consensus(adata[cells], k=k, key=key).to_numpy()
    groups = table["group"].array[cells]
    order = similar_order(consensus, groups)

    ax = axes(ax, (5.4, 4.6))
    draw_heatmap(ax, consensus[np.ix_(order, order)], "Consensus", fitted.sum(), cmap="Blues", vmin=0, vmax=1)
    draw_group_bar(ax, adata, groups[order], key)
    ax.set_box_aspect(1)
    return ax


@figure
def nmf_genes(
    adata: AnnData,
    *,
    k: int | None = None,
    by: GeneRanking | None = None,
    n_genes: int = 6,
    max_cells: int = 1000,
    key: str = "nmf",
    ax: Axes | None = None,
) -> Axes:
    """Draw the top genes of each group over the cells. Those that pass the marker rule are in bold.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.nmf`.
    k
        Any surveyed K; by default the chosen one.
    by
        Rank by `"contrast"` (the default), `"score"`, `"loading"`, `"mean"` or `"log2fc"`.
    n_genes
        The number of genes of each group. Unless ranked by contrast, those with a loading under the median, whose
        scores are mostly noise, are taken last.
    max_cells
        The most cells to draw; of more, a random sample.
    key
        The `key_added` of the factorisation.
    ax
        The axes to draw on.

    Returns
    -------
    The axes.
    """
    n_genes = check_count("n_genes", n_genes, most=_MOST_GENES)
    ranked = tables.nmf_genes(adata, k=k, by=by, key=key).dropna(subset="group")
    faint = (ranked["loading"] < ranked.attrs["loading_threshold"]) & (ranked.attrs["by"] != "contrast")
    genes = ranked.assign(faint=faint).sort_values(["group", "faint"]).groupby("group", observed=True).head(n_genes)
    if genes.empty:
        raise ValueError("`adata` has none of the genes that were fitted. Pass data that has them.")
    table = tables.nmf_cells(adata, k=k, key=key).reset_index(drop=True)
    fitted = table["group"].notna().to_numpy()
    cells = table.iloc[sample_cells(fitted, max_cells)].sort_values(["group", "share"], ascending=[True, False])

    mask = np.zeros(adata.n_vars, bool)
    mask[genes.index] = True
    values = dense(_store.read_matrix(adata, tables.nmf(adata, key=key).attrs["layer"], mask)[cells.index.to_numpy()])
    values = values[:, np.searchsorted(np.flatnonzero(mask), genes.index)].T
    highest = np.quantile(values, 0.99, axis=1, method="higher", keepdims=True)

    ax = axes(ax, (6.4, min(max(3.2, 0.8 + 0.15 * len(genes)), 60)))
    scaled = values / np.where(highest > 0, highest, 1)
    draw_heatmap(ax, scaled, "Scaled value", fitted.sum(), cmap="Blues", vmin=0, vmax=1)
    draw_group_bar(ax, adata, cells["group"].array, key)
    for line, groups in ((ax.axhline, genes["group"]), (ax.axvline, cells["group"])):
        for border in np.flatnonzero(np.diff(groups.cat.codes)):
            line(border + 0.5, color=MUTED, linewidth=0.6)
    ax.set_yticks(
        range(len(genes)), [plain(name) for name in _store.read_symbols(adata)[genes.index]], fontsize="small"
    )
    ax.tick_params(length=0)
    for label, selected in zip(ax.get_yticklabels(), genes["selected"], strict=True):
        label.set_fontweight("bold" if selected else "normal")
    return ax


@figure
def cell_correlation(
    adata: AnnData,
    *,
    groupby: str | None = None,
    method: Correlation = "pearson",
    max_cells: int = 1000,
    layer: str | None = None,
    mask_var: MaskVar = HIGHLY_VARIABLE,
    ax: Axes | None = None,
) -> Axes:
    """Draw the correlation of every two cells, with similar cells next to each other.

    Parameters
    ----------
    adata
        Annotated data.
    groupby
        An `obs` column by which to order and mark the cells, such as `"nmf"`.
    method
        `"pearson"` or `"spearman"`.
    max_cells
        The most cells to draw; of more, a random sample.
    layer
        The layer to use in place of `X`.
    mask_var
        The genes to use: a boolean `var` column or array, or None for all.
    ax
        The axes to draw on.

    Returns
    -------
    The axes.
    """
    cells = sample_cells(np.ones(adata.n_obs, bool), max_cells)
    groups = None if groupby is None else _store.read_labels(adata, groupby, "groupby")[cells]
    values = tables.cell_correlation(adata[cells], method=method, layer=layer, mask_var=mask_var).to_numpy()
    order = similar_order(values, groups)
    pairs = values[np.triu(np.isfinite(values), 1)]
    low, high = np.quantile(pairs, [0.005, 0.995]) if len(pairs) else (0, 1)  # the diagonal would use up the colours

    ax = axes(ax, (5.4 if groups is None else 5.9, 4.6))
    label = f"{method.capitalize()} correlation"
    draw_heatmap(ax, values[np.ix_(order, order)], label, adata.n_obs, cmap="viridis", vmin=low, vmax=high)
    if groups is not None:
        draw_group_bar(ax, adata, groups[order], str(groupby))
    ax.set_box_aspect(1)
    return ax


def sample_cells(eligible: np.ndarray, max_cells: int) -> np.ndarray:
    """Return the positions of up to `max_cells` of the `eligible` cells, drawn at random."""
    if not eligible.any():
        raise ValueError("There is no cell to draw. Pass data with cells that have counts in the chosen genes.")
    drawn = np.random.default_rng(0).permutation(np.flatnonzero(eligible))
    return np.sort(drawn[: check_count("max_cells", max_cells, most=_MOST_CELLS)])


def similar_order(similarity: np.ndarray, groups: pd.Categorical | None) -> np.ndarray:
    """Return an order of the cells: by group, and within one as the leaves of the average-linkage tree."""
    from scipy.cluster.hierarchy import leaves_list, linkage
    from scipy.spatial.distance import squareform

    distances = squareform(np.maximum(1 - np.nan_to_num(similarity), 0), checks=False)
    order = leaves_list(linkage(distances, "average")) if len(distances) else np.arange(len(similarity))
    return order if groups is None else order[np.argsort(groups.codes[order], kind="stable")]


def draw_heatmap(ax: Axes, values: np.ndarray, label: str, n_cells: int, **style: Any) -> None:
    """Draw the values of some of `n_cells` cells, one a column, with a colour bar beside the lower third."""
    image = ax.imshow(values, aspect="auto", interpolation="nearest" if values.shape[1] < 400 else "auto", **style)
    bar = color_bar(ax, image, label, cax=ax.inset_axes((1.04, 0, 0.03, 0.3)))
    bar.ax.tick_params(labelsize="small")
    shown = f"{values.shape[1]:,}" + (f" of {n_cells:,}" if values.shape[1] < n_cells else "")
    ax.set(xticks=[], yticks=[], xlabel=f"{shown} cells")
    ax.spines[:].set_visible(False)


def draw_group_bar(ax: Axes, adata: AnnData, groups: pd.Categorical, column: str) -> None:
    """Mark the columns' groups above the map, and name them."""
    strip = ax.inset_axes((0, 1.01, 1, 0.035))
    strip.imshow(explain_groups(ax, adata, column, groups)[None], aspect="auto", interpolation="nearest")
    strip.set_axis_off()
    if (drawn := ax.get_legend()) is not None:
        drawn.set_loc("upper left")
        drawn.set_bbox_to_anchor((1, 1.07))
        if len(drawn.get_texts()) > 10:  # it would reach the colour bar
            drawn.set_bbox_to_anchor((1.22, 1.07))
