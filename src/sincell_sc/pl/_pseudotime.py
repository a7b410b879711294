from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from .. import get
from .._plotting.cells import basis_labels, basis_positions, cell_axes, cell_size, cell_values, draw_cells, draw_edges
from .._plotting.style import FAINT, axes

if TYPE_CHECKING:
    from anndata import AnnData
    from matplotlib.axes import Axes

_MAX_INTERVALS = 1500  # more would merge into one block


def pseudotime(
    adata: AnnData,
    *,
    color: str | None = None,
    basis: str | None = None,
    size: float | None = None,
    cmap: str = "viridis",
    layer: str | None = None,
    key: str = "hierarchy",
    ax: Axes | None = None,
) -> Axes:
    """Draw the cells in order of pseudotime, each with its interval; or their pseudotime on an embedding.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.pseudotime`, or a subset of it.
    color
        A column of `obs`, or a gene.
    basis
        An embedding, such as `"umap"`, to colour by pseudotime instead.
    size
        The marker area.
    cmap
        The colour map for numbers.
    layer
        The layer that a gene's values come from.
    key
        The `key_added` of the hierarchy.
    ax
        The axes to draw on.

    Returns
    -------
    The axes.
    """
    table = get.pseudotime(adata, key=key)
    time = table["pseudotime"].to_numpy()
    values = None if color is None else cell_values(adata, color, layer)
    if basis is not None:
        positions = basis_positions(adata, basis)
        ax = cell_axes(ax, 2, basis_labels(basis))
        draw_cells(
            ax, adata, positions, time if values is None else values, color or "Pseudotime", size=size, cmap=cmap
        )
        return ax

    cells = np.argsort(time, kind="stable")[: np.count_nonzero(~np.isnan(time))]
    rank = np.arange(1.0, len(cells) + 1)
    ax, label = axes(ax, (5.8, 3.6)), "Pseudotime"
    if "low" in table:
        some = slice(None, None, 1 + len(cells) // _MAX_INTERVALS)
        ends = (np.column_stack([rank, table[bound].to_numpy()[cells]])[some] for bound in ("low", "high"))
        draw_edges(ax, *ends, color=FAINT, linewidth=float(np.clip(200 / (len(cells) or 1), 0.3, 1.5)), zorder=1)
        label += f", with {table.attrs['level']:.0%} interval"
    size = 0.4 * cell_size(len(cells)) if size is None else size
    values = None if values is None else values[cells]
    draw_cells(ax, adata, np.column_stack([rank, time[cells]]), values, color, size=size, cmap=cmap)
    ax.set(xlabel="Cells, in order", ylabel=label)
    return ax
