"""What an earlier analysis has left in the input."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .._store.records import read_header, stored_keys, written_by

if TYPE_CHECKING:
    from anndata import AnnData


def hierarchy_columns(adata: AnnData) -> set[str]:
    """Return the columns of `obs` that rest on the hierarchy which the command is about to build again."""
    keys = (key for key in adata.uns if _rests_on(adata, key, "hierarchy"))
    return {name for key in keys for _, name in _own_entries(adata, key, "obs")}


def drop_stale(adata: AnnData) -> list[str]:
    """Remove the results that rest on an earlier hierarchy, and return their keys. What the user has edited stays."""
    headers = {key: read_header(adata, key) or {} for key in adata.uns if _rests_on(adata, key, "hierarchy")}
    current = stored_keys(adata, *(header["call"] for header in headers.values()))
    stale = [key for key in headers if key not in current]
    for key in stale:
        for slot, name in _own_entries(adata, key):
            del getattr(adata, slot)[name]
        del adata.uns[key]
    return stale


def _rests_on(adata: AnnData, key: str, ancestor: str) -> bool:
    parents = (read_header(adata, key) or {}).get("parents", ())
    return any(parent == ancestor or _rests_on(adata, parent, ancestor) for parent in parents)


def _own_entries(adata: AnnData, key: str, slot: str | None = None) -> list[tuple[str, str]]:
    written = written_by(adata, key)
    return [entry for entry in written.entries() if slot in {None, entry[0]} and written.owns(*entry)]
