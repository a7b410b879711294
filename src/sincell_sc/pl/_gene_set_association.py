from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from .. import get
from .._checks import check_count, check_number, listing
from .._plotting.style import FAINT, INK, MUTED, axes, name_rows, palette, shortened

if TYPE_CHECKING:
    from anndata import AnnData
    from matplotlib.axes import Axes

_MOST_SETS = 100


def gene_set_association(
    adata: AnnData,
    *,
    max_padj: float = 0.05,
    n_sets: int = 12,
    sets: str | Sequence[str] | None = None,
    key: str = "gene_set_association",
    ax: Axes | None = None,
) -> Axes:
    """Draw the similarity of the top gene sets against the median and the central 95% of their nulls.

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
    table, max_padj = get.gene_set_association(adata, key=key), check_number("max_padj", max_padj, 0, 1)
    if sets is None:
        names = list(table.index[: check_count("n_sets", n_sets, most=_MOST_SETS)])
    else:
        names = [sets] if isinstance(sets, str) else list(sets)
        if untested := [name for name in names if name not in table.index]:
            raise ValueError(f"The sets {listing(untested)} were not tested. Choose among {listing(table.index, 5)}.")
        check_count("len(sets)", len(names), most=_MOST_SETS)
    shown, rows, color = table.loc[names], np.arange(len(names)), palette(1)[0]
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
    ax.set(ylim=(len(names) - 0.4, -0.6), xlabel=f"Similarity to the hierarchy{sampled}")
    style = {"frameon": False, "fontsize": "small", "handletextpad": 0.5, "handlelength": 1, "columnspacing": 1}
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=3, borderaxespad=0.1, **style)
    return ax
