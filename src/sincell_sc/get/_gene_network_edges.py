from __future__ import annotations

from typing import TYPE_CHECKING

import pandas as pd

from .._store.gene_network import read_network

if TYPE_CHECKING:
    from anndata import AnnData


def gene_network_edges(adata: AnnData, *, key: str = "gene_network") -> pd.DataFrame:
    """Return the edges of a correlation network, the strongest first.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.gene_network`.
    key
        The `key_added` of the network.

    Returns
    -------
    One row an edge: the genes `source` and `target`, their signed `correlation`, and the edge's `weight`.
    """
    _, network = read_network(adata, key)
    table = pd.DataFrame(
        {
            "source": adata.var_names[network.first],
            "target": adata.var_names[network.second],
            "correlation": network.correlation,
            "weight": network.weight,
        }
    )
    return table.sort_values("correlation", key=abs, ascending=False, kind="stable", ignore_index=True)
