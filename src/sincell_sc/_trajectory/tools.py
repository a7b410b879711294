"""The verdict, branches and pseudotime."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from .. import _store
from .._checks import RNGLike, check_count, check_number, resolve_seed, warn
from .._compute.blas import serial_blas
from .._compute.runner import MAX_ITERATIONS, within_n_jobs
from .._hierarchy.stored import Replayable, read_depth, read_replayable
from .branches import supported_backbone
from .ensemble import Tracer, resample_backbones
from .naming import describe_branches
from .pseudotime import anchor_cells, order_cells, resampled_order, root_nodes
from .stored.backbone import Fitted, has_backbone, read_backbone, write_backbone, write_branches
from .stored.pseudotime import Root, name_roots, root_cells, write_pseudotime
from .stored.structure import Structure, write_structure
from .structure import MIN_CELLS, find_groups, measure_shape, verdict

if TYPE_CHECKING:
    from anndata import AnnData

_NEIGHBOR_EMBEDDINGS = ("tsne", "umap", "draw_graph", "diffmap", "phate")

N_ITER = 40
MIN_SUPPORT = 0.7

_MAX_ITERATIONS = 1000
_SURROGATES = 39


@within_n_jobs
def structure(
    adata: AnnData, *, n_iter: int = 99, key: str = "hierarchy", rng: RNGLike = 0, n_jobs: int | None = None
) -> None:
    """Say whether the cells form a continuum, discrete groups, or neither.

    The statistic is the likelihood that a few cell states gain over one cloud, plus a term for flatness. Its null
    comes from surrogates that keep each cell's depth and the co-expression of the genes. If it is significant and large
    enough, the verdict is `"continuum"` when half of the cells or more lie in groups that are drawn out, and
    `"discrete"` otherwise.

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
    Sets `uns[f"{key}_structure"]`; read it with :func:`~sincell_sc.get.structure`.
    """
    _store.check_writable(adata, key)
    n_iter = check_count("n_iter", n_iter, 19, MAX_ITERATIONS)
    seed = resolve_seed(rng)
    stored = read_replayable(adata, key)
    check_enough_cells(adata, "A verdict")
    recipe = stored.recipe
    data = stored.data
    use_rep = stored.source.use_rep
    if any(name in f"{use_rep} {recipe.representation.reduction}".lower() for name in _NEIGHBOR_EMBEDDINGS):
        warn(
            "The hierarchy lies in an embedding of a neighbour graph, which gives shape even to noise. For a verdict "
            "that can be trusted, build it from the genes or from a PCA."
        )

    depth = read_depth(adata, stored)
    shape = measure_shape(stored.plain_coordinates(), depth, n_iter=n_iter, seed=seed, n_jobs=n_jobs)
    tracer, states = Tracer.tuned(recipe, data, False, stored.seed)
    groups = find_groups(states, depth)
    found = verdict(shape, groups)
    n_parts = {"none": 1, "discrete": len(groups.shares)}.get(found) or tracer.count_parts(states)

    held = ["depth"] * bool(np.ptp(depth)) + [
        "covariance",
        "the components" if use_rep is None else f"the embedding {use_rep}",
    ]
    result = Structure(
        found, shape.pvalue, shape.effect, n_parts, groups.continuous_share, shape.statistic, shape.null, held
    )
    write_structure(adata, stored.record, result, {"n_iter": n_iter, "rng": seed})


@within_n_jobs
def branches(
    adata: AnnData,
    *,
    groupby: str | None = None,
    n_iter: int = N_ITER,
    min_support: float = MIN_SUPPORT,
    connect: bool = False,
    key: str = "hierarchy",
    rng: RNGLike = 0,
    n_jobs: int | None = None,
) -> None:
    """Reduce a hierarchy to a backbone of tips, forks and branches, and keep what resampling supports.

    A branch's support is the share of resamples, each with 70% of the cells and 80% of the genes, whose own backbone
    has it too. It is 0 if the cells cannot be told from one cloud. With `use_rep` only the cells are resampled.
    :func:`~sincell_sc.tl.pseudotime` shares these fits.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.hierarchy`, with at least 24 cells.
    groupby
        A column of `obs` whose groups name the branches.
    n_iter
        The number of resamples. With 0 no branch is rejected, and none has a support.
    min_support
        The support that an arm, a cycle or a stretch between two forks needs.
    connect
        Bridge every gap, for one trajectory that was sampled with holes. By default a gap separates parts.
    key
        The `key_added` of the hierarchy.
    rng
        The seed.
    n_jobs
        The number of workers; all cores by default. It never changes the result.

    Returns
    -------
    Sets `obs[f"{key}_branch"]` and `uns[f"{key}_branches"]`, and the shared fits under `f"{key}_backbone"` in `uns`
    and `obsm`. Read the table with :func:`~sincell_sc.get.branches`.
    """
    _store.check_writable(adata, key)
    min_support = check_number("min_support", min_support, 0, 1)
    labels = None if groupby is None else _store.read_labels(adata, groupby, "groupby")
    stored = read_replayable(adata, key)
    check_enough_cells(adata, "A backbone")

    fitted = fit_backbone(
        adata, stored, n_iter=n_iter, min_support=min_support, connect=connect, rng=rng, n_jobs=n_jobs
    )
    table, codes = describe_branches(fitted.backbone, labels)
    warn_if_shapeless(fitted)
    write_branches(adata, write_backbone(adata, stored.record, fitted), key, groupby, table, codes)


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

    It uses the backbone and resamples of :func:`~sincell_sc.tl.branches`, and fits them if they are not there. The
    order is the mean over the resamples, and the scale that of the backbone.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.hierarchy`, with at least 24 cells.
    root
        Where time starts: a cell's name, a marker gene that is highest there, or a group such as `{"hours": "0"}`.
        A list gives one root for each separate part. A root near a tip of the backbone moves to that tip.
    groupby
        A column of `obs`; `root` then names its groups.
    level
        The probability that a cell's true rank lies in its interval.
    n_iter
        The number of resamples: by default the stored ones, or 40. With 0 there is no interval.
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
    """
    _store.check_writable(adata, key)
    level = check_number("level", level, 0, 0.999, above=True)
    seed = resolve_seed(rng)
    roots = name_roots(adata, root, groupby)
    stored = read_replayable(adata, key)
    check_enough_cells(adata, "A pseudotime")

    known = read_backbone(adata, key, resamples=True) if has_backbone(adata, key) else None
    if known is not None and (n_iter == 0 or (n_iter in {None, len(known.resamples)} and known.resamples)):
        fitted = known
    else:
        shape: dict[str, Any] = {"min_support": MIN_SUPPORT, "connect": False} if known is None else known.settings
        n_resamples = N_ITER if n_iter is None else n_iter
        fitted = fit_backbone(
            adata,
            stored,
            n_iter=n_resamples,
            min_support=shape["min_support"],
            connect=shape["connect"],
            rng=seed,
            n_jobs=n_jobs,
        )

    placed = fitted.backbone.placed
    cells = [root_cells(adata, each, placed, stored.source.layer) for each in roots]
    nodes = root_nodes(placed, cells)
    order = order_cells(placed, nodes)
    time = order.time.copy()
    bounds = None
    if n_iter != 0 and not np.isnan(time).all():
        anchors = anchor_cells(placed, nodes)
        generator = np.random.default_rng(seed)
        time, *bounds = resampled_order(time, anchors, fitted.resamples, level, generator)
    time[[own[0] for each, own in zip(roots, cells, strict=True) if "cell" in each]] = 0
    order = order.moved_to(time)

    warn_if_shapeless(fitted)
    if n_unreached := int(np.isnan(order.time).sum()):
        warn(
            f"{n_unreached} of {adata.n_obs} cells lie in a separate part that no root reaches, and get NaN. Pass a "
            "list with one root for each part, or run `scs.tl.branches(adata, connect=True)` if it is one trajectory."
        )
    settings = {"root": roots, "root_nodes": nodes, "level": None if bounds is None else level, "rng": seed}
    write_pseudotime(adata, write_backbone(adata, stored.record, fitted), key, order, bounds, settings)


def check_enough_cells(adata: AnnData, what: str) -> None:
    """Refuse data in which states cannot be told from noise."""
    if adata.n_obs < MIN_CELLS:
        raise ValueError(f"{what} needs at least {MIN_CELLS} cells; `adata` has {adata.n_obs}. Use more cells.")


def held_fixed(stored: Replayable) -> list[str]:
    """Name what no resample draws afresh."""
    if stored.source.use_rep is not None:
        return [f"the embedding {stored.source.use_rep}", "the number of states"]
    weighted = stored.recipe.denoising is not None and stored.recipe.denoising.weighs_genes
    return ["the choice of genes", *["the gene weights"] * weighted, "the number of components", "the number of states"]


def fit_backbone(
    adata: AnnData,
    stored: Replayable,
    *,
    n_iter: int,
    min_support: float,
    connect: bool,
    rng: RNGLike,
    n_jobs: int | None,
) -> Fitted:
    """Return the backbone for these settings, with as much as possible taken from the stored one."""
    key = stored.record.key
    seed = resolve_seed(rng)
    draws = {"n_iter": check_count("n_iter", n_iter, 0, _MAX_ITERATIONS), "rng": seed, "connect": bool(connect)}
    resampled = "cells" if stored.data.embedding else "cells and genes"
    settings = draws | {"min_support": min_support, "resampling": resampled, "held_fixed": held_fixed(stored)}
    known = read_backbone(adata, key, resamples=True) if has_backbone(adata, key) else None
    if known is not None and settings.items() <= known.settings.items():
        return known

    tracer, states = Tracer.tuned(stored.recipe, stored.data, bool(connect), stored.seed)
    if known is not None and draws.items() <= known.settings.items():
        resamples = known.resamples
    else:
        resamples = resample_backbones(tracer, stored.data, n_iter=n_iter, seed=seed, n_jobs=n_jobs)
    shaped = True
    if resamples:  # the skewed tails of one cloud recur in every resample, so recurring is not enough
        plain = stored.plain_coordinates()
        depth = read_depth(adata, stored)
        shaped = measure_shape(plain, depth, n_iter=_SURROGATES, seed=seed, n_jobs=n_jobs).present
    with serial_blas():
        backbone = supported_backbone(tracer, tracer.points(states), resamples, min_support, seed, shaped=shaped)
    return Fitted(backbone, resamples, settings | {"shaped": shaped})


def warn_if_shapeless(fitted: Fitted) -> None:
    """Say that a backbone was drawn through noise."""
    if not fitted.settings["shaped"]:
        warn(
            "The cells cannot be told from one cloud, so this backbone follows noise and has no support. "
            "`scs.tl.structure` gives the figures."
        )
