from __future__ import annotations

from typing import TYPE_CHECKING

from .. import get
from ._style import FAINT, INK, MUTED, axes, palette

if TYPE_CHECKING:
    from anndata import AnnData
    from matplotlib.axes import Axes

_SCORES = {"cophenetic": "Cophenetic", "dispersion": "Dispersion", "silhouette": "Silhouette", "support": "Support"}


def nmf(adata: AnnData, *, key: str = "nmf", ax: Axes | None = None) -> Axes:
    """Draw the survey over K: the consensus scores and, above them, the prediction by which K is chosen.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.nmf`.
    key
        The `key_added` of the factorisation.
    ax
        The axes to draw on.

    Returns
    -------
    The axes of the scores. Those of the prediction are its `child_axes[0]`.
    """
    from matplotlib.ticker import PercentFormatter

    table = get.nmf(adata, key=key)
    ks, chosen = table["k"], table[table["chosen"]].iloc[0]
    ax = axes(ax, (5.6, 4.6))
    for (column, label), color, marker in zip(_SCORES.items(), palette(len(_SCORES)), "osD^", strict=True):
        ax.plot(ks, table[column], marker=marker, markersize=4, linewidth=1.3, color=color, label=label)
    ax.axvline(chosen["k"], color=FAINT, linewidth=6, zorder=0)
    ax.set(xticks=ks[:: 1 + len(ks) // 21], xlim=(ks.min() - 0.5, ks.max() + 0.5), ylim=(None, 1.02))
    ax.set(xlabel="Number of factors K", ylabel="Agreement of the fits")
    ax.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False, fontsize="small")
    if len(table) > 1:
        top = axes(ax.inset_axes((0, 1.1, 1, 0.9), sharex=ax))
        top.axvline(chosen["k"], color=FAINT, linewidth=6, zorder=0)
        top.axhline(0, color=MUTED, linewidth=0.8, linestyle=":")
        top.plot(ks, table["prediction_gain"], marker="o", markersize=4, linewidth=1.3, color=INK)
        top.set_ylabel("Gain on hidden entries")
        top.set_title(f"Chosen: K = {chosen['k']}" + " (one group)" * int(chosen["k"] == 1), fontsize="medium")
        top.yaxis.set_major_formatter(PercentFormatter(1))
        top.tick_params(labelbottom=False)
    return ax
