from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from .. import get
from .._plotting.style import axes
from ._cell_heatmap import draw_group_bar, draw_heatmap, sample_cells, similar_order

if TYPE_CHECKING:
    from anndata import AnnData
    from matplotlib.axes import Axes


def nmf_consensus(
    adata: AnnData, *, k: int | None = None, max_cells: int = 1000, key: str = "nmf", ax: Axes | None = None
) -> Axes:
    """Draw how often the restarts put two cells together, with the cells in the order of their groups.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.nmf`.
    k
        Any surveyed K; by default the chosen one.
    max_cells
        The most cells to draw; of more, a random sample.
    key
        The `key_added` of the factorisation.
    ax
        The axes to draw on.

    Returns
    -------
    The axes.
    """
    table = get.nmf_cells(adata, k=k, key=key)
    fitted = table["group"].notna().to_numpy()
    cells = sample_cells(fitted, max_cells)
    consensus, groups = get.nmf_consensus(adata[cells], k=k, key=key).to_numpy(), table["group"].array[cells]
    order = similar_order(consensus, groups)

    ax = axes(ax, (5.4, 4.6))
    draw_heatmap(ax, consensus[np.ix_(order, order)], "Consensus", fitted.sum(), cmap="Blues", vmin=0, vmax=1)
    draw_group_bar(ax, adata, groups[order], key)
    ax.set_box_aspect(1)
    return ax
