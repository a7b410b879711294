from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from .. import get
from .._checks import check_choice
from .._nmf.factors import shares
from .._plotting.cells import basis_labels, basis_positions, cell_axes, cell_size, draw_cells
from .._plotting.style import MUTED

if TYPE_CHECKING:
    from anndata import AnnData
    from matplotlib.axes import Axes

_BASES = ("umap", "tsne", "pca")
_LEVELS = (0.25, 0.5, 1)


def nmf_cells(
    adata: AnnData,
    *,
    k: int | None = None,
    basis: str | None = None,
    size_by: str | None = "support",
    key: str = "nmf",
    ax: Axes | None = None,
) -> Axes:
    """Draw the groups on an embedding, with the more certain cells larger.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.nmf`.
    k
        Any surveyed K; by default the chosen one.
    basis
        An entry of `obsm`. By default UMAP, t-SNE or PCA, the first that is there; else the two principal components
        of the cells' mixing shares.
    size_by
        `"support"`, `"share"`, `"silhouette"`, or None for one size.
    key
        The `key_added` of the factorisation.
    ax
        The axes to draw on.

    Returns
    -------
    The axes.
    """
    check_choice("size_by", size_by, ("support", "share", "silhouette", None))
    table = get.nmf_cells(adata, k=k, key=key)
    basis = basis or next((name for name in _BASES if name in adata.obsm or f"X_{name}" in adata.obsm), None)
    if basis is None:
        positions, labels = _own_positions(table.filter(like="usage_").to_numpy())
    else:
        positions, labels = basis_positions(adata, basis), basis_labels(basis)

    def area(confidence: np.ndarray | float) -> np.ndarray:
        return 1.5 * cell_size(len(table)) * (0.06 + 0.94 * np.clip(np.nan_to_num(confidence), 0, 1) ** 2)

    ax, sizes = cell_axes(ax, 2, labels), None if size_by is None else area(table[size_by])
    draw_cells(ax, adata, positions, table["group"].array, key, size=sizes)
    if size_by is not None:
        from matplotlib.legend import Legend
        from matplotlib.lines import Line2D

        dots = [Line2D([], [], marker="o", ls="", color=MUTED, mew=0, ms=np.sqrt(area(level))) for level in _LEVELS]
        style = {"ncols": len(_LEVELS), "frameon": False, "handletextpad": 0, "columnspacing": 0.6, "borderpad": 0}
        names = [f"{level:g}" for level in _LEVELS]
        ax.add_artist(Legend(ax, dots, names, loc="lower right", bbox_to_anchor=(1, 1), fontsize="small", **style))
        ax.set_title(f"K = {table.attrs['k']}, size by {size_by}", loc="left", fontsize="medium")
    return ax


def _own_positions(usage: np.ndarray) -> tuple[np.ndarray, list[str]]:
    if usage.shape[1] == 2:
        return usage, ["Usage of factor 0", "Usage of factor 1"]
    if usage.shape[1] == 1:
        return np.column_stack([np.arange(len(usage)), usage]), ["Cell", "Usage of factor 0"]
    centred = shares(usage) - shares(usage).mean(axis=0)
    return centred @ np.linalg.eigh(centred.T @ centred)[1][:, :-3:-1], ["PC 1 of the shares", "PC 2 of the shares"]
