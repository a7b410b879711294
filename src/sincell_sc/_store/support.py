"""The stored form of a hierarchy's support."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import pandas as pd

from .records import Record, read, write

if TYPE_CHECKING:
    from anndata import AnnData

SUPPORT_METHODS = ("genes", "replicates", "cells")


def support_key(key: str, method: str) -> str:
    """Return the `uns` key of one method's support for the hierarchy `key`."""
    return f"{key}_support_{method}"


def write_support(adata: AnnData, parent: Record, method: str, settings: dict[str, Any], table: pd.DataFrame) -> None:
    """Store the table with one row an iteration."""
    settings = {"method": method, **settings}
    key = support_key(parent.key, method)
    write(adata, key, call="tl.support", settings=settings, data={"table": table}, parents=(parent,))


def read_support(adata: AnnData, key: str, method: str) -> Record:
    """Return one method's support, which holds for all the cells together and so for no subset."""
    read(adata, key, "tl.hierarchy").check_whole(adata)
    if support_key(key, method) not in adata.uns:
        raise ValueError(f"{key!r} has no support by {method}. Run `scs.tl.support(adata, method={method!r})` first.")
    return read(adata, support_key(key, method), "tl.support")
