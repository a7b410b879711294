from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from .. import get
from .._checks import check_choice
from .._plotting.cells import group_colors
from .._plotting.panels import split
from .._plotting.style import INK, axes

if TYPE_CHECKING:
    import pandas as pd
    from anndata import AnnData
    from matplotlib.axes import Axes

_LABELS = {
    "gene_variance": "Variance of a gene",
    "genes_detected": "Genes detected in a cell",
    "pair_correlation": "Correlation of two cells",
}


def nmf_groups(
    adata: AnnData, *, k: int | None = None, summary: str | None = None, key: str = "nmf", ax: Axes | None = None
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
    check_choice("summary", summary, (*_LABELS, None))
    table = get.nmf_groups(adata, k=k, quantiles=True, key=key)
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
