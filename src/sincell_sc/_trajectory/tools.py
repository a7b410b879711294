"""The verdict, branches and pseudotime."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .._checks import RNGLike, check_count, check_number, listing, resolve_seed, warn
from .._compute.blas import serial_blas
from .._compute.runner import MAX_ITERATIONS, within_n_jobs
from .._states.shape import FEWEST_SURROGATES
from .inputs import MIN_SUPPORT, N_SURROGATES, Analysis, BranchOptions, as_names
from .lineages import Lineages, find_lineages
from .pseudotime import Times, path_times, phase_times, root_node, start_cells
from .sampling import LEAST_AGREEMENT, agreement, earliest_node
from .sketches import Sketch
from .stored.pseudotime import check_pseudotime_writable, name_lineages, write_pseudotime
from .stored.roots import Root, name_roots, read_times, root_cells
from .stored.undo import all_or_nothing

if TYPE_CHECKING:
    from anndata import AnnData

_NEIGHBOR_EMBEDDINGS = ("tsne", "umap", "draw_graph", "diffmap", "phate")
_MOST_RESAMPLES = 1000
_LEVEL = 0.9


@within_n_jobs
def structure(
    adata: AnnData, *, n_iter: int = N_SURROGATES, key: str = "hierarchy", rng: RNGLike = 0, n_jobs: int | None = None
) -> None:
    """Say whether the cells form a continuum, discrete groups, or neither.

    First the cells are compared with surrogates that are one cloud with the same depth and co-expression. If they have
    more shape than that, they are divided into parts that do not touch, and each part gets a verdict of its own. The
    whole is a `"continuum"` if most cells lie in parts that are drawn out, and `"discrete"` otherwise.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.hierarchy`, with at least 24 cells.
    n_iter
        The number of surrogates; at least 19. The smallest possible p-value is 1 / (`n_iter` + 1).
    key
        The `key_added` of the hierarchy.
    rng
        The seed.
    n_jobs
        The number of workers; all cores by default. It never changes the result.

    Returns
    -------
    Sets `uns[f"{key}_structure"]`, `uns[f"{key}_parts"]` and `obs[f"{key}_part"]`; see
    :func:`~sincell_sc.get.structure`.

    References
    ----------
    - Wolf et al. 2019: clusters that touch, in PAGA.

    Examples
    --------
    >>> import sincell_sc as scs
    >>> adata = scs.datasets.simulate("clusters", n_cells=300, n_genes=200)
    >>> scs.tl.hierarchy(adata)
    >>> scs.tl.structure(adata)
    >>> scs.get.structure(adata).verdict
    'discrete'
    """
    n_iter = check_count("n_iter", n_iter, FEWEST_SURROGATES, MAX_ITERATIONS)
    analysis = Analysis.of(adata, key, "A verdict", n_jobs)
    give_verdict(analysis, n_iter, resolve_seed(rng))
    analysis.write()


def give_verdict(analysis: Analysis, n_iter: int, seed: int) -> None:
    """Judge the cells, with a warning if their space cannot be trusted."""
    stored = analysis.stored
    if any(
        name in f"{stored.source.use_rep} {stored.recipe.representation.reduction}".lower()
        for name in _NEIGHBOR_EMBEDDINGS
    ):
        warn(
            "The hierarchy lies in an embedding of a neighbour graph, which gives shape even to noise. For a verdict "
            "that can be trusted, build it from the genes or from a PCA."
        )
    with serial_blas():
        analysis.judge(n_iter, seed)


@within_n_jobs
def branches(
    adata: AnnData,
    *,
    groupby: str | None = None,
    ends: str | Sequence[str] | None = None,
    sample_key: str | None = None,
    n_iter: int | None = None,
    min_support: float = MIN_SUPPORT,
    connect: bool = False,
    key: str = "hierarchy",
    rng: RNGLike = 0,
    n_jobs: int | None = None,
) -> None:
    """Reduce a hierarchy to a backbone of tips, forks and branches, and keep what resampling supports.

    A branch's support is the share of resamples in which it stands out of the rest. Each has 80% of the cells and 90%
    of the genes, or with `use_rep` all columns. A part without a trajectory is a point, with no support.
    :func:`~sincell_sc.tl.pseudotime` shares these fits.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.hierarchy`, with at least 24 cells.
    groupby
        A column of `obs` whose groups name the branches. A tip is named after its outermost cells.
    ends
        Groups of `groupby` that are known to be terminal. Each gets a tip of its own, whatever its support, and one
        lineage that bears its name, however many tips it has. The other tips are then no fates.
    sample_key
        A column of `obs` with the samples, to see whether one of them makes a branch; the `batch_key` by default.
    n_iter
        The number of resamples. By default 20 are drawn at a time, up to 80, until every branch is clearly above or
        below `min_support`. With 0 the cells are sketched once, and no branch has a support.
    min_support
        The support that an arm, a cycle or a stretch between two forks needs.
    connect
        Bridge every gap, for one trajectory that was sampled with holes. By default a long gap separates parts,
        until a root shows them to be the stages of a time course.
    key
        The `key_added` of the hierarchy.
    rng
        The seed.
    n_jobs
        The number of workers; all cores by default. It never changes the result.

    Returns
    -------
    Sets `obs[f"{key}_branch"]` and `uns[f"{key}_branches"]`, and the shared fits under `f"{key}_backbone"` in `uns`
    and `obsm`. Read the table with :func:`~sincell_sc.get.branches`. Runs :func:`~sincell_sc.tl.structure` if need be.
    Branches that you dropped or renamed earlier are as they were again.

    References
    ----------
    - Felsenstein 1985: support for a branch by resampling.

    Examples
    --------
    >>> import sincell_sc as scs
    >>> adata = scs.datasets.simulate("fork", n_cells=300, n_genes=200)
    >>> scs.tl.hierarchy(adata)
    >>> scs.tl.branches(adata, groupby="true_branch")
    >>> sorted(scs.get.branches(adata).index)
    ['b0', 'b1', 'b2']
    """
    options = BranchOptions(
        groupby=groupby,
        ends=as_names(ends),
        sample_key=sample_key,
        n_iter=None if n_iter is None else check_count("n_iter", n_iter, 0, _MOST_RESAMPLES),
        min_support=check_number("min_support", min_support, 0, 1),
        connect=bool(connect),
        rng=resolve_seed(rng),
    )
    analysis = Analysis.of(adata, key, "A backbone", n_jobs)
    with serial_blas():
        analysis.branch(options)
    analysis.write()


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
    n_iter = None if n_iter is None else check_count("n_iter", n_iter, 0, _MOST_RESAMPLES)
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


def drop_branches(adata: AnnData, branches: str | Sequence[str], *, key: str = "hierarchy") -> None:
    """Cut off terminal branches that you know to be no path of differentiation, such as an arm of dividing cells.

    Their cells count as cells of the fork that the branch left from, in branch labels, pseudotime and fates. The other
    branches keep their names and support. :func:`~sincell_sc.tl.branches` brings back what was dropped.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.branches`.
    branches
        Their names in :func:`~sincell_sc.get.branches`.
    key
        The `key_added` of the hierarchy.

    Returns
    -------
    Updates the branches, and marks the cells in `obs[f"{key}_dropped"]`. A pseudotime, and all that rests on it, must
    then be computed again.

    Examples
    --------
    >>> import sincell_sc as scs
    >>> adata = scs.datasets.simulate("fork", n_cells=300, n_genes=200)
    >>> scs.tl.hierarchy(adata)
    >>> scs.tl.branches(adata, groupby="true_branch")
    >>> scs.tl.drop_branches(adata, "b2")
    >>> list(scs.get.branches(adata)["kind"])
    ['line']
    """
    if not (unwanted := as_names(branches)):
        raise ValueError("`branches` is empty. Pass names from `scs.get.branches(adata)`.")
    analysis = Analysis.of(adata, key, "A backbone", 1)
    with serial_blas():
        analysis.drop(unwanted)
    analysis.write()


def rename_branches(adata: AnnData, names: Mapping[str, str], *, key: str = "hierarchy") -> None:
    """Give branches, and the lineages that end in them, names of your own.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.branches`.
    names
        The new name for each old one: that of a branch, of a lineage, or of one end of a line.
    key
        The `key_added` of the hierarchy.

    Returns
    -------
    Updates the branches and the lineages of every pseudotime. Results that bear a lineage's old name, such as fates and
    trends, must then be computed again.

    Examples
    --------
    >>> import sincell_sc as scs
    >>> adata = scs.datasets.simulate("fork", n_cells=300, n_genes=200)
    >>> scs.tl.hierarchy(adata)
    >>> scs.tl.pseudotime(adata, "b0", groupby="true_branch")
    >>> scs.tl.rename_branches(adata, {"b1": "Erythroid", "b2": "Myeloid"})
    >>> sorted(scs.get.lineages(adata).index)
    ['Erythroid', 'Myeloid']
    """
    if not isinstance(names, Mapping) or not all(isinstance(new, str) and new.strip() for new in names.values()):
        raise ValueError("`names` gives a new name for each old one, such as {'B2': 'Erythroid'}.")
    analysis = Analysis.of(adata, key, "A backbone", 1)
    with serial_blas():
        analysis.rename({str(old): new for old, new in names.items()})
    analysis.write()
