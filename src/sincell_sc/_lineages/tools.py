"""Fitting lineages, and placing new cells on them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, get_args

import numpy as np

from .. import _store
from .._checks import RNGLike, check_choice, check_count, check_number, listing, resolve_seed, warn
from .._compute.blas import serial_blas
from .._compute.runner import MAX_ITERATIONS, within_n_jobs
from .._store import Record
from .._store.keys import Keys
from .._store.projection import project_cells, read_loadings
from . import CurveRecipe, Lineages, Tree, TreeRecipe, cluster_tree, fit_lineages
from .fit import Convergence
from .inputs import check_size, cluster_numbers, read_clusters, read_coordinates
from .interval import pseudotime_interval
from .recipe import Center, Distance, Extension, ShrinkKernel
from .stored.lineages import entry_names, read_lineages, read_reference_curves, write_lineages, write_placed
from .support import Part, support

if TYPE_CHECKING:
    from anndata import AnnData

_MAX_POINTS = 10_000
_MAX_DF = 50
_MAX_STRETCH = 1e4
_MAX_ROUNDS = 1_000


@within_n_jobs
def lineages(
    adata: AnnData,
    groupby: str,
    *,
    start: str | int | Sequence[str | int] | None = None,
    end: str | int | Sequence[str | int] | None = None,
    distance: Distance = "scaled",
    center: Center = "mean",
    omega: float | bool = False,
    omega_scale: float = 1.5,
    shrink: float = 1.0,
    shrink_kernel: ShrinkKernel = "cosine",
    allow_breaks: bool = True,
    extend: Extension = "auto",
    stretch: float = 2.0,
    reweight: bool = True,
    reassign: bool = True,
    df: float = 5.0,
    n_points: int = 150,
    max_iter: int = 15,
    tol: float = 1e-3,
    branch_threshold: float | None = None,
    n_iter: int = 100,
    use_rep: str | None = None,
    n_pcs: int | None = None,
    key_added: str = "lineages",
    rng: RNGLike = 0,
    n_jobs: int | None = None,
) -> None:
    """Find lineages through clusters, order the cells along them, and say how far to believe each (Slingshot).

    The clusters are joined by a minimum spanning tree. Each path from the root to a leaf is a lineage, and gets a
    principal curve; curves run together where they share cells (Street et al. 2018). A lineage's support is the share
    of iterations in which it comes back after resampled cells are clustered anew, and those cells differ from one
    featureless cloud.

    Parameters
    ----------
    adata
        Annotated data with clusters and a PCA or another embedding.
    groupby
        A column of `obs` with cluster labels, or an entry of `obsm` with soft memberships (one column a cluster).
        Cells with a missing label or -1 take no part in the fit, and are placed on its curves.
    start
        The root cluster; in a forest, one for each tree. Without it the root is guessed, and has no direction.
    end
        Clusters that must be leaves. Other leaves are lineages too.
    distance
        Between clusters. `"scaled"`: between centres, scaled by the summed covariances, or by their diagonals if some
        cluster has no more cells than there are dimensions. `"diagonal"`: always by the diagonals. `"euclidean"`:
        unscaled. `"mnn"`: between mutual nearest neighbours.
    center
        A cluster's centre in that distance: `"mean"` or `"median"`.
    omega
        The longest edge allowed, which gives a forest. `True` is `omega_scale` times the median edge.
    omega_scale
        See `omega`.
    shrink
        How far curves are pulled together where they share cells, from 0 to 1.
    shrink_kernel
        How that pull fades: `"cosine"`, `"gaussian"`, `"epanechnikov"`, `"triangular"` or `"rectangular"`.
    allow_breaks
        Stop pulling curves together for good once they share no stretch of pseudotime.
    extend
        The first curve goes on straight past the end clusters' centres (`"y"`), stops there (`"n"`), or follows their
        first principal axes (`"pc1"`). `"auto"` is `"y"`; but if pseudotime then fails to rise along a path, or a curve
        runs back into the opposite lineage, it tries `"n"` with `stretch=0` and keeps the better fit.
    stretch
        How many segments' length a curve can grow at each end in one projection.
    reweight
        Weigh a cell that lineages share by its nearness to each curve.
    reassign
        Let cells join a curve that is near and leave one that is far.
    df
        The degrees of freedom of the smoothing spline. A long lineage with many bends needs more.
    n_points
        The number of points of a curve.
    max_iter
        The most rounds of smoothing and projecting.
    tol
        Stop when the summed squared distance to the curves changes by less than this share.
    branch_threshold
        The least weight that puts a lineage in a cell's branch label; by default 1 / the number of lineages.
    n_iter
        The number of resampling iterations. 0 skips support and intervals.
    use_rep
        The entry of `obsm` to fit in, or `"X"`. By default the result of :func:`~sincell_sc.pp.integrate`, else the
        PCA.
    n_pcs
        The number of leading columns to use: by default all of `use_rep`, or 10 of the PCA.
    key_added
        The name of the result, and the prefix of its entries.
    rng
        The seed of the resampling. The fit itself is not random.
    n_jobs
        The number of workers; all cores by default. It never changes the result.

    Returns
    -------
    Sets, with the default `key_added`:

    - `obsm["lineages_pseudotime"]` and `obsm["lineages_weights"]`, one column a lineage. Pseudotime is in the units of
      the coordinates, and NaN where the weight is 0; `obsm["lineages_pseudotime_unmasked"]` has it everywhere.
    - `obs["lineages_pseudotime"]`, the weighted mean over a cell's lineages, which is never NaN.
    - `obs["lineages_branch"]`, the lineages that a cell is on, such as `"1,2"`.
    - `"lineages_pseudotime_low"` and `"lineages_pseudotime_high"` in both `obsm` and `obs`: a 95% interval.
    - `uns["lineages"]`; read it with :func:`~sincell_sc.get.lineages`, :func:`~sincell_sc.get.lineage_edges` and
      :func:`~sincell_sc.get.lineage_curves`.

    References
    ----------
    - Street et al. 2018, BMC Genomics 19:477 (Slingshot).

    Examples
    --------
    >>> import sincell_sc as scs
    >>> import scanpy as sc
    >>> from sklearn.cluster import KMeans
    >>> adata = scs.datasets.simulate("fork", n_cells=300, n_genes=300)
    >>> sc.pp.normalize_total(adata)
    >>> sc.pp.log1p(adata)
    >>> sc.pp.pca(adata, n_comps=5)
    >>> adata.obs["cluster"] = KMeans(7, random_state=0).fit_predict(adata.obsm["X_pca"]).astype(str)
    >>> root = adata.obs.loc[adata.uns["root_cell"], "cluster"]
    >>> scs.tl.lineages(adata, "cluster", start=root, n_iter=10)
    >>> adata.obsm["lineages_pseudotime"].shape
    (300, 2)
    """
    _store.check_writable(adata, key_added)
    check_choice("distance", distance, get_args(Distance))
    check_choice("center", center, get_args(Center))
    check_choice("extend", extend, get_args(Extension))
    check_choice("shrink_kernel", shrink_kernel, get_args(ShrinkKernel))
    omega = bool(omega) if isinstance(omega, bool | np.bool_ | None) else check_number("omega", omega, above=True)
    tree_recipe = TreeRecipe(distance, center, omega, check_number("omega_scale", omega_scale, above=True))
    curve_recipe = CurveRecipe(
        shrink=check_number("shrink", float(shrink) if isinstance(shrink, bool) else shrink, 0, 1),
        shrink_kernel=shrink_kernel,
        allow_breaks=bool(allow_breaks),
        extend=extend,
        stretch=check_number("stretch", stretch, 0, _MAX_STRETCH),
        reweight=bool(reweight),
        reassign=bool(reassign),
        df=check_number("df", df, 2, _MAX_DF),
        n_points=check_count("n_points", n_points, 4, _MAX_POINTS),
        max_iter=check_count("max_iter", max_iter, 0, _MAX_ROUNDS),
        tol=check_number("tol", tol),
    )
    if branch_threshold is not None:
        branch_threshold = check_number("branch_threshold", branch_threshold, 0, 1)
    n_iter = check_count("n_iter", n_iter, 0, MAX_ITERATIONS)
    seed = resolve_seed(rng)
    points, use_rep = read_coordinates(adata, use_rep, n_pcs)
    clusters, names = read_clusters(adata, groupby)
    inputs = {"groupby": groupby, "use_rep": use_rep}
    _store.check_writable(
        adata, key_added, "tl.lineages", settings=inputs, **entry_names(key_added, interval=n_iter > 0)
    )
    parents = tuple(filter(None, [_store.result_behind(adata, groupby), _store.result_behind(adata, use_rep, "obsm")]))
    starts = cluster_numbers(start, names, "start", groupby)
    ends = cluster_numbers(end, names, "end", groupby)
    if len(ends) == len(names) > 2 and not omega:
        raise ValueError("`end` names every cluster, which leaves none to join them. Leave out the root at least.")
    if not np.ptp(points[clusters.codes >= 0], axis=0).any():
        raise ValueError(f"The labelled cells all lie at one point of {use_rep!r}. Pass other cells or coordinates.")

    with serial_blas():
        tree = cluster_tree(points, clusters, tree_recipe, starts, ends)
        check_size(adata.n_obs, len(tree.paths))
        _warn_of_roots(tree, starts, names)
        reference_curves, time, weights, convergence = fit_lineages(points, clusters, tree.paths, curve_recipe, n_jobs)
        fit = Lineages(tree_recipe, curve_recipe, clusters, ends, tree, reference_curves, time, weights)
        _warn_of_order(convergence, names)
        found = interval = None
        if n_iter:
            parts = Part.split(points, fit)
            found = support(parts, fit, n_iter=n_iter, seed=seed, n_jobs=n_jobs)
            interval = pseudotime_interval(points, parts, fit, n_iter=n_iter, seed=seed, n_jobs=n_jobs)
    settings = {
        **inputs,
        "clusters": names,
        "start": starts,
        "branch_threshold": branch_threshold,
        "n_iter": n_iter,
        "rng": seed,
        "convergence": {name: value for name, value in asdict(convergence).items() if name != "backward"},
    }
    write_lineages(adata, key_added, points, fit, settings, found, interval, parents)


def _warn_of_roots(tree: Tree, starts: list[int], names: list[str]) -> None:
    if guessed := [names[root] for root in tree.roots if root not in starts and [root] not in tree.paths]:
        warn(
            f"The root {listing(guessed)} is a guess from the shape of the tree, so pseudotime may run backwards. "
            "Pass the earliest cluster of each tree as `start`."
        )
    if unused := [names[start] for start in starts if start not in tree.roots]:
        warn(
            f"start={listing(unused)} lies in a tree that has its root already. Pass `omega` to split the tree, or "
            "leave it out."
        )


def _warn_of_order(convergence: Convergence, names: list[str]) -> None:
    if steps := convergence.backward:
        lineage, first, second = steps[0]
        warn(
            f"Pseudotime does not rise from cluster {names[first]!r} to {names[second]!r} on lineage {lineage + 1}"
            + (f", one of {len(steps)} such steps" if len(steps) > 1 else "")
            + '. If outliers have bent the curve, `extend="n", stretch=0` helps. If not, these clusters lie side by '
            "side: look at the support, and try coarser clusters."
        )
    elif convergence.unextended:
        warn(
            "A curve strayed from its path, as happens with outliers or a root in the middle of the tree. The curves "
            'were fitted again with `extend="n", stretch=0`, which mended it. Pass those to skip the first try.'
        )


@within_n_jobs
def place_on_lineages(
    adata: AnnData,
    reference: AnnData,
    *,
    use_rep: str | None = None,
    key: str = "lineages",
    key_added: str | None = None,
    n_jobs: int | None = None,
) -> None:
    """Place new cells on fitted curves, on the pseudotime scale of the fit.

    If the fit is on scanpy's PCA, the new cells are projected on it from their genes, of which some may be missing.
    They are centred as the reference was, so a sample of late cells stays late.

    Parameters
    ----------
    adata
        The new cells, as counts or on a log scale. If the fit is on another embedding than scanpy's PCA, they must have
        been embedded together with `reference`.
    reference
        Annotated data after :func:`~sincell_sc.tl.lineages`.
    use_rep
        An entry of `adata.obsm` that is in the coordinates of the fit already, to use instead of the genes. For a fit
        on another embedding than the PCA, the default is the entry of that name.
    key
        The `key_added` of the lineages in `reference`.
    key_added
        The name of the result in `adata`; by default `key`.
    n_jobs
        The number of workers; all cores by default.

    Returns
    -------
    Sets the pseudotime, weights and branch labels in `adata` as :func:`~sincell_sc.tl.lineages` does, without
    intervals. The curves are copied too, so that :func:`~sincell_sc.pl.lineages` draws them over the new cells.
    Projected coordinates go to `obsm[f"X_{key_added}"]`.

    References
    ----------
    - Street et al. 2018, BMC Genomics 19:477 (Slingshot).

    Examples
    --------
    >>> import sincell_sc as scs
    >>> import scanpy as sc
    >>> from sklearn.cluster import KMeans
    >>> adata = scs.datasets.simulate("fork", n_cells=300, n_genes=300)
    >>> sc.pp.normalize_total(adata)
    >>> sc.pp.log1p(adata)
    >>> sc.pp.pca(adata, n_comps=5)
    >>> adata.obs["cluster"] = KMeans(7, random_state=0).fit_predict(adata.obsm["X_pca"]).astype(str)
    >>> root = adata.obs.loc[adata.uns["root_cell"], "cluster"]
    >>> reference = adata[:250].copy()
    >>> new = adata[250:].copy()
    >>> scs.tl.lineages(reference, "cluster", start=root, n_iter=0)
    >>> scs.tl.place_on_lineages(new, reference)
    >>> new.obsm["lineages_weights"].shape
    (50, 2)
    """
    key_added = key if key_added is None else key_added
    _store.check_writable(adata, key_added)
    if adata is reference and key_added == key:
        raise ValueError("Placing the cells of `reference` itself would replace its fit. Pass another `key_added`.")
    record = read_lineages(reference, key)
    fitted_in = record.settings["use_rep"]
    _store.check_writable(
        adata, key_added, "tl.place_on_lineages", replaces=record, **entry_names(key_added, interval=False)
    )
    loadings = read_loadings(reference, fitted_in) if use_rep is None and adata.n_vars else None
    if loadings is None:
        points, use_rep = _given_coordinates(adata, reference, use_rep or fitted_in, record)
    else:
        points = project_cells(adata, reference, fitted_in, record.settings["n_pcs"], loadings)
        use_rep = Keys(key_added).embedding

    reference_curves = read_reference_curves(record)
    time, distance = reference_curves.project(points, n_jobs)
    write_placed(
        adata,
        key_added,
        record,
        use_rep,
        points,
        time,
        reference_curves.weigh(distance),
        projected=loadings is not None,
    )


def _given_coordinates(adata: AnnData, reference: AnnData, use_rep: str, record: Record) -> tuple[np.ndarray, str]:
    n_dims = record.settings["n_pcs"]
    try:
        points, use_rep = read_coordinates(adata, use_rep, n_dims)
    except ValueError as error:
        raise ValueError(
            f"The new cells need the {n_dims} coordinates of the fit, or genes and a fit on scanpy's PCA: {error}"
        ) from None
    if use_rep == "X" == record.settings["use_rep"] and any(adata.var_names[:n_dims] != reference.var_names[:n_dims]):
        raise ValueError("The new cells have other genes than `reference`. Pass `adata[:, reference.var_names]`.")
    return points, use_rep
