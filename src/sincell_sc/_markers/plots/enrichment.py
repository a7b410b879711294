"""The figure of gene set tests."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ..._checks import check_count, check_number
from ..._plotting.colors import named_colors
from ..._plotting.options import figure
from ..._plotting.style import DOWN, FAINT, INK, MUTED, UP, axes, legend, plain, shortened
from .. import tables

if TYPE_CHECKING:
    import pandas as pd
    from anndata import AnnData
    from matplotlib.axes import Axes


@figure
def enrichment(
    adata: AnnData,
    group: str | Sequence[str] | None = None,
    *,
    max_padj: float = 0.05,
    n_sets: int | None = None,
    key: str = "markers",
    ax: Axes | None = None,
) -> Axes:
    """Draw the best gene sets: as bars for one group, as dots for several.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.enrichment`.
    group
        The group or groups; all by default.
    max_padj
        Colour the sets with an adjusted p-value up to this.
    n_sets
        How many sets of each group; by default about 15 in all.
    key
        The `key` that it was run with, or its `key_added`.
    ax
        The axes to draw on.

    Returns
    -------
    The axes.
    """
    table = tables.enrichment(adata, group, key=key)
    settings = table.attrs
    groups = list(table["group"].cat.categories)
    table.attrs = {}  # pandas would copy them at every step
    n_sets = -(-15 // len(groups)) if n_sets is None else check_count("n_sets", n_sets)
    table = table[table["padj"].notna()]
    if table.empty:
        raise ValueError("No gene set could be tested in these groups, so there is nothing to draw.")
    table = table[table["gene_set"].isin(table.groupby("group", observed=True).head(n_sets)["gene_set"])]
    best = table.sort_values("pvalue", kind="stable").drop_duplicates("gene_set")
    sets = list(best.sort_values("group", kind="stable")["gene_set"])
    up, down = named_colors(["Up", "Down"], [UP, DOWN])
    if settings["method"] == "bootstrap":
        colors = np.where(table["statistic"] > 0, up, down)
        kinds = {"Up": up, "Down": down}
    elif settings["direction"] == "apart":
        colors = np.where(table["group"].astype(str).map(settings["directions"]) == "down", down, up)
        kinds = {"Up": up, "Down": down}
    else:
        colors = np.full(len(table), down if settings["direction"] == "down" else up)
        kinds = {"Enriched": colors[0]}
    table = table.assign(
        row=table["gene_set"].map({name: row for row, name in enumerate(sets)}).astype(int),
        strength=-np.log10(table["padj"].clip(lower=1e-300)),
        color=np.where(table["padj"] <= check_number("max_padj", max_padj, 0, 1, above=True), colors, FAINT),
    )

    names = [shortened(name) for name in sets]
    width = 0.085 * max(map(len, names)) + (4.8 if len(groups) == 1 else 2.6 + 0.36 * len(groups))
    ax = axes(ax, (width, max(1.2 + 0.26 * len(sets), 2.2 if len(groups) == 1 else 3.2)))
    ax.set_yticks(range(len(sets)), [plain(name) for name in names])
    ax.set_ylim(len(sets) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    legend(ax, [*kinds, f"FDR > {max_padj:g}"], [*kinds.values(), FAINT])
    if len(groups) == 1:
        _draw_bars(ax, table, max_padj)
        ax.set_title(plain(groups[0]))
    else:
        _draw_dots(ax, table, groups)
    return ax


def _draw_bars(ax: Axes, table: pd.DataFrame, max_padj: float) -> None:
    bars = ax.barh(table["row"], table["strength"], height=0.7, color=table["color"])
    if "overlap" in table:
        shares = [f"{overlap}/{size}" for overlap, size in zip(table["overlap"], table["n_genes"], strict=True)]
        ax.bar_label(bars, shares, padding=3, fontsize="x-small", color=INK)
    ax.axvline(-np.log10(max_padj), color=MUTED, linewidth=0.6, linestyle="--", zorder=0)
    ax.set(xlim=(0, 1.15 * max(table["strength"].max(), -np.log10(max_padj), 1)), xlabel="−log$_{10}$ FDR")


def _draw_dots(ax: Axes, table: pd.DataFrame, groups: list[str]) -> None:
    top = max(float(np.ceil(table["strength"].max())), 2)

    def area(strength: np.ndarray | float) -> np.ndarray | float:
        return 8 + 170 * strength / top

    ax.scatter(table["group"].cat.codes, table["row"], area(table["strength"]), table["color"].tolist(), linewidths=0)
    slanted = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if max(map(len, groups)) > 3 else {}
    ax.set_xticks(range(len(groups)), [plain(name) for name in groups], **slanted)
    ax.set_xlim(-0.6, len(groups) - 0.4)
    colors = ax.get_legend()
    colors.set_loc("upper left")
    colors.set_bbox_to_anchor((1, 1))
    ax.add_artist(colors).set_clip_on(False)
    steps = sorted({1, round(top / 2), round(top)})
    dots = [ax.scatter([], [], area(step), MUTED, linewidths=0) for step in steps]
    place = {"loc": "lower left", "bbox_to_anchor": (1, 0), "alignment": "left", "labelspacing": 0.8}
    ax.legend(dots, map(str, steps), title="−log$_{10}$ FDR", frameon=False, fontsize="small", **place)
