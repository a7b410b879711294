from __future__ import annotations

from typing import TYPE_CHECKING

from .._store.lineages import read_lineages

if TYPE_CHECKING:
    import pandas as pd
    from anndata import AnnData


def lineage_edges(adata: AnnData, *, key: str = "lineages") -> pd.DataFrame:
    """Return the edges of the tree of clusters, and their support.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.lineages`. A subset gives the table of the whole fit.
    key
        The `key_added` of the lineages.

    Returns
    -------
    One row an edge, from the `source` cluster, which is nearer the root, to the `target`: their `distance`, the
    `support` and `stability` as for lineages, and `continuity`. That is the density of cells halfway along the edge
    over the density at its sparser end, at most 1. Near 0, the edge jumps a gap between distinct cell types.
    """
    record = read_lineages(adata, key)
    table, names = record.data["edges"].reset_index(drop=True), record.settings["clusters"]
    return table.assign(**{side: [names[cluster] for cluster in table[side]] for side in ("source", "target")})
