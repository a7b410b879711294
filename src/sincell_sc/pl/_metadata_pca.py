from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from .. import get
from .._checks import check_count
from .._plotting.cells import basis_positions, cell_axes, cell_values, draw_cells
from .._plotting.style import INK, plain

if TYPE_CHECKING:
    from anndata import AnnData
    from matplotlib.axes import Axes

_LABEL_GAP = 0.055  # of the height of the figure


def metadata_pca(
    adata: AnnData,
    *,
    color: str | None = None,
    n_arrows: int = 8,
    size: float | None = None,
    cmap: str = "viridis",
    layer: str | None = None,
    key: str = "metadata_pca",
    ax: Axes | None = None,
) -> Axes:
    """Draw the cells on the first two components of their metadata, with an arrow for each column's loadings.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.pp.metadata_pca`.
    color
        A column of `obs`, such as `"outlier_reason"`, or a gene.
    n_arrows
        The number of columns to show, the longest arrows first.
    size
        The marker area.
    cmap
        The colour map for numbers.
    layer
        The layer that a gene's values come from.
    key
        The `key_added` that it was run with.
    ax
        The axes to draw on.

    Returns
    -------
    The axes.
    """
    loadings, n_arrows = get.metadata_pca(adata, key=key), check_count("n_arrows", n_arrows, least=0)
    shares = [*loadings.attrs["variance_ratio"], 0][:2]
    positions = basis_positions(adata, f"X_{key}")
    values = None if color is None else cell_values(adata, color, layer)
    ax = cell_axes(ax, 2, [f"PC {axis + 1} ({share:.1%} of variance)" for axis, share in enumerate(shares)])
    draw_cells(ax, adata, positions, values, color, size=size, cmap=cmap, alpha=0.7)

    tips = loadings.reindex(columns=["PC1", "PC2"], fill_value=0.0)
    lengths = np.hypot(tips["PC1"], tips["PC2"])
    tips = tips.loc[lengths.nlargest(n_arrows).index] * 0.7 * np.abs(positions).max(initial=1) / lengths.max()
    ax.update_datalim(tips.to_numpy() * [1.9, 1.2])  # room for the names
    ax.autoscale_view()
    gap, lowest_free = _LABEL_GAP * np.ptp(ax.get_ylim()), {True: -np.inf, False: -np.inf}
    for name, (x, y) in tips.sort_values("PC2").iterrows():
        ax.annotate("", (x, y), (0, 0), arrowprops={"arrowstyle": "-|>", "color": INK, "shrinkA": 0, "shrinkB": 0})
        height = max(y, lowest_free[x >= 0])
        lowest_free[x >= 0] = height + gap
        box = {"facecolor": "white", "alpha": 0.75, "edgecolor": "none", "pad": 1}
        side = "left" if x >= 0 else "right"
        ax.text(1.04 * x, height, plain(name), ha=side, va="center", fontsize="small", color=INK, bbox=box)
    return ax
