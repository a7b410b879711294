from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from .. import get
from .._checks import check_count, check_number
from .._plotting.labels import label_points
from .._plotting.style import MAX_VECTOR_ITEMS, MUTED, axes, legend, palette, plain

if TYPE_CHECKING:
    from anndata import AnnData
    from matplotlib.axes import Axes

_TITLES = {
    "association": "Change along lineages",
    "start_end": "End against start",
    "diff_end": "Different ends",
    "pattern": "Different patterns",
    "early": "Early differences",
    "condition": "Differences between conditions",
}


def trend_test(
    adata: AnnData,
    test: str = "association",
    *,
    part: str | int = "global",
    max_padj: float = 0.05,
    n_labels: int = 8,
    key: str = "trends",
    ax: Axes | None = None,
) -> Axes:
    """Draw each gene's p-value against its fold change.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.trend_test`.
    test
        The `test` that it was run with.
    part
        `"global"`, a lineage or a pair; see :func:`~sincell_sc.get.trend_test`.
    max_padj
        Genes that reach this adjusted p-value are coloured.
    n_labels
        The number of top genes to name, where there is room.
    key
        The `key_added` of the trends.
    ax
        The axes to draw on.

    Returns
    -------
    The axes.
    """
    table = get.trend_test(adata, test, part=part, key=key).dropna()
    passes = (table["padj"] <= check_number("max_padj", max_padj, 0, 1)).to_numpy()
    n_labels = min(check_count("n_labels", n_labels, 0), passes.sum())
    points, colors = np.column_stack([table["log2fc"], -table["log10_pvalue"]]), [palette(1)[0], MUTED]

    ax = axes(ax)
    for shown, color in ((~passes, colors[1]), (passes, colors[0])):
        ax.scatter(*points[shown].T, color=color, s=9, linewidths=0, rasterized=len(points) > MAX_VECTOR_ITEMS)
    ax.margins(x=0.1)
    title = _TITLES[test] + ("" if part == "global" else f" ({plain(part)})")
    ax.set(xlabel="log$_2$ fold change", ylabel="−log$_{10}$ p", title=title)
    legend(ax, [f"≤ {max_padj:g} ({passes.sum():,})", f"above ({(~passes).sum():,})"], colors, "Adjusted p")
    label_points(ax, points[:n_labels], list(table["gene"][:n_labels]))
    return ax
