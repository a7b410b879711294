from __future__ import annotations

from typing import TYPE_CHECKING

from .._store.trend_clusters import read_clusters

if TYPE_CHECKING:
    import pandas as pd
    from anndata import AnnData


def trend_clusters(adata: AnnData, *, key: str = "trends") -> pd.DataFrame:
    """Return the clusters of trends.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.trend_clusters`.
    key
        The `key_added` of the trends.

    Returns
    -------
    One row for each `gene` that was chosen, with its `cluster` and its `support`: the share of the clusterings in which
    it joined the other genes of its cluster (before merging) or, if it is unassigned, those of the nearest.
    """
    record, table = read_clusters(adata, key)
    table = table.reset_index(drop=True)
    table.attrs = dict(record.settings)
    return table
