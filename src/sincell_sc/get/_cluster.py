from __future__ import annotations

from typing import TYPE_CHECKING

import pandas as pd

from .._checks import check_choice
from .._cluster.support import SUPPORTED
from .._store.clusters import read_clusters

if TYPE_CHECKING:
    from anndata import AnnData


def cluster(adata: AnnData, *, value: float | None = None, key: str = "cluster") -> pd.DataFrame:
    """Return the clusters with their support.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.cluster`.
    value
        A `k` or `resolution` of the sweep, in place of the chosen one.
    key
        The `key_added` of the clustering.

    Returns
    -------
    One row a cluster: `n_cells`, `support`, its two parts `stability` (the mean Jaccard overlap with the best match)
    and `separation` (how often that match stands apart), and `supported` (support of 0.5 or more). `attrs` holds the
    settings; `attrs["chosen"]` is `None` if a sweep found no clusters, and the one row is then that of all cells.
    """
    record, names = read_clusters(adata, key)
    rows, chosen = record.data["table"], record.settings["chosen"]
    if value is not None:
        check_choice("value", value, record.settings["values"])
    if value is None and chosen is None:
        table = pd.DataFrame({"n_cells": [adata.n_obs], "support": 0.0, "stability": 1.0, "separation": 0.0})
    else:
        table = rows[rows["value"] == (chosen if value is None else value)].drop(columns="value")
    if value not in {None, chosen}:
        names = [str(code) for code in range(len(table))]
    table = table.set_axis(pd.Index(names[: len(table)], name="cluster"))
    table = table.assign(supported=table["support"] >= SUPPORTED)
    table.attrs = dict(record.settings)
    return table
