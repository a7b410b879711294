"""The support of a hierarchy."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from ... import _store
from ..._checks import RNGLike, check_choice, check_count, check_number, resolve_seed
from ..._compute.runner import MAX_ITERATIONS, count_workers, within_n_jobs
from ..._graph import Graph
from ..._matrix import take_columns
from ..._space import Expression
from .. import PathReference
from ..count_scale import RescaledNoise, rescaled
from ..inputs.noise import Dispersion, NoiseOptions, SpikeIns
from ..null_support import null_support
from ..replicates import Replacement, check_replicate_size
from ..replicates_noise import NoiseModel
from ..stored import SUPPORT_METHODS, Replayable, SupportMethod, read_depth, read_replayable, support_key, write_support
from ..support import CellSubsample, GeneSubsample, Perturbation, replays, similarities
from ..thinning import Refit, Thinning, can_thin

if TYPE_CHECKING:
    from anndata import AnnData

_DEFAULT_FRACTIONS = {"genes": 0.5, "replicates": 0.15, "cells": 0.8}


@within_n_jobs
def support(
    adata: AnnData,
    *,
    method: SupportMethod = "genes",
    n_iter: int = 100,
    fraction: float | None = None,
    order: int | Literal["own", "all"] | None = None,
    model: NoiseModel | None = None,
    no_expr: float | None = None,
    dispersion: Dispersion | None = None,
    spike_ins: SpikeIns | None = None,
    logged: bool | None = None,
    base: float | None = None,
    pseudocount: float | None = None,
    null: bool | None = None,
    exact: bool = False,
    key: str = "hierarchy",
    rng: RNGLike = 0,
    n_jobs: int | None = None,
) -> None:
    """Measure how well a hierarchy survives being rebuilt from perturbed data.

    Each iteration reruns the whole recipe. Its similarity is Spearman's correlation between the path lengths of the
    new hierarchy and of the stored one. Support measures stability, and noise can be stable too: read it beside
    its null, and ask :func:`~sincell_sc.tl.structure` whether there is a trajectory.

    Above 20,000 cells a replay of the default recipe fits as many cells as the hierarchy did, but places only the 4,000
    that are compared, so its time no longer grows with the data.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.hierarchy`.
    method
        `"genes"` draws a subset of the genes; `"replicates"` swaps cells for in-silico replicates; `"cells"` draws a
        subset of the cells, and works with `use_rep` too.
    n_iter
        The number of iterations.
    fraction
        The share to draw: by default 0.5 of the genes, 0.15 of the cells to replace, or 0.8 of the cells to keep.
    order
        Whose replicate takes a cell's place: its `"own"` (or 0; the default), that of a random cell at most this many
        edges away, or that of any cell (`"all"`).
    model
        The noise of the replicates: `"variance_deciles"` (the default), `"cv2_deciles"`, `"lognormal"` or
        `"negative_binomial"`. :func:`~sincell_sc.pp.replicates` describes the models and the next six options.
    no_expr
        The value above which `"lognormal"` takes a gene as detected.
    dispersion
        The negative binomial's CV²: `"observed"`, `"fitted"`, a number, a `var` column or one value a gene.
    spike_ins
        The genes to fit that CV² to.
    logged
        Whether the values are logarithms.
    base
        The base of the logarithm; by default what `sc.pp.log1p` recorded.
    pseudocount
        What was added before the logarithm.
    null
        Also measure the support of surrogates that keep the depth and the co-expression but have no shape. It doubles
        the time up to 3,000 cells. By default `method="auto"` hierarchies get it, and Sincell's methods do not.
    exact
        Compare all pairs of cells, for up to 10,000 cells. Otherwise, above 500 cells, a fixed sample of pairs is
        compared, which errs by about 0.01 or less.
    key
        The `key_added` of the hierarchy.
    rng
        The seed.
    n_jobs
        The number of workers; all cores by default, or fewer if their replicates would pass 1 GB together. It never
        changes the result.

    Returns
    -------
    Sets `uns[f"{key}_support_{method}"]`; read it with :func:`~sincell_sc.get.support`.

    References
    ----------
    - Juliá, Telenti and Rausell 2015: Sincell's support by gene subsampling and by in-silico replicates.

    Examples
    --------
    >>> import sincell_sc as scs
    >>> adata = scs.datasets.myoblasts()
    >>> scs.tl.hierarchy(adata, mask_var="vignette")
    >>> scs.tl.support(adata, n_iter=10)
    >>> support = scs.get.support(adata)
    >>> list(support), len(support)
    (['similarity', 'null_similarity'], 10)
    """
    check_choice("method", method, SUPPORT_METHODS)
    _store.check_writable(adata, support_key(key, method), "tl.support")
    n_iter = check_count("n_iter", n_iter, most=MAX_ITERATIONS)
    seed = resolve_seed(rng)
    fraction = check_number("fraction", _DEFAULT_FRACTIONS[method] if fraction is None else fraction, 0, 1, above=True)
    noise = NoiseOptions(model, no_expr, dispersion, spike_ins, logged, base, pseudocount)
    if method != "replicates" and (unused := noise.given + ["order"] * (order is not None)):
        raise ValueError(f'`{unused[0]}` belongs to method="replicates". Pass that too, or leave it out.')
    stored = read_replayable(adata, key)
    data = stored.data
    n_drawn = _count(fraction, data.n_cells) if method == "cells" else data.n_cells
    thinning = Thinning.of(data, stored.graph) if not exact and can_thin(stored.recipe, data, n_drawn) else None
    reference = PathReference.of(stored.graph, exact) if thinning is None else thinning.reference(stored.graph)
    settings: dict[str, Any] = {
        "fraction": fraction,
        "rng": seed,
        "exact": reference.pairs.exact,
        "n_pairs": len(reference.lengths),
        "n_compared": reference.n_cells,
    }
    perturbation: Callable[[Expression, Graph], Perturbation]
    if method == "replicates":
        data, perturbation, own = _replacement(adata, stored, fraction, order, noise, thinning is not None)
        settings |= own
    else:
        perturbation = partial(_subsample, stored, method, fraction)
    perturb = perturbation(data, stored.graph)
    replayed = data
    if thinning is not None and method == "genes":
        replayed = thinning.as_fitted(data)
        perturb = perturbation(replayed, stored.graph)
    elif thinning is not None:
        perturb = Refit(thinning, perturb if isinstance(perturb, Replacement) else None)
    elif isinstance(perturb, Replacement) and n_jobs is None:
        n_jobs = min(count_workers(None), perturb.most_workers(data.matrix))

    table = {"similarity": similarities(replays(stored.recipe, replayed, reference, perturb, n_iter, seed, 0, n_jobs))}
    if stored.recipe.method == "auto" if null is None else null:
        depth = read_depth(adata, stored)
        table["null_similarity"] = null_support(
            stored.recipe, data, depth, perturbation, n_iter=n_iter, seed=seed, n_jobs=n_jobs
        )
    write_support(adata, stored.record, method, settings, pd.DataFrame(table))


def _subsample(stored: Replayable, method: str, fraction: float, data: Expression, graph: Graph) -> Perturbation:
    representation = stored.recipe.representation
    if method == "genes":
        stored.check_from_genes("Support by genes")
        n_genes = _count(fraction, data.n_genes)
        representation.check_size(data.n_cells, n_genes, "a gene subset")
        return GeneSubsample(n_genes)
    n_cells = max(3, _count(fraction, data.n_cells))
    representation.check_size(n_cells, data.n_genes, "a cell subset")
    return CellSubsample(n_cells)


def _replacement(
    adata: AnnData, stored: Replayable, fraction: float, order: int | str | None, options: NoiseOptions, thinned: bool
) -> tuple[Expression, Callable[[Expression, Graph], Perturbation], dict[str, Any]]:
    """Return the data to perturb, the perturbation for them or a surrogate, and its settings."""
    stored.check_from_genes("Support by replicates")
    if order is None or isinstance(order, str):
        if order not in {"own", "all", None}:
            raise ValueError(f'order={order!r} is unknown. Pass "own", "all" or a number of edges.')
        n_edges = None if order == "all" else 0
    else:
        n_edges = check_count("order", order, least=0)
    data = stored.data
    genes = np.flatnonzero(np.asarray(stored.source.genes))[stored.data.genes]
    if not thinned:
        check_replicate_size(_count(fraction, data.n_cells), data.n_genes, "fraction")
    values = stored.source.matrix
    unit = stored.recipe.count_unit
    if data.n_genes < values.shape[1]:  # noise would let a repeated gene back through the filter
        values = take_columns(values, data.genes)
        data = data.with_matrix(rescaled(values, 1 / unit))
    own_noise, settings = options.fit(adata, stored.source.layer, stored.source.stored, genes, values)
    noise = RescaledNoise(own_noise, unit)
    settings["order"] = "all" if n_edges is None else n_edges
    return data, lambda own, graph: Replacement.within(noise, _count(fraction, own.n_cells), graph, n_edges), settings


def _count(fraction: float, total: int) -> int:
    return max(1, int(fraction * total + 1e-9))
