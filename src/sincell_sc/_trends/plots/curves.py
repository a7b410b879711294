"""Figures of fitted curves."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from ..._checks import check_count, check_number, listing
from ..._graph.rooted import find_lineage
from ..._plotting.cells import cell_size
from ..._plotting.colors import named_colors
from ..._plotting.options import figure
from ..._plotting.style import FAINT, MAX_VECTOR_ITEMS, MUTED, axes, color_bar, legend, name_rows, plain
from ..._store.inputs import gene_position
from ..._store.symbols import read_symbols
from .. import tables
from ..contrasts import TrendTest
from ..inputs.scores import is_only_in_raw
from ..patterns import standardise
from ..stored.scores import names_scores, read_curves
from ..stored.tests import UNASSIGNED

if TYPE_CHECKING:
    from anndata import AnnData
    from matplotlib.axes import Axes

_MAX_PANELS = 48
_COLUMNS = 3

_HEATMAP_POINTS = 60
_MAX_NAMED_GENES = 80
_COLOR_LIMIT = 2.5
_SHARED_PEAK = 1.0  # in standard deviations

_N_POINTS = 50


@figure
def trends(
    adata: AnnData,
    genes: str | Sequence[str],
    *,
    lineages: str | int | Sequence[str | int] | None = None,
    cells: bool = True,
    knots: bool = False,
    level: float = 0.95,
    gene_symbols: str | None = None,
    key: str = "trends",
    ax: Axes | Sequence[Axes] | None = None,
) -> Axes | np.ndarray:
    """Draw the smoothers of genes or scores with their bands, over the cells.

    Each lineage has a colour, and each condition its dashes.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.trends`.
    genes
        A gene, or a list of genes to draw in one panel each. Those outside `mask_var` are fitted on the spot.
        So are genes that are left in `.raw` alone. Fitted scores may be among them.
    lineages
        The names or numbers of the lineages to draw; all by default.
    cells
        Draw the cells' counts, scaled to the mean offset.
    knots
        Mark the knots, with the numbers that :func:`~sincell_sc.tl.trend_test` takes.
    level
        The coverage of the bands.
    gene_symbols
        The column of `var` with the genes' symbols; by default one with a usual name.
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
    names, labels = _names_and_symbols(adata, names, gene_symbols, key)
    curves = [_curves_among_cells(adata, name, level, key) for name in names]
    shown = [name for curve in curves for name in _chosen_lineages(curve.attrs, lineages)]
    points = [tables.trend_cells(adata, name, key=key) if cells else None for name in names]
    styles = _styles(pd.concat([curve.filter(["lineage", "condition"]).drop_duplicates() for curve in curves]))
    drawn = {name for curve in curves for name in smoother_names(curve[curve["lineage"].isin(shown)])}
    lines = {name: style for name, style in styles.items() if name in drawn}

    panels = _panels(ax, len(names))
    for panel, label, curve, scatter in zip(panels, labels, curves, points, strict=True):
        _draw_gene(panel, curve, scatter, lines)
        panel.set_title(plain(label), style="normal" if "score_sources" in curve.attrs else "italic")
        if knots:
            _mark_knots(panel, curve.attrs["knots"])
    if len(styles) > 1:
        _explain_lines(panels[min(len(panels), _COLUMNS) - 1], lines, smoother_title(curves[0]))
    return panels[0] if isinstance(genes, str) else panels


def _styles(smoothers: pd.DataFrame) -> dict[str, dict[str, Any]]:
    """Give each lineage a colour and each condition its dashes. On a lone lineage, conditions get colours too."""
    by_condition = "condition" in smoothers and smoothers["lineage"].nunique() == 1
    group, groups = pd.factorize(smoothers["condition" if by_condition else "lineage"])
    colors = named_colors(list(groups))
    conditions = pd.factorize(smoothers["condition"])[0] if "condition" in smoothers else 0 * group
    return {
        name: {"color": colors[own], "linestyle": _dashes(condition)}
        for name, own, condition in zip(smoother_names(smoothers), group, conditions, strict=True)
    }


def _dashes(condition: int) -> Any:
    """Return a solid line, dashes, dots, and then a dash with ever more dots."""
    return ("-", (0, (3, 1.5)), (0, (1, 1)))[condition] if condition < 3 else (0, (4, 1) + (1, 1) * (condition - 2))


def _explain_lines(ax: Axes, lines: dict[str, dict[str, Any]], title: str) -> None:
    legend(ax, list(lines), [style["color"] for style in lines.values()], title)
    if (drawn := ax.get_legend()) is not None:
        for handle, style in zip(drawn.get_lines(), lines.values(), strict=True):
            handle.set(marker="", linewidth=1.8, xdata=0.85 * np.asarray(handle.get_xdata()), **style)


def _chosen_lineages(settings: dict[str, Any], lineages: Any) -> list[str]:
    fitted = list(settings["lineages"])
    if lineages is None:
        return fitted
    known = settings.get("all_lineages", fitted)
    shown = [known[find_lineage(known, name, "lineages")] for name in np.atleast_1d(np.array(lineages, object))]
    if not shown or not set(shown) <= set(fitted):
        raise ValueError(f"lineages={lineages!r} was not fitted. Choose among {listing(fitted, 50)}.")
    return shown


def _names_and_symbols(
    adata: AnnData, genes: list[str], gene_symbols: str | None, key: str
) -> tuple[list[str], list[str]]:
    names, labels = list(genes), list(genes)
    symbols = read_symbols(adata, gene_symbols)
    for place, gene in enumerate(genes):
        if not names_scores(adata, key, gene) and not is_only_in_raw(adata, gene):
            position = gene_position(adata, gene, "genes", gene_symbols)
            names[place], labels[place] = adata.var_names[position], symbols[position]
    return names, labels


def _curves_among_cells(adata: AnnData, gene: str, level: float, key: str) -> pd.DataFrame:
    """Return a gene's curves without the level stretches beyond the cells of its own fold."""
    curves = tables.trends(adata, gene, level=level, key=key)
    stored = read_curves(adata, key, gene)
    if "scores" not in curves.attrs and (row := stored.rows[gene_position(adata, gene, "genes")]) >= 0:
        reach = stored.reach(row)
        curves["time"] = np.clip(curves["time"], *np.repeat(reach, len(curves) // len(reach), axis=0).T)
    return curves


def _panels(ax: Any, n_panels: int) -> np.ndarray:
    if ax is None and n_panels > 1:
        from matplotlib import pyplot as plt

        columns = min(n_panels, _COLUMNS)
        rows = -(-n_panels // columns)
        sheet = plt.figure(figsize=(3.1 * columns + 0.9, 2.6 * rows), layout="constrained")
        ax = [sheet.add_subplot(rows, columns, index + 1) for index in range(n_panels)]
    given = np.ravel(np.array(ax, object))
    if len(given) != n_panels:
        raise ValueError(f"`ax` holds {len(given)} axes for {n_panels} genes. Pass one for each, or none.")
    return np.array([axes(each, (5.0, 3.4)) for each in given], object)


def _draw_gene(ax: Axes, curves: pd.DataFrame, cells: pd.DataFrame | None, lines: dict[str, dict[str, Any]]) -> None:
    from matplotlib.colors import to_rgba_array

    colors = {name: style["color"] for name, style in lines.items()}
    is_score = "scores" in curves.attrs
    names = smoother_names(curves)
    top = np.nan_to_num(curves["mean"][names.isin(list(colors))].max()) * 1.5
    if cells is not None:
        cells = cells.assign(code=pd.Index(list(colors)).get_indexer(smoother_names(cells)))
        cells = cells[cells["code"] >= 0].dropna().sample(frac=1, random_state=0)
        shades = to_rgba_array(list(colors.values()))[cells["code"]]
        as_pixels = len(cells) > MAX_VECTOR_ITEMS
        style = {"s": 0.6 * cell_size(len(cells)), "alpha": 0.3, "linewidths": 0, "rasterized": as_pixels}
        values = cells["value" if is_score else "scaled"].to_numpy()
        ax.scatter(cells["time"], values, c=shades, clip_on=False, **style)
        top = values.max(initial=top) * 1.05
    for name, color in colors.items():
        curve = curves[names == name]
        ax.fill_between(curve["time"], curve["low"], curve["high"], color=color, alpha=0.25, linewidth=0, zorder=3)
        ax.plot(curve["time"], curve["mean"], color="white", linewidth=3, alpha=0.6, zorder=2)
        ax.plot(curve["time"], curve["mean"], linewidth=1.8, zorder=4, **lines[name])
    if curves["mean"].isna().all():
        ax.text(0.5, 0.5, "Too few counts to fit", color=MUTED, ha="center", transform=ax.transAxes)
    if is_score:
        ax.set(xlabel="Pseudotime", ylabel="Expression in .raw" if "from_raw" in curves.attrs else "Score")
    else:
        _count_axis(ax, top)


def _count_axis(ax: Axes, top: float) -> None:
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


@figure
def trend_heatmap(
    adata: AnnData,
    test: TrendTest = "association",
    *,
    max_padj: float = 0.05,
    n_genes: int = 40,
    genes: str | Sequence[str] | None = None,
    cmap: str = "RdBu_r",
    gene_symbols: str | None = None,
    key: str = "trends",
    ax: Axes | None = None,
) -> Axes:
    """Draw the fitted trends of the top genes along each lineage, ordered by where they peak.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.trend_test`.
    test
        The stored test that ranks the genes.
    max_padj
        The adjusted p-value that a gene must reach.
    n_genes
        The most genes to draw.
    genes
        Genes to draw in place of those that a test chooses, or fitted scores. Of scores alone, the best explained
        are drawn by default.
    cmap
        The colour map.
    gene_symbols
        The column of `var` with the genes' symbols; by default one with a usual name.
    key
        The `key_added` of the trends.
    ax
        The axes to draw on.

    Returns
    -------
    The axes.
    """
    if genes is None and names_scores(adata, key, None):
        genes = list(tables.trend_fits(adata, key=key).nlargest(check_count("n_genes", n_genes), "explained")["gene"])
    if genes is None:
        table = tables.trend_test(adata, test, key=key)
        genes = table["gene"][table["padj"] <= check_number("max_padj", max_padj, 0, 1)]
        genes = list(genes[: check_count("n_genes", n_genes)])
        if not genes:
            raise ValueError(f"No gene passes the {test} test at max_padj={max_padj:g}, so there is nothing to draw.")
    names = [genes] if isinstance(genes, str) else list(genes)
    if not names:
        raise ValueError("`genes` is empty. Name at least one.")
    names, symbols = _names_and_symbols(adata, names, gene_symbols, key)
    are_scores = names_scores(adata, key, names)
    values, time, smoothers, _ = read_patterns(adata, names, _HEATMAP_POINTS, key)
    order = _order_by_peak(np.nan_to_num(values), time)

    named = len(names) <= _MAX_NAMED_GENES
    ax = axes(ax, (min(2.4 + 1.9 * len(smoothers), 18), max(1.2 + 0.135 * len(names), 2.4) if named else 6))
    widths = np.maximum(np.ptp(time, axis=1), 0.05 * np.ptp(time))
    lefts = np.r_[0, np.cumsum(widths + 0.04 * widths.max())[:-1]]
    for index, (left, width) in enumerate(zip(lefts, widths, strict=True)):
        extent = left, left + width, len(names) - 0.5, -0.5
        style = {"cmap": cmap, "vmin": -_COLOR_LIMIT, "vmax": _COLOR_LIMIT, "interpolation": "nearest"}
        image = ax.imshow(values[order, index], extent=extent, aspect="auto", **style)
    ax.set(xlim=(0, lefts[-1] + widths[-1]), xlabel="Pseudotime →", ylabel="" if named else f"{len(names):,} genes")
    labels = [plain(f"Lineage {name}" if name[:1].isdecimal() else name) for name in smoothers]
    ax.set_xticks(lefts + widths / 2, labels, rotation=90 if len(labels) > 8 else 0)
    slant = "normal" if are_scores else "italic"
    ax.set_yticks(range(len(names) * named), [plain(symbols[row]) for row in order if named], style=slant, size=8)
    ax.tick_params(length=0, labeltop=True, labelbottom=False)
    ax.spines[:].set_visible(False)
    color_bar(ax, image, "Scaled score" if are_scores else "Scaled log mean", shrink=0.5, aspect=14)
    return ax


def _order_by_peak(values: np.ndarray, time: np.ndarray) -> np.ndarray:
    """Return first the genes that peak in all smoothers alike, then those of each smoother; early peaks first."""
    peaks = values.max(axis=2)
    height = np.exp(3 * values)
    owner = np.where(np.ptp(peaks, axis=1) < _SHARED_PEAK, -1, peaks.argmax(axis=1))
    return np.lexsort(((height * time).sum(axis=(1, 2)) / height.sum(axis=(1, 2)), owner))


@figure
def trend_clusters(adata: AnnData, *, key: str = "trends", ax: Axes | None = None) -> Axes:
    """Draw each cluster's mean pattern in a row, with a band that holds eight in ten of its genes.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.trend_clusters`.
    key
        The `key_added` of the trends.
    ax
        The axes to draw on.

    Returns
    -------
    The axes.
    """
    table = tables.trend_clusters(adata, key=key)
    assigned = table[table["cluster"] != UNASSIGNED]
    if assigned.empty:
        raise ValueError("No gene is in a cluster, so there is nothing to draw.")
    values, time, smoothers, title = read_patterns(adata, list(assigned["gene"]), _N_POINTS, key)
    clusters = assigned["cluster"].unique()
    colors = named_colors(smoothers)

    ax = axes(ax, (5.4, 1.0 + 0.62 * len(clusters)))
    labels = []
    for row, cluster in enumerate(clusters):
        members = (assigned["cluster"] == cluster).to_numpy()
        lines = np.array([values[members].mean(axis=0), *np.quantile(values[members], [0.1, 0.9], axis=0)])
        mean, low, high = 0.85 * ((lines - lines.min()) / max(np.ptp(lines), 1e-12) - 0.5) - row
        for index, color in enumerate(colors):
            ax.fill_between(time[index], low[index], high[index], color=color, alpha=0.25, linewidth=0)
            ax.plot(time[index], mean[index], color=color, linewidth=1.5)
        ax.axhline(0.5 - row, color=FAINT, linewidth=0.6)
        labels.append(f"Cluster {cluster}\n{members.sum():,} genes, support {assigned['support'][members].mean():.2f}")
    name_rows(ax, -np.arange(len(clusters)), labels, size="small")
    ax.set(xlim=(time.min(), time.max()), ylim=(0.5 - len(clusters), 0.5), xlabel="Pseudotime")
    ax.set_title(f"Scaled log mean ({len(table) - len(assigned):,} of {len(table):,} genes unassigned)", size="medium")
    if len(smoothers) > 1:
        legend(ax, smoothers, colors, title)
    return ax


class Patterns(NamedTuple):
    """Standardised log means: genes x smoothers x points, with the smoothers' times, names and heading."""

    values: np.ndarray
    time: np.ndarray
    smoothers: list[str]
    title: str


def smoother_names(table: pd.DataFrame) -> pd.Series:
    """Return each row's lineage, with its condition if it has one."""
    lineage = table["lineage"]
    return lineage.astype(str) + ": " + table["condition"].astype(str) if "condition" in table else lineage


def smoother_title(table: pd.DataFrame) -> str:
    """Return the heading of `smoother_names`."""
    return "Lineage: condition" if "condition" in table else "Lineage"


def read_patterns(adata: AnnData, genes: Sequence[str], n_points: int, key: str) -> Patterns:
    """Return the fitted curves of `genes` on a common scale."""
    table = tables.trends(adata, genes, n_points=n_points, key=key)
    values = table["mean"].to_numpy().reshape(len(genes), -1)
    values = values if "scores" in table.attrs else np.log(np.maximum(values, 1e-300))
    grid = table.iloc[: values.shape[1]]
    return Patterns(
        standardise(values).reshape(len(genes), -1, n_points),
        grid["time"].to_numpy().reshape(-1, n_points),
        list(smoother_names(grid))[::n_points],
        smoother_title(grid),
    )
