"""The stored form of a gene network."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from .._nmf.network import Network
from .records import Record, read, write

if TYPE_CHECKING:
    from anndata import AnnData


def write_network(adata: AnnData, key: str, genes: np.ndarray, network: Network, settings: dict[str, Any]) -> None:
    """Store the network of the `genes` of a mask."""
    position = np.flatnonzero(genes)

    def symmetric(values: np.ndarray) -> sparse.csr_matrix:
        upper = sparse.csr_matrix((values, (position[network.first], position[network.second])), (len(genes),) * 2)
        return upper + upper.T

    connectivity = np.full(len(genes), np.nan)
    connectivity[genes] = network.connectivity
    write(
        adata,
        key,
        call="tl.gene_network",
        settings=settings,
        varp={
            f"{key}_correlations": symmetric(network.correlation),
            f"{key}_connectivities": symmetric(network.weight),
        },
        var={f"{key}_connectivity": connectivity, f"{key}_hub_score": connectivity / (np.nanmax(connectivity) or 1)},
    )


def read_network(adata: AnnData, key: str) -> tuple[Record, Network]:
    """Return the network among the genes that `adata` has now, with their connectivity in the whole network."""
    record = read(adata, key, "tl.gene_network")
    correlations, weights = (
        sparse.triu(record.slot(adata, "varp", f"{key}_{name}"), format="csr").sorted_indices().tocoo()
        for name in ("correlations", "connectivities")
    )
    connectivity = np.asarray(record.slot(adata, "var", f"{key}_connectivity"))
    return record, Network(correlations.row, correlations.col, correlations.data, weights.data, connectivity)
