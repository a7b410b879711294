"""Cells as points, and lines between points, in two or three dimensions."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np
import pandas as pd

from .. import _store
from .._checks import check_choice, listing
from .._matrix import dense
from .._space.axes import leading_axes
from .._store.symbols import find_gene
from .colors import color_range, named_colors, palette
from .style import CELLS_SIZE, FAINT, MAX_VECTOR_ITEMS, axes, color_bar, legend, plain

if TYPE_CHECKING:
    from anndata import AnnData
    from matplotlib.axes import Axes

Projection = Literal["2d", "3d"]


def count_dimensions(ax: Axes | None, projection: str | None) -> int:
    """Return 2 or 3: what `projection` asks for, else what `ax` has."""
    check_choice("projection", projection, (None, *get_args(Projection)))
    own = None if ax is None else "3d" if ax.name == "3d" else "2d"
    if own and projection and own != projection:
        raise ValueError(f"projection={projection!r} does not suit `ax`, which is {own}. Pass other axes, or none.")
    return 3 if "3d" in {own, projection} else 2


def basis_positions(adata: AnnData, basis: str, n_dims: int = 2) -> np.ndarray:
    """Return the leading columns of an embedding; one that has a single column is drawn on a line."""
    _store.result_behind(adata, basis, "obsm")
    values = _store.read_embedding(adata, basis, argument="basis")
    if n_dims == 3 and values.shape[1] < 3:
        raise ValueError(f"basis={basis!r} has {values.shape[1]} dimensions, too few for a 3-D figure.")
    return leading_axes(values, n_dims)


def basis_labels(basis: str, n_dims: int = 2) -> list[str]:
    """Return the names of an embedding's axes."""
    name = basis.removeprefix("X_").removeprefix("sincell_")
    known = {"pca": "PC", "ica": "IC", "tsne": "t-SNE", "umap": "UMAP", "mds": "MDS", "nmds": "NMDS", "diffmap": "DC"}
    return [f"{plain(known.get(name, name))} {axis + 1}" for axis in range(n_dims)]


def cell_values(adata: AnnData, name: str, layer: str | None = None) -> pd.Categorical | np.ndarray:
    """Return an `obs` column, as groups unless it is numeric, or the values of a gene, by name or symbol."""
    if name in adata.obs:
        _store.result_behind(adata, name, "obs")
        column = _store.read_column(adata, name, "color")
        if pd.api.types.is_numeric_dtype(column) and not pd.api.types.is_bool_dtype(column):
            return column.to_numpy(np.float64, na_value=np.nan)
        return pd.Categorical(column)
    matches = find_gene(adata, name)
    if not len(matches):
        raise ValueError(f"color={name!r} is neither a gene nor a column of `adata.obs` ({listing(adata.obs, 20)}).")
    # Of genes with one name the first is drawn. A shared symbol is refused, since the user can name the gene.
    gene = matches[0] if name in adata.var_names else _store.gene_position(adata, name, "color")
    return dense(_store.read_matrix(adata, layer, np.arange(adata.n_vars) == gene))[:, 0]


def group_colors(adata: AnnData, column: str | None, groups: pd.Categorical) -> list[str]:
    """Return a colour for each category: the user's, else scanpy's if it has stored some for `column`."""
    from matplotlib.colors import is_color_like, to_hex

    stored = adata.uns.get(f"{column}_colors", ())
    if len(stored) != len(groups.categories) or not all(map(is_color_like, stored)):
        return named_colors(groups.categories)
    return named_colors(groups.categories, [str(each) if isinstance(each, str) else to_hex(each) for each in stored])


def explain_groups(ax: Axes, adata: AnnData, column: str | None, groups: pd.Categorical) -> np.ndarray:
    """Add a legend of the groups that occur, and return each cell's colour; grey for one without a group."""
    from matplotlib.colors import to_rgba_array

    colors = group_colors(adata, column, groups)
    present = np.unique(groups.codes[groups.codes >= 0])
    legend(ax, list(groups.categories[present]), [colors[code] for code in present], column)
    return to_rgba_array([*colors, FAINT])[groups.codes]


def cell_axes(ax: Axes | None, n_dims: int = 2, labels: list[str] | None = None) -> Axes:
    """Return axes for cells: named by `labels`, or bare and to scale for a layout."""
    ax = axes(ax, CELLS_SIZE, "3d" if n_dims == 3 else None)
    if labels is None:
        ax.set_axis_off()
        if n_dims == 2:
            ax.set_aspect("equal", adjustable="datalim")
    else:
        for axis, label in zip("xyz", labels, strict=False):
            ax.set(**{f"{axis}label": label, f"{axis}ticks": []})
    return ax


def draw_cells(
    ax: Axes,
    adata: AnnData,
    positions: np.ndarray,
    values: pd.Categorical | np.ndarray | None,
    title: str | None = None,
    *,
    size: float | np.ndarray | None = None,
    cmap: str = "viridis",
    alpha: float = 1,
) -> None:
    """Scatter the cells, coloured by `values`, with a legend or a colour bar under `title`. Missing values are grey."""
    from matplotlib import colormaps

    n_cells = len(positions)
    order = np.random.default_rng(0).permutation(n_cells)  # so that no group hides another by its place in the file
    style: dict[str, Any] = {
        "s": cell_size(n_cells) if size is None else size if np.ndim(size) == 0 else np.asarray(size)[order],
        "linewidths": 0,
        "alpha": alpha,
        "rasterized": n_cells > MAX_VECTOR_ITEMS,
        "zorder": 2,
    }
    if values is None:
        ax.scatter(*positions[order].T, color=palette(1)[0], **style)
    elif isinstance(values, pd.Categorical):
        ax.scatter(*positions[order].T, c=explain_groups(ax, adata, title, values)[order], **style)
    else:
        colormap = colormaps[cmap].with_extremes(bad=FAINT)
        low, high = color_range(values)
        style |= {"cmap": colormap, "vmin": low, "vmax": high, "plotnonfinite": True}
        points = ax.scatter(*positions[order].T, c=values[order], **style)
        beyond = ("neither", "min", "max", "both")[int((values < low).any()) + 2 * int((values > high).any())]
        color_bar(ax, points, title or "", shrink=0.6, aspect=18, extend=beyond)


def cell_size(n_cells: int) -> float:
    """Return a marker area that suits the number of cells."""
    return float(np.clip(380 / np.sqrt(max(n_cells, 1)), 0.6, 36))


def draw_edges(ax: Axes, starts: np.ndarray, ends: np.ndarray, **style: Any) -> None:
    """Draw straight segments as one broken line, which is far quicker than one object each."""
    path = np.stack([starts, ends, np.full_like(starts, np.nan)], axis=1).reshape(-1, starts.shape[1])
    step = 3 * 20_000  # the renderer refuses paths that are much longer
    for start in range(0, len(path), step):
        ax.plot(*path[start : start + step].T, rasterized=len(starts) > MAX_VECTOR_ITEMS, **style)
