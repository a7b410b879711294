"""Figures of the tests and of the choice of knots."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ..._checks import check_count, check_number
from ..._plotting.colors import palette
from ..._plotting.labels import label_points
from ..._plotting.options import figure
from ..._plotting.style import FAINT, INK, MAX_VECTOR_ITEMS, MUTED, axes, legend, plain
from ..._store.symbols import read_symbols
from .. import tables
from ..contrasts import TrendTest

if TYPE_CHECKING:
    from anndata import AnnData
    from matplotlib.axes import Axes

_TITLES = {
    "association": "Change along lineages",
    "start_end": "End against start",
    "diff_end": "Different ends",
    "pattern": "Different patterns",
    "early": "Early differences",
    "condition": "Differences between conditions",
}

_MOST_GROUPS = 12  # more colours cannot be told apart
_TELLING_RANGE = 2  # a gene whose AIC varies less has no preference


@figure
def trend_test(
    adata: AnnData,
    test: TrendTest = "association",
    *,
    part: str | int = "global",
    max_padj: float = 0.05,
    n_labels: int = 8,
    gene_symbols: str | None = None,
    key: str = "trends",
    ax: Axes | None = None,
) -> Axes:
    """Draw each gene's p-value against its fold change.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.trend_test`.
    test
        The `test` that it was run with.
    part
        `"global"`, a lineage or a pair; see :func:`~sincell_sc.get.trend_test`.
    max_padj
        Genes that reach this adjusted p-value are coloured, by where they are higher.
    n_labels
        The number of top genes to name, where there is room.
    gene_symbols
        The column of `var` with the genes' symbols; by default one with a usual name.
    key
        The `key_added` of the trends.
    ax
        The axes to draw on.

    Returns
    -------
    The axes.
    """
    table = tables.trend_test(adata, test, part=part, key=key).dropna()
    passes = (table["padj"] <= check_number("max_padj", max_padj, 0, 1)).to_numpy()
    n_labels = min(check_count("n_labels", n_labels, 0), passes.sum())
    points = np.column_stack([table["log2fc"], -table["log10_pvalue"]])
    groups = table["higher"][passes].value_counts(sort=False).loc[lambda n: n > 0] if "higher" in table else ()
    is_split = 0 < len(groups) <= _MOST_GROUPS
    shown = {name: passes & (table["higher"] == name).to_numpy() for name in dict(groups)} if is_split else {}
    shown = (shown or {f"≤ {max_padj:g}": passes}) | {f"adjusted p > {max_padj:g}" if is_split else "above": ~passes}
    colors = [*palette(len(shown) - 1), MUTED]

    ax = axes(ax)
    for genes, color in reversed(list(zip(shown.values(), colors, strict=True))):
        ax.scatter(*points[genes].T, color=color, s=9, linewidths=0, rasterized=len(points) > MAX_VECTOR_ITEMS)
    ax.margins(x=0.1)
    title = _TITLES[test] + ("" if part == "global" else f" ({plain(part)})")
    ax.set(xlabel="log$_2$ fold change", ylabel="−log$_{10}$ p", title=title)
    labels = [f"{name} ({genes.sum():,})" for name, genes in shown.items()]
    legend(ax, labels, colors, "Higher in" if is_split else "Adjusted p")
    symbols = dict(zip(adata.var_names, read_symbols(adata, gene_symbols), strict=True))
    label_points(ax, points[:n_labels], [symbols[gene] for gene in table["gene"][:n_labels]])
    return ax


@figure
def trend_knots(adata: AnnData, *, key: str = "trends", ax: Axes | None = None) -> Axes:
    """Draw each gene's AIC, less its own mean, against the number of knots. Choose the number where it levels off.

    The genes are those whose AIC varies by more than 2; above the figure stands how many are best at each number.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.trend_knots`.
    key
        The `key_added` of the trends.
    ax
        The axes to draw on.

    Returns
    -------
    The axes.
    """
    table = tables.trend_knots(adata, key=key)
    aic = table.to_numpy()
    sizes = table.columns.to_numpy()
    telling = aic[np.ptp(aic, axis=1) > _TELLING_RANGE]
    shown = telling if len(telling) else aic
    deviation = shown - shown.mean(axis=1, keepdims=True)
    (color,) = palette(1)

    ax = axes(ax)
    ax.axhline(0, color=FAINT, linewidth=0.8, zorder=0)
    style = {"boxprops": {"facecolor": FAINT, "linewidth": 0}, "medianprops": {"color": INK}, "patch_artist": True}
    ax.boxplot(deviation, positions=sizes, widths=0.55, whis=(10, 90), showfliers=False, showcaps=False, **style)
    ax.plot(sizes, deviation.mean(axis=0), "o-", color=color, markersize=4, label="Mean", zorder=3)
    ax.set(xlabel="Number of knots", ylabel="AIC less the gene's mean")
    ax.legend(frameon=False)
    top = ax.secondary_xaxis("top")
    top.set_ticks(sizes, np.bincount(telling.argmin(axis=1), minlength=len(sizes)))
    top.set_xlabel(f"Genes best fitted (of {len(telling):,} with a preference)")
    top.tick_params(length=0)
    top.spines["top"].set_visible(False)
    return ax
