"""The figure of a marker test."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ..._checks import check_count, check_number, listing
from ..._plotting.colors import named_colors
from ..._plotting.labels import label_points
from ..._plotting.options import figure
from ..._plotting.style import DOWN, FAINT, MAX_VECTOR_ITEMS, MUTED, UP, axes, legend, plain
from .. import tables

if TYPE_CHECKING:
    from anndata import AnnData
    from matplotlib.axes import Axes


@figure
def markers(
    adata: AnnData,
    group: str | None = None,
    *,
    max_padj: float = 0.05,
    min_log2fc: float = 0.25,
    n_labels: int = 10,
    labels: str | Sequence[str] | None = None,
    gene_symbols: str | None = None,
    key: str = "markers",
    ax: Axes | None = None,
) -> Axes:
    """Draw a volcano plot of one group.

    For dot plots, heat maps and violins, pass `key` to scanpy's `rank_genes_groups` plots.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.markers`.
    group
        The group; by default the first that was tested.
    max_padj
        Colour the genes with an adjusted p-value up to this.
    min_log2fc
        Colour only those with this absolute log2 fold change.
    n_labels
        The number of the best coloured genes to name, where there is room.
    labels
        The genes to name instead, by name or symbol.
    gene_symbols
        The `var` column with the genes' symbols; by default one with a usual name, such as `feature_name`.
    key
        The `key_added` of the test.
    ax
        The axes to draw on.

    Returns
    -------
    The axes.
    """
    table = tables.markers(adata, group, gene_symbols=gene_symbols, key=key)
    settings = table.attrs
    table = table.assign(symbol=table.get("symbol", table["gene"]))
    group = table["group"].iloc[0]
    table = table[(table["group"] == group) & table["tested"]]
    by_area = settings["method"] == "roc"
    table = table.assign(height=table["power"] if by_area else -table["log10_pvalue"])
    significant = by_area | (table["padj"] <= check_number("max_padj", max_padj, 0, 1))
    called = significant & (table["log2fc"].abs() >= check_number("min_log2fc", min_log2fc))
    named = table[called].head(check_count("n_labels", n_labels, least=0)) if labels is None else _named(table, labels)

    ax = axes(ax, (5.6, 4))
    up = called & (table["log2fc"] > 0)
    down = called & (table["log2fc"] < 0)
    colors = named_colors(["Up", "Down"], [UP, DOWN])
    style = {"s": 10, "linewidths": 0, "rasterized": len(table) > MAX_VECTOR_ITEMS}
    for rows, color in ((table[~(up | down)], FAINT), (table[down], colors[1]), (table[up], colors[0])):
        ax.scatter(rows["log2fc"], rows["height"], color=color, **style)
    if significant.any() and not by_area:
        ax.axhline(table["height"][significant].min(), color=MUTED, linewidth=0.6, linestyle="--", zorder=0)
    reach = 1.25 * max(np.nanmax(table["log2fc"].abs().to_numpy(), initial=0), min_log2fc, 0.1)
    contrast = "any difference" if settings["joint"] else f"{group} against {settings['reference']}"
    ax.margins(y=0.06)
    ax.set(
        xlim=(0 if settings["joint"] else -reach, reach),
        xlabel="log$_2$ fold change",
        ylabel="Power, 2 |AUC − 0.5|" if by_area else "−log$_{10}$ p",
        title=plain(f"{settings['groupby']}: {contrast}"),
    )
    legend(ax, [f"Up ({up.sum():,})", f"Down ({down.sum():,})"], colors, None if by_area else f"FDR ≤ {max_padj:g}")
    label_points(ax, named[["log2fc", "height"]].to_numpy(), list(named["symbol"]))
    return ax


def _named(table: pd.DataFrame, labels: str | Sequence[str]) -> pd.DataFrame:
    genes = list(labels) if pd.api.types.is_list_like(labels) else [labels]
    known = {*table["gene"], *table["symbol"]}
    if unknown := [gene for gene in genes if gene not in known]:
        raise ValueError(f"`labels` names {listing(unknown)}, which were not tested. Check the spelling.")
    return table[table["gene"].isin(genes) | table["symbol"].isin(genes)]
