from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from .._checks import check_choice, check_count, check_number
from .._nmf.factors import MarkerRule, gene_scores
from .._store.nmf import StoredSolution, numbered

if TYPE_CHECKING:
    from anndata import AnnData


def nmf_genes(
    adata: AnnData,
    *,
    k: int | None = None,
    by: str = "score",
    n_genes: int | None = None,
    min_score: float | None = None,
    key: str = "nmf",
) -> pd.DataFrame:
    """Return the genes ranked within their groups, with the scores of Kim and Park (2007).

    The scores describe; they test nothing, since the groups were made from the same genes.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.nmf`.
    k
        Any surveyed K; by default the chosen one.
    by
        Rank by `"score"`, `"loading"`, `"mean"` or `"log2fc"`.
    n_genes
        Keep this many of each group; by default all.
    min_score
        The least score of a marker; by default three MADs above the median, which can be above 1.
    key
        The `key_added` of the factorisation.

    Returns
    -------
    One row a chosen gene, indexed by its position in `var`: `gene`;
    the `group` of its highest `loading`; `score`, from 0 (even over the factors) to 1
    (in one alone); `selected`, for a high score and a loading of at least the median; and its `mean` and `log2fc` in
    that group, as in :func:`~sincell_sc.get.nmf_expression`. All-zero genes come last and have no group. `attrs`
    holds `k`, `score_threshold` and `loading_threshold`.
    """
    check_choice("by", by, ("score", "loading", "mean", "log2fc"))
    stored = StoredSolution(adata, key, k)
    least = stored.measures["score_threshold"] if min_score is None else check_number("min_score", min_score, 0, 1)
    rule = MarkerRule(float(least), float(stored.measures["loading_threshold"]))
    loadings = stored.by_gene("loadings")
    own = np.arange(len(loadings)), loadings.argmax(axis=1)
    table = pd.DataFrame(
        {
            "gene": adata.var_names[stored.genes],
            "group": numbered(np.where(loadings.any(axis=1), own[1], -1), stored.k),
            "score": gene_scores(loadings),
            "loading": loadings[own],
            "selected": rule.selects(loadings),
            "mean": stored.by_gene("means")[own],
            "log2fc": stored.log2_ratios()[own],
        },
        index=np.flatnonzero(stored.genes),
    ).sort_values(["group", by, "loading" if by != "loading" else "score"], ascending=[True, False, False])
    if n_genes is not None:
        table = table.dropna(subset="group").groupby("group", observed=True).head(check_count("n_genes", n_genes))
    table.attrs = {"k": stored.k, "score_threshold": rule.score, "loading_threshold": rule.loading}
    return table
