from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from .. import get
from ._style import INK, axes, palette, plain

if TYPE_CHECKING:
    from anndata import AnnData
    from matplotlib.axes import Axes

_PERTURBATIONS = {"genes": "gene subsampling", "cells": "cell subsampling", "replicates": "in-silico replicates"}


def support(
    adata: AnnData | Mapping[str, AnnData] | Sequence[AnnData],
    *,
    method: str = "genes",
    key: str | Sequence[str] = "hierarchy",
    ax: Axes | None = None,
) -> Axes:
    """Draw the distribution of the similarities, with its median and quartiles.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.support`, or several: a list, or a dict that names them.
    method
        The `method` that it was run with.
    key
        The `key_added` of the hierarchy, or a list of them.
    ax
        The axes to draw on.

    Returns
    -------
    The axes.
    """
    if isinstance(adata, Mapping):
        sets = {str(name): member for name, member in adata.items()}
    else:
        sets = (
            {str(i + 1): member for i, member in enumerate(adata)} if isinstance(adata, list | tuple) else {"": adata}
        )
    keys = [key] if isinstance(key, str) else list(key)
    tables = {
        " ".join([name, each] if len(keys) > 1 or not name else [name]).strip(): get.support(
            member, method=method, key=each
        )
        for name, member in sets.items()
        for each in keys
    }
    if not tables:
        raise ValueError("There is nothing to draw. Pass at least one data set and one `key`.")

    ax = axes(ax, (5.2, 1.3 + 0.62 * len(tables)))
    lowest = 0.0
    for row, (table, color) in enumerate(zip(tables.values(), palette(len(tables)), strict=True)):
        values = table["similarity"].dropna().to_numpy()
        _draw_distribution(ax, values, row, color)
        lowest = values.min(initial=lowest)
    ax.set_yticks(range(len(tables)), [plain(name) for name in tables])
    ax.set(
        xlim=(lowest - 0.02, 1.02), ylim=(len(tables) - 0.5, -0.7), xlabel=f"Similarity under {_PERTURBATIONS[method]}"
    )
    ax.spines["left"].set_visible(False)
    ax.tick_params(axis="y", length=0)
    return ax


def _draw_distribution(ax: Axes, values: np.ndarray, row: int, color: str) -> None:
    if not len(values):
        return
    if np.ptp(values) > 1e-9:
        body = ax.violinplot(values, [row], orientation="horizontal", widths=0.6, showextrema=False)["bodies"][0]
        body.set(facecolor=color, alpha=0.6)
    low, median, high = np.quantile(values, [0.25, 0.5, 0.75])
    ax.plot([low, high], [row, row], color=INK, linewidth=2, solid_capstyle="butt")
    ax.plot(median, row, "o", color="white", markeredgecolor=INK, markersize=4.5)
    ax.text(median, row - 0.32, f"{median:.2f}", ha="center", va="bottom", fontsize="small", color=INK)
