"""The pseudotime."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from ..._checks import RNGLike, check_count, check_number, listing, resolve_seed, warn
from ..._compute.blas import serial_blas
from ..._compute.runner import within_n_jobs
from ..inputs import MOST_RESAMPLES, Analysis, BranchOptions
from ..lineages import Lineages, find_lineages
from ..pseudotime import Times, path_times, phase_times, root_node, start_cells
from ..sampling import LEAST_AGREEMENT, agreement, earliest_node
from ..sketches import Sketch
from ..stored.pseudotime import check_pseudotime_writable, name_lineages, write_pseudotime
from ..stored.roots import Root, name_roots, read_times, root_cells
from ..stored.undo import all_or_nothing

if TYPE_CHECKING:
    from anndata import AnnData

_LEVEL = 0.9


@within_n_jobs
def pseudotime(
    adata: AnnData,
    root: Root,
    *,
    groupby: str | None = None,
    level: float = _LEVEL,
    n_iter: int | None = None,
    key: str = "hierarchy",
    key_added: str | None = None,
    rng: RNGLike = 0,
    n_jobs: int | None = None,
) -> None:
    """Order the cells by their distance from a root along the backbone, each with an interval.

    The pseudotime is the mean path length from the root over the resamples of :func:`~sincell_sc.tl.branches`, which
    is run if need be. If the root lies among groups that follow one another across gaps, they are taken for the stages
    of a time course and joined. A cell cycle is ordered one way round.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.hierarchy`, with at least 24 cells.
    root
        Where time starts: a cell's name, a marker gene that is highest there, a group such as `{"hours": "0"}`, the
        name of a tip or of its branch, or a column of sampling times (numbers, or labels such as "E12.5" or "24h").
        A list gives one root for each separate part. A root near a tip of the backbone moves to that tip, and one
        that lies in two places starts both.
    groupby
        A column of `obs` whose groups `root` can name. They name the lineages too, if the branches have no names.
    level
        The probability that a cell's true rank lies in its interval.
    n_iter
        The number of resamples: by default those of the branches. With 0 there is no interval. Stored branches stay
        as they are.
    key
        The `key_added` of the hierarchy.
    key_added
        The name of the result, by default `key`. With another, two roots stand side by side; later calls take it as
        their `key`.
    rng
        The seed.
    n_jobs
        The number of workers; all cores by default. It never changes the result.

    Returns
    -------
    Sets `obs[f"{key_added}_pseudotime"]`, in standard deviations of the noise and NaN where no root reaches, with its
    interval in `..._low` and `..._high`; `obsm[f"{key_added}_lineage_pseudotime"]` and `..._lineage_weights`, with one
    column for each row of :func:`~sincell_sc.get.lineages`; and `uns[f"{key_added}_pseudotime"]`.

    References
    ----------
    - Trapnell et al. 2014: pseudotime as the length of a path.

    Examples
    --------
    >>> import sincell_sc as scs
    >>> adata = scs.datasets.simulate("line", n_cells=300, n_genes=200)
    >>> scs.tl.hierarchy(adata)
    >>> scs.tl.pseudotime(adata, adata.uns["root_cell"])
    >>> bool(adata.obs["hierarchy_pseudotime"].corr(adata.obs["true_time"]) > 0.95)
    True
    """
    level = check_number("level", level, 0, 0.999, above=True)
    n_iter = None if n_iter is None else check_count("n_iter", n_iter, 0, MOST_RESAMPLES)
    seed = resolve_seed(rng)
    analysis = Analysis.of(adata, key, "A pseudotime", n_jobs)
    order_cells(analysis, root, groupby, key if key_added is None else key_added, level=level, n_iter=n_iter, seed=seed)


def order_cells(
    analysis: Analysis,
    root: Root,
    groupby: str | None,
    key_added: str,
    *,
    level: float = _LEVEL,
    n_iter: int | None = None,
    seed: int = 0,
    orders_a_cloud: bool = True,
) -> bool:
    """Store a pseudotime, and say whether one was. Unless it `orders_a_cloud`, a root must lie on a trajectory."""
    adata = analysis.adata
    key = analysis.key
    check_pseudotime_writable(adata, key_added, key)
    roots = name_roots(adata, root, groupby, analysis.tips)
    named_by = groupby or next((each["column"] for each in roots if "column" in each), None)

    with serial_blas():
        if analysis.fitted is None:
            analysis.branch(BranchOptions(groupby=named_by, n_iter=n_iter, rng=seed))
        places, nodes = _locate(analysis, roots)
        if not (orders_a_cloud or any(analysis.is_trajectory([cells]) for cells in places)):
            return False
        sketches = analysis.sketches(n_iter, seed)
        times, lineages = _order(analysis, sketches, places, nodes)
    times.mean[[adata.obs_names.get_loc(each["cell"]) for each in roots if "cell" in each]] = 0

    sampled = next((read_times(adata, each["times"]) for each in roots if "times" in each), None)
    settings: dict[str, Any] = {
        "key": key,
        "root": roots,
        "named_by": named_by,
        "cell_cycle": analysis.is_cell_cycle,
        "root_nodes": nodes,
        "end_nodes": lineages.end_nodes,
        "n_aside": int(lineages.aside.sum()),
        "agreement": None if sampled is None else agreement(times.mean, sampled),
        "level": level if n_iter != 0 and len(sketches) > 1 else None,
        "rng": seed,
    }
    settings["names"] = name_lineages(adata, settings, analysis.backbone, analysis.names, analysis.naming["groupby"])
    _warn_of_order(analysis, places, times, settings)
    with all_or_nothing(adata):
        analysis.write()
        write_pseudotime(adata, analysis.backbone, key_added, times, lineages.weights, settings)
    return True


def _locate(analysis: Analysis, roots: list[dict[str, str]]) -> tuple[list[np.ndarray], list[int]]:
    """Return the cells and the node of each place where time starts, once the parts that follow have been joined."""
    adata = analysis.adata
    tips = {each["tip"]: analysis.tips[each["tip"]] for each in roots if "tip" in each}
    at_tip = {name: analysis.backbone.tip_cells[node] for name, node in tips.items()}
    layer = analysis.stored.source.layer

    def find() -> list[tuple[dict[str, str], np.ndarray]]:
        return [
            (each, cells)
            for each in roots
            for cells in ([at_tip[each["tip"]]] if "tip" in each else root_cells(adata, each, analysis.placed, layer))
        ]

    found = find()
    if analysis.join_stages([cells for _, cells in found]):
        found = find()
        tips = {}  # the tree is another, so their cells stand for them
    nodes = []
    for each, cells in found:
        node = tips[each["tip"]] if each.get("tip") in tips else root_node(analysis.placed, cells)
        nodes.append(
            earliest_node(analysis.placed, read_times(adata, each["times"]), node) if "times" in each else node
        )
    return [cells for _, cells in found], nodes


def _order(
    analysis: Analysis, sketches: list[Sketch], places: list[np.ndarray], nodes: list[int]
) -> tuple[Times, Lineages]:
    if analysis.is_cell_cycle:
        times = phase_times(sketches, places[0])
        return times, Lineages(np.ones((len(times.mean), 1)), nodes[:1], times.mean, np.zeros(len(times.mean), bool))
    fitted = analysis.backbone
    placed = analysis.placed
    times = path_times(
        sketches, [start_cells(placed, *each, fitted.dropped) for each in zip(nodes, places, strict=True)]
    )
    lineages = find_lineages(placed, nodes, fitted.end_tips, analysis.end_cells)
    moved = lineages.aside if fitted.dropped is None else lineages.aside | fitted.dropped
    return times.folded(moved, lineages.depth), lineages


def _warn_of_order(analysis: Analysis, places: list[np.ndarray], times: Times, settings: dict[str, Any]) -> None:
    if not analysis.is_trajectory(places):
        warn(
            "The root lies among cells that cannot be told from one cloud, so their order follows noise. "
            "`scs.get.structure` gives the figures."
        )
    elif settings["agreement"] is not None and settings["agreement"] < LEAST_AGREEMENT:
        warn(
            f"The sampling times hardly rise from any tip (Spearman's correlation {settings['agreement']:.2f}), so "
            "they do not tell where the cells start. Name a marker gene or a group as the root."
        )
    if n_unreached := int(np.isnan(times.mean).sum()):
        warn(
            f"{n_unreached} of {len(times.mean)} cells lie in a separate part that no root reaches, and get NaN. Pass "
            "a list with one root for each part, or run `scs.tl.branches(adata, connect=True)` if it is one trajectory."
        )
    fitted = analysis.backbone
    ends = zip(fitted.settings["ends"], fitted.end_tips, strict=True)
    if lost := [
        end for end, tips in ends if (tips or fitted.dropped is None) and not set(tips) & set(settings["end_nodes"])
    ]:
        warn(f"No lineage leads to {listing(lost)} of the `ends`: it has no tip that lies away from the root.")
