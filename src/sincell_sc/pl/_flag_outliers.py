from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from .. import _store, get
from .._checks import check_choice
from .._plotting.cells import cell_size, cell_values, draw_cells
from .._plotting.style import FAINT, MAX_VECTOR_ITEMS, MUTED, axes, legend, palette, plain
from .._store.quality import PASSED

if TYPE_CHECKING:
    from anndata import AnnData
    from matplotlib.axes import Axes


def flag_outliers(
    adata: AnnData,
    *,
    color: str | None = None,
    batch: str | None = None,
    size: float | None = None,
    cmap: str = "viridis",
    layer: str | None = None,
    key: str = "outlier",
    ax: Axes | None = None,
) -> Axes:
    """Draw each cell's depth against its number of genes, with flagged cells coloured by their reason.

    Dashed lines are the thresholds, if the cells are of one batch. Cells with no counts are drawn at 1.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.pp.flag_outliers`.
    color
        A column of `obs`, or a gene, to colour by instead.
    batch
        Draw the cells of this batch only.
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
    from matplotlib.ticker import LogLocator, NullFormatter

    record, thresholds = _store.read(adata, key, "pp.flag_outliers"), get.flag_outliers(adata, key=key)
    shown = np.ones(adata.n_obs, bool)
    if batch is not None:
        if record.settings["batch_key"] is None:
            raise ValueError("The cells were flagged without a `batch_key`. Leave out `batch`.")
        check_choice("batch", str(batch), thresholds["batch"].unique())
        shown = np.asarray(_store.read_labels(adata, record.settings["batch_key"], "batch_key") == str(batch))
        thresholds = thresholds[thresholds["batch"] == str(batch)]
    measures = [record.slot(adata, "obs", f"{key}_{name}") for name in ("counts", "genes")]
    positions = np.column_stack(measures).clip(min=1)[shown]
    reasons = pd.Categorical(record.slot(adata, "obs", f"{key}_reason"))[shown].remove_unused_categories()
    values = None if color is None else cell_values(adata, color, layer)[shown]

    ax = axes(ax, (6.4, 3.8))
    if values is None:
        _draw_reasons(ax, positions, reasons, cell_size(len(positions)) if size is None else size)
    else:
        draw_cells(ax, adata, positions, values, color, size=size, cmap=cmap)
    if thresholds["batch"].nunique() == 1:
        for line, threshold in zip((ax.axvline, ax.axhline), thresholds["threshold"], strict=False):
            if np.isfinite(threshold):
                line(threshold, color=MUTED, linestyle="--", linewidth=0.8, zorder=1)
    ax.set(xscale="log", yscale="log", xlabel="Total counts", ylabel="Genes detected")
    for axis in (ax.xaxis, ax.yaxis):
        decades = np.ptp(np.log10(axis.get_view_interval()))
        axis.set_major_locator(LogLocator(subs=(1,) if decades > 2 else (1, 2, 5) if decades > 0.7 else "all"))
        axis.set_major_formatter("{x:,.0f}")
        axis.set_minor_formatter(NullFormatter())
    if batch is not None:
        ax.set_title(plain(batch))
    return ax


def _draw_reasons(ax: Axes, positions: np.ndarray, reasons: pd.Categorical, size: float) -> None:
    flagged = [name for name in reasons.categories if name != PASSED]
    colors = {PASSED: FAINT, **dict(zip(flagged, palette(len(flagged)), strict=True))}
    labels = []
    for name, color in colors.items():
        cells = positions[np.asarray(reasons == name)]
        area = size if name == PASSED else max(size, 6)
        ax.scatter(*cells.T, s=area, color=color, linewidths=0, rasterized=len(cells) > MAX_VECTOR_ITEMS, zorder=2)
        labels.append(f"{name} ({len(cells):,})")
    legend(ax, labels, list(colors.values()))
