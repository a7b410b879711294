"""The stored form of a clustering, of its sweep, and the graph that it may start from."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import sparse

from .._checks import listing
from .._store.keys import Keys
from .._store.records import Record, fingerprint, read, read_header, write
from .support import ClusterSupport

if TYPE_CHECKING:
    from anndata import AnnData


def read_neighbors(adata: AnnData, neighbors_key: str) -> tuple[sparse.csr_array, Mapping[str, Any]]:
    """Return the weights that `uns[neighbors_key]` names, and their `params`."""
    entries = {key: entry for key, entry in adata.uns.items() if isinstance(entry, Mapping)}
    # scanpy's default graph need not name its matrix.
    graphs = {
        key: entry.get("connectivities_key", "connectivities")
        for key, entry in entries.items()
        if key == "neighbors" or "connectivities_key" in entry
    }
    if neighbors_key not in graphs or graphs[neighbors_key] not in adata.obsp:
        others = listing(name for name in graphs if name != neighbors_key)
        raise ValueError(
            f"neighbors_key={neighbors_key!r} names no graph. Run `scs.pp.snn` or `sc.pp.neighbors` first"
            + (f", or pass one of {others}." if others else ".")
        )
    if header := read_header(adata, neighbors_key):
        read(adata, neighbors_key, header["call"])  # refuses a stale graph of ours
    name = graphs[neighbors_key]
    graph = sparse.csr_array(adata.obsp[name], dtype=np.float64)
    if not (np.isfinite(graph.data) & (graph.data >= 0)).all():
        raise ValueError(f"`adata.obsp[{name!r}]` holds negative or missing weights. Build the graph again.")
    return graph, {name: _scalar(value) for name, value in entries[neighbors_key].get("params", {}).items()}


def _scalar(value: Any) -> Any:
    """Unwrap the arrays of one item in which old files keep scanpy's parameters."""
    return value.item() if isinstance(value, np.ndarray) and value.size == 1 else value


def write_clusters(
    adata: AnnData,
    key: str,
    settings: dict[str, Any],
    labelings: list[np.ndarray],
    supports: list[ClusterSupport],
    labels: np.ndarray,
) -> None:
    """Store `labels`, a row for each cluster at each of `settings["values"]`, and for a sweep all `labelings`."""
    tables = [
        pd.DataFrame({"value": float(value), "n_cells": np.bincount(each), **vars(support)})
        for value, each, support in zip(settings["values"], labelings, supports, strict=True)
    ]
    groups = pd.Categorical.from_codes(labels, [str(code) for code in range(labels.max() + 1)])
    write(
        adata,
        key,
        call="tl.cluster",
        settings=settings,
        data={"table": pd.concat(tables, ignore_index=True)},
        fingerprint=_partition_digest(groups),
        obs={key: groups},
        obsm={Keys(key).sweep: np.column_stack(labelings).astype(np.int32)} if len(labelings) > 1 else {},
    )


def read_clusters(adata: AnnData, key: str) -> tuple[Record, list[str]]:
    """Return a clustering that still describes `obs[key]`, and its clusters' names, which the user may have changed."""
    record = read(adata, key, "tl.cluster")
    record.check_whole(adata)
    groups = pd.Categorical(record.slot(adata, "obs", key))
    if _partition_digest(groups) != record.fingerprint:
        raise ValueError(f"The clusters in `adata.obs[{key!r}]` have been merged, reordered or edited. {record.rerun}")
    return record, list(groups.categories.astype(str))


def _partition_digest(groups: pd.Categorical) -> str:
    return fingerprint(groups.codes + 2.0)
