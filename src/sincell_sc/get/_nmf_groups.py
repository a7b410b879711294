from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from .._nmf.summaries import DISTRIBUTIONS, LEVELS
from .._store.nmf import StoredSolution, numbered

if TYPE_CHECKING:
    from anndata import AnnData


def nmf_groups(adata: AnnData, *, k: int | None = None, quantiles: bool = False, key: str = "nmf") -> pd.DataFrame:
    """Return how uniform each group is. The figures are those of all the fitted cells, on a subset too.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.nmf`.
    k
        Any surveyed K; by default the chosen one.
    quantiles
        Return the three distributions, as their percentiles.
    key
        The `key_added` of the factorisation.

    Returns
    -------
    One row a group: `n_cells`, the mean `support`, `median_gene_variance` (of the fitted genes),
    `median_genes_detected` (of all genes) and `mean_pair_correlation` (Pearson's, between two cells). With `quantiles`,
    one row a group and percentile: `group`, `quantile`, `gene_variance`, `genes_detected` and `pair_correlation`,
    the last from up to 200 cells of the group.
    """
    stored = StoredSolution(adata, key, k)
    levels = dict(zip(DISTRIBUTIONS, stored.by_group("quantiles").swapaxes(0, 1), strict=True))
    if quantiles:
        groups = numbered(np.repeat(np.arange(stored.k), len(LEVELS)), stored.k)
        columns = {name: values.ravel() for name, values in levels.items()}
        return pd.DataFrame({"group": groups, "quantile": np.tile(LEVELS, stored.k), **columns})
    return pd.DataFrame(
        {
            "n_cells": stored.by_group("sizes"),
            "support": stored.by_group("support"),
            "median_gene_variance": levels["gene_variance"][:, len(LEVELS) // 2],
            "median_genes_detected": levels["genes_detected"][:, len(LEVELS) // 2],
            "mean_pair_correlation": stored.by_group("mean_correlation"),
        },
        index=pd.Index([str(group) for group in range(stored.k)], name="group"),
    )
