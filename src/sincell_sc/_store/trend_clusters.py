"""The stored form of clusters of trends."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .._trends.patterns import PatternClusters
from .records import Record, read, write

if TYPE_CHECKING:
    from anndata import AnnData

UNASSIGNED = "unassigned"


def write_clusters(
    adata: AnnData, parents: tuple[Record, ...], settings: dict[str, Any], genes: np.ndarray, clusters: PatternClusters
) -> None:
    """Store the clusters of the `genes` (positions in `var`). The first of the `parents` is the trends."""
    key, n_clusters = parents[0].key, clusters.labels.max() + 1
    codes, support = np.full(adata.n_vars, -1), np.full(adata.n_vars, np.nan)
    codes[genes], support[genes] = np.where(clusters.labels < 0, n_clusters, clusters.labels), clusters.support
    labels = pd.Categorical.from_codes(codes, [*(str(label + 1) for label in range(n_clusters)), UNASSIGNED])
    var = {f"{key}_cluster": labels, f"{key}_cluster_support": support}
    write(adata, f"{key}_clusters", call="tl.trend_clusters", settings=settings, parents=parents, var=var)


def read_clusters(adata: AnnData, key: str) -> tuple[Record, pd.DataFrame]:
    """Return the clustered genes of `adata`, indexed by position in `var`: by cluster, best supported first."""
    record = read(adata, f"{key}_clusters", "tl.trend_clusters")
    labels, support = (record.slot(adata, "var", f"{key}_{name}") for name in ("cluster", "cluster_support"))
    table = pd.DataFrame({"gene": adata.var_names, "cluster": labels.array, "support": support.to_numpy()})
    return record, table.dropna().sort_values(["cluster", "support"], ascending=[True, False])
