"""Figures of fate probabilities and of the genes of forks."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .. import _store
from .._checks import check_count, check_number, listing
from .._graph.rooted import find_lineage
from .._lineages.stored.rooted import read_rooted
from .._plotting.cells import basis_labels, basis_positions, cell_axes, cell_size, cell_values, draw_cells, group_colors
from .._plotting.labels import label_points
from .._plotting.options import figure
from .._plotting.style import FAINT, INK, MAX_VECTOR_ITEMS, MUTED, axes, color_bar, legend, name_rows, plain
from .._store.keys import Keys
from .._trajectory.stored.layout import read_layout
from . import tables
from .stored import StoredFates, fate_keys, read_fates
from .summaries import polygon_corners, running_means

if TYPE_CHECKING:
    from anndata import AnnData
    from matplotlib.axes import Axes

_PANEL = 3.0  # inches
_MOST_POINTS = 20_000  # more only darken a panel
_NAMED_SHARE = 0.08  # of a bar has room for its number


@figure
def fates(
    adata: AnnData,
    fates: str | int | Sequence[str | int] | None = None,
    *,
    basis: str | None = None,
    size: float | None = None,
    cmap: str = "viridis",
    ncols: int = 4,
    key: str | None = None,
    ax: Axes | Sequence[Axes] | None = None,
) -> Axes | list[Axes]:
    """Colour an embedding by the probability of each fate, in a panel each and on one scale.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.fates`, or a subset of it.
    fates
        The fates to draw; all by default.
    basis
        An embedding, such as `"umap"`. By default the cells lie along the backbone, or in Slingshot's space.
    size
        The marker area.
    cmap
        The colour map.
    ncols
        The number of panels in a row.
    key
        The key of the fates, if there are several.
    ax
        The axes to draw on, one for each fate.

    Returns
    -------
    The axes; a list of them for several fates.
    """
    from matplotlib import colormaps

    stored = read_fates(adata, key)
    chosen = _chosen(stored, fates)
    positions, labels = _positions(adata, stored, basis)
    order = np.random.default_rng(0).permutation(adata.n_obs)
    style = _points(adata.n_obs, 0.5 * cell_size(adata.n_obs) if size is None else size)
    style |= {"cmap": colormaps[cmap].with_extremes(bad=FAINT), "vmin": 0, "vmax": 1, "plotnonfinite": True}
    panels = _panels(ax, len(chosen), ncols, (_PANEL, _PANEL))
    for panel, fate in zip(panels, chosen, strict=True):
        cell_axes(panel, 2, labels)
        points = panel.scatter(*positions[order].T, c=stored.fates.probabilities[order, fate], **style)
        panel.set_title(plain(stored.fates.names[fate]), loc="left", fontsize="medium")
    color_bar(panels[-1], points, "Probability", shrink=0.7, aspect=18)
    return panels if len(panels) > 1 else panels[0]


@figure
def fate_polygon(
    adata: AnnData,
    *,
    color: str | None = None,
    size: float | None = None,
    cmap: str = "viridis",
    layer: str | None = None,
    key: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw each cell between the fates, which are the corners of a polygon, at the mean of them by its probabilities.

    Fates that part late are neighbours. Two fates are the ends of a line, and pseudotime runs upwards.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.fates`, or a subset of it.
    color
        A column of `obs`, or a gene; by default each cell's commitment.
    size
        The marker area.
    cmap
        The colour map for numbers.
    layer
        The layer that a gene's values come from.
    key
        The key of the fates, if there are several.
    ax
        The axes to draw on.

    Returns
    -------
    The axes.
    """
    stored = read_fates(adata, key)
    names = stored.fates.names
    probabilities = stored.fates.probabilities
    if len(names) < 2:
        raise ValueError(f"There is one fate only, {names[0]!r}, so no cell lies between fates.")
    reached = ~np.isnan(probabilities[:, 0])
    values = stored.fates.commitment if color is None else cell_values(adata, color, layer)
    if len(names) == 2:
        positions = np.column_stack([probabilities[:, 1], _time(adata, stored)])
        ax = axes(ax, (5.2, 4.2))
        ax.set_xticks([0, 0.5, 1], [plain(names[0]), "Even odds", plain(names[1])])
        ax.set(xlim=(-0.04, 1.04), ylabel="Pseudotime")
    else:
        corners = polygon_corners(stored.record.settings["order"])
        positions = probabilities @ corners
        ax = cell_axes(ax)
        ax.fill(*corners[stored.record.settings["order"]].T, fill=False, edgecolor=MUTED, linewidth=0.8, zorder=1)
        for name, (x, y) in zip(names, corners, strict=True):
            offset = (0, 7 if y > -0.01 else -7)
            place = {"ha": "center", "va": "bottom" if y > -0.01 else "top"}
            ax.annotate(plain(name), (x, y), offset, textcoords="offset points", **place).set_bbox(
                {"facecolor": "white", "edgecolor": "none", "alpha": 0.8, "pad": 1}
            )
        ax.margins(0.14)
    draw_cells(ax, adata, positions[reached], values[reached], color or "Commitment", size=size, cmap=cmap)
    return ax


@figure
def fate_time(
    adata: AnnData,
    fates: str | int | Sequence[str | int] | None = None,
    *,
    size: float | None = None,
    ncols: int = 4,
    key: str | None = None,
    ax: Axes | Sequence[Axes] | None = None,
) -> Axes | list[Axes]:
    """Draw the probability of each fate against pseudotime, in a panel each, to see when cells commit.

    The line and the band are the mean probability and the mean range of the cells that are bound for the fate: each
    cell counts by its probability.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.fates`, or a subset of it.
    fates
        The fates to draw; all by default.
    size
        The marker area.
    ncols
        The number of panels in a row.
    key
        The key of the fates, if there are several.
    ax
        The axes to draw on, one for each fate.

    Returns
    -------
    The axes; a list of them for several fates.
    """
    stored = read_fates(adata, key)
    found = stored.fates
    chosen = _chosen(stored, fates)
    time = _time(adata, stored)
    cells = np.flatnonzero(np.isfinite(time + found.probabilities[:, 0]))
    cells = np.random.default_rng(0).permutation(cells)[:_MOST_POINTS]
    colors = _fate_colors(adata, stored)
    style = _points(len(cells), 0.4 * cell_size(len(cells)) if size is None else size)
    panels = _panels(ax, len(chosen), ncols, (_PANEL, 0.9 * _PANEL))
    for panel, fate in zip(panels, chosen, strict=True):
        values = np.column_stack([each[cells, fate] for each in (found.probabilities, found.low, found.high)])
        times, (mean, low, high) = running_means(time[cells], values, values[:, 0])
        axes(panel).scatter(time[cells], values[:, 0], color=MUTED, alpha=0.5, **style)
        panel.fill_between(times, low, high, color=colors[fate], alpha=0.25, linewidth=0)
        panel.plot(times, mean, color=colors[fate], linewidth=2)
        panel.set(xlabel="Pseudotime", ylabel="Probability", ylim=(-0.03, 1.03))
        panel.set_title(plain(found.names[fate]), loc="left", fontsize="medium")
    return panels if len(panels) > 1 else panels[0]


@figure
def fate_groups(adata: AnnData, groupby: str, *, key: str | None = None, ax: Axes | None = None) -> Axes:
    """Draw the mean fates of each group of cells as a bar, the least committed group at the top.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.fates`, or a subset of it.
    groupby
        A column of `obs`. If its categories are ordered, the bars keep that order.
    key
        The key of the fates, if there are several.
    ax
        The axes to draw on.

    Returns
    -------
    The axes.
    """
    from matplotlib.colors import to_rgb

    stored = read_fates(adata, key)
    table = tables.fates(adata, groupby=groupby, key=stored.key).dropna()
    groups = _store.read_labels(adata, groupby, "groupby")
    if not groups.ordered:
        commitment = pd.Series(stored.fates.commitment).groupby(groups, observed=True).mean()
        table = table.iloc[np.argsort(commitment[table.index].to_numpy(), kind="stable")]
    rows = np.arange(len(table))
    starts = table.cumsum(axis=1) - table
    colors = _fate_colors(adata, stored)
    ax = axes(ax, (6.0, min(1.0 + 0.3 * len(table), 30)))
    for fate, color in zip(table, colors, strict=True):
        bars = ax.barh(rows, table[fate], 0.8, starts[fate], color=color, edgecolor="white", linewidth=0.5)
        numbers = [f"{share:.0%}" if share >= _NAMED_SHARE else "" for share in table[fate]]
        is_dark = np.dot(to_rgb(color), (0.3, 0.59, 0.11)) < 0.55
        ax.bar_label(bars, numbers, label_type="center", color="white" if is_dark else INK, fontsize="x-small")
    name_rows(ax, rows, list(table.index))
    ax.set(xlim=(0, 1), ylim=(len(table) - 0.4, -0.6), xlabel="Mean probability")
    legend(ax, list(table), colors, "Fate")
    return ax


@figure
def fork_genes(
    adata: AnnData,
    fork: str | int = 1,
    *,
    n_genes: int = 4,
    max_padj: float = 0.05,
    key: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the genes of a fork by both statistics. Early genes lie at the top right, and late markers below them.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.fork_genes`.
    fork
        The fork, by its name or its number from 1.
    n_genes
        The most genes to name for each fate.
    max_padj
        Genes up to this adjusted p-value have the colour of their fate.
    key
        The key of the result, if there are several.
    ax
        The axes to draw on.

    Returns
    -------
    The axes.
    """
    n_genes = check_count("n_genes", n_genes, 0)
    table = tables.fork_genes(adata, fork=fork, key=key)
    name = table["fork"].iloc[0]
    sides = table["fate"].cat.categories
    colors = dict(zip(sides, _side_colors(adata, table.attrs["key"], list(sides)), strict=True))
    table = table.dropna(subset="statistic")
    called = table[table["padj"] <= check_number("max_padj", max_padj, 0, 1)]
    axis_columns = ["z_after", "z_before"]

    ax = axes(ax, (6.0, 4.4))
    ax.axhline(0, color=MUTED, linewidth=0.6, zorder=1)
    ax.scatter(*table[axis_columns].to_numpy().T, color=FAINT, **_points(len(table), 8))
    shown = list(called["fate"].cat.remove_unused_categories().cat.categories)
    for side in shown:
        ax.scatter(*called[called["fate"] == side][axis_columns].to_numpy().T, color=colors[side], **_points(0, 18))
    if shown:
        legend(ax, shown, [colors[side] for side in shown], "Leans towards")
    ax.set(xlabel="Tells the young arms apart (z)", ylabel="Leans that way before the fork (z)")
    ax.set_title(plain(name) + ("" if shown else ": no gene passes"), loc="left", fontsize="medium", wrap=True)
    ax.margins(0.08)
    named = called.groupby("fate", observed=True).head(n_genes)
    symbols = dict(zip(adata.var_names, _store.read_symbols(adata), strict=True))
    label_points(ax, named[axis_columns].to_numpy(), [symbols.get(gene, gene) for gene in named["gene"]])
    return ax


def _chosen(stored: StoredFates, fates: Any) -> list[int]:
    names = stored.fates.names
    wanted = names if fates is None else [fates] if np.ndim(fates) == 0 else list(fates)
    if not wanted:
        raise ValueError(f"`fates` is empty. Choose among {listing(names)}.")
    return [find_lineage(names, each, "fates") for each in wanted]


def _positions(adata: AnnData, stored: StoredFates, basis: str | None) -> tuple[np.ndarray, list[str] | None]:
    """Return where the cells lie and the names of the axes; a layout has none."""
    settings = stored.record.settings
    if (
        basis is None
        and settings.get("hierarchy")
        and (layout := read_layout(adata, settings["hierarchy"])) is not None
    ):
        return layout, None
    basis = settings.get("space") if basis is None else basis
    if basis is None:
        raise ValueError(f"Pass an embedding as `basis`; `adata.obsm` has {listing(adata.obsm)}.")
    return basis_positions(adata, basis), basis_labels(basis)


def _time(adata: AnnData, stored: StoredFates) -> np.ndarray:
    return np.asarray(stored.record.slot(adata, "obs", Keys(stored.record.settings["key"]).pseudotime), np.float64)


def _fate_colors(adata: AnnData, stored: StoredFates) -> list[str]:
    return group_colors(adata, Keys(stored.key).fate, pd.Categorical([], stored.fates.names))


def _side_colors(adata: AnnData, key: str, sides: list[str]) -> list[str]:
    """Give a side that is one fate the colour that it has in the other figures."""
    names = read_fates(adata, key).fates.names if key in fate_keys(adata) else read_rooted(adata, key).tree.names
    every = list(dict.fromkeys([*names, *sides]))
    colors = group_colors(adata, Keys(key).fate, pd.Categorical([], every))
    return [colors[every.index(side)] for side in sides]


def _points(n_points: int, size: float) -> dict[str, Any]:
    return {"s": size, "linewidths": 0, "rasterized": n_points > MAX_VECTOR_ITEMS}


def _panels(ax: Any, n_panels: int, n_columns: int, size: tuple[float, float]) -> list[Axes]:
    """Return the user's axes, or a new figure's."""
    from matplotlib import pyplot as plt

    n_columns = min(check_count("ncols", n_columns), n_panels)
    if ax is not None:
        panels = list(np.ravel(ax))
        if len(panels) != n_panels:
            raise ValueError(f"There are {n_panels} fates to draw and {len(panels)} axes. Pass axes for each, or none.")
        return panels
    n_rows = -(-n_panels // n_columns)
    sheet = plt.figure(figsize=(size[0] * n_columns + 0.6, size[1] * n_rows), layout="constrained")
    return [sheet.add_subplot(n_rows, n_columns, panel + 1) for panel in range(n_panels)]
