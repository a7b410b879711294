from __future__ import annotations

from typing import TYPE_CHECKING

import pandas as pd

from .._cluster.support import SUPPORTED
from .._store.clusters import read_clusters

if TYPE_CHECKING:
    from anndata import AnnData


def cluster_sweep(adata: AnnData, *, key: str = "cluster") -> pd.DataFrame:
    """Return how each `k` or `resolution` fared.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.cluster`.
    key
        The `key_added` of the clustering.

    Returns
    -------
    One row a value, in the order of the columns of `obsm[f"{key}_sweep"]`: `k` or `resolution`, `n_clusters`,
    `n_supported`, `mean_support`, `min_support` and `chosen`. No row is chosen if the answer is "no clusters".
    `attrs` holds the settings.
    """
    record, _ = read_clusters(adata, key)
    rows, values = record.data["table"], record.settings["values"]
    groups = rows.assign(supported=rows["support"] >= SUPPORTED).groupby("value")
    table = groups.agg(
        n_clusters=("support", "size"),
        n_supported=("supported", "sum"),
        mean_support=("support", "mean"),
        min_support=("support", "min"),
    ).reset_index(drop=True)
    table = pd.DataFrame({record.settings["parameter"]: values}).join(table)
    table["chosen"] = [value == record.settings["chosen"] for value in values]
    table.attrs = dict(record.settings)
    return table
