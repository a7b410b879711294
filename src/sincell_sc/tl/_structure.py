from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from .. import _store
from .._checks import RNGLike, check_count, resolve_seed, warn
from .._compute.runner import MAX_ITERATIONS, within_n_jobs
from .._hierarchy.ensemble import Tracer
from .._hierarchy.stored import read_depth, read_replayable
from .._hierarchy.structure import find_groups, measure_shape, verdict
from .._store.structure import Structure, write_structure
from ._backbone import check_enough_cells

if TYPE_CHECKING:
    from anndata import AnnData

_NEIGHBOR_EMBEDDINGS = ("tsne", "umap", "draw_graph", "diffmap", "phate")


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
    n_iter, seed = check_count("n_iter", n_iter, 19, MAX_ITERATIONS), resolve_seed(rng)
    stored = read_replayable(adata, key)
    check_enough_cells(adata, "A verdict")
    recipe, data, use_rep = stored.recipe, stored.data, stored.source.use_rep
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
