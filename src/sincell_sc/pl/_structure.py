from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from .. import get
from .._hierarchy.structure import MIN_EFFECT
from .._plotting.style import INK, MUTED, axes, palette

if TYPE_CHECKING:
    from anndata import AnnData
    from matplotlib.axes import Axes


def structure(adata: AnnData, *, key: str = "hierarchy", ax: Axes | None = None) -> Axes:
    """Draw the statistic against its null, with the least effect that counts as structure.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.structure`.
    key
        The `key_added` of the hierarchy.
    ax
        The axes to draw on.

    Returns
    -------
    The axes.
    """
    result = get.structure(adata, key=key)
    needed = result.null.mean() + MIN_EFFECT
    low, high = min(result.null.min(), result.statistic, 0), max(result.null.max(), result.statistic, needed)
    ax = axes(ax, (5.2, 3.2))
    ax.hist(result.null, np.linspace(low, high, 80), color=MUTED, label=f"{len(result.null)} surrogates")
    ax.axvline(needed, color=INK, linestyle=":", linewidth=1, label="Least effect that counts")
    ax.axvline(result.statistic, color=palette(1)[0], linewidth=2.5, label="Data")
    ax.set(xlabel="Shape score", ylabel="Surrogates")
    ax.set_title(
        f"Verdict: {result.verdict} (p = {result.pvalue:.2g}, effect size {result.effect_size:.2f})",
        loc="left",
        fontsize="medium",
    )
    ax.legend(frameon=False, fontsize="small", loc="upper center", bbox_to_anchor=(0.5, -0.2), ncols=3)
    return ax
