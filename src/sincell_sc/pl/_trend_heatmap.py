from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from .. import get
from .._checks import check_count, check_number
from .._plotting.style import axes, color_bar, plain
from ._smoothers import read_patterns

if TYPE_CHECKING:
    from anndata import AnnData
    from matplotlib.axes import Axes

_N_POINTS, _MAX_NAMED_GENES, _COLOR_LIMIT = 60, 80, 2.5
_SHARED_PEAK = 1.0  # in standard deviations


def trend_heatmap(
    adata: AnnData,
    test: str = "association",
    *,
    max_padj: float = 0.05,
    n_genes: int = 40,
    genes: str | Sequence[str] | None = None,
    cmap: str = "RdBu_r",
    key: str = "trends",
    ax: Axes | None = None,
) -> Axes:
    """Draw the fitted trends of the top genes along each lineage, ordered by where they peak.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.trend_test`.
    test
        The stored test that ranks the genes.
    max_padj
        The adjusted p-value that a gene must reach.
    n_genes
        The most genes to draw.
    genes
        Genes to draw in place of those that a test chooses.
    cmap
        The colour map.
    key
        The `key_added` of the trends.
    ax
        The axes to draw on.

    Returns
    -------
    The axes.
    """
    if genes is None:
        table = get.trend_test(adata, test, key=key)
        genes = table["gene"][table["padj"] <= check_number("max_padj", max_padj, 0, 1)]
        genes = list(genes[: check_count("n_genes", n_genes)])
        if not genes:
            raise ValueError(f"No gene passes the {test} test at max_padj={max_padj:g}, so there is nothing to draw.")
    names = [genes] if isinstance(genes, str) else list(genes)
    if not names:
        raise ValueError("`genes` is empty. Name at least one.")
    values, time, smoothers, _ = read_patterns(adata, names, _N_POINTS, key)
    order = _order_by_peak(np.nan_to_num(values), time)

    named = len(names) <= _MAX_NAMED_GENES
    ax = axes(ax, (min(2.4 + 1.9 * len(smoothers), 18), max(1.2 + 0.135 * len(names), 2.4) if named else 6))
    widths = np.maximum(np.ptp(time, axis=1), 0.05 * np.ptp(time))
    lefts = np.r_[0, np.cumsum(widths + 0.04 * widths.max())[:-1]]
    for index, (left, width) in enumerate(zip(lefts, widths, strict=True)):
        extent = left, left + width, len(names) - 0.5, -0.5
        style = {"cmap": cmap, "vmin": -_COLOR_LIMIT, "vmax": _COLOR_LIMIT, "interpolation": "nearest"}
        image = ax.imshow(values[order, index], extent=extent, aspect="auto", **style)
    ax.set(xlim=(0, lefts[-1] + widths[-1]), xlabel="Pseudotime →", ylabel="" if named else f"{len(names):,} genes")
    labels = [plain(f"Lineage {name}") for name in smoothers]
    ax.set_xticks(lefts + widths / 2, labels, rotation=90 if len(labels) > 8 else 0)
    ax.set_yticks(range(len(names) * named), [plain(names[row]) for row in order if named], style="italic", size=8)
    ax.tick_params(length=0, labeltop=True, labelbottom=False)
    ax.spines[:].set_visible(False)
    color_bar(ax, image, "Scaled log mean", shrink=0.5, aspect=14)
    return ax


def _order_by_peak(values: np.ndarray, time: np.ndarray) -> np.ndarray:
    """Return first the genes that peak in all smoothers alike, then those of each smoother; early peaks first."""
    peaks, height = values.max(axis=2), np.exp(3 * values)
    owner = np.where(np.ptp(peaks, axis=1) < _SHARED_PEAK, -1, peaks.argmax(axis=1))
    return np.lexsort(((height * time).sum(axis=(1, 2)) / height.sum(axis=(1, 2)), owner))
