from __future__ import annotations

from typing import TYPE_CHECKING

import pandas as pd

from .. import _store
from .._checks import RNGLike, check_choice, check_count, check_number, resolve_seed
from .._hierarchy import PathReference
from .._hierarchy import support as _method
from .._resample import MAX_ITERATIONS
from .._store.hierarchy import Replayable, read_replayable
from .._store.support import SUPPORT_METHODS, write_support

if TYPE_CHECKING:
    from anndata import AnnData

_DEFAULT_FRACTIONS = {"genes": 0.5, "cells": 0.8}


def support(
    adata: AnnData,
    *,
    method: str = "genes",
    n_iter: int = 100,
    fraction: float | None = None,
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
        `"genes"` draws a subset of the genes; `"cells"` a subset of the cells, and works with `use_rep` too.
    n_iter
        The number of iterations.
    fraction
        The share to draw: by default 0.5 of the genes or 0.8 of the cells.
    exact
        Compare all pairs of cells (up to 10,000 cells), or a fixed sample that errs by about 0.01 or less. By default
        all pairs up to 500 cells.
    key
        The `key_added` of the hierarchy.
    rng
        The seed.
    n_jobs
        The number of workers; all cores by default. It never changes the result.

    Returns
    -------
    Sets `uns[f"{key}_support_{method}"]`; read it with :func:`~sincell_sc.get.support`.
    """
    _store.check_writable(adata, key)
    check_choice("method", method, SUPPORT_METHODS)
    n_iter, seed = check_count("n_iter", n_iter, most=MAX_ITERATIONS), resolve_seed(rng)
    fraction = check_number("fraction", _DEFAULT_FRACTIONS[method] if fraction is None else fraction, 0, 1, above=True)
    stored = read_replayable(adata, key)
    reference = PathReference.of(stored.graph, exact)
    perturb = _subsample(stored, method, fraction)

    similarity = _method.support(
        stored.recipe, stored.data, reference, perturb, n_iter=n_iter, seed=seed, n_jobs=n_jobs
    )
    settings = {"fraction": fraction, "rng": seed, "exact": reference.pairs.exact, "n_pairs": len(reference.ranks)}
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
