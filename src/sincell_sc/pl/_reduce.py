from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from .. import _store
from .._checks import listing
from .._plotting.cells import basis_labels, basis_positions, cell_axes, cell_values, count_dimensions, draw_cells
from .._plotting.style import axes, palette
from .._space import REDUCTIONS

if TYPE_CHECKING:
    from anndata import AnnData
    from matplotlib.axes import Axes


def reduce(
    adata: AnnData,
    key: str | None = None,
    *,
    color: str | None = None,
    scree: bool = False,
    projection: str | None = None,
    size: float | None = None,
    cmap: str = "viridis",
    layer: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the cells after a reduction, with the variance that each axis explains.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.pp.reduce`.
    key
        The reduction's name, such as `"ica"`, or its `key_added`. Not needed if there is only one.
    color
        A column of `obs`, or a gene.
    scree
        Draw the variance explained by every axis instead (PCA and classical MDS).
    projection
        `"2d"` or `"3d"`.
    size
        The marker area.
    cmap
        The colour map for numbers.
    layer
        The layer that a gene's values come from.
    ax
        The axes to draw on.

    Returns
    -------
    The axes.
    """
    stored = _store.stored_keys(adata, "pp.reduce")
    if key is None and len(stored) > 1:
        raise ValueError(f"`adata` has several reductions. Pass one of {listing(stored)} as `key`.")
    key = (stored or ["pca"])[0] if key is None else key.removeprefix("X_")
    record = _store.read(adata, f"sincell_{key}" if key in REDUCTIONS and key not in stored else key, "pp.reduce")
    reduction, ratio = record.settings["reduction"], record.data.get("variance_ratio")

    if scree:
        if ratio is None:
            raise ValueError(f"The axes of {reduction!r} have no variance explained. Leave out `scree`.")
        ax = axes(ax, (4.4, 3.2))
        ax.bar(np.arange(1, len(ratio) + 1), 100 * ratio, color=palette(1)[0])
        ax.set(xlabel="Component", ylabel="Variance explained (%)")
        ax.locator_params(axis="x", integer=True)
        return ax

    n_dims = count_dimensions(ax, projection)
    positions = basis_positions(adata, f"X_{record.key}", n_dims)
    values = None if color is None else cell_values(adata, color, layer)
    labels = basis_labels(reduction, n_dims)
    for axis, share in enumerate(() if ratio is None else ratio[:n_dims]):
        labels[axis] += f" ({share:.1%} of variance)"
    if "stress" in record.data:
        labels[0] += f" (stress {record.data['stress']:.1f}%)"
    ax = cell_axes(ax, n_dims, labels)
    draw_cells(ax, adata, positions, values, color, size=size, cmap=cmap)
    return ax
