"""Figures of preprocessing."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from .. import _store
from .._checks import check_choice, check_count
from .._plotting.cells import basis_positions, cell_axes, cell_size, cell_values, draw_cells
from .._plotting.colors import named_colors
from .._plotting.options import figure
from .._plotting.style import FAINT, INK, MAX_VECTOR_ITEMS, MUTED, axes, legend, palette, plain
from .._store.keys import Keys
from . import tables
from .stored.quality import PASSED

if TYPE_CHECKING:
    from anndata import AnnData
    from matplotlib.axes import Axes

_LABEL_GAP = 0.055  # of the height of the figure


@figure
def flag_outliers(
    adata: AnnData,
    *,
    color: str | None = None,
    batch: str | None = None,
    size: float | None = None,
    cmap: str = "viridis",
    layer: str | None = None,
    key: str = "outlier",
    ax: Axes | None = None,
) -> Axes:
    """Draw each cell's depth against its number of genes, with flagged cells coloured by their reason.

    Dashed lines are the thresholds, if the cells are of one batch. Cells with no counts are drawn at 1.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.pp.flag_outliers`.
    color
        A column of `obs`, or a gene, to colour by instead.
    batch
        Draw the cells of this batch only.
    size
        The marker area.
    cmap
        The colour map for numbers.
    layer
        The layer that a gene's values come from.
    key
        The `key_added` that it was run with.
    ax
        The axes to draw on.

    Returns
    -------
    The axes.
    """
    from matplotlib.ticker import LogLocator, NullFormatter

    record = _store.read(adata, key, "pp.flag_outliers")
    thresholds = tables.flag_outliers(adata, key=key)
    shown = np.ones(adata.n_obs, bool)
    if batch is not None:
        if record.settings["batch_key"] is None:
            raise ValueError("The cells were flagged without a `batch_key`. Leave out `batch`.")
        check_choice("batch", str(batch), thresholds["batch"].unique())
        shown = np.asarray(_store.read_labels(adata, record.settings["batch_key"], "batch_key") == str(batch))
        thresholds = thresholds[thresholds["batch"] == str(batch)]
    measures = [record.slot(adata, "obs", Keys(key).named(name)) for name in ("counts", "genes")]
    positions = np.column_stack(measures).clip(min=1)[shown]
    reasons = pd.Categorical(record.slot(adata, "obs", Keys(key).reason))[shown].remove_unused_categories()
    values = None if color is None else cell_values(adata, color, layer)[shown]

    ax = axes(ax, (6.4, 3.8))
    if values is None:
        _draw_reasons(ax, positions, reasons, cell_size(len(positions)) if size is None else size)
    else:
        draw_cells(ax, adata, positions, values, color, size=size, cmap=cmap)
    if thresholds["batch"].nunique() == 1:
        for line, threshold in zip((ax.axvline, ax.axhline), thresholds["threshold"], strict=False):
            if np.isfinite(threshold):
                line(threshold, color=MUTED, linestyle="--", linewidth=0.8, zorder=1)
    ax.set(xscale="log", yscale="log", xlabel="Total counts", ylabel="Genes detected")
    for axis in (ax.xaxis, ax.yaxis):
        decades = np.ptp(np.log10(axis.get_view_interval()))
        axis.set_major_locator(LogLocator(subs=(1,) if decades > 2 else (1, 2, 5) if decades > 0.7 else "all"))
        axis.set_major_formatter("{x:,.0f}")
        axis.set_minor_formatter(NullFormatter())
    if batch is not None:
        ax.set_title(plain(batch))
    return ax


def _draw_reasons(ax: Axes, positions: np.ndarray, reasons: pd.Categorical, size: float) -> None:
    flagged = [name for name in reasons.categories if name != PASSED]
    colors = {PASSED: FAINT, **dict(zip(flagged, named_colors(flagged), strict=True))}
    labels = []
    for name, color in colors.items():
        cells = positions[np.asarray(reasons == name)]
        area = size if name == PASSED else max(size, 6)
        ax.scatter(*cells.T, s=area, color=color, linewidths=0, rasterized=len(cells) > MAX_VECTOR_ITEMS, zorder=2)
        labels.append(f"{name} ({len(cells):,})")
    legend(ax, labels, list(colors.values()))


@figure
def metadata_pca(
    adata: AnnData,
    *,
    color: str | None = None,
    n_arrows: int = 8,
    size: float | None = None,
    cmap: str = "viridis",
    layer: str | None = None,
    key: str = "metadata_pca",
    ax: Axes | None = None,
) -> Axes:
    """Draw the cells on the first two components of their metadata, with an arrow for each column's loadings.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.pp.metadata_pca`.
    color
        A column of `obs`, such as `"outlier_reason"`, or a gene.
    n_arrows
        The number of columns to show, the longest arrows first.
    size
        The marker area.
    cmap
        The colour map for numbers.
    layer
        The layer that a gene's values come from.
    key
        The `key_added` that it was run with.
    ax
        The axes to draw on.

    Returns
    -------
    The axes.
    """
    loadings = tables.metadata_pca(adata, key=key)
    n_arrows = check_count("n_arrows", n_arrows, least=0)
    shares = [*loadings.attrs["variance_ratio"], 0][:2]
    positions = basis_positions(adata, Keys(key).embedding)
    values = None if color is None else cell_values(adata, color, layer)
    ax = cell_axes(ax, 2, [f"PC {axis + 1} ({share:.1%} of variance)" for axis, share in enumerate(shares)])
    draw_cells(ax, adata, positions, values, color, size=size, cmap=cmap, alpha=0.7)

    tips = loadings.reindex(columns=["PC1", "PC2"], fill_value=0.0)
    lengths = np.hypot(tips["PC1"], tips["PC2"])
    tips = tips.loc[lengths.nlargest(n_arrows).index] * 0.7 * np.abs(positions).max(initial=1) / lengths.max()
    ax.update_datalim(tips.to_numpy() * [1.9, 1.2])  # room for the names
    ax.autoscale_view()
    gap = _LABEL_GAP * np.ptp(ax.get_ylim())
    lowest_free = {True: -np.inf, False: -np.inf}
    for name, (x, y) in tips.sort_values("PC2").iterrows():
        ax.annotate("", (x, y), (0, 0), arrowprops={"arrowstyle": "-|>", "color": INK, "shrinkA": 0, "shrinkB": 0})
        height = max(y, lowest_free[x >= 0])
        lowest_free[x >= 0] = height + gap
        box = {"facecolor": "white", "alpha": 0.75, "edgecolor": "none", "pad": 1}
        side = "left" if x >= 0 else "right"
        ax.text(1.04 * x, height, plain(name), ha=side, va="center", fontsize="small", color=INK, bbox=box)
    return ax


@figure
def top_genes(adata: AnnData, *, key: str = "highly_variable", ax: Axes | None = None) -> Axes:
    """Draw the statistic that ranked the genes against their mean, with the chosen genes in colour.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.pp.top_genes`.
    key
        The `key_added` that it was run with.
    ax
        The axes to draw on.

    Returns
    -------
    The axes.
    """
    table = tables.top_genes(adata, key=key)
    by = table.attrs["by"]
    if by == "list":
        raise ValueError("The genes came from a list, so there is no ranking to draw. See `scs.get.top_genes`.")
    ax = axes(ax)
    chosen = table[table["selected"]]
    others = table[~table["selected"]]
    color = palette(1)[0]
    for part, shade in ((others, FAINT), (chosen, color)):
        ax.scatter(part["mean"], part["score"], s=cell_size(len(table)), color=shade, linewidths=0, rasterized=True)
    ax.set(xlabel="Mean", ylabel="MAD" if by == "mad" else by.replace("_", " ").capitalize())
    legend(ax, [f"Chosen ({len(chosen):,})", f"Others ({len(others):,})"], [color, FAINT])
    return ax
