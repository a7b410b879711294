"""Figures of a comparison of conditions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .._checks import check_choice, listing
from .._graph.bins import Bins
from .._graph.rooted import find_lineage
from .._plotting.cells import basis_labels, basis_positions, cell_axes, cell_size, group_colors
from .._plotting.options import figure
from .._plotting.style import FAINT, INK, MAX_VECTOR_ITEMS, MUTED, axes, color_bar, legend, plain, shortened
from . import features
from .questions import ALPHA
from .rows import Counted, Test
from .stored import TESTS, StoredConditions, read_conditions

if TYPE_CHECKING:
    from anndata import AnnData
    from matplotlib.axes import Axes
    from matplotlib.cm import ScalarMappable

_LEAST_SCALE = 1.0  # log odds at the end of the colour scale, so that chance differences stay pale
_SLOT = 0.6  # of the room between two groups of dots
_BRANCH_HEIGHT = 0.3  # of the room between two tips
_MOST_NAMED_VALUES = 6


@dataclass(frozen=True)
class _Groups:
    """Each sample's group (`codes`) and the groups' `names`, `colors` and `places` from 0 to 1."""

    codes: np.ndarray
    names: list[str]
    colors: list[Any]
    places: np.ndarray

    @classmethod
    def of(cls, adata: AnnData, counted: Counted) -> _Groups:
        """Give conditions the colours that they have in other figures, and numbers a gradient."""
        from matplotlib import colormaps

        if not counted.levels:
            values, codes = np.unique(counted.values, return_inverse=True)
            places = (values - values[0]) / np.ptp(values)
            return cls(codes, [f"{value:g}" for value in values], list(colormaps["viridis"](0.9 * places)), places)
        groups = pd.Categorical(adata.obs.get(counted.condition, [])).rename_categories(str)
        if not set(counted.levels) <= set(groups.categories):
            groups = pd.Categorical([], counted.levels)
        colors = dict(zip(groups.categories, group_colors(adata, counted.condition, groups), strict=True))
        codes = pd.Index(counted.levels).get_indexer(counted.values)
        return cls(codes, counted.levels, [colors[name] for name in counted.levels], np.linspace(0, 1, codes.max() + 1))


@figure
def conditions(
    adata: AnnData,
    test: Test | None = None,
    *,
    lineage: str | int | None = None,
    comparison: str | None = None,
    basis: str | None = None,
    cmap: str = "RdBu_r",
    key: str = "conditions",
    ax: Axes | Sequence[Axes] | None = None,
) -> Axes | list[Axes]:
    """Draw what a condition does to the cells of a trajectory.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.conditions`.
    test
        `"abundance"`: the tree coloured by the change, with significant stretches outlined. `"fate"`: the shares at
        each fork, with a dot for each sample and pairs joined. `"progression"`: the density of cells along a lineage,
        thin for samples and thick for conditions. `"absence"`: the share of cells far along each terminal branch. By
        default the first three side by side, or the tree alone if `ax` is one axes.
    lineage
        The lineage whose densities are drawn; by default the one that differs most clearly.
    comparison
        Of three or more conditions, the one to set against the reference; by default the first.
    basis
        An embedding, such as `"umap"`, on which to colour the cells by the change, in place of the tree.
    cmap
        The colour map of the change.
    key
        The `key_added` of the comparison.
    ax
        The axes to draw on: one for each panel.

    Returns
    -------
    The axes; a list of them if there are several panels.
    """
    check_choice("test", test, (*TESTS, None))
    stored = read_conditions(adata, key)
    counted = stored.counted
    compared = _find_comparison(counted, comparison)
    tables = {
        name: stored.table(name).query("comparison == @compared", local_dict={"compared": compared}) for name in TESTS
    }
    if test is not None and tables[test].empty:
        raise ValueError(
            f'The trajectory has no fork, so there is no {test} to draw. Choose "progression" or "abundance".'
        )
    tip = _find_tip(counted, tables["progression"], lineage)
    shown = [test] if test else [name for name in ("abundance", "fate", "progression") if len(tables[name])]
    if ax is not None and np.ndim(ax) == 0:
        shown = shown[:1]
    groups = _Groups.of(adata, counted)

    panels = _panels(ax, [_width(name, tables[name]) for name in shown], len(counted.bins.tips))
    for name, panel in zip(shown, panels, strict=True):
        if name == "abundance":
            _draw_change(panel, adata, stored, tables[name], basis, cmap)
        elif name == "progression":
            _draw_densities(panel, counted, groups, tables[name], tip)
        else:
            _draw_shares(panel, stored, groups, tables[name], name)
    if shown[-1] != "abundance":
        named = np.unique(
            np.linspace(0, len(groups.names) - 1, len(counted.levels) or _MOST_NAMED_VALUES).round().astype(int)
        )
        legend(
            panels[-1],
            [groups.names[each] for each in named],
            [groups.colors[each] for each in named],
            counted.condition,
        )
    return panels if len(panels) > 1 else panels[0]


def _find_comparison(counted: Counted, comparison: str | None) -> str:
    names = [name for name, side, _ in counted.sides if comparison is None or str(comparison) in {name, side}]
    if not names:
        raise ValueError(
            f"comparison={comparison!r} is unknown. Choose one of {listing(each[0] for each in counted.sides)}."
        )
    return names[0]


def _find_tip(counted: Counted, progression: pd.DataFrame, lineage: str | int | None) -> int:
    """Return the position among the tips of a user's `lineage`, or of the one that differs most clearly."""
    if lineage is not None:
        return list(progression["lineage"]).index(counted.lineages[find_lineage(counted.lineages, lineage)])
    return int(np.lexsort((-progression["effect"].abs(), progression["pvalue"]))[0])


def _width(test: str, table: pd.DataFrame) -> float:
    return {"abundance": 4.6, "progression": 3.8}.get(test, 1.0 + 1.25 * len(table))


def _panels(ax: Any, widths: list[float], n_tips: int) -> list[Axes]:
    if ax is None:
        from matplotlib import pyplot as plt

        size = sum(widths) + 1, max(3.4, 0.4 * n_tips)
        ax = plt.figure(figsize=size, layout="constrained").subplots(1, len(widths), width_ratios=widths)
    given = np.ravel(np.array(ax, object))
    if len(given) != len(widths):
        raise ValueError(f"`ax` holds {len(given)} axes for {len(widths)} panels. Pass one for each, or none.")
    return [axes(each) for each in given]


def _draw_change(
    ax: Axes, adata: AnnData, stored: StoredConditions, table: pd.DataFrame, basis: str | None, cmap: str
) -> None:
    from matplotlib import colormaps
    from matplotlib.cm import ScalarMappable
    from matplotlib.colors import CenteredNorm

    counted = stored.counted
    effects = table["effect"].to_numpy()[features.windows(counted.bins)]
    name, more, fewer = next(each for each in counted.sides if each[0] == table["comparison"].iloc[0])
    unit = 1 if counted.levels else 1 / np.ptp(counted.values)
    norm = CenteredNorm(halfrange=np.nanmax(np.abs(effects), initial=_LEAST_SCALE * unit))
    scale = ScalarMappable(norm, colormaps[cmap].with_extremes(bad=FAINT))
    if basis is None:
        _draw_tree(ax, counted, table, scale)
    else:
        positions = basis_positions(adata, basis)
        colors = scale.to_rgba(np.append(effects, np.nan)[stored.cell_bins(adata)])
        style = {"s": cell_size(adata.n_obs), "rasterized": adata.n_obs > MAX_VECTOR_ITEMS}
        cell_axes(ax, 2, basis_labels(basis)).scatter(*positions.T, color=FAINT, linewidths=1, **style)
        ax.scatter(*positions.T, c=colors, linewidths=0, **style)
    bar = color_bar(ax, scale, "Log odds", shrink=0.6, aspect=18)
    for height, side, align in ((1.04, more, "bottom"), (-0.04, fewer, "top")):
        bar.ax.text(
            0, height, plain(f"More in\n{shortened(side)}"), va=align, transform=bar.ax.transAxes, size="x-small"
        )
    ax.set_title(plain(f"Abundance, {name}"), size="medium")


def _draw_tree(ax: Axes, counted: Counted, table: pd.DataFrame, scale: ScalarMappable) -> None:
    bins = counted.bins
    height = _heights(bins)
    thick = _BRANCH_HEIGHT * min(1, len(bins.tips) / 3)
    for fork in bins.forks:
        children = height[bins.parent == fork]
        ax.vlines(bins.end[bins.segment == fork][-1], children.min(), children.max(), MUTED, linewidth=1, zorder=0)
    for inside, row in zip(features.stretches(bins), table.itertuples(), strict=True):
        for segment in np.unique(bins.segment[inside]):
            own = inside & (bins.segment == segment)
            bar = height[segment], bins.end[own][-1] - bins.start[own][0], thick, bins.start[own][0]
            if row.extent == "window":
                ax.barh(*bar, color=scale.to_rgba(row.effect), edgecolor=FAINT, linewidth=0.6)
            if row.padj <= ALPHA:
                ax.barh(*bar, fill=False, edgecolor=INK, linewidth=1.4, zorder=2)
    for tip in bins.tips:
        place = bins.end[bins.segment == tip][-1], height[tip] - thick / 2
        name = plain(shortened(counted.names[tip]))
        ax.annotate(name, place, (0, 2), textcoords="offset points", ha="right", va="bottom", size="small")
    ax.use_sticky_edges = False
    ax.set(xlabel="Pseudotime", yticks=[], ylim=(len(bins.tips) - 0.5, -0.6))
    ax.spines["left"].set_visible(False)


def _heights(bins: Bins) -> np.ndarray:
    """Return a row for each segment: tips in an order without crossings, and a fork amid its children."""
    height = np.zeros(len(bins.parent))
    height[sorted(bins.tips, key=lambda tip: np.flatnonzero(bins.path[tip]).tolist())] = np.arange(len(bins.tips))
    for fork in bins.forks[::-1]:
        height[fork] = height[bins.parent == fork].mean()
    return height


def _draw_shares(ax: Axes, stored: StoredConditions, groups: _Groups, table: pd.DataFrame, test: str) -> None:
    from matplotlib.ticker import PercentFormatter

    bins = stored.counted.bins
    counts = stored.counted.counts
    if test == "fate":
        shares = features.fate_shares(bins, counts)[features.choices(bins)]
        names = [f"{shortened(row.fate)}\nvs {shortened(row.versus)}" for row in table.itertuples()]
    else:
        shares = features.far_counts(bins, counts) / counts.sum(axis=0)
        names = [shortened(name) for name in table["branch"]]
    centres = _SLOT * (groups.places - 0.5) * (1 - 1 / len(groups.names))
    room = _SLOT / len(groups.names)
    rank = pd.Series(groups.codes).groupby(groups.codes).cumcount().to_numpy()
    offsets = centres[groups.codes] + 0.6 * room * ((rank + 0.5) / np.bincount(groups.codes)[groups.codes] - 0.5)
    for place, (own, padj) in enumerate(zip(shares, table["padj"], strict=True)):
        for units in stored.samples.groupby("sample", observed=True).indices.values():
            ordered = units[np.argsort(offsets[units])]
            ax.plot(place + offsets[ordered], own[ordered], color=FAINT, linewidth=0.8, zorder=1)
        colors = [groups.colors[code] for code in groups.codes]
        ax.scatter(place + offsets, own, 22, colors, edgecolors="white", linewidths=0.4, zorder=3, clip_on=False)
        if stored.counted.levels:
            means = pd.Series(own).groupby(groups.codes).mean()
            ax.hlines(means, place + centres - 0.4 * room, place + centres + 0.4 * room, INK, linewidth=1.2, zorder=2)
        if np.isfinite(padj):
            ax.text(place, 0.97, _significance(padj), ha="center", size="x-small", transform=ax.get_xaxis_transform())
    ax.set_xticks(
        range(len(names)),
        [plain(name).replace(" + ", "\n+ ") if len(name) > 24 else plain(name) for name in names],
        size="small",
    )
    ax.set(xlim=(-0.5, len(names) - 0.5), ylim=(0, 1.1 * (1 if test == "fate" else shares.max() or 1)))
    ax.set_ylabel("Cells past the fork" if test == "fate" else "Cells far along the branch")
    ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=int(ax.get_ylim()[1] < 0.05)))
    ax.set_title(test.capitalize(), size="medium")


def _draw_densities(ax: Axes, counted: Counted, groups: _Groups, table: pd.DataFrame, position: int) -> None:
    bins = counted.bins
    tip = bins.tips[position]
    on = bins.path[tip][bins.segment] & (bins.end > bins.start)
    cells = (counted.counts * features.lineage_shares(bins, counted.counts, tip))[on]
    total = cells.sum(axis=0)
    density = pd.DataFrame(cells / np.where(total > 0, total, np.nan) / (bins.end - bins.start)[on, None])
    middle = (bins.start + bins.end)[on] / 2
    for code, color in enumerate(groups.colors):
        own = density.loc[:, groups.codes == code]
        ax.plot(middle, own.to_numpy(), color=color, linewidth=0.7, alpha=0.5 if counted.levels else 1)
        if counted.levels:
            ax.plot(middle, own.mean(axis=1), color=color, linewidth=2.2, zorder=3)
    row = table.iloc[position]
    if row["kind"] == "step" and row["padj"] <= ALPHA:
        ax.axvline(row["time"], ymax=0.92, color=INK, linewidth=0.8, linestyle=(0, (3, 2)), zorder=0)
    if row["kind"] == "absent" or np.isfinite(row["padj"]):
        note = "the branch is missing" if row["kind"] == "absent" else _significance(row["padj"])
        ax.text(0.5, 0.97, note, ha="center", size="x-small", transform=ax.transAxes)
    ax.set(xlabel="Pseudotime", ylabel="Density of cells", ylim=(0, 1.08 * ax.get_ylim()[1]))
    ax.set_title(plain(f"Progression, lineage {shortened(counted.names[tip])}"), size="medium")


def _significance(padj: float) -> str:
    return f"adj. p = {padj:.2g}"
