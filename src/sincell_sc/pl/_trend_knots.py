from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from .. import get
from .._plotting.style import FAINT, INK, axes, palette

if TYPE_CHECKING:
    from anndata import AnnData
    from matplotlib.axes import Axes

_TELLING_RANGE = 2  # a gene whose AIC varies less has no preference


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
    table = get.trend_knots(adata, key=key)
    aic, sizes = table.to_numpy(), table.columns.to_numpy()
    telling = aic[np.ptp(aic, axis=1) > _TELLING_RANGE]
    shown = telling if len(telling) else aic
    deviation, (color,) = shown - shown.mean(axis=1, keepdims=True), palette(1)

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
