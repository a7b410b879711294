"""Switches as a table."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import pandas as pd

from .._store.symbols import read_symbols, symbol_column
from .stored import StoredSwitches

if TYPE_CHECKING:
    from anndata import AnnData


def switches(
    adata: AnnData,
    genes: str | Sequence[str] | None = None,
    *,
    lineages: str | int | Sequence[str | int] | None = None,
    all_genes: bool = False,
    key: str = "switches",
) -> pd.DataFrame:
    """Return when genes turn on and off.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.switches`.
    genes
        A gene or a list of genes, by name or symbol. Each gets a row on every lineage, also where it has no switch.
    lineages
        The names or numbers of the lineages; all by default.
    all_genes
        Give such a row to every gene without a switch.
    key
        The `key_added` of the switches.

    Returns
    -------
    One row a switch, by lineage and then by time: `gene`, `lineage`, `direction` ("on" or "off"), the pseudotime
    `time` with its interval from `low` to `high`, `status`, `log2fc` from the level before to that after, and the
    `statistic`, a fall in chi-square. The status is "switch"; "pulse" or "dip", which have two rows; "at start" or "at
    end", where the switch may lie beyond the lineage; or, without a time, "flat" or "not expressed". If `var` has
    symbols, so does `symbol`. `attrs` holds the settings, and each lineage's `spans` and `forks`.
    """
    stored = StoredSwitches.read(adata, key)
    table = stored.switches()
    if all_genes or genes is not None:
        statuses = stored.statuses()
        table = pd.concat([table, statuses[statuses["status"].isin(["flat", "not expressed"])]])
    if genes is not None:
        table = table[table["position"].isin(stored.locate(adata, genes))]
    table = table[table["lineage"].isin(stored.choose(lineages))]
    table = table.sort_values(["lineage", "time", "position"], ignore_index=True)
    positions = table.pop("position").to_numpy()
    table.insert(0, "gene", adata.var_names[positions])
    if symbol_column(adata) is not None:
        table["symbol"] = read_symbols(adata)[positions]
    table.attrs = dict(stored.record.settings)
    return table
