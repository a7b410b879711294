from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from .. import _store
from .._checks import RNGLike, check_number, resolve_seed, warn
from .._compute.runner import within_n_jobs
from .._hierarchy.pseudotime import anchor_cells, order_cells, resampled_order, root_nodes
from .._hierarchy.stored import read_replayable
from .._store.backbone import has_backbone, read_backbone, write_backbone
from .._store.pseudotime import Root, name_roots, root_cells, write_pseudotime
from ._backbone import MIN_SUPPORT, N_ITER, check_enough_cells, fit_backbone, warn_if_shapeless

if TYPE_CHECKING:
    from anndata import AnnData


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
    level, seed = check_number("level", level, 0, 0.999, above=True), resolve_seed(rng)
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
    time, bounds = order.time.copy(), None
    if n_iter != 0 and not np.isnan(time).all():
        anchors, generator = anchor_cells(placed, nodes), np.random.default_rng(seed)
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
