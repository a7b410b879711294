"""One reading of a rooted trajectory, for the default tree and for Slingshot's."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, cast

import numpy as np

from ..._checks import listing
from ..._graph.rooted import Rooted
from ..._store.keys import Keys
from ..._store.records import Record, is_placed, read, read_header, stored_keys
from ..._trajectory.stored.pseudotime import read_paths
from .lineages import stored_names

if TYPE_CHECKING:
    from anndata import AnnData

_CALLS = ("tl.pseudotime", "tl.lineages")


@dataclass(frozen=True)
class Entries:
    """Where a `record` of `tl.pseudotime` or `tl.lineages`, which users call `key`, keeps its lineages."""

    record: Record
    key: str

    @property
    def hierarchy(self) -> str | None:
        """The key of the hierarchy whose tree was rooted; None for Slingshot's."""
        return self.record.settings["key"] if self.record.call == "tl.pseudotime" else None

    def batch_key(self, adata: AnnData) -> str | None:
        """Return the batches that the hierarchy was built with. Those of a reference say nothing of placed cells."""
        if self.hierarchy is None or is_placed(adata, self.hierarchy):
            return None
        return cast("str | None", read(adata, self.hierarchy, "tl.hierarchy").settings["batch_key"])

    @property
    def method(self) -> str:
        """Which method drew the lineages, for users to read."""
        return "Slingshot" if self.hierarchy is None else "default tree"

    @property
    def time_column(self) -> str:
        """The column of `obs` with each cell's pseudotime."""
        return Keys(self.key).pseudotime

    @property
    def time_entry(self) -> str:
        """The entry of `obsm` with the pseudotime on each lineage."""
        return Keys(self.key).pseudotime if self.hierarchy is None else Keys(self.key).lineage_pseudotime

    @property
    def weights_entry(self) -> str:
        """The entry of `obsm` with the weight on each lineage."""
        return Keys(self.key).weights if self.hierarchy is None else Keys(self.key).lineage_weights


@dataclass(frozen=True)
class StoredRooted(Entries):
    """A stored trajectory with its lineages."""

    tree: Rooted


def rooted_keys(adata: AnnData) -> dict[str, str]:
    """Return the key that users give each rooted trajectory, and that of its record.

    The first is the default of every call: Slingshot's come before the default tree's, and default keys before others.
    """
    lineages = sorted(stored_keys(adata, "tl.lineages"), key=lambda key: key != "lineages")
    pseudotimes = sorted(stored_keys(adata, "tl.pseudotime"), key=lambda name: name != Keys("hierarchy").pseudotime)
    return {key: key for key in lineages} | {name.removesuffix("_pseudotime"): name for name in pseudotimes}


def find_rooted(adata: AnnData, key: str | None) -> Entries:
    """Return the record of the rooted trajectory `key`, by default the first of `rooted_keys`."""
    known = rooted_keys(adata)
    if key is None and known:
        key = next(iter(known))
    if key not in known:
        for name in adata.uns if key is None else (Keys(key).pseudotime, key):
            if (header := read_header(adata, name)) and header["call"] in _CALLS:
                read(adata, name, *_CALLS)  # says why it is stale
        raise ValueError(
            f"`adata` has no rooted trajectory{'' if key is None else f' under the key {key!r}'}. Run "
            "`scs.tl.pseudotime` or `scs.tl.lineages` first"
            + (f", or pass one of the keys {listing(known)}." if known else ".")
        )
    return Entries(read(adata, known[key], *_CALLS), key)


def read_rooted(adata: AnnData, key: str | None) -> StoredRooted:
    """Return the lineages of the rooted trajectory `key`, by default the first of `rooted_keys`."""
    found = find_rooted(adata, key)
    record = found.record
    time = np.asarray(record.slot(adata, "obs", found.time_column), np.float64)
    weights = np.asarray(record.slot(adata, "obsm", found.weights_entry), np.float64)
    paths = record.settings["paths"] if found.hierarchy is None else read_paths(adata, record)
    return StoredRooted(record, found.key, Rooted.of(stored_names(record, len(paths)), time, weights, paths))
