"""The stored form of gene set tests, and the gene tables that they read."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import pandas as pd

from ..._nmf.stored import gene_table
from ..._store.keys import Keys
from ..._store.records import Record, read, stored_keys, write

if TYPE_CHECKING:
    from anndata import AnnData

_GENE_TABLES = ("tl.markers", "tl.trend_test", "tl.nmf")


def read_gene_table(adata: AnnData, key: str) -> tuple[Record, pd.DataFrame]:
    """Return a result with a gene table. One without groups gets its key as the name of its only group."""
    record = read(adata, key, *_GENE_TABLES)
    record.check_whole(adata)
    table = gene_table(adata, key) if record.call == "tl.nmf" else record.data["table"]
    return record, table if "group" in table else table.assign(group=key)


def write_enrichment(adata: AnnData, key: str, parent: Record, settings: dict[str, Any], table: pd.DataFrame) -> None:
    """Store the table with one row for each group and set."""
    write(adata, key, call="tl.enrichment", settings=settings, data={"table": table}, parents=(parent,))


def enrichment_key(key: str) -> str:
    """Return where the gene set tests of the gene table `key` go by default."""
    return Keys(key).enrichment


def read_enrichment(adata: AnnData, key: str) -> Record:
    """Return the result under `key`, or that of the gene table under `key`."""
    is_own = key in stored_keys(adata, "tl.enrichment") or (
        enrichment_key(key) not in adata.uns and key not in stored_keys(adata, *_GENE_TABLES)
    )
    return read(adata, key if is_own else enrichment_key(key), "tl.enrichment")
