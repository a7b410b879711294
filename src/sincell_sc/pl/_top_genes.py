from __future__ import annotations

from typing import TYPE_CHECKING

from .. import get
from .._plotting.cells import cell_size
from .._plotting.style import FAINT, axes, legend, palette

if TYPE_CHECKING:
    from anndata import AnnData
    from matplotlib.axes import Axes


def top_genes(adata: AnnData, *, key: str = "highly_variable", ax: Axes | None = None) -> Axes:
    """Draw the statistic that ranked the genes against their mean, with the chosen genes in colour.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.pp.top_genes`.
    key
        The `key_added` that it was run with.
    ax
        The axes to draw on.

    Returns
    -------
    The axes.
    """
    table = get.top_genes(adata, key=key)
    by = table.attrs["by"]
    if by == "list":
        raise ValueError("The genes came from a list, so there is no ranking to draw. See `scs.get.top_genes`.")
    ax = axes(ax)
    chosen, others, color = table[table["selected"]], table[~table["selected"]], palette(1)[0]
    for part, shade in ((others, FAINT), (chosen, color)):
        ax.scatter(part["mean"], part["score"], s=cell_size(len(table)), color=shade, linewidths=0, rasterized=True)
    ax.set(xlabel="Mean", ylabel="MAD" if by == "mad" else by.replace("_", " ").capitalize())
    legend(ax, [f"Chosen ({len(chosen):,})", f"Others ({len(others):,})"], [color, FAINT])
    return ax
