from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .. import _store
from .._checks import RNGLike, check_choice, check_count, check_number, resolve_seed
from .._hierarchy import PathReference
from .._hierarchy import support as _method
from .._hierarchy.replicates import Replacement, check_replicate_size
from .._matrix import take_columns
from .._resample import MAX_ITERATIONS, count_workers
from .._space import Expression
from .._store.hierarchy import Replayable, read_replayable
from .._store.noise import Dispersion, NoiseOptions, SpikeIns
from .._store.support import SUPPORT_METHODS, write_support

if TYPE_CHECKING:
    from anndata import AnnData

_DEFAULT_FRACTIONS = {"genes": 0.5, "replicates": 0.15, "cells": 0.8}


def support(
    adata: AnnData,
    *,
    method: str = "genes",
    n_iter: int = 100,
    fraction: float | None = None,
    order: int | str | None = None,
    model: str | None = None,
    no_expr: float | None = None,
    dispersion: Dispersion | None = None,
    spike_ins: SpikeIns | None = None,
    logged: bool | None = None,
    base: float | None = None,
    pseudocount: float | None = None,
    exact: bool | None = None,
    key: str = "hierarchy",
    rng: RNGLike = 0,
    n_jobs: int | None = None,
) -> None:
    """Measure how well a hierarchy survives being rebuilt from perturbed data.

    Each iteration reruns the whole recipe. Its similarity is Spearman's correlation between the path lengths of the
    new hierarchy and of the stored one. Support measures stability, and noise can be stable too.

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
    exact
        Compare all pairs of cells (up to 10,000 cells), or a fixed sample that errs by about 0.01 or less. By default
        all pairs up to 500 cells.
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
    """
    _store.check_writable(adata, key)
    check_choice("method", method, SUPPORT_METHODS)
    n_iter, seed = check_count("n_iter", n_iter, most=MAX_ITERATIONS), resolve_seed(rng)
    fraction = check_number("fraction", _DEFAULT_FRACTIONS[method] if fraction is None else fraction, 0, 1, above=True)
    noise = NoiseOptions(model, no_expr, dispersion, spike_ins, logged, base, pseudocount)
    if method != "replicates" and (unused := noise.given + ["order"] * (order is not None)):
        raise ValueError(f'`{unused[0]}` belongs to method="replicates". Pass that too, or leave it out.')
    stored = read_replayable(adata, key)
    reference = PathReference.of(stored.graph, exact)
    perturb: _method.Perturbation
    if method == "replicates":
        data, perturb, settings = _replacement(adata, stored, fraction, order, noise)
        n_jobs = min(count_workers(None), perturb.most_workers(data.matrix)) if n_jobs is None else n_jobs
    else:
        data, perturb, settings = stored.data, _subsample(stored, method, fraction), {}

    similarity = _method.support(stored.recipe, data, reference, perturb, n_iter=n_iter, seed=seed, n_jobs=n_jobs)
    settings |= {"fraction": fraction, "rng": seed, "exact": reference.pairs.exact, "n_pairs": len(reference.ranks)}
    write_support(adata, stored.record, method, settings, pd.DataFrame({"similarity": similarity}))


def _subsample(stored: Replayable, method: str, fraction: float) -> _method.Perturbation:
    data, representation = stored.data, stored.recipe.representation
    if method == "genes":
        stored.check_from_genes("Support by genes")
        n_genes = max(1, int(fraction * data.n_genes + 1e-9))
        representation.check_size(data.n_cells, n_genes, "a gene subset")
        return _method.GeneSubsample(n_genes)
    n_cells = max(3, int(fraction * data.n_cells + 1e-9))
    representation.check_size(n_cells, data.n_genes, "a cell subset")
    return _method.CellSubsample(n_cells)


def _replacement(
    adata: AnnData, stored: Replayable, fraction: float, order: int | str | None, options: NoiseOptions
) -> tuple[Expression, Replacement, dict[str, Any]]:
    """Return the data to perturb, the perturbation and its settings."""
    stored.check_from_genes("Support by replicates")
    if order is None or isinstance(order, str):
        if order not in {"own", "all", None}:
            raise ValueError(f'order={order!r} is unknown. Pass "own", "all" or a number of edges.')
        n_edges = None if order == "all" else 0
    else:
        n_edges = check_count("order", order, least=0)
    data, genes = stored.data, np.flatnonzero(np.asarray(stored.source.genes))[stored.data.genes]
    size = max(1, int(fraction * data.n_cells + 1e-9))
    check_replicate_size(size, data.n_genes, "fraction")
    if data.n_genes < data.matrix.shape[1]:  # noise would let a repeated gene back through the filter
        data = data.with_matrix(take_columns(data.matrix, data.genes))
    noise, settings = options.fit(adata, stored.source.layer, genes, data.matrix)
    settings["order"] = "all" if n_edges is None else n_edges
    return data, Replacement.within(noise, size, stored.graph, n_edges), settings
