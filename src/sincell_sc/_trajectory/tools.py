"""The verdict, branches and pseudotime."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from .. import _store
from .._checks import RNGLike, check_count, check_number, resolve_seed, warn
from .._compute.blas import serial_blas
from .._compute.runner import MAX_ITERATIONS, within_n_jobs
from .._states.shape import FEWEST_SURROGATES
from .._store.keys import Keys
from .inputs import MIN_SUPPORT, N_SURROGATES, Analysis, BranchOptions
from .lineages import find_lineages
from .pseudotime import path_times, phase_times, root_node, start_cells
from .stored.pseudotime import Root, name_lineages, name_roots, root_cells, write_pseudotime

if TYPE_CHECKING:
    from anndata import AnnData

_NEIGHBOR_EMBEDDINGS = ("tsne", "umap", "draw_graph", "diffmap", "phate")
_MOST_RESAMPLES = 1000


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
        analysis.judge(n_iter, resolve_seed(rng))
    analysis.write()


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
        A column of `obs` whose groups name the branches.
    ends
        Groups of `groupby` that are known to be terminal. Each gets a tip of its own, whatever its support.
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
        ends=[ends] if isinstance(ends, str) else list(map(str, () if ends is None else ends)),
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
    level: float = 0.9,
    n_iter: int | None = None,
    key: str = "hierarchy",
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
        Where time starts: a cell's name, a marker gene that is highest there, or a group such as `{"hours": "0"}`.
        A list gives one root for each separate part. A root near a tip of the backbone moves to that tip, and one
        that lies in two places starts both.
    groupby
        A column of `obs`; `root` then names its groups.
    level
        The probability that a cell's true rank lies in its interval.
    n_iter
        The number of resamples: by default those of the branches. With 0 there is no interval. Stored branches stay
        as they are.
    key
        The `key_added` of the hierarchy.
    rng
        The seed.
    n_jobs
        The number of workers; all cores by default. It never changes the result.

    Returns
    -------
    Sets `obs[f"{key}_pseudotime"]`, in standard deviations of the noise and NaN where no root reaches, with its
    interval in `..._low` and `..._high`; `obsm[f"{key}_lineage_pseudotime"]` and `obsm[f"{key}_lineage_weights"]`,
    with one column for each path from a root to an end; and `uns[f"{key}_pseudotime"]`.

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
    _store.check_writable(adata, Keys(key).pseudotime, "tl.pseudotime", obs=[Keys(key).pseudotime])
    roots = name_roots(adata, root, groupby)
    named_by = groupby or next((each["column"] for each in roots if "column" in each), None)

    def locate() -> list[np.ndarray]:
        layer = analysis.stored.source.layer
        return [cells for each in roots for cells in root_cells(adata, each, analysis.placed, layer)]

    with serial_blas():
        if analysis.fitted is None:
            analysis.branch(BranchOptions(groupby=named_by, n_iter=n_iter, rng=seed))
        if analysis.join_stages(places := locate()):
            places = locate()
        placed = analysis.placed
        sketches = analysis.sketches(n_iter, seed)
        nodes = [root_node(placed, cells) for cells in places]
        if analysis.is_cell_cycle:
            times = phase_times(sketches, places[0])
            weights, end_nodes = np.ones((adata.n_obs, 1)), nodes[:1]
        else:
            times = path_times(sketches, [start_cells(placed, *each) for each in zip(nodes, places, strict=True)])
            lineages = find_lineages(placed, nodes, analysis.backbone.end_tips)
            times = times.folded(lineages.aside, lineages.depth)
            weights, end_nodes = lineages.weights, lineages.end_nodes
    times.mean[[adata.obs_names.get_loc(each["cell"]) for each in roots if "cell" in each]] = 0

    if not analysis.is_trajectory(places):
        warn(
            "The root lies among cells that cannot be told from one cloud, so their order follows noise. "
            "`scs.get.structure` gives the figures."
        )
    if n_unreached := int(np.isnan(times.mean).sum()):
        warn(
            f"{n_unreached} of {adata.n_obs} cells lie in a separate part that no root reaches, and get NaN. Pass a "
            "list with one root for each part, or run `scs.tl.branches(adata, connect=True)` if it is one trajectory."
        )
    has_interval = n_iter != 0 and len(sketches) > 1
    settings = {
        "key": key,
        "root": roots,
        "named_by": named_by,
        "cell_cycle": analysis.is_cell_cycle,
        "root_nodes": nodes,
        "end_nodes": end_nodes,
        "level": level if has_interval else None,
        "rng": seed,
    }
    settings["names"] = name_lineages(adata, settings, analysis.backbone, analysis.names, analysis.naming["groupby"])
    write_pseudotime(adata, analysis.write(), key, times, weights, settings)
