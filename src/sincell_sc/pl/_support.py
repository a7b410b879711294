from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .. import get
from .._plotting.style import INK, MUTED, axes, name_rows, palette
from ..get._support import PERTURBATIONS

if TYPE_CHECKING:
    from anndata import AnnData
    from matplotlib.axes import Axes


def support(
    adata: AnnData | Mapping[str, AnnData] | Sequence[AnnData],
    *,
    method: str = "genes",
    key: str | Sequence[str] = "hierarchy",
    ax: Axes | None = None,
) -> Axes:
    """Draw the distribution of the similarities, with its median and quartiles, beside that of the null.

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
    from matplotlib.patches import Patch

    tables = _tables(adata, [key] if isinstance(key, str) else list(key), method)
    ax = axes(ax, (5.2, 1.2 + 0.85 * len(tables)))
    lowest = 0.0
    for row, (table, color) in enumerate(zip(tables.values(), palette(len(tables)), strict=True)):
        values, null = (
            table.get(column, pd.Series()).dropna().to_numpy(float) for column in ("similarity", "null_similarity")
        )
        _draw_distribution(ax, values, row, color, -1)
        _draw_distribution(ax, null, row, MUTED, 1)
        lowest = min(values.min(initial=lowest), null.min(initial=lowest))
    if any("null_similarity" in table for table in tables.values()):
        null_patch = Patch(color=MUTED, alpha=0.6, label="Null: the same depth and co-expression, no shape")
        ax.legend(
            handles=[null_patch],
            frameon=False,
            fontsize="small",
            loc="lower left",
            bbox_to_anchor=(0, 1),
            borderaxespad=0,
        )
    else:
        ax.set_title("Stability alone: no null was measured", loc="left", fontsize="small", color=MUTED)
    name_rows(ax, range(len(tables)), list(tables))
    ax.set(
        xlim=(lowest - 0.02, 1.02), ylim=(len(tables) - 0.5, -0.55), xlabel=f"Similarity under {PERTURBATIONS[method]}"
    )
    return ax


def _tables(data: Any, keys: list[str], method: str) -> dict[str, pd.DataFrame]:
    """Return the support of each hierarchy in each data set, under the name of its row."""
    if not isinstance(data, Mapping):
        data = dict(enumerate(data, 1)) if isinstance(data, list | tuple) else {"": data}
    tables = {}
    for (name, adata), key in product(data.items(), keys):
        row = f"{name} {key}".strip() if len(keys) > 1 or name == "" else str(name)
        tables[row] = get.support(adata, method=method, key=key)
    if not tables:
        raise ValueError("There is nothing to draw. Pass at least one data set and one `key`.")
    return tables


def _draw_distribution(ax: Axes, values: np.ndarray, row: int, color: str, side: int) -> None:
    """Draw half a violin above the row (`side` -1) or below it (1)."""
    if not len(values):
        return
    if np.ptp(values) > 1e-9:
        half = "low" if side < 0 else "high"
        violin = ax.violinplot(values, [row], orientation="horizontal", widths=0.6, showextrema=False, side=half)
        violin["bodies"][0].set(facecolor=color, alpha=0.6)
    low, median, high = np.quantile(values, [0.25, 0.5, 0.75])
    ax.plot([low, high], [row + 0.05 * side] * 2, color=INK, linewidth=1.5, solid_capstyle="butt")
    ax.plot(median, row + 0.05 * side, "o", color="white", markeredgecolor=INK, markersize=4)
    ax.text(median, row + 0.39 * side, f"{median:.2f}", ha="center", va="center", fontsize="small", color=INK)
