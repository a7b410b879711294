from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from .. import _store
from .._store.trends import StoredTrends

if TYPE_CHECKING:
    from anndata import AnnData


def trend_knots(adata: AnnData, *, key: str = "trends") -> pd.DataFrame:
    """Return the AIC of some genes for each number of knots.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.trend_knots`.
    key
        The `key_added` of the trends.

    Returns
    -------
    One row a gene, indexed by name, and one column for each number of knots. Lower is better.
    """
    stored, record = StoredTrends.read(adata, key), _store.read(adata, f"{key}_knots", "tl.trend_knots")
    found = pd.Index(np.asarray(record.data["rows"])).get_indexer(stored.rows)
    genes, columns = adata.var_names[found >= 0].rename("gene"), pd.Index(record.settings["n_knots"], name="n_knots")
    return pd.DataFrame(np.asarray(record.data["aic"])[found[found >= 0]], genes, columns)
