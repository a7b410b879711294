"""The figure of a clustering."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

import numpy as np
import pandas as pd

from .. import _store
from .._checks import check_choice
from .._plotting.cells import cell_values, group_colors
from .._plotting.options import figure
from .._plotting.style import FAINT, INK, MUTED, axes, legend, palette, plain
from . import tables
from .support import SUPPORTED

if TYPE_CHECKING:
    from anndata import AnnData
    from matplotlib.axes import Axes

_MAX_GROUPS = 200


@figure
def cluster(
    adata: AnnData,
    against: str | None = None,
    *,
    kind: Literal["sweep", "support"] | None = None,
    key: str = "cluster",
    ax: Axes | None = None,
) -> Axes:
    """Draw a sweep, the support of each cluster, or the clusters against metadata.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.cluster`. With `against`, any clusters and any subset will do.
    against
        An `obs` column. Groups are drawn as their shares of each cluster, and numbers as one box a cluster.
    kind
        Without `against`: `"sweep"` shows every cluster's support at each value, and is the default after a sweep.
        `"support"` shows the chosen clusters as bars.
    key
        The `key_added` of the clustering.
    ax
        The axes to draw on.

    Returns
    -------
    The axes.
    """
    check_choice("kind", kind, (None, "sweep", "support"))
    if against is not None:
        if kind is not None:
            raise ValueError("`against` and `kind` ask for different figures. Pass one of them.")
        _store.read_column(adata, against, "against")
        values = cell_values(adata, against)
        if isinstance(values, pd.Categorical):
            return _draw_shares(adata, against, values, key, ax)
        return _draw_boxes(adata, against, values, key, ax)
    sweep = tables.cluster_sweep(adata, key=key)
    if not sweep.attrs["n_iter"]:
        raise ValueError(f"{key!r} has no support to draw. Run `scs.tl.cluster` with an `n_iter` above 0.")
    if kind == "sweep" or (kind is None and len(sweep) > 1):
        return _draw_sweep(adata, sweep, key, ax)
    return _draw_support(tables.cluster(adata, key=key), key, ax)


def _draw_sweep(adata: AnnData, sweep: pd.DataFrame, key: str, ax: Axes | None) -> Axes:
    parameter, chosen, values = (sweep.attrs[name] for name in ("parameter", "chosen", "values"))
    ax = axes(ax, (min(14, max(5.2, 1.8 + 0.48 * len(sweep))), 3.6))
    for place, value in enumerate(values):
        table = tables.cluster(adata, value=value, key=key)
        spread = (np.arange(len(table)) - (len(table) - 1) / 2) * min(0.16, 0.7 / len(table))
        area = 6 + 110 * table["n_cells"] / adata.n_obs
        ax.scatter(place + spread, table["support"], area, _colors(table), edgecolors="white", linewidths=0.4)
        count = f"{table['supported'].sum()}/{len(table)}"
        ax.text(place, 1.08, count, ha="center", size="small", weight="bold" if value == chosen else "normal")
        if value == chosen:
            ax.axvspan(place - 0.47, place + 0.47, color=FAINT, alpha=0.45, linewidth=0, zorder=0)
    ax.set_xticks(range(len(sweep)), [f"{value:g}" for value in values])
    ax.set(xlim=(-0.55, len(sweep) - 0.45), ylim=(-0.05, 1.16), xlabel="k" if parameter == "k" else "Resolution")
    _support_axis(ax, "Support of each cluster")
    verdict = "No clusters" if chosen is None else f"Chosen: {parameter} {chosen:g}"
    ax.set_title(verdict, loc="left", size="medium")
    ax.set_title("supported / all clusters", loc="right", size="small")
    return ax


def _draw_support(table: pd.DataFrame, key: str, ax: Axes | None) -> Axes:
    ax = _cluster_axes(ax, table.index, key, 1.4)
    ax.bar(range(len(table)), table["support"], 0.7, color=_colors(table))
    marks = ax.plot(table["stability"].to_numpy(), "_", color=INK, markersize=10)
    ax.legend(marks, ["Stability alone"], loc="lower right", bbox_to_anchor=(1, 1), frameon=False, fontsize="small")
    ax.set_ylim(0, 1.03)
    _support_axis(ax, "Support")
    return ax


def _draw_shares(adata: AnnData, against: str, groups: pd.Categorical, key: str, ax: Axes | None) -> Axes:
    shares = tables.cluster_table(adata, against, normalize="clusters", key=key)
    if shares.shape[1] > _MAX_GROUPS:
        raise ValueError(f"against={against!r} has {shares.shape[1]:,} groups. A figure takes up to {_MAX_GROUPS}.")
    named = dict(zip(groups.categories.astype(str), group_colors(adata, against, groups), strict=True))
    colors = [named[name] for name in shares]
    ax = _cluster_axes(ax, shares.index, key, 2.4)
    for heights, tops, color in zip(shares.to_numpy().T, shares.to_numpy().cumsum(axis=1).T, colors, strict=True):
        present = np.flatnonzero(heights)
        ax.bar(present, heights[present], 0.8, bottom=(tops - heights)[present], color=color)
    ax.set(ylim=(0, 1), ylabel="Share of cells")
    ax.set_title(
        f"Adjusted Rand index {round(shares.attrs['adjusted_rand_index'], 2) + 0:.2f}", loc="left", size="medium"
    )
    legend(ax, list(shares), colors, against)
    return ax


def _draw_boxes(adata: AnnData, against: str, values: np.ndarray, key: str, ax: Axes | None) -> Axes:
    clusters = _store.read_labels(adata, key, "key")
    ax = _cluster_axes(ax, clusters.categories, key, 1.4)
    ax.boxplot(
        [values[(clusters.codes == code) & np.isfinite(values)] for code in range(len(clusters.categories))],
        positions=range(len(clusters.categories)),
        widths=0.6,
        manage_ticks=False,
        patch_artist=True,
        boxprops={"facecolor": FAINT},
        medianprops={"color": INK},
        flierprops={"marker": ".", "markersize": 2},
    )
    ax.set_ylabel(plain(against))
    return ax


def _cluster_axes(ax: Axes | None, names: pd.Index, key: str, margin: float) -> Axes:
    if len(names) > _MAX_GROUPS:
        raise ValueError(f"{key!r} has {len(names):,} clusters. A figure takes up to {_MAX_GROUPS}.")
    ax = axes(ax, (min(16, margin + max(2.8, 0.32 * len(names))), 3.4))
    upright = max(map(len, names), default=0) <= 3 and len(names) <= 45
    ax.set_xticks(range(len(names)), [plain(name) for name in names], rotation=0 if upright else 90)
    ax.set(xlim=(-0.6, len(names) - 0.4), xlabel=plain(key))
    return ax


def _support_axis(ax: Axes, label: str) -> None:
    ax.axhline(SUPPORTED, color=MUTED, linestyle="--", linewidth=0.8, zorder=0.5)
    ax.set(yticks=np.linspace(0, 1, 5), ylabel=label)
    ax.spines["left"].set_bounds(0, 1)


def _colors(table: pd.DataFrame) -> list[str]:
    return [palette(1)[0] if supported else MUTED for supported in table["supported"]]
