"""One reading of a rooted trajectory, for the default tree and for Slingshot's."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ..._checks import listing
from ..._graph.rooted import Rooted
from ..._store.keys import Keys
from ..._store.records import Record, read, stored_keys
from ..._trajectory.stored.pseudotime import read_paths
from .lineages import lineage_names

if TYPE_CHECKING:
    from anndata import AnnData


@dataclass(frozen=True)
class StoredRooted:
    """The lineages of a `record` of `tl.pseudotime` or `tl.lineages`. `hierarchy` is None for the second."""

    record: Record
    key: str
    hierarchy: str | None
    tree: Rooted


def rooted_keys(adata: AnnData) -> dict[str, str]:
    """Return the key that users give each rooted trajectory, and that of its record. Default keys come first."""
    pseudotimes = {name.removesuffix("_pseudotime"): name for name in stored_keys(adata, "tl.pseudotime")}
    found = pseudotimes | {key: key for key in stored_keys(adata, "tl.lineages")}
    return dict(sorted(found.items(), key=lambda item: (item[0] != "hierarchy", item[0] != "lineages")))


def read_rooted(adata: AnnData, key: str | None) -> StoredRooted:
    """Return the rooted trajectory `key`; by default the default tree's, or else the first that there is."""
    known = rooted_keys(adata)
    if key is None and known:
        key = next(iter(known))
    if key not in known:
        if key is not None and Keys(key).pseudotime in adata.uns:
            read(adata, Keys(key).pseudotime, "tl.pseudotime")  # says why it is stale
        raise ValueError(
            f"`adata` has no rooted trajectory{'' if key is None else f' under the key {key!r}'}. Run "
            "`scs.tl.pseudotime` or `scs.tl.lineages` first"
            + (f", or pass one of the keys {listing(known)}." if known else ".")
        )
    record = read(adata, known[key], "tl.pseudotime", "tl.lineages")
    is_default = record.call == "tl.pseudotime"
    time = np.asarray(record.slot(adata, "obs", Keys(key).pseudotime), np.float64)
    entry = Keys(key).lineage_weights if is_default else Keys(key).weights
    weights = np.asarray(record.slot(adata, "obsm", entry), np.float64)
    paths = read_paths(adata, record) if is_default else record.settings["paths"]
    tree = Rooted.of(lineage_names(len(paths)), time, weights, paths)
    return StoredRooted(record, key, record.settings["key"] if is_default else None, tree)
