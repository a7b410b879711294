"""The support of branches, lineages, clusters and NMF groups, as tables that need no script."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from .. import get
from ._current import Results
from ._tables import titled

_MAX_ROWS = 200


def supported(branches: pd.DataFrame) -> pd.Series:
    """Say which branches reach the support that was asked for."""
    return branches["support"] >= branches.attrs["min_support"]


def summaries(results: Results) -> list[dict[str, Any]]:
    """Return a small table for each result that has a support."""
    adata = results.adata
    tables = []
    if results.part("branches"):
        table = get.branches(adata, rejected=True, key=results.key)
        state = np.select(
            [~table["kept"], table["kind"] == "point", table["support"].isna(), ~supported(table), table["gap"]],
            ["rejected", "a group, not a path", "untested", "weak", "supported; crosses a gap"],
            "supported",
        )
        columns = {"Branch": table.index, "From": table["source"], "To": table["target"], "Status": state}
        note = (
            "Support is the share of resampled data sets in which the branch is found again; "
            f"{table.attrs['min_support']:.0%} is asked for."
        )
        tables.append(_summary("Branches", note, columns, table))
    for record in results.of("tl.lineages"):
        table = get.lineages(adata, key=record.key)
        note = "Paths through the clusters." + " The start was guessed, so time may run backwards." * (
            not table["start_given"].all()
        )
        columns = {"Lineage": table.index, "Path": [" → ".join(path) for path in table["path"]]}
        tables.append(_summary(titled("Lineages", record.key, "lineages"), note, columns, table))
    for record in results.of("tl.cluster"):
        table = get.cluster(adata, key=record.key)
        note = "Support is high for a cluster that resampling finds again and that stands apart; 50% is asked for."
        tables.append(_summary(titled("Clusters", record.key, "cluster"), note, {"Cluster": table.index}, table))
    for record in results.of("tl.nmf"):
        table = get.nmf_groups(adata, key=record.key)
        note = "Support is how often a refit on half of the data puts the group's cells in it again."
        tables.append(_summary(titled("NMF groups", record.key, "nmf"), note, {"Group": table.index}, table))
    return tables


def _summary(title: str, note: str, columns: dict[str, Any], table: pd.DataFrame) -> dict[str, Any]:
    """Return a small table: the text `columns`, then the cells and the support of each row."""
    rows = [
        {"texts": [str(text) for text in texts], "n_cells": f"{n:,}", "support": None if np.isnan(share) else share}
        for n, share, *texts in zip(table["n_cells"], table["support"], *columns.values(), strict=True)
    ]
    note += f" The first {_MAX_ROWS} of {len(rows):,} are listed." * (len(rows) > _MAX_ROWS)
    return {"title": title, "note": note, "columns": list(columns), "rows": rows[:_MAX_ROWS]}
