from __future__ import annotations

from typing import TYPE_CHECKING

from .. import get
from .._plotting.panels import split
from .._plotting.style import FAINT, INK, MUTED, axes, palette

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
    The axes: of two panels, the upper one.
    """
    table = get.nmf(adata, key=key)
    ks, chosen = table["k"], int(table.attrs["chosen_k"])
    ax = axes(ax, (5.6, 4.8 if len(table) > 1 else 3))
    panels = split(ax, 2, 1) if len(table) > 1 else [ax]
    scores = panels[-1]
    for (column, label), color, marker in zip(_SCORES.items(), palette(len(_SCORES)), "osD^", strict=True):
        scores.plot(ks, table[column], marker=marker, markersize=4, linewidth=1.3, color=color, label=label)
    scores.set(xticks=ks[:: 1 + len(ks) // 21], xlim=(ks.min() - 0.5, ks.max() + 0.5), ylim=(None, 1.02))
    scores.set(xlabel="Number of factors K", ylabel="Agreement of the fits")
    scores.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False, fontsize="small")
    if len(table) > 1:
        for panel in panels:
            panel.axvline(chosen, color=FAINT, linewidth=6, zorder=0)
        ax.axhline(0, color=MUTED, linewidth=0.8, linestyle=":")
        ax.plot(ks, 100 * table["prediction_gain"], marker="o", markersize=4, linewidth=1.3, color=INK)
        ax.set_ylabel("Gain on hidden entries (%)")
        ax.set_title(f"Chosen: K = {chosen}" + " (one group)" * (chosen == 1), fontsize="medium")
        ax.tick_params(labelbottom=False)
    return ax
