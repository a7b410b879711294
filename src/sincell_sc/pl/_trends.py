from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .. import get
from .._checks import listing
from .._plotting.cells import cell_size
from .._plotting.style import MAX_VECTOR_ITEMS, MUTED, axes, legend, palette, plain
from ._smoothers import smoother_names, smoother_title

if TYPE_CHECKING:
    from anndata import AnnData
    from matplotlib.axes import Axes

_MAX_PANELS, _COLUMNS = 48, 3


def trends(
    adata: AnnData,
    genes: str | Sequence[str],
    *,
    lineages: str | int | Sequence[str | int] | None = None,
    cells: bool = True,
    knots: bool = False,
    level: float = 0.95,
    key: str = "trends",
    ax: Axes | Sequence[Axes] | None = None,
) -> Axes | np.ndarray:
    """Draw the smoothers of genes with their bands, over the cells.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.trends`.
    genes
        A gene, or a list of genes to draw in one panel each.
    lineages
        The lineages to draw; all by default.
    cells
        Draw the cells' counts, scaled to the mean offset.
    knots
        Mark the knots, with the numbers that :func:`~sincell_sc.tl.trend_test` takes.
    level
        The coverage of the bands.
    key
        The `key_added` of the trends.
    ax
        The axes to draw on: one for each gene.

    Returns
    -------
    The axes; an array of them if `genes` is a list.
    """
    names = [genes] if isinstance(genes, str) else list(genes)
    if not 1 <= len(names) <= _MAX_PANELS:
        raise ValueError(f"Pass from 1 to {_MAX_PANELS} genes, or use `scs.pl.trend_heatmap` for more.")
    curves = [get.trends(adata, name, level=level, key=key) for name in names]
    fitted = curves[0].attrs["lineages"]
    shown = fitted if lineages is None else [str(name) for name in np.atleast_1d(np.array(lineages, object))]
    if not shown or not set(shown) <= set(fitted):
        raise ValueError(f"lineages={lineages!r} is unknown. Choose among {listing(fitted, 50)}.")
    points = [get.trend_cells(adata, name, key=key) if cells else None for name in names]
    smoothers = list(smoother_names(curves[0]).unique())
    colors = dict(zip(smoothers, palette(len(smoothers)), strict=True))
    drawn = smoother_names(curves[0][curves[0]["lineage"].isin(shown)]).unique()
    colors = {name: colors[name] for name in drawn}

    panels = _panels(ax, len(names))
    for panel, name, curve, scatter in zip(panels, names, curves, points, strict=True):
        _draw_gene(panel, curve, scatter, colors)
        panel.set_title(plain(name), style="italic")
        if knots:
            _mark_knots(panel, curve.attrs["knots"])
    if len(smoothers) > 1:
        legend(panels[min(len(panels), _COLUMNS) - 1], list(colors), list(colors.values()), smoother_title(curves[0]))
    return panels[0] if isinstance(genes, str) else panels


def _panels(ax: Any, n_panels: int) -> np.ndarray:
    if ax is None and n_panels > 1:
        from matplotlib import pyplot as plt

        columns = min(n_panels, _COLUMNS)
        rows = -(-n_panels // columns)
        figure = plt.figure(figsize=(3.1 * columns + 0.9, 2.6 * rows), layout="constrained")
        ax = [figure.add_subplot(rows, columns, index + 1) for index in range(n_panels)]
    given = np.ravel(np.array(ax, object))
    if len(given) != n_panels:
        raise ValueError(f"`ax` holds {len(given)} axes for {n_panels} genes. Pass one for each, or none.")
    return np.array([axes(each, (5.0, 3.4)) for each in given], object)


def _draw_gene(ax: Axes, curves: pd.DataFrame, cells: pd.DataFrame | None, colors: dict[str, str]) -> None:
    from matplotlib.colors import to_rgba_array

    names = smoother_names(curves)
    top = np.nan_to_num(curves["mean"][names.isin(list(colors))].max()) * 1.5
    if cells is not None:
        cells = cells.assign(code=pd.Index(list(colors)).get_indexer(smoother_names(cells)))
        cells = cells[cells["code"] >= 0].dropna().sample(frac=1, random_state=0)
        shades, as_pixels = to_rgba_array(list(colors.values()))[cells["code"]], len(cells) > MAX_VECTOR_ITEMS
        style = {"s": 0.6 * cell_size(len(cells)), "alpha": 0.3, "linewidths": 0, "rasterized": as_pixels}
        ax.scatter(cells["time"], cells["scaled"], c=shades, clip_on=False, **style)
        top = cells["scaled"].to_numpy().max(initial=top) * 1.05
    for name, color in colors.items():
        curve = curves[names == name]
        ax.fill_between(curve["time"], curve["low"], curve["high"], color=color, alpha=0.25, linewidth=0, zorder=3)
        ax.plot(curve["time"], curve["mean"], color="white", linewidth=3, alpha=0.6, zorder=2)
        ax.plot(curve["time"], curve["mean"], color=color, linewidth=1.8, zorder=4)
    if curves["mean"].isna().all():
        ax.text(0.5, 0.5, "Too few counts to fit", color=MUTED, ha="center", transform=ax.transAxes)

    ax.set_yscale("function", functions=(lambda count: np.log1p(np.maximum(count, -0.9)), np.expm1))
    ax.set(ylim=(0, top or 1), xlabel="Pseudotime", ylabel="Count at mean depth")
    if top > 5:
        steps = (1, 2, 5) if top < 60 else (1, 3) if top < 3000 else (1,)
        ticks = [0, *(step * 10**power for power in range(12) for step in steps if step * 10**power <= top)]
        ax.set_yticks(ticks, [f"{tick:,}" for tick in ticks])


def _mark_knots(ax: Axes, knots: list[float]) -> None:
    for knot in knots:
        ax.axvline(knot, color=MUTED, linewidth=0.6, linestyle=":", zorder=0)
    top = ax.secondary_xaxis("top")
    top.set_ticks(knots, [str(number + 1) for number in range(len(knots))])
    top.tick_params(length=0, labelsize="small", colors=MUTED)
    top.spines["top"].set_visible(False)
