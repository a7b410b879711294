"""Figures of the statistics of hierarchies."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..._checks import check_count, check_number, listing
from ..._plotting.colors import named_colors
from ..._plotting.options import figure
from ..._plotting.style import FAINT, INK, MUTED, axes, color_bar, name_rows, palette, plain, shortened
from .. import tables
from ..stored import SupportMethod
from ..tables import PERTURBATIONS

if TYPE_CHECKING:
    from anndata import AnnData
    from matplotlib.axes import Axes

_MOST_SETS = 100


@figure
def support(
    adata: AnnData | Mapping[str, AnnData] | Sequence[AnnData],
    *,
    method: SupportMethod = "genes",
    key: str | Sequence[str] = "hierarchy",
    ax: Axes | None = None,
) -> Axes:
    """Draw the distribution of the similarities, with its median and quartiles, beside that of the null.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.support`, or several: a list, or a dict that names them.
    method
        The `method` that it was run with.
    key
        The `key_added` of the hierarchy, or a list of them.
    ax
        The axes to draw on.

    Returns
    -------
    The axes.
    """
    from matplotlib.patches import Patch

    tables = _tables(adata, [key] if isinstance(key, str) else list(key), method)
    ax = axes(ax, (5.2, 1.2 + 0.85 * len(tables)))
    lowest = 0.0
    for row, (table, color) in enumerate(zip(tables.values(), named_colors(list(tables)), strict=True)):
        values, null = (
            table.get(column, pd.Series()).dropna().to_numpy(float) for column in ("similarity", "null_similarity")
        )
        _draw_distribution(ax, values, row, color, -1)
        _draw_distribution(ax, null, row, MUTED, 1)
        lowest = min(values.min(initial=lowest), null.min(initial=lowest))
    if any("null_similarity" in table for table in tables.values()):
        null_patch = Patch(color=MUTED, alpha=0.6, label="Null: the same depth and co-expression, no shape")
        ax.legend(
            handles=[null_patch],
            frameon=False,
            fontsize="small",
            loc="lower left",
            bbox_to_anchor=(0, 1),
            borderaxespad=0,
        )
    else:
        ax.set_title("Stability alone: no null was measured", loc="left", fontsize="small", color=MUTED)
    name_rows(ax, range(len(tables)), list(tables))
    ax.set(
        xlim=(lowest - 0.02, 1.02), ylim=(len(tables) - 0.5, -0.55), xlabel=f"Similarity under {PERTURBATIONS[method]}"
    )
    return ax


def _tables(data: Any, keys: list[str], method: SupportMethod) -> dict[str, pd.DataFrame]:
    """Return the support of each hierarchy in each data set, under the name of its row."""
    if not isinstance(data, Mapping):
        data = dict(enumerate(data, 1)) if isinstance(data, list | tuple) else {"": data}
    rows = {}
    for (name, adata), key in product(data.items(), keys):
        row = f"{name} {key}".strip() if len(keys) > 1 or name == "" else str(name)
        rows[row] = tables.support(adata, method=method, key=key)
    if not rows:
        raise ValueError("There is nothing to draw. Pass at least one data set and one `key`.")
    return rows


def _draw_distribution(ax: Axes, values: np.ndarray, row: int, color: str, side: int) -> None:
    """Draw half a violin above the row (`side` -1) or below it (1)."""
    if not len(values):
        return
    if np.ptp(values) > 1e-9:
        half = "low" if side < 0 else "high"
        violin = ax.violinplot(values, [row], orientation="horizontal", widths=0.6, showextrema=False, side=half)
        violin["bodies"][0].set(facecolor=color, alpha=0.6)
    low, median, high = np.quantile(values, [0.25, 0.5, 0.75])
    ax.plot([low, high], [row + 0.05 * side] * 2, color=INK, linewidth=1.5, solid_capstyle="butt")
    ax.plot(median, row + 0.05 * side, "o", color="white", markeredgecolor=INK, markersize=4)
    ax.text(median, row + 0.39 * side, f"{median:.2f}", ha="center", va="center", fontsize="small", color=INK)


@figure
def compare_hierarchies(adata: AnnData, *, key: str = "compare_hierarchies", ax: Axes | None = None) -> Axes:
    """Draw the distances between hierarchies, under their complete-linkage dendrogram if there are three or more.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.compare_hierarchies`.
    key
        The `key_added` of the comparison.
    ax
        The axes to draw on.

    Returns
    -------
    The axes.
    """
    from scipy.cluster.hierarchy import dendrogram, linkage
    from scipy.spatial.distance import squareform

    table = tables.compare_hierarchies(adata, key=key)
    n_graphs = len(table)
    ax = axes(ax, (3.4 + 0.45 * n_graphs, 2.6 + 0.45 * n_graphs))
    top = -0.5
    if n_graphs > 2 and table.notna().all(axis=None):
        tree = dendrogram(linkage(squareform(table.to_numpy(), checks=False), "complete"), no_plot=True)
        table = table.iloc[tree["leaves"], tree["leaves"]]
        heights = np.array(tree["dcoord"]) * (0.22 * n_graphs / (np.max(tree["dcoord"]) or 1))
        ax.plot(np.transpose(tree["icoord"]) / 10 - 0.5, -0.55 - heights.T, color=INK, linewidth=1)
        top = -0.65 - heights.max()

    distances = table.to_numpy()
    largest = max(np.nanmax(distances), 0.01)
    image = ax.imshow(distances, cmap="Blues", vmin=0, vmax=largest, aspect="auto")
    for (row, column), value in np.ndenumerate(distances if n_graphs <= 15 else np.empty((0, 0))):
        shade = "white" if value > 0.6 * largest else INK
        ax.text(column, row, f"{value:.2f}", ha="center", va="center", fontsize="small", color=shade)
    names = [plain(name) for name in table.index]
    ax.set_xticks(range(n_graphs), names, rotation=40, ha="right", rotation_mode="anchor")
    ax.set_yticks(range(n_graphs), names)
    ax.set_ylim(n_graphs - 0.5, top)
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    color_bar(ax, image, "1 − similarity", shrink=0.6)
    return ax


@figure
def gene_set_association(
    adata: AnnData,
    *,
    max_padj: float = 0.05,
    n_sets: int = 12,
    sets: str | Sequence[str] | None = None,
    key: str = "gene_set_association",
    ax: Axes | None = None,
) -> Axes:
    """Draw the statistic of the top gene sets against the median and the central 95% of their nulls.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.gene_set_association`.
    max_padj
        The adjusted p-value up to which a set's point is filled.
    n_sets
        The number of sets, from the smallest p-value on; at most 100.
    sets
        The names of the sets to draw instead.
    key
        The `key_added` of the test.
    ax
        The axes to draw on.

    Returns
    -------
    The axes.
    """
    table = tables.gene_set_association(adata, key=key)
    max_padj = check_number("max_padj", max_padj, 0, 1)
    if sets is None:
        names = list(table.index[: check_count("n_sets", n_sets, most=_MOST_SETS)])
    else:
        names = [sets] if isinstance(sets, str) else list(sets)
        if untested := [name for name in names if name not in table.index]:
            raise ValueError(f"The sets {listing(untested)} were not tested. Choose among {listing(table.index, 5)}.")
        check_count("len(sets)", len(names), most=_MOST_SETS)
    shown = table.loc[names]
    rows = np.arange(len(names))
    color = palette(1)[0]
    labels = [f"{shortened(name)} ({size})" for name, size in shown["n_genes"].items()]

    ax = axes(ax, (4.6 + 0.075 * max(map(len, labels)), 1.25 + 0.28 * len(names)))
    null = f"{table.attrs['null'].capitalize()} sets, 95%"
    ax.hlines(rows, shown["null_low"], shown["null_high"], color=FAINT, linewidth=7, label=null)
    ax.plot(shown["null_median"], rows, "|", color=MUTED, markersize=7, markeredgewidth=1.5)
    passes = (shown["padj"] <= max_padj).to_numpy()
    for which, face, label in ((passes, color, f"FDR ≤ {max_padj:g}"), (~passes, "white", "Not significant")):
        if which.any():
            ax.plot(shown["statistic"][which], rows[which], "o", color=color, markerfacecolor=face, label=label)
    for row, text in [(-1, "Adj. p"), *enumerate(f"{padj:.2g}" for padj in shown["padj"])]:
        ax.text(1.03, row, text, transform=ax.get_yaxis_transform(), va="center_baseline", fontsize="small", color=INK)

    name_rows(ax, rows, labels, fontsize="small")
    sampled = f" ({table.attrs['n_cells']:,} cells)" if table.attrs["n_cells"] < adata.n_obs else ""
    is_recovery = table.attrs.get("statistic") == "recovery"
    measure = "Share of the hierarchy recovered" if is_recovery else "Similarity to the hierarchy"
    ax.set(ylim=(len(names) - 0.4, -0.6), xlabel=measure + sampled)
    style = {"frameon": False, "fontsize": "small", "handletextpad": 0.5, "handlelength": 1, "columnspacing": 1}
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=3, borderaxespad=0.1, **style)
    return ax
