"""Stored trajectories, and how to infer them again without some of the genes."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from ..._lineages.stored.replay import replay_lineages
from ..._store.keys import Keys
from ..._store.records import Record, read, stored_keys
from ..._store.replay import Replay
from ..._trajectory.stored.replay import replay_pseudotime

if TYPE_CHECKING:
    from anndata import AnnData


@dataclass(frozen=True)
class Inferred:
    """A trajectory that this package stored: its `obsm` entries, its one-column summary in `obs`, and its replay."""

    record: Record
    pseudotime: str
    weights: str
    summary: str
    replay: Callable[[], Replay]


def inferred_trajectories(adata: AnnData) -> Iterator[Inferred]:
    """Yield the stored lineages and then the stored pseudotimes, those under the default keys first."""
    for key in sorted(stored_keys(adata, "tl.lineages"), key=lambda key: key != "lineages"):
        name = Keys(key).pseudotime
        yield Inferred(
            read(adata, key, "tl.lineages"), name, Keys(key).weights, name, partial(replay_lineages, adata, key)
        )
    for name in sorted(stored_keys(adata, "tl.pseudotime"), key=lambda name: name != "hierarchy_pseudotime"):
        record = read(adata, name, "tl.pseudotime")
        time, weights = (f"{record.settings['key']}_lineage_{entry}" for entry in ("pseudotime", "weights"))
        yield Inferred(record, time, weights, name, partial(replay_pseudotime, adata, record))
