"""Figures of the verdict and the pseudotime."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ..._plotting.cells import basis_labels, basis_positions, cell_axes, cell_size, cell_values, draw_cells, draw_edges
from ..._plotting.options import figure
from ..._plotting.style import FAINT, INK, MUTED, axes, palette
from ..._plotting.verdict import state_verdict, stored_verdict
from ..._states.shape import MIN_EFFECT
from .. import tables

if TYPE_CHECKING:
    from anndata import AnnData
    from matplotlib.axes import Axes

_MAX_INTERVALS = 1500  # more would merge into one block


@figure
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
    result = tables.structure(adata, key=key)
    needed = result.null.mean() + MIN_EFFECT
    low, high = min(result.null.min(), result.statistic, 0), max(result.null.max(), result.statistic, needed)
    ax = axes(ax, (5.2, 3.2))
    ax.hist(result.null, np.linspace(low, high, 80), color=MUTED, label=f"{len(result.null)} surrogates")
    ax.axvline(needed, color=INK, linestyle=":", linewidth=1, label="Least effect that counts")
    ax.axvline(result.statistic, color=palette(1)[0], linewidth=2.5, label="Data")
    ax.set(xlabel="Shape score", ylabel="Surrogates")
    ax.set_title(
        f"Verdict: {result.verdict} (p = {result.pvalue:.2g}, effect size {result.effect_size:.2f})"
        + "\nIt is the cell cycle, found by its genes and not by this test" * result.cell_cycle,
        loc="left",
        fontsize="medium",
    )
    ax.legend(frameon=False, fontsize="small", loc="upper center", bbox_to_anchor=(0.5, -0.2), ncols=3)
    return ax


@figure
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
    table = tables.pseudotime(adata, key=key)
    time = table["pseudotime"].to_numpy()
    values = None if color is None else cell_values(adata, color, layer)
    if basis is not None:
        positions = basis_positions(adata, basis)
        ax = cell_axes(ax, 2, basis_labels(basis))
        draw_cells(
            ax, adata, positions, time if values is None else values, color or "Pseudotime", size=size, cmap=cmap
        )
        _state_doubt(ax, adata, key)
        return ax

    cells = np.argsort(time, kind="stable")[: np.count_nonzero(~np.isnan(time))]
    rank = np.arange(1.0, len(cells) + 1)
    ax = axes(ax, (5.8, 3.6))
    label = "Pseudotime"
    if "low" in table:
        some = slice(None, None, 1 + len(cells) // _MAX_INTERVALS)
        ends = (np.column_stack([rank, table[bound].to_numpy()[cells]])[some] for bound in ("low", "high"))
        draw_edges(ax, *ends, color=FAINT, linewidth=float(np.clip(200 / (len(cells) or 1), 0.3, 1.5)), zorder=1)
        label += f", with {table.attrs['level']:.0%} interval"
    size = 0.4 * cell_size(len(cells)) if size is None else size
    values = None if values is None else values[cells]
    draw_cells(ax, adata, np.column_stack([rank, time[cells]]), values, color, size=size, cmap=cmap)
    ax.set(xlabel="Cells, in order", ylabel=label)
    _state_doubt(ax, adata, key)
    return ax


def _state_doubt(ax: Axes, adata: AnnData, key: str) -> None:
    if (verdict := stored_verdict(adata, key)) != "continuum":
        state_verdict(ax, adata, key, "This order follows noise" if verdict == "none" else "")
