"""Choosing the number of knots."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from ... import _store
from ..._checks import RNGLike, check_count, resolve_seed
from ..._compute.runner import iteration_rng, within_n_jobs
from ..._store.keys import Keys
from .. import fit_trends
from ..fit import NOT_CONVERGED
from ..inputs.counts import MAX_KNOTS, check_size
from ..stored.trends import StoredTrends

if TYPE_CHECKING:
    from anndata import AnnData


@within_n_jobs
def trend_knots(
    adata: AnnData,
    *,
    n_knots: Iterable[int] = range(3, 11),
    n_genes: int = 500,
    key: str = "trends",
    rng: RNGLike = 0,
    n_jobs: int | None = None,
) -> None:
    """Compare numbers of knots by the AIC of a random sample of genes.

    Everything else is as in the stored trends, the cells' lineages included, so that only the knots differ.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.trends`.
    n_knots
        The numbers of knots to try.
    n_genes
        The number of genes to draw.
    key
        The `key_added` of the trends.
    rng
        The seed.
    n_jobs
        The number of workers; all cores by default. It never changes the result.

    Returns
    -------
    Sets `uns[f"{key}_knots"]`; see :func:`~sincell_sc.get.trend_knots` and :func:`~sincell_sc.pl.trend_knots`.

    References
    ----------
    - Van den Berge et al. 2020, Nat Commun 11:1201 (tradeSeq).

    Examples
    --------
    >>> import sincell_sc as scs
    >>> adata = scs.datasets.simulate("line", n_cells=200, n_genes=100)
    >>> scs.tl.trends(adata, pseudotime="true_time", mask_var=None)
    >>> scs.tl.trend_knots(adata, n_knots=[3, 5, 7], n_genes=20)
    >>> aic = scs.get.trend_knots(adata)
    >>> aic.shape
    (20, 3)
    >>> aic.columns.tolist()
    [3, 5, 7]
    """
    _store.check_writable(adata, Keys(key).knots, "tl.trend_knots")
    sizes = sorted({check_count("n_knots", size, 3, MAX_KNOTS) for size in (n_knots if np.iterable(n_knots) else ())})
    if len(sizes) < 2:
        raise ValueError(f"n_knots={n_knots!r} leaves nothing to compare. Pass several numbers, such as range(3, 11).")
    n_genes = check_count("n_genes", n_genes)
    seed = resolve_seed(rng)
    stored = StoredTrends.read(adata, key)
    model = stored.model()
    check_size(len(model.fold), stored.frames[0].present.size, sizes[-1], model.covariates.shape[1])
    rows = np.sort(iteration_rng(seed, 0).permutation(np.flatnonzero(stored.fit.status <= NOT_CONVERGED))[:n_genes])
    if not len(rows):
        raise ValueError(f"No gene of {key!r} has enough counts to be fitted.")
    fold = np.full(len(model.fold), -1)
    fold[rows] = model.fold[rows]

    aic = np.column_stack([fit_trends(model.data, model.designs(size), fold, n_jobs).aic[rows] for size in sizes])
    settings = {"n_knots": sizes, "rng": seed}
    data = {"rows": rows, "aic": aic}
    _store.write(adata, Keys(key).knots, call="tl.trend_knots", settings=settings, data=data, parents=(stored.record,))
