from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from .. import get
from .._plotting.style import INK, axes, color_bar, plain

if TYPE_CHECKING:
    from anndata import AnnData
    from matplotlib.axes import Axes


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

    table = get.compare_hierarchies(adata, key=key)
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
