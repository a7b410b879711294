from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from .. import _store, get
from .._plotting.style import axes
from .._store import HIGHLY_VARIABLE, MaskVar
from ._cell_heatmap import draw_group_bar, draw_heatmap, sample_cells, similar_order

if TYPE_CHECKING:
    from anndata import AnnData
    from matplotlib.axes import Axes


def cell_correlation(
    adata: AnnData,
    *,
    groupby: str | None = None,
    method: str = "pearson",
    max_cells: int = 1000,
    layer: str | None = None,
    mask_var: MaskVar = HIGHLY_VARIABLE,
    ax: Axes | None = None,
) -> Axes:
    """Draw the correlation of every two cells, with similar cells next to each other.

    Parameters
    ----------
    adata
        Annotated data.
    groupby
        An `obs` column by which to order and mark the cells, such as `"nmf"`.
    method
        `"pearson"` or `"spearman"`.
    max_cells
        The most cells to draw; of more, a random sample.
    layer
        The layer to use in place of `X`.
    mask_var
        The genes to use: a boolean `var` column or array, or None for all.
    ax
        The axes to draw on.

    Returns
    -------
    The axes.
    """
    cells = sample_cells(np.ones(adata.n_obs, bool), max_cells)
    groups = None if groupby is None else _store.read_labels(adata, groupby, "groupby")[cells]
    values = get.cell_correlation(adata[cells], method=method, layer=layer, mask_var=mask_var).to_numpy()
    order = similar_order(values, groups)
    pairs = values[np.triu(np.isfinite(values), 1)]
    low, high = np.quantile(pairs, [0.005, 0.995]) if len(pairs) else (0, 1)  # the diagonal would use up the colours

    ax = axes(ax, (5.4 if groups is None else 5.9, 4.6))
    label = f"{method.capitalize()} correlation"
    draw_heatmap(ax, values[np.ix_(order, order)], label, adata.n_obs, cmap="viridis", vmin=low, vmax=high)
    if groups is not None:
        draw_group_bar(ax, adata, groups[order], str(groupby))
    ax.set_box_aspect(1)
    return ax
