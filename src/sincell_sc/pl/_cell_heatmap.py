"""Heat maps whose columns are cells in groups."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .._checks import check_count
from .._plotting.cells import explain_groups
from .._plotting.style import color_bar

if TYPE_CHECKING:
    from anndata import AnnData
    from matplotlib.axes import Axes

_MOST_CELLS = 5_000


def sample_cells(eligible: np.ndarray, max_cells: int) -> np.ndarray:
    """Return the positions of up to `max_cells` of the `eligible` cells, drawn at random."""
    if not eligible.any():
        raise ValueError("There is no cell to draw. Pass data with cells that have counts in the chosen genes.")
    drawn = np.random.default_rng(0).permutation(np.flatnonzero(eligible))
    return np.sort(drawn[: check_count("max_cells", max_cells, most=_MOST_CELLS)])


def similar_order(similarity: np.ndarray, groups: pd.Categorical | None) -> np.ndarray:
    """Return an order of the cells: by group, and within one as the leaves of the average-linkage tree."""
    from scipy.cluster.hierarchy import leaves_list, linkage
    from scipy.spatial.distance import squareform

    distances = squareform(np.maximum(1 - np.nan_to_num(similarity), 0), checks=False)
    order = leaves_list(linkage(distances, "average")) if len(distances) else np.arange(len(similarity))
    return order if groups is None else order[np.argsort(groups.codes[order], kind="stable")]


def draw_heatmap(ax: Axes, values: np.ndarray, label: str, n_cells: int, **style: Any) -> None:
    """Draw the values of some of `n_cells` cells, one a column, with a colour bar beside the lower third."""
    image = ax.imshow(values, aspect="auto", interpolation="nearest" if values.shape[1] < 400 else "auto", **style)
    bar = color_bar(ax, image, label, cax=ax.inset_axes((1.04, 0, 0.03, 0.3)))
    bar.ax.tick_params(labelsize="small")
    shown = f"{values.shape[1]:,}" + (f" of {n_cells:,}" if values.shape[1] < n_cells else "")
    ax.set(xticks=[], yticks=[], xlabel=f"{shown} cells")
    ax.spines[:].set_visible(False)


def draw_group_bar(ax: Axes, adata: AnnData, groups: pd.Categorical, column: str) -> None:
    """Mark the columns' groups above the map, and name them."""
    strip = ax.inset_axes((0, 1.01, 1, 0.035))
    strip.imshow(explain_groups(ax, adata, column, groups)[None], aspect="auto", interpolation="nearest")
    strip.set_axis_off()
    if (drawn := ax.get_legend()) is not None:
        drawn.set_loc("upper left")
        drawn.set_bbox_to_anchor((1, 1.07))
        if len(drawn.get_texts()) > 10:  # it would reach the colour bar
            drawn.set_bbox_to_anchor((1.22, 1.07))
