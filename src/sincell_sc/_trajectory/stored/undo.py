"""Several results that are stored together, or not at all."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from anndata import AnnData

_MAPPINGS = ("uns", "obsm", "obsp", "varm", "varp")


@contextmanager
def all_or_nothing(adata: AnnData) -> Iterator[None]:
    """Put the annotations of `adata` back if anything fails. Results edit no entry in place, so none is copied."""
    tables = {slot: getattr(adata, slot).copy(deep=False) for slot in ("obs", "var")}
    mappings = {slot: dict(getattr(adata, slot)) for slot in _MAPPINGS}
    try:
        yield
    except BaseException:
        if not adata.is_view:  # which it would no longer be after a write
            for slot, before in (tables | mappings).items():
                setattr(adata, slot, before)
        raise
