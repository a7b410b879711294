from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from .. import get
from .._plotting.style import FAINT, axes, legend, name_rows, palette
from .._store.trend_clusters import UNASSIGNED
from ._smoothers import read_patterns

if TYPE_CHECKING:
    from anndata import AnnData
    from matplotlib.axes import Axes

_N_POINTS = 50


def trend_clusters(adata: AnnData, *, key: str = "trends", ax: Axes | None = None) -> Axes:
    """Draw each cluster's mean pattern in a row, with a band that holds eight in ten of its genes.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.trend_clusters`.
    key
        The `key_added` of the trends.
    ax
        The axes to draw on.

    Returns
    -------
    The axes.
    """
    table = get.trend_clusters(adata, key=key)
    assigned = table[table["cluster"] != UNASSIGNED]
    if assigned.empty:
        raise ValueError("No gene is in a cluster, so there is nothing to draw.")
    values, time, smoothers, title = read_patterns(adata, list(assigned["gene"]), _N_POINTS, key)
    clusters, colors = assigned["cluster"].unique(), palette(len(smoothers))

    ax, labels = axes(ax, (5.4, 1.0 + 0.62 * len(clusters))), []
    for row, cluster in enumerate(clusters):
        members = (assigned["cluster"] == cluster).to_numpy()
        lines = np.array([values[members].mean(axis=0), *np.quantile(values[members], [0.1, 0.9], axis=0)])
        mean, low, high = 0.85 * ((lines - lines.min()) / max(np.ptp(lines), 1e-12) - 0.5) - row
        for index, color in enumerate(colors):
            ax.fill_between(time[index], low[index], high[index], color=color, alpha=0.25, linewidth=0)
            ax.plot(time[index], mean[index], color=color, linewidth=1.5)
        ax.axhline(0.5 - row, color=FAINT, linewidth=0.6)
        labels.append(f"Cluster {cluster}\n{members.sum():,} genes, support {assigned['support'][members].mean():.2f}")
    name_rows(ax, -np.arange(len(clusters)), labels, size="small")
    ax.set(xlim=(time.min(), time.max()), ylim=(0.5 - len(clusters), 0.5), xlabel="Pseudotime")
    ax.set_title(f"Scaled log mean ({len(table) - len(assigned):,} of {len(table):,} genes unassigned)", size="medium")
    if len(smoothers) > 1:
        legend(ax, smoothers, colors, title)
    return ax
