"""The figure of the backbone."""

from __future__ import annotations

import textwrap
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, get_args

import numpy as np
import pandas as pd

from ... import _store
from ..._checks import check_choice
from ..._graph import distances_from
from ..._graph.rooted import Rooted
from ..._graph.tracing import resampled
from ..._plotting.cells import basis_labels, basis_positions, cell_axes, cell_values, draw_cells
from ..._plotting.curves import (
    STYLES,
    draw_curve,
    draw_direction,
    draw_ends,
    draw_roots,
    explain_curves,
    past_the_end,
)
from ..._plotting.labels import Label, label_outwards
from ..._plotting.options import figure
from ..._plotting.style import INK, WEAK, axes, plain, shortened
from ..._plotting.verdict import hierarchy_of, is_cell_cycle, state_verdict, stored_verdict
from ..._store.keys import Keys
from .. import tables
from ..drawing import Drawing, draw_dendrogram
from ..skeleton import Skeleton, chains
from ..stored.backbone import read_backbone, read_cell_branches
from ..stored.layout import read_drawing
from ..stored.pseudotime import read_paths, read_pseudotime

if TYPE_CHECKING:
    from anndata import AnnData
    from matplotlib.axes import Axes

Layout = Literal["spread", "dendrogram"]

_LINE_LENGTH = 22  # characters of a label
_MANY_LABELS = 9
_SHORTEST_ARROW = 0.06  # of the extent: a shorter stretch would vanish under its arrowhead
_UP = np.array([0.0, 1.0])


@figure
def branches(
    adata: AnnData,
    *,
    color: str | None = None,
    layout: Layout | None = None,
    basis: str | None = None,
    rejected: bool = True,
    size: float | None = None,
    cmap: str = "viridis",
    layer: str | None = None,
    key: str = "hierarchy",
    ax: Axes | None = None,
) -> Axes:
    """Draw the backbone over the cells, with each branch's name, support and caveat, under the verdict.

    After :func:`~sincell_sc.tl.pseudotime`, a star marks the root and arrows the direction. A branch is grey if its
    support is near the cut, dashed if it is below, and dotted if it crosses a gap. A part without a trajectory has no
    line.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.branches` or :func:`~sincell_sc.tl.place`, or a subset of it.
    color
        A column of `obs`, or a gene; by default each cell's branch.
    layout
        `"spread"` (the default) gives the branches their true lengths, and a part without a trajectory a disc.
        `"dendrogram"` starts at the root and has pseudotime on the horizontal axis. In both, the cells are scattered at
        random across their branch, more widely where there are more.
    basis
        An embedding to draw on instead, such as `"umap"`. Where it tears a branch apart, a thin line joins the pieces.
    rejected
        Also draw the four best of the arms that resampling did not support or that you dropped, except in a dendrogram.
    size
        The marker area.
    cmap
        The colour map for numbers.
    layer
        The layer that a gene's values come from.
    key
        The `key_added` of the hierarchy, or of one of its pseudotimes.
    ax
        The axes to draw on.

    Returns
    -------
    The axes.

    Examples
    --------
    >>> import sincell_sc as scs
    >>> adata = scs.datasets.simulate("fork", n_cells=300, n_genes=200)
    >>> scs.tl.hierarchy(adata)
    >>> scs.tl.pseudotime(adata, adata.uns["root_cell"])
    >>> scs.pl.branches(adata, layout="dendrogram", color="true_branch").get_xlabel()
    'Pseudotime'
    """
    check_choice("layout", layout, (None, *get_args(Layout)))
    if layout is not None and basis is not None:
        raise ValueError("`layout` and `basis` both place the cells. Pass one of them.")
    hierarchy = hierarchy_of(adata, key)
    table = tables.branches(adata, rejected=True, key=hierarchy)
    backbone = read_backbone(adata, hierarchy).backbone
    skeleton = backbone.placed.skeleton
    name = Keys(hierarchy).branch if color is None else color
    values = cell_values(adata, name, layer)

    if layout == "dendrogram":
        tree, paths = _read_tree(adata, key, skeleton)
        dendrogram = draw_dendrogram(tree, backbone.placed.points)
        cells = dendrogram.cells
        n_ends = len(tree.segments) - len(tree.forks)
        ax = axes(ax, (7, min(2.4 + 0.55 * n_ends, 14)))
    else:
        drawing = read_drawing(adata, hierarchy, None if basis is None else basis_positions(adata, basis), key)
        cells = drawing.cells
        ax = cell_axes(axes(ax, (6.6, 5)), 2, None if basis is None else basis_labels(basis))
    shown = np.isfinite(cells[:, 0])
    draw_cells(ax, adata, cells[shown], values[shown], name, size=size, cmap=cmap, alpha=0.8)
    if color is None and ax.get_legend():
        ax.get_legend().remove()

    pen = _Pen(ax, table, cells if basis is not None else None)
    if layout == "dendrogram":
        _draw_segments(pen, tree, paths, skeleton, dendrogram.lines)
    else:
        _draw_branches(pen, drawing, np.asarray(read_cell_branches(adata, hierarchy)), rejected)
        if _is_rooted(adata, key) and is_cell_cycle(adata, key):
            pen.roots(drawing.nodes[:1])
            for arc in np.array_split(drawing.lines[0], 3):
                draw_direction(ax, arc)
        elif _is_rooted(adata, key):
            _draw_course(pen, drawing, skeleton, read_pseudotime(adata, key).settings["root_nodes"])
        ax.margins(0.17, 0.14)
    label_outwards(ax, pen.labels)
    explain_curves(ax, pen.used, "% is support: the share of resamples with the branch" * pen.has_support or None)
    state_verdict(ax, adata, key, _remark(adata, key, table, int((~shown).sum())))
    return ax


@dataclass
class _Pen:
    """Draws the branches of `table`, among the `cells` of an embedding if there is one, and notes what needs words."""

    ax: Axes
    table: pd.DataFrame
    cells: np.ndarray | None
    labels: list[Label] = field(default_factory=list)
    used: set[str] = field(default_factory=set)

    @property
    def has_support(self) -> bool:
        return bool(self.table["support"][self.table["kind"] != "point"].notna().any())

    def line(self, branch: str, line: np.ndarray) -> None:
        row = self.table.loc[branch]
        standing = self._standing(row)
        style = STYLES[standing]
        if row["gap"] and standing in {"supported", "uncertain"}:
            style = style | {"linestyle": STYLES["crosses a gap"]["linestyle"]}
            self.used.add("crosses a gap")
        if not np.isnan(row["support"]):
            self.used.add(standing)
        if draw_curve(self.ax, line, style, self.cells if row["kept"] else None):
            self.used.add("no cells here")

    def roots(self, points: np.ndarray) -> None:
        draw_roots(self.ax, points)
        self.used.add("root")

    def label(self, branch: str, at: np.ndarray, direction: np.ndarray, name: str = "") -> None:
        row = self.table.loc[branch]
        is_named = row["kept"] or _is_dropped(row)
        lines = textwrap.wrap(shortened(name or branch), _LINE_LENGTH, break_long_words=False) if is_named else []
        if row["kind"] == "point":
            lines += ["no trajectory"] * bool((self.table["kind"] != "point").any())
        elif not np.isnan(row["support"]):
            lines.append(f"{row['support']:.0%}" + ", uncertain" * (self._standing(row) == "uncertain"))
        if row["kept"] and isinstance(caveat := row.get("caveat"), str) and caveat:
            lines += textwrap.wrap(f"caveat: {caveat}", _LINE_LENGTH)
        style = {
            "color": INK if row["kept"] else WEAK,
            "fontsize": "small" if row["kept"] and self.table["kept"].sum() < _MANY_LABELS else "x-small",
        }
        if lines:
            self.labels.append((plain("\n".join(lines)), at, direction, style))

    def _standing(self, row: pd.Series) -> str:
        if _is_dropped(row):
            return "dropped"
        if not row["kept"] or row["support"] < self.table.attrs["min_support"]:
            return "not supported"
        return "uncertain" if row.get("uncertain", False) else "supported"


def _is_dropped(row: pd.Series) -> bool:
    return not row["kept"] and str(row.name).endswith("(dropped)")


def _draw_branches(pen: _Pen, drawing: Drawing, branch_of_cell: np.ndarray, rejected: bool) -> None:
    centre = np.nanmean(drawing.nodes, axis=0)
    for (branch, row), line in zip(pen.table.iterrows(), drawing.lines, strict=True):
        name = str(branch)
        if np.isnan(line).any() or (not row["kept"] and (not rejected or len(line) < 2)):
            continue
        if len(line) < 2:
            if len(own := drawing.cells[branch_of_cell == branch]):
                top = np.quantile(own[:, 1], 0.98)  # a stray cell must not take the label away
                pen.label(name, np.array([line[0, 0], top]), _UP)
            continue
        pen.line(name, line)
        if row["kept"] and row["kind"] != "cycle":
            draw_ends(pen.ax, line[[0, -1]])
        if row["kind"] == "terminal":
            outwards = line if row["kept"] else line[::-1]
            pen.label(name, outwards[-1], past_the_end(outwards))
        else:
            before, at = resampled(line, np.array([0.35, 0.4]))
            aside = (at - before)[::-1] * [-1, 1]
            pen.label(name, at, aside if aside @ (at - centre + 0.02 * np.ptp(line) * _UP) > 0 else -aside)


def _is_rooted(adata: AnnData, key: str) -> bool:
    return Keys(key).pseudotime in _store.stored_keys(adata, "tl.pseudotime")


def _draw_course(pen: _Pen, drawing: Drawing, skeleton: Skeleton, root_nodes: list[int]) -> None:
    """Mark the roots that lie on a trajectory, and put an arrow on each stretch that leads away from them."""
    nodes = drawing.nodes
    if not (roots := [root for root in root_nodes if skeleton.degree[root] and np.isfinite(nodes[root, 0])]):
        return
    pen.roots(nodes[roots])
    time = distances_from(skeleton.graph(), np.array(roots)).min(axis=1)
    if pen.cells is None and nodes[roots[0], 0] > nodes[np.isfinite(time), 0].mean():
        pen.ax.invert_xaxis()  # so that time runs from left to right
    shortest = _SHORTEST_ARROW * np.ptp(nodes[np.isfinite(nodes[:, 0])], axis=0).max()
    for path in (path for path in drawing.paths if len(path) > 1 and np.isfinite(time[path[0]])):
        rises = np.diff(time[path]) > 0
        for run in np.split(np.arange(len(rises)), np.flatnonzero(np.diff(rises)) + 1):
            line = nodes[path[run[0] : run[-1] + 2]]
            if np.ptp(line, axis=0).max() > shortest:
                draw_direction(pen.ax, line if rises[run[0]] else line[::-1])


def _read_tree(adata: AnnData, key: str, skeleton: Skeleton) -> tuple[Rooted, list[list[int]]]:
    """Return the lineages that are more than a point, and their nodes."""
    record = read_pseudotime(adata, key)
    paths = read_paths(adata, record)
    time = np.asarray(record.slot(adata, "obs", record.key), np.float64)
    weights = np.asarray(record.slot(adata, "obsm", Keys(key).lineage_weights), np.float64)
    real = np.flatnonzero(skeleton.degree[[path[0] for path in paths]])
    if not weights[:, real].any():
        raise ValueError(
            "These cells lie on no trajectory that starts at the root, so they have no dendrogram. Leave out `layout`."
        )
    names = record.settings.get("names") or [""] * len(paths)
    paths = [paths[number] for number in real]
    return Rooted.of([names[number] for number in real], time, weights[:, real], paths), paths


def _draw_segments(
    pen: _Pen, tree: Rooted, paths: list[list[int]], skeleton: Skeleton, lines: list[np.ndarray]
) -> None:
    """Draw each segment as the branch in which it ends; at a fate, under the name of its lineage."""
    ax = pen.ax
    branch_nodes = [set(chain) for chain in chains(len(skeleton.nodes), skeleton.edges)]
    for segment, line in reversed(list(zip(tree.segments, lines, strict=True))):  # the ends' labels choose first
        routes = [set(paths[lineage]) for lineage in segment.lineages]
        shared = [node for node in paths[segment.lineages[0]] if all(node in route for route in routes)]
        branch = pen.table.index[next(row for row, nodes in enumerate(branch_nodes) if nodes >= set(shared[-2:]))]
        pen.line(branch, line)
        draw_ends(ax, line[-1:])
        if segment.parent < 0:
            pen.roots(line[:1])
        if not segment.children:
            pen.label(branch, line[-1], np.array([1.0, 0.0]), tree.names[segment.lineages[0]])
        elif len(shared) > 1 and (pen.table.loc[branch, "kind"] == "inner" or skeleton.degree[shared[0]] == 1):
            pen.label(branch, line[len(line) // 2], _UP)
    heights = np.concatenate(lines)[:, 1]
    first, last = np.nanmin(tree.time), np.nanmax(tree.time)
    span = last - first or 1
    ax.set(xlabel="Pseudotime", xlim=(first - 0.04 * span, last + 0.3 * span))
    ax.set(yticks=[], ylim=(heights.min() - 0.6, heights.max() + 0.75))
    ax.set_xticks([tick for tick in ax.get_xticks() if first - 0.04 * span <= tick <= last])
    ax.spines["left"].set_visible(False)
    ax.spines["bottom"].set_bounds(first, last)


def _remark(adata: AnnData, key: str, table: pd.DataFrame, n_hidden: int) -> str:
    """Say what the verdict leaves unsaid about the branches, and how many cells are left out."""
    remarks = []
    if stored_verdict(adata, key) not in {None, "continuum"} and (table["kind"] != "point").any():
        if table.attrs.get("connect"):
            remarks.append("Joined on request")
        elif table.attrs.get("joined"):
            remarks.append("Joined as stages, on the word of the root")
        else:
            remarks.append("The branches lie inside a group")
    elif stored_verdict(adata, key) == "continuum" and (n_parts := table["part"].nunique()) > 1:
        remarks.append(f"The cells lie in {n_parts} separate parts")
    if n_hidden:
        remarks.append(f"{n_hidden:,} of {adata.n_obs:,} cells are not on this tree")
    return "\n".join(remarks)
