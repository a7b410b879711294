"""Figures of the verdict, branches and pseudotime."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from .._plotting.cells import basis_labels, basis_positions, cell_axes, cell_size, cell_values, draw_cells, draw_edges
from .._plotting.labels import label_outwards
from .._plotting.options import figure
from .._plotting.style import FAINT, INK, MUTED, WEAK, axes, palette, plain
from .._states.shape import MIN_EFFECT
from .._store.keys import Keys
from . import tables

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
        f"Verdict: {result.verdict} (p = {result.pvalue:.2g}, effect size {result.effect_size:.2f})",
        loc="left",
        fontsize="medium",
    )
    ax.legend(frameon=False, fontsize="small", loc="upper center", bbox_to_anchor=(0.5, -0.2), ncols=3)
    return ax


@figure
def branches(
    adata: AnnData,
    *,
    color: str | None = None,
    basis: str | None = None,
    rejected: bool = True,
    size: float | None = None,
    cmap: str = "viridis",
    layer: str | None = None,
    key: str = "hierarchy",
    ax: Axes | None = None,
) -> Axes:
    """Draw the backbone over the cells, with each branch's name and support.

    Branches under the support that was asked for are dashed, and those that cross a gap are dotted.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.branches`, or a subset of it.
    color
        A column of `obs`, or a gene; by default each cell's branch.
    basis
        An embedding to draw on, such as `"umap"`. By default the backbone is spread out with its true lengths.
    rejected
        Also draw the branches that resampling did not support: cycles, and the four best of the arms.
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
    table = tables.branches(adata, rejected=True, key=key)
    (cells, lines) = tables.backbone(adata, basis=basis, key=key)
    name = Keys(key).branch if color is None else color
    values = cell_values(adata, name, layer)
    ax = cell_axes(ax, 2, None if basis is None else basis_labels(basis))
    draw_cells(ax, adata, cells.to_numpy(), values, name, size=size, cmap=cmap, alpha=0.75)
    if color is None and ax.get_legend():
        ax.get_legend().remove()

    labels = []
    centre = cells.to_numpy().mean(axis=0)
    for branch, points in lines.groupby("branch", sort=False):
        row = table.loc[branch]
        line = points[["x", "y"]].to_numpy()
        if not row["kept"] and (not rejected or len(line) < 2):
            continue
        weak = row["support"] < table.attrs["min_support"] and row["kind"] != "point"
        dashes = (0, (3, 2)) if weak else (0, (1, 1.2)) if row["gap"] else "-"
        shade, width = (WEAK, 1.3) if weak else (INK, 2.2)
        ax.plot(*line.T, color=shade, linewidth=width, linestyle=dashes, zorder=3, solid_capstyle="round")
        if row["kept"] and row["kind"] != "cycle":
            ax.plot(*line[[0, -1]].T, "o", color="white", markeredgecolor=INK, markersize=5, zorder=4)
        if text := _label(str(branch), row):
            at, outward = _label_place(line, row, centre)
            style = {"fontweight": "bold" if row["kept"] else "normal", "color": shade, "in_layout": False}
            labels.append(
                (text, at, outward, style | {"fontsize": "small" if row["kept"] and len(table) < 10 else "x-small"})
            )
    ax.margins(0.22, 0.16)
    label_outwards(ax, labels)
    return ax


def _label(name: str, row: pd.Series) -> str:
    support = "" if np.isnan(row["support"]) or row["kind"] == "point" else f"{row['support']:.0%}"
    return f"{plain(name)}\n{support}".strip() if row["kept"] else support


def _label_place(line: np.ndarray, row: pd.Series, centre: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return where a branch's label goes, and the unit direction in which it is set off: past a tip, else aside."""
    if len(line) < 2:
        return line[0], np.array([0.0, 1.0])
    if row["kind"] == "terminal":
        from_tip = line[::-1] if row["kept"] else line
        at = from_tip[0]
        outward = from_tip[0] - from_tip[(len(line) + 2) // 3]
    else:
        middle = len(line) // 2
        at = line[middle]
        outward = (line[middle] - line[middle - 1])[::-1] * [-1, 1]
        outward = outward if outward @ (at - centre + [0, 0.02 * np.ptp(line)]) > 0 else -outward
    return at, outward / (np.linalg.norm(outward) or 1)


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
    return ax
