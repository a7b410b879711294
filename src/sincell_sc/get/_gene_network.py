from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from .._graph import component_labels
from .._store.gene_network import read_network

if TYPE_CHECKING:
    from anndata import AnnData


def gene_network(adata: AnnData, *, key: str = "gene_network") -> pd.DataFrame:
    """Return the genes of a correlation network, the hubs first.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.gene_network`.
    key
        The `key_added` of the network.

    Returns
    -------
    One row for each gene that was used: `gene`, `connectivity`, `hub_score` (the connectivity over the highest),
    `degree` (its number of edges) and `component` (its connected part, numbered from the one with the top hub; -1
    without edges). `attrs` holds the settings.
    """
    record, network = read_network(adata, key)
    table = pd.DataFrame(
        {
            "gene": adata.var_names,
            "connectivity": network.connectivity,
            "hub_score": np.asarray(record.slot(adata, "var", f"{key}_hub_score")),
            "degree": np.bincount(np.append(network.first, network.second), minlength=adata.n_vars),
            "component": component_labels(adata.n_vars, network.first, network.second),
        }
    )
    table = table.dropna().sort_values("connectivity", ascending=False, kind="stable", ignore_index=True)
    table["component"] = pd.factorize(table["component"].where(table["degree"] > 0))[0]
    table.attrs = dict(record.settings)
    return table
