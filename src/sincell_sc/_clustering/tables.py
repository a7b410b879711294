"""Clusterings as tables."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

import pandas as pd

from .. import _store
from .._checks import check_choice
from .._cluster.overlap import adjusted_rand_index, contingency, normalized_mutual_information
from .stored import read_clusters
from .support import SUPPORTED

if TYPE_CHECKING:
    from anndata import AnnData

_MAX_ENTRIES = 10**7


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
    rows = record.data["table"]
    chosen = record.settings["chosen"]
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
    rows = record.data["table"]
    values = record.settings["values"]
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


def cluster_table(
    adata: AnnData, against: str, *, normalize: Literal["clusters", "groups"] | None = None, key: str = "cluster"
) -> pd.DataFrame:
    """Return the cells of each cluster in each group of some metadata.

    There is no test: the cells of one sample are not independent, so a test over cells says nothing about conditions.

    Parameters
    ----------
    adata
        Annotated data, or a subset of it.
    against
        An `obs` column of groups, such as batches or known types.
    normalize
        `"clusters"` or `"groups"` for the shares within each of those; by default counts.
    key
        The `obs` column of the clusters, from :func:`~sincell_sc.tl.cluster` or from any other tool.

    Returns
    -------
    One row a cluster and one column a group. `attrs` holds `adjusted_rand_index`, `normalized_mutual_information` and
    `n_missing`, the number of cells left out for lack of a label.
    """
    check_choice("normalize", normalize, (None, "clusters", "groups"))
    clusters = _store.read_labels(adata, key, "key")
    groups = _store.read_labels(adata, against, "against")
    shape = len(clusters.categories), len(groups.categories)
    if not 0 < shape[0] * shape[1] <= _MAX_ENTRIES:
        raise ValueError(
            f"`adata.obs` has {shape[0]:,} values in {key!r} and {shape[1]:,} in {against!r}. Name columns of groups, "
            f"for a table of 1 to {_MAX_ENTRIES:,} entries."
        )
    counts = contingency(clusters.codes, groups.codes, *shape)
    values = counts
    if normalize is not None:
        values = counts / counts.sum(axis=int(normalize == "clusters"), keepdims=True).clip(1)
    table = pd.DataFrame(values, clusters.categories.rename(key), groups.categories.rename(against))
    table.attrs = {
        "adjusted_rand_index": adjusted_rand_index(counts),
        "normalized_mutual_information": normalized_mutual_information(counts),
        "n_missing": adata.n_obs - int(counts.sum()),
    }
    return table
