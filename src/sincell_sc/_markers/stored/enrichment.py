"""The stored form of gene set tests."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import pandas as pd

from ..._store.keys import Keys
from ..._store.records import Record, read, read_header, write

if TYPE_CHECKING:
    from anndata import AnnData


def write_enrichment(adata: AnnData, key: str, parent: Record, settings: dict[str, Any], table: pd.DataFrame) -> None:
    """Store the table with one row for each group and set."""
    write(adata, key, call="tl.enrichment", settings=settings, data={"table": table}, parents=(parent,))


def enrichment_key(key: str) -> str:
    """Return where the gene set tests of the gene table `key` go by default."""
    return Keys(key).enrichment


def read_enrichment(adata: AnnData, key: str) -> Record:
    """Return the result under `key`, or that of the gene table under `key`."""
    header = read_header(adata, key)
    is_own = header["call"] == "tl.enrichment" if header else enrichment_key(key) not in adata.uns
    return read(adata, key if is_own else enrichment_key(key), "tl.enrichment")
