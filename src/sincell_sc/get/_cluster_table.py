from __future__ import annotations

from typing import TYPE_CHECKING

import pandas as pd

from .. import _store
from .._checks import check_choice
from .._cluster.overlap import adjusted_rand_index, contingency, normalized_mutual_information

if TYPE_CHECKING:
    from anndata import AnnData

_MAX_ENTRIES = 10**7


def cluster_table(adata: AnnData, against: str, *, normalize: str | None = None, key: str = "cluster") -> pd.DataFrame:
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
    clusters, groups = _store.read_labels(adata, key, "key"), _store.read_labels(adata, against, "against")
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
