from __future__ import annotations

from typing import TYPE_CHECKING

from .._store.nmf import read_survey

if TYPE_CHECKING:
    import pandas as pd
    from anndata import AnnData


def nmf(adata: AnnData, *, key: str = "nmf") -> pd.DataFrame:
    """Return the survey over the number of factors K.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.nmf`.
    key
        The `key_added` of the factorisation.

    Returns
    -------
    One row a K: `k`; `chosen`; `prediction_gain`, the share of the `hidden_divergence` at K = 1 that K factors remove;
    the consensus scores `cophenetic`, `dispersion` and `silhouette`; the cells' mean `support`; `n_groups`; and of
    the best restart `divergence`, `rss`, `explained_variance`, `usage_silhouette`, `usage_sparseness`,
    `loading_sparseness`, the marker rule's `score_threshold` and `loading_threshold`, and `n_iter`. `converged` says
    whether the fits settled, and `cophenetic_exact` is False where the tree came from a sample of the cells. `attrs`
    holds the settings.
    """
    record = read_survey(adata, key)
    table = record.data["table"].reset_index(drop=True)
    table.attrs = dict(record.settings)
    return table
