"""The stored forms of fate probabilities and of the genes of forks."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .._checks import listing
from .._lineages.stored.rooted import rooted_keys
from .._stats.fdr import adjust_pvalues
from .._store.keys import Keys
from .._store.records import Record, read, read_header, stored_keys, write
from .genes import STATUSES, ForkGenes, fork_name, side_name
from .probabilities import Fates as Fates

if TYPE_CHECKING:
    from anndata import AnnData

_CALLS = ("tl.fates", "tl.place")


@dataclass(frozen=True)
class StoredFates:
    """The `fates` of a `record`, which users call `key`."""

    record: Record
    key: str
    fates: Fates


def fate_entries(key: str) -> dict[str, Any]:
    """Return, slot by slot, the names that `write_fates` writes beside `uns[Keys(key).fates]`."""
    name = Keys(key).fates
    return {"obs": [Keys(key).fate, Keys(key).commitment], "obsm": [name, f"{name}_low", f"{name}_high"]}


def write_fates(
    adata: AnnData,
    key: str,
    fates: Fates,
    settings: dict[str, Any],
    parents: tuple[Record, ...] = (),
    call: str = "tl.fates",
) -> None:
    """Store the probabilities, their range, and each cell's likeliest fate and commitment.

    New cells take `reference.fates.mixed(...)`, the `settings` of the reference's record, and the call "tl.place".
    """
    values = {
        "obs": [pd.Categorical.from_codes(fates.likeliest, fates.names), fates.commitment],
        "obsm": [fates.probabilities, fates.low, fates.high],
    }
    slots: dict[str, Any] = {
        slot: dict(zip(names, values[slot], strict=True)) for slot, names in fate_entries(key).items()
    }
    write(adata, Keys(key).fates, call=call, settings=settings | {"names": fates.names}, parents=parents, **slots)


def fate_keys(adata: AnnData) -> list[str]:
    """Return the keys that have fates which are not stale. The first is the default."""
    return _keys(adata, "fates", *_CALLS)


def read_fates(adata: AnnData, key: str | None = None) -> StoredFates:
    """Return the fates under `key`, by default the first of `fate_keys`. `adata` may be a subset."""
    key, record = _read(adata, key, "fates", *_CALLS)
    values = (np.array(record.slot(adata, "obsm", name), np.float64) for name in fate_entries(key)["obsm"])
    return StoredFates(record, key, Fates(record.settings["names"], *values))


def write_fork_genes(
    adata: AnnData, key: str, parent: Record, genes: pd.Index, found: list[ForkGenes], settings: dict[str, Any]
) -> None:
    """Store one row a fork and gene. `settings["forks"]` has the fates on each side of each fork."""
    parts = []
    for sides, each in zip(settings["forks"], found, strict=True):
        columns = {
            "fork": fork_name(sides),
            "gene": np.asarray(genes, object),
            "fate": np.array([*map(side_name, sides), None], object)[each.side],
            "statistic": each.statistic,
            "pvalue": each.pvalue,
            "padj": adjust_pvalues(each.pvalue),
            "z_before": each.before,
            "z_after": each.after,
            "log2_fold_change": each.log2_fold_change,
            "status": np.array(STATUSES)[each.status],
        }
        parts.append(pd.DataFrame(columns).sort_values(["statistic", "z_after"], ascending=False, kind="stable"))
    table = pd.concat(parts, ignore_index=True)
    table["fork"] = pd.Categorical(table["fork"], list(dict.fromkeys(map(fork_name, settings["forks"]))))
    names = [side_name(side) for sides in settings["forks"] for side in sides]
    table["fate"] = pd.Categorical(table["fate"], list(dict.fromkeys(names)))
    table["status"] = pd.Categorical(table["status"], STATUSES)
    write(
        adata, Keys(key).fork_genes, call="tl.fork_genes", settings=settings, data={"table": table}, parents=(parent,)
    )


def read_fork_genes(adata: AnnData, key: str | None = None) -> tuple[Record, pd.DataFrame]:
    """Return the record under `key`, by default that of the first trajectory, and the table of `get.fork_genes`."""
    _, record = _read(adata, key, "fork_genes", "tl.fork_genes")
    return record, record.data["table"].reset_index(drop=True)


def _keys(adata: AnnData, entry: str, *calls: str) -> list[str]:
    suffix = Keys("").named(entry)
    found = [name.removesuffix(suffix) for name in stored_keys(adata, *calls) if name.endswith(suffix)]
    order = list(rooted_keys(adata))
    return sorted(found, key=lambda key: order.index(key) if key in order else len(order))


def _read(adata: AnnData, key: str | None, entry: str, *calls: str) -> tuple[str, Record]:
    """Return a result that is stored under a trajectory's key and the suffix `entry`, or say why there is none."""
    suffix = Keys("").named(entry)
    current = _keys(adata, entry, *calls)
    stale = [name.removesuffix(suffix) for name in adata.uns if name.endswith(suffix) and read_header(adata, name)]
    if key is None:
        key = next(iter(current + stale), None)
    elif key not in current + stale:
        key = key.removesuffix(suffix) if isinstance(key, str) else key  # the name in `uns` serves too
    if key not in current + stale:
        raise ValueError(
            f"`adata` has no {entry.replace('_', ' ')}{'' if key is None else f' under the key {key!r}'}. Run "
            f"`scs.{calls[0]}` first" + (f", or pass one of the keys {listing(current)}." if current else ".")
        )
    return str(key), read(adata, f"{key}{suffix}", *calls)
