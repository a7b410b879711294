from __future__ import annotations

from typing import TYPE_CHECKING

import pandas as pd

from .._store.trends import StoredTrends
from .._trends import STATUSES

if TYPE_CHECKING:
    from anndata import AnnData


def trend_fits(adata: AnnData, *, key: str = "trends") -> pd.DataFrame:
    """Return a summary of each gene's fit.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.trends`.
    key
        The `key_added` of the trends.

    Returns
    -------
    One row a `gene`, with its `status`, the negative binomial `theta`, the `smoothing` parameter, the effective degrees
    of freedom `edf`, the `aic`, and the `fold` that it was held out in (0 for none). `attrs` holds the settings:
    `attrs["trajectory"]` is "held out" or "as given", and `attrs["fold_agreement"]` is the rank correlation of each
    fold's pseudotime with the stored one.
    """
    stored = StoredTrends.read(adata, key)
    positions = stored.locate(None)
    rows = stored.rows[positions]
    table = pd.DataFrame(
        {
            "gene": adata.var_names[positions],
            "status": pd.Categorical.from_codes(stored.fit.status[rows], list(STATUSES)),
            **{name: getattr(stored.fit, name)[rows] for name in ("theta", "smoothing", "edf", "aic")},
            "fold": stored.fold[rows],
        }
    )
    table.attrs = {**stored.record.settings, "knots": stored.frames[0].knots.tolist()}
    return table
