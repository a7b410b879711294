"""What an earlier analysis has left in the input."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .._store.records import read_header, stored_keys, written_by

if TYPE_CHECKING:
    from anndata import AnnData

_ORDER = "hierarchy_pseudotime"


def hierarchy_columns(adata: AnnData) -> set[str]:
    """Return the columns of `obs` that rest on the hierarchy which the command is about to build again."""
    return {name for key in _resting(adata) for _, name in _own_entries(adata, key, "obs")}


def drop_stale(adata: AnnData) -> list[str]:
    """Remove the results that rest on an earlier hierarchy, and return their keys. What the user has edited stays."""
    headers = {key: read_header(adata, key) or {} for key in _resting(adata)}
    current = stored_keys(adata, *(header["call"] for header in headers.values()))
    stale = [key for key in headers if key not in current]
    for key in stale:
        _remove(adata, key)
    return stale


def drop_order(adata: AnnData) -> None:
    """Remove an earlier pseudotime, so that it cannot pass for that of a root at which no trajectory starts."""
    if _rests_on(adata, _ORDER, "hierarchy"):
        _remove(adata, _ORDER)


def _resting(adata: AnnData) -> list[str]:
    """Return the results that rest on the hierarchy, also through a pseudotime that is gone."""
    return [key for key in adata.uns if _rests_on(adata, key, "hierarchy") or _rests_on(adata, key, _ORDER)]


def _remove(adata: AnnData, key: str) -> None:
    for slot, name in _own_entries(adata, key):
        del getattr(adata, slot)[name]
    del adata.uns[key]


def _rests_on(adata: AnnData, key: str, ancestor: str) -> bool:
    parents = (read_header(adata, key) or {}).get("parents", ())
    return any(parent == ancestor or _rests_on(adata, parent, ancestor) for parent in parents)


def _own_entries(adata: AnnData, key: str, slot: str | None = None) -> list[tuple[str, str]]:
    written = written_by(adata, key)
    return [entry for entry in written.entries() if slot in {None, entry[0]} and written.owns(*entry)]
