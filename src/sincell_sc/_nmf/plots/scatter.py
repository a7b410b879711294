"""Two cells against each other."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ... import _store
from ..._checks import check_choice, check_count, check_number
from ..._matrix import dense
from ..._plotting.cells import cell_size
from ..._plotting.labels import label_points
from ..._plotting.options import figure
from ..._plotting.style import INK, MUTED, axes, palette, plain
from ..._store import MaskVar
from ..stored import base_of_values
from ..summaries import cell_correlations

if TYPE_CHECKING:
    from anndata import AnnData
    from matplotlib.axes import Axes


@figure
def cell_scatter(
    adata: AnnData,
    first: str,
    second: str,
    *,
    n_labels: int = 6,
    logged: bool | None = None,
    base: float | None = None,
    layer: str | None = None,
    mask_var: MaskVar = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the genes of one cell against those of another on a log2 scale, with R² and the two-fold lines.

    Parameters
    ----------
    adata
        Annotated data.
    first
        The name of the cell on the horizontal axis.
    second
        The name of the cell on the vertical axis.
    n_labels
        The number of genes to name, of those that differ most.
    logged
        Whether the values are log(1 + x). By default that is read from the data.
    base
        The base of that logarithm; by default it is read from the data too.
    layer
        The layer to use in place of `X`.
    mask_var
        The genes to use: a boolean `var` column or array, or None for all.
    ax
        The axes to draw on.

    Returns
    -------
    The axes.
    """
    check_choice("logged", logged, (None, True, False))
    n_labels = check_count("n_labels", n_labels, least=0)
    genes = _store.gene_mask(adata, mask_var)
    cells = [_store.cell_positions(adata, [cell], name)[0] for cell, name in ((first, "first"), (second, "second"))]
    values = np.vstack([dense(_store.read_matrix(adata[cell], layer, genes)) for cell in cells])
    base = base_of_values(adata, layer, values, logged) if base is None else check_number("base", base, 1, above=True)
    if base is None and values.min() < 0:
        raise ValueError("The values are negative, and so have no logarithm. Name a `layer` of expression values.")
    values = np.log2(1 + values) if base is None else values * np.log2(base)
    difference = np.abs(values[0] - values[1])
    apart = difference > 1 + 1e-6

    ax = axes(ax, (4.4, 4.4))
    style = {"s": cell_size(values.shape[1]), "linewidths": 0, "alpha": 0.6, "rasterized": True}
    ax.scatter(*values[:, ~apart], color=MUTED, **style)
    ax.scatter(*values[:, apart], color=palette(1)[0], **style)
    for shift in (-1, 0, 1):
        ax.axline((0, shift), slope=1, color=INK, linewidth=0.8, linestyle="--" if shift else "-")
    margin = 0.04 * np.ptp(values) or 1
    limits = values.min() - margin, values.max() + margin
    ax.set(xlim=limits, ylim=limits, aspect="equal")
    ax.set(xlabel=f"{plain(first)}, log₂(1 + x)", ylabel=f"{plain(second)}, log₂(1 + x)")
    r_squared = cell_correlations(values)[0, 1] ** 2
    ax.set_title(f"R² = {r_squared:.2f}; {apart.sum():,} genes differ over two-fold", fontsize="medium")
    named = np.argsort(-difference, kind="stable")[: min(n_labels, apart.sum())]
    label_points(ax, values[:, named].T, list(_store.read_symbols(adata)[genes][named]))
    return ax
