"""Figures of switches."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from .._checks import check_choice, check_count
from .._plotting.colors import named_colors
from .._plotting.options import figure
from .._plotting.style import DOWN, FAINT, INK, MUTED, UP, axes, color_bar, legend, name_rows, plain
from .._store.symbols import read_symbols
from .stored import DIRECTIONS, StoredSwitches

if TYPE_CHECKING:
    from anndata import AnnData
    from matplotlib.axes import Axes

_COLUMNS = 4
_MAX_NAMED_GENES = 80
_AMPLE_LOG2FC = 4
_OPEN = ("at start", "at end")


@figure
def switches(
    adata: AnnData,
    genes: str | Sequence[str] | None = None,
    *,
    kind: Literal["timeline", "heatmap"] = "timeline",
    lineages: str | int | Sequence[str | int] | None = None,
    n_genes: int = 30,
    cmap: str = "viridis",
    gene_symbols: str | None = None,
    key: str = "switches",
    ax: Axes | Sequence[Axes] | None = None,
) -> Axes | np.ndarray:
    """Draw genes in the order in which they switch, with one panel for each lineage and its forks marked.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.switches`.
    genes
        The genes to draw, on the lineages where they switch; by default the clearest of each lineage.
    kind
        `"timeline"`: each switch with its interval, hollow at an end of the lineage. `"heatmap"`:
        each gene's measured level, with its switches marked.
    lineages
        The names or numbers of the lineages; all by default.
    n_genes
        The most genes of a lineage, unless `genes` names them.
    cmap
        The colour map of the heatmap.
    gene_symbols
        The column of `var` with the genes' symbols; by default one with a usual name.
    key
        The `key_added` of the switches.
    ax
        The axes to draw on: one for each lineage.

    Returns
    -------
    The axes; an array of them for several lineages.
    """
    check_choice("kind", kind, ("timeline", "heatmap"))
    n_genes = check_count("n_genes", n_genes)
    stored = StoredSwitches.read(adata, key)
    settings = stored.record.settings
    names = stored.choose(lineages)
    table = stored.switches()
    if genes is not None:
        table = table[table["position"].isin(stored.locate(adata, genes, gene_symbols))]
    tables = [_in_order(table[table["lineage"] == name], n_genes if genes is None else None) for name in names]
    n_rows = max(each["position"].nunique() for each in tables)
    if not n_rows:
        raise ValueError(
            f"{'No gene' if genes is None else 'None of these genes'} switches, so there is nothing to draw. "
            "`scs.get.switches(adata, all_genes=True)` gives each gene's status."
        )
    symbols = read_symbols(adata, gene_symbols)
    is_named = n_rows <= _MAX_NAMED_GENES

    panels = _panels(ax, len(names), max(1.1 + 0.135 * n_rows, 2.2) if is_named else 5.5)
    for panel, name, own in zip(panels, names, tables, strict=True):
        number = settings["lineages"].index(name)
        first = own.drop_duplicates("position")
        if own.empty:
            panel.text(0.5, 0.5, "No switch", color=MUTED, ha="center", transform=panel.transAxes)
        elif kind == "heatmap":
            image = _heatmap(panel, own, stored.outlines[first.index], settings["spans"][number], cmap, is_named)
        else:
            _timeline(panel, own, settings["spans"][number], is_named)
        _mark_forks(panel, settings["forks"][number], "white" if kind == "heatmap" else MUTED)
        name_rows(
            panel, range(len(first) * is_named), symbols[first["position"]] if is_named else [], style="italic", size=8
        )
        panel.set(ylim=(max(len(first), 1) - 0.5, -0.5), xlabel="Pseudotime")
        panel.set_ylabel("" if is_named else f"{len(first):,} genes")
        panel.set_title(plain(f"Lineage {name}" if name.isdigit() else name), size="medium")
    last = panels[min(len(panels), _COLUMNS) - 1]
    if kind == "heatmap":
        color_bar(last, image, "Expression", shrink=0.5, aspect=14).set_ticks([0, 1], labels=["low", "high"])
    else:
        interval = f"\n({settings['level']:.0%} interval)" if settings["level"] else ""
        entries = dict(zip(DIRECTIONS, named_colors(DIRECTIONS, [UP, DOWN]), strict=True))
        if any(own["status"].isin(_OPEN).any() for own in tables):
            entries["at an end"] = "white"
        legend(last, list(entries), list(entries.values()), f"Switch{interval}")
        for hollow in last.get_legend().get_lines()[len(DIRECTIONS) :]:
            hollow.set_markeredgecolor(INK)
    return panels[0] if len(panels) == 1 else panels


def _in_order(table: pd.DataFrame, n_genes: int | None) -> pd.DataFrame:
    """Return the switches of the clearest genes, with a `rank` by the time of their first."""
    if n_genes is not None:
        # By the statistic alone, the slight changes of abundant genes would come first.
        clarity = np.sqrt(table["statistic"]) * table["log2fc"].abs().clip(upper=_AMPLE_LOG2FC).fillna(1)
        ranked = clarity.groupby(table["position"]).mean()
        table = table[table["position"].isin(ranked.nlargest(n_genes).index)]
    table = table.sort_values("time", kind="stable")
    return table.assign(rank=pd.factorize(table["position"])[0])


def _panels(ax: Any, n_panels: int, height: float) -> np.ndarray:
    if ax is None:
        from matplotlib import pyplot as plt

        columns = min(n_panels, _COLUMNS)
        rows = -(-n_panels // columns)
        sheet = plt.figure(figsize=(3.1 * columns + 1.3, height * rows), layout="constrained")
        ax = [sheet.add_subplot(rows, columns, index + 1) for index in range(n_panels)]
    given = np.ravel(np.array(ax, object))
    if len(given) != n_panels:
        raise ValueError(
            f"`ax` holds {len(given)} axes for {n_panels} lineages. Pass one for each, or choose `lineages`."
        )
    return np.array([axes(each) for each in given], object)


def _timeline(ax: Axes, table: pd.DataFrame, span: list[float], is_named: bool) -> None:
    colors = np.array(named_colors(DIRECTIONS, [UP, DOWN]))[table["direction"].cat.codes]
    is_open = table["status"].isin(_OPEN).to_numpy()
    if is_named:
        ax.hlines(table["rank"].unique(), *span, color=FAINT, linewidth=0.4, zorder=0)
    ax.hlines(table["rank"], table["low"], table["high"], colors=colors, linewidth=1.6 if is_named else 0.5)
    style = {"edgecolors": colors, "facecolors": np.where(is_open, "white", colors), "s": 16 if is_named else 2}
    ax.scatter(table["time"], table["rank"], zorder=3, clip_on=False, **style)
    ax.set_xlim(*span)


def _heatmap(ax: Axes, table: pd.DataFrame, levels: np.ndarray, span: list[float], cmap: str, is_named: bool) -> Any:
    scaled = (levels - levels.min(axis=1, keepdims=True)) / np.maximum(np.ptp(levels, axis=1, keepdims=True), 1e-30)
    half = (span[1] - span[0]) / (levels.shape[1] - 1) / 2
    extent = span[0] - half, span[1] + half, len(levels) - 0.5, -0.5
    image = ax.imshow(scaled, cmap=cmap, vmin=0, vmax=1, extent=extent, aspect="auto", interpolation="nearest")
    style = {"s": 12, "edgecolors": INK, "linewidths": 0.5} if is_named else {"s": 1, "linewidths": 0}
    ax.scatter(table["time"], table["rank"], color="white", zorder=3, **style)
    return image


def _mark_forks(ax: Axes, forks: list[float], color: str) -> None:
    forks = [fork for fork in forks if ax.get_xlim()[0] < fork < ax.get_xlim()[1]]
    for fork in forks:
        ax.axvline(fork, color=color, linewidth=0.9, linestyle="--", zorder=2)
    top = ax.secondary_xaxis("top")
    top.set_ticks(forks, ["fork"] * len(forks))
    top.tick_params(length=0, pad=1, labelsize="x-small", colors=MUTED)
    top.spines["top"].set_visible(False)
