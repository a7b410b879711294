"""The record that every result leaves in `uns`, and the checks that it still describes the data."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Container, Iterable, Mapping
from copy import deepcopy
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import sparse

from .. import __version__
from .._checks import listing
from .._matrix import digest_rows
from .digests import content_digest
from .ownership import Written, digest_entries, embedding_name, named_inputs

if TYPE_CHECKING:
    from anndata import AnnData

SCHEMA_VERSION = 1

_ENTRY = "sincell_sc"
_DIGESTS = "sincell_sc_digests"
_SCANPY_COPY = "rank_genes_groups_filtered"  # older records do not name their key


@dataclass(frozen=True)
class Record:
    """A stored result: its `settings` (any JSON) and the `data` (tables, arrays) beside them in `uns[key]`."""

    key: str
    call: str
    settings: dict[str, Any]
    data: Mapping[str, Any]
    n_cells: int
    fingerprint: str
    token: str  # the same for two runs of one call with the same outcome
    version: str
    revision: int  # of the algorithm; results from before revisions were stored have 0

    @property
    def rerun(self) -> str:
        """The remedy for a stale result, as a sentence."""
        return f"Run `scs.{self.call}` on this data again."

    def check_whole(self, adata: AnnData) -> None:
        """Refuse a subset, or an extension, of the cells that the result was computed on."""
        if adata.n_obs != self.n_cells:
            raise ValueError(
                f"The result {self.key!r} was computed on {self.n_cells:,} cells, but `adata` has {adata.n_obs:,}. "
                + self.rerun
            )

    def check_values(self, *arrays: Any) -> None:
        """Refuse `arrays` that are not those whose `fingerprint` was stored."""
        if fingerprint(*arrays) != self.fingerprint:
            raise ValueError(f"The values behind the result {self.key!r} have changed since it was made. {self.rerun}")

    def check_revision(self, current: int) -> None:
        """Refuse to replay a result that today's algorithm would not give again. Reading it needs no such check."""
        if self.revision != current:
            age = "an older" if self.revision < current else "a newer"
            raise ValueError(
                f"The result {self.key!r} was made by {age} version of its algorithm, so it can be read and drawn "
                f"but not replayed. {self.rerun}"
            )

    def slot(self, adata: AnnData, slot: str, name: str) -> Any:
        """Return an entry that this result wrote, or that it was computed from."""
        if name not in getattr(adata, slot):
            raise ValueError(f"`adata.{slot}[{name!r}]`, which the result {self.key!r} needs, is gone. {self.rerun}")
        return getattr(adata, slot)[name]

    def numbers(self, adata: AnnData, column: str) -> np.ndarray:
        """Return a column of `obs` that numbers each cell's part or bin; refuse it if the numbers were replaced."""
        values = np.asarray(self.slot(adata, "obs", column))
        try:
            if not pd.isna(values).any():
                return values.astype(np.int64)
        except ValueError:
            pass
        raise ValueError(
            f"`adata.obs[{column!r}]` no longer holds the numbers that the result {self.key!r} needs. Put them back, "
            f"and keep your own names in another column; or delete it and run `scs.{self.call}` again."
        )


def fingerprint(*arrays: Any) -> str:
    """Digest matrices, vectors and labels that have one row a cell.

    Reordering the cells of all of them together, or the columns of a matrix, changes nothing.
    """
    cells = np.zeros(1, np.uint64)
    for values in arrays:
        if sparse.issparse(values):
            rows = digest_rows(sparse.csr_array(values).astype(np.float64, copy=False))
        elif isinstance(values, pd.Categorical):
            rows = pd.util.hash_pandas_object(pd.Series(values), index=False).to_numpy()
        else:
            rows = digest_rows(np.require(values, np.float64, ["C", "W", "E"]).reshape(len(values), -1))
        cells = pd.util.hash_array(cells + rows)
    return f"{int(cells.sum()):016x}"


def check_writable(
    adata: AnnData,
    key: str,
    call: str | None = None,
    *,
    settings: Mapping[str, Any] | None = None,
    replaces: Record | None = None,
    **slots: Iterable[str],
) -> None:
    """Refuse, before any work, an `adata` or a `key` that the result could not be stored in.

    Given the `call`, the names of its entries (`obs=[...]`) and the `settings` that name its inputs, this also
    refuses what `write` would: to replace an input, or anything but an unedited result of the same call.
    """
    from anndata import AnnData

    if not isinstance(adata, AnnData):
        raise TypeError(f"`adata` is a {type(adata).__name__}. Pass an AnnData, such as `anndata.AnnData(table)`.")
    if adata.isbacked and adata.is_view:
        raise ValueError("A view of a backed AnnData cannot take results. Call `.to_memory()` on it first.")
    if not isinstance(key, str) or not key.strip(".") or "/" in key:
        raise ValueError(f"key_added={key!r} cannot be saved in a file. Pass a name without '/'.")
    if call is not None:
        _check_free(adata, key, call, settings or {}, slots, replaces)


def write(
    adata: AnnData,
    key: str,
    *,
    call: str,
    settings: Mapping[str, Any],
    data: Mapping[str, Any] | None = None,
    fingerprint: str = "",
    parents: tuple[Record, ...] = (),
    revision: int = 0,
    replaces: Record | None = None,
    shared: Container[tuple[str, str]] = (),
    **slots: Mapping[str, Any],
) -> None:
    """Store a result of `call` (such as "tl.support"): all of it or, on any failure, none of it.

    `slots` are entries for `obs`, `var`, `obsm`, `varm`, `obsp`, `varp` and `layers`; those of an earlier result under
    `key` are dropped, unless the user has edited them. Nothing else is replaced (see `check_writable`), except
    the result `replaces` of another call, which is safe elsewhere, and the `shared` slots and names, which by scanpy's
    convention belong to whoever wrote last.

    `data` goes into `uns[key]` and must survive h5ad: no None, no tuples, no names of the user's
    as keys or columns. The result goes stale when one of its `parents` is rebuilt. A result that is replayed stores the
    `revision` of its algorithm, which rises whenever the same settings come to give another result.
    """
    guarded = {slot: [name for name in names if (slot, name) not in shared] for slot, names in slots.items()}
    _check_free(adata, key, call, settings, guarded, replaces)
    digests = digest_entries(adata, slots)
    record = {
        "call": call,
        "settings": settings,
        "n_cells": adata.n_obs,
        "fingerprint": fingerprint,
        "revision": revision,
        "parents": {parent.key: parent.token for parent in parents},
    }
    outcome = content_digest({"data": data or {}, **{slot: np.sort(digests[slot]) for slot in slots if slots[slot]}})
    record["token"] = hashlib.sha256((_to_json(record) + outcome).encode()).hexdigest()[:16]
    record |= {"key": key, "n_vars": adata.n_vars, "version": __version__}
    record["slots"] = {slot: list(entries) for slot, entries in slots.items()}
    entry = {**(data or {}), "schema_version": SCHEMA_VERSION, _ENTRY: _to_json(record), _DIGESTS: digests}

    earlier = written_by(adata, key)
    inputs = _inputs(adata, settings)
    # `uns` comes first, because writing to it turns a view into a copy.
    changes: list[tuple[str, str, Any]] = [("uns", key, entry)]
    changes += [
        (slot, name, None)
        for slot, name in earlier.entries()
        if name not in slots.get(slot, ()) and (slot, name) not in inputs and earlier.owns(slot, name)
    ]
    changes += [(slot, name, value) for slot, entries in slots.items() for name, value in entries.items()]
    before = [(slot, name, getattr(adata, slot).get(name)) for slot, name, _ in changes]
    try:
        _apply(adata, changes)
    except BaseException:
        _apply(adata, before)
        raise


def write_copy(
    adata: AnnData,
    key: str,
    record: Record,
    parent: Record,
    changes: Mapping[str, Any] | None = None,
    **slots: Any,
) -> Record:
    """Store a result of other cells, with `changes` to its settings and with entries for these cells."""
    data = {name: deepcopy(each) for name, each in record.data.items() if name not in {_ENTRY, _DIGESTS}}
    settings = record.settings | dict(changes or {})
    write(
        adata, key, call=record.call, settings=settings, data=data, parents=(parent,), revision=record.revision, **slots
    )
    return read(adata, key, record.call)


def read(adata: AnnData, key: str, *calls: str) -> Record:
    """Return the result that one of `calls` stored under `key`; refuse a stale one."""
    header = read_header(adata, key)
    if "tl.hierarchy" in calls and is_placed(adata, key):
        raise ValueError(
            f"These cells were placed on the tree {key!r} of a reference, and this needs a hierarchy of their own. "
            "Use the reference, or run `scs.tl.hierarchy` with another `key_added`."
        )
    if header is None or header["call"] not in calls:
        others = stored_keys(adata, *calls)
        raise ValueError(
            f"`adata` has no result of `scs.{calls[0]}` under the key {key!r}. Run `scs.{calls[0]}` first"
            + (f", or pass one of the keys {listing(others)}." if others else ".")
        )
    entry = adata.uns[key]
    if int(entry["schema_version"]) > SCHEMA_VERSION:
        raise ValueError(
            f"The result {key!r} has schema version {entry['schema_version']}, from sincell_sc {header['version']}; "
            f"this release reads up to version {SCHEMA_VERSION}. Upgrade sincell_sc."
        )
    fields = ("call", "settings", "n_cells", "fingerprint", "token", "version")
    record = Record(key=key, data=entry, revision=header.get("revision", 0), **{name: header[name] for name in fields})
    if reason := _why_stale(adata, key):
        raise ValueError(f"The result {key!r} {reason}. {record.rerun}")
    return record


def result_behind(adata: AnnData, name: Any, *slots: str) -> Record | None:
    """Return the result that wrote the entry `name` of `slots` (by default `obs` or `obsm`); refuse a stale one.

    None means that the entry is the user's own, or that they have edited it. Pass a result on in `parents`, and what
    is computed from the entry goes stale with it.
    """
    if not isinstance(name, str):
        return None
    for slot in slots or ("obs", "obsm"):
        entry = embedding_name(adata, name) if slot == "obsm" else name
        if entry not in getattr(adata, slot):
            continue
        for key in adata.uns:
            if (header := read_header(adata, key)) and written_by(adata, key).owns(slot, entry):
                try:
                    return read(adata, key, header["call"])
                except ValueError as error:
                    raise ValueError(f"`adata.{slot}[{entry!r}]` is out of date. {error}") from None
        break
    return None


def stored_keys(adata: AnnData, *calls: str) -> list[str]:
    """Return the keys of the results of `calls` that are not stale."""
    headers = {key: read_header(adata, key) for key in sorted(adata.uns)}
    return [key for key, header in headers.items() if header and header["call"] in calls and not _why_stale(adata, key)]


def read_header(adata: AnnData, key: str) -> dict[str, Any] | None:
    """Return the JSON of a result as it is, stale or not; None if `uns[key]` is no result of ours, or a copy of one."""
    entry = adata.uns.get(key)
    if not isinstance(entry, Mapping) or _ENTRY not in entry:
        return None
    header = json.loads(str(entry[_ENTRY]))
    return header if header.get("key", key) == key and key != _SCANPY_COPY else None


def is_placed(adata: AnnData, key: str) -> bool:
    """Say whether the tree `key` is that of a reference, on which these cells were placed."""
    return (read_header(adata, key) or {}).get("call") == "tl.place"


def written_by(adata: AnnData, key: str) -> Written:
    """Return the entries that the result under `key` wrote, stale or not; none if there is no such result."""
    header = read_header(adata, key) or {}
    digests = adata.uns[key].get(_DIGESTS, {}) if header else {}
    return Written(adata, header.get("slots", {}), digests, {"obs": header.get("n_cells"), "var": header.get("n_vars")})


def _why_stale(adata: AnnData, key: str) -> str | None:
    if written_by(adata, key).has_other_cells():
        return (
            "was not computed on all of these cells: cells were added, as by `anndata.concat`, or values have changed"
        )
    for name, token in (read_header(adata, key) or {})["parents"].items():
        parent = read_header(adata, name)
        if parent is None or parent["token"] != token:
            return f"rests on {name!r}, which has been rebuilt or removed"
        if reason := _why_stale(adata, name):
            return f"rests on {name!r}, which {reason}"
    return None


def _inputs(adata: AnnData, settings: Mapping[str, Any]) -> set[tuple[str, str]]:
    return {(slot, embedding_name(adata, name) if slot == "obsm" else name) for slot, name in named_inputs(settings)}


def _check_free(
    adata: AnnData,
    key: str,
    call: str,
    settings: Mapping[str, Any],
    slots: Mapping[str, Iterable[str]],
    replaces: Record | None,
) -> None:
    header = read_header(adata, key)
    if header is not None and header["call"] != call and not (replaces and replaces.token == header["token"]):
        raise ValueError(
            f"`scs.{call}` would replace the result of `scs.{header['call']}` in `adata.uns[{key!r}]`. "
            "Pass another `key_added`."
        )
    present = [(slot, name) for slot, names in slots.items() for name in names if name in getattr(adata, slot)]
    if inputs := sorted(_inputs(adata, settings).intersection(present)):
        raise ValueError(f"`scs.{call}` would replace its own input, {_spelled(inputs)}. Pass another `key_added`.")
    earlier = written_by(adata, key)
    taken = [("uns", key)] if header is None and key in adata.uns else []
    taken += [entry for entry in present if not earlier.owns(*entry)]
    if taken:
        raise ValueError(
            f"`scs.{call}` would replace {_spelled(taken)}, which it has no record of writing or which you have "
            "changed since. Pass another `key_added`, or rename or delete what is in the way."
        )


def _spelled(entries: list[tuple[str, str]]) -> str:
    return ", ".join(f"`adata.{slot}[{name!r}]`" for slot, name in entries)


def _to_json(record: Mapping[str, Any]) -> str:
    return json.dumps(record, sort_keys=True, default=lambda value: value.tolist())


def _apply(adata: AnnData, changes: list[tuple[str, str, Any]]) -> None:
    for slot, name, value in changes:
        if value is not None:
            getattr(adata, slot)[name] = value.array if isinstance(value, pd.Series) else value
        elif name in getattr(adata, slot):
            del getattr(adata, slot)[name]
