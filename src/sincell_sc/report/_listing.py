"""A table that the reader can sort and search, cut to the room that the page has."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ._packing import plain_numbers

_MAX_ROWS = 12_000

#: Heading, format and explanation of each column that is shown.
_COLUMNS = {
    "gene": ("Gene", "gene", "Click a gene to see it"),
    "symbol": ("Symbol", "name", ""),
    "gene_set": ("Gene set", "name", ""),
    "group": ("Group", "text", ""),
    "lineage": ("Lineage", "text", ""),
    "n_genes": ("Genes", "count", "Genes of the set that took part"),
    "overlap": ("Hits", "count", "Genes of the set that are hits"),
    "expected": ("Expected", "number", "Hits expected by chance"),
    "log2fc": ("log2 change", "number", "Log2 fold change"),
    "pct_group": ("In group", "share", "Share of the group's cells in which the gene was detected"),
    "pct_reference": ("In others", "share", "Share of the other cells in which the gene was detected"),
    "comparison": ("Comparison", "text", "Where the gene differs most"),
    "higher": ("Higher in", "text", "The side of the comparison with more of the gene"),
    "fate": ("Higher in", "text", "The side of the fork towards which the gene leans"),
    "z_before": (
        "Before the fork",
        "number",
        "How closely the gene follows that side's other genes before the fork (z)",
    ),
    "z_after": ("After it", "number", "How much higher it is in that side's young cells (z)"),
    "change": ("Differs in", "text", "Level: higher or lower throughout. Shape: another course along the trajectory"),
    "turns": ("Turns", "text", "On or off; a pulse has a row for each"),
    "time": ("Pseudotime", "number", "Where the gene is half way between its two levels"),
    "low": ("From", "number", "The start of the interval"),
    "high": ("To", "number", "The end of the interval"),
    "contrast": ("Contrast", "number", "How clearly the gene marks the group"),
    "similarity": ("Similarity", "number", "Of the hierarchy from this set's genes to the one from all genes"),
    "null_median": ("Random genes", "number", "The median similarity of random sets of the same size"),
    "statistic": ("Statistic", "number", "The test statistic"),
    "pvalue": ("p", "p", "P-value before adjustment"),
    "padj": ("Adjusted p", "p", "Benjamini-Hochberg; below 0.05 is significant"),
    "genes": ("Which genes", "genes", "The hits in the set"),
}
_LEAST_P = 1e-300


@dataclass(frozen=True)
class Part:
    """The `rows` of one group, lineage or pair, in the order in which they are shown.

    When a table is cut, the rows of lowest `rank` stay; by default the first.
    """

    name: str
    note: str
    rows: pd.DataFrame
    rank: np.ndarray | None = None


@dataclass(frozen=True)
class Table:
    """The `parts` of a result, among which the reader makes a `choice`. With `note_of_all` they can be shown together.

    `profile` names the figures of its genes, as "kind:key". `source` is the title of the table that sets came from.
    """

    title: str
    columns: str
    parts: list[Part]
    choice: str = ""
    note_of_all: str | None = None
    profile: str = ""
    source: str | None = None
    n_rows: int = _MAX_ROWS

    def with_room(self, n_rows: int) -> Table:
        """Return the table with at most so many rows."""
        return replace(self, n_rows=min(n_rows, _MAX_ROWS))

    def rows(self) -> pd.DataFrame:
        """Return the rows that there is room for, each part's first, then its second, with their `part` by number."""
        places = [np.arange(len(part.rows)) for part in self.parts]
        ranks = [own if part.rank is None else part.rank for own, part in zip(places, self.parts, strict=True)]
        rows = pd.concat([part.rows.assign(part=number) for number, part in enumerate(self.parts)], ignore_index=True)
        rows = rows.iloc[np.sort(np.argsort(np.concatenate(ranks), kind="stable")[: self.n_rows])]
        return rows.iloc[np.argsort(rows.groupby("part").cumcount().to_numpy(), kind="stable")]

    def data(self) -> dict[str, Any]:
        """Return the table as plain data, by column."""
        rows = self.rows()
        kept = np.bincount(rows["part"], minlength=len(self.parts))
        parts = [
            {"name": part.name, "note": part.note + _cut(n, len(part.rows)), "is_all": len(self.parts) == 1}
            for part, n in zip(self.parts, kept, strict=True)
        ]
        has_all = self.note_of_all is not None and len(parts) > 1
        if has_all:
            cut = _cut(len(rows), sum(len(part.rows) for part in self.parts))
            parts.insert(0, {"name": "All", "note": f"{self.note_of_all}{cut}", "is_all": True})
        return {
            "title": self.title,
            "choice": self.choice,
            "parts": parts,
            "part_of": (rows["part"] + has_all).tolist(),
            "columns": [
                dict(zip(("name", "kind", "help"), _COLUMNS[name], strict=True), values=_plain(rows, name))
                for name in self.columns.split()
                if name in rows
            ],
            "profile": self.profile,
            "source": self.source,
        }


def _cut(n_kept: int, n_rows: int) -> str:
    return f" The best {n_kept:,} of {n_rows:,} rows are here." * bool(n_kept < n_rows)


def _plain(rows: pd.DataFrame, column: str) -> list[Any]:
    """Return a column as plain data; p-values as their logarithms, since the smallest are 0 as numbers."""
    values = rows[column]
    if _COLUMNS[column][1] == "p":
        logs = np.log10(values.clip(lower=_LEAST_P))
        if column == "pvalue" and "log10_pvalue" in rows:
            logs = logs.where((values > _LEAST_P) | ~np.isfinite(rows["log10_pvalue"]), rows["log10_pvalue"])
        return plain_numbers(logs, ".5f")
    if not pd.api.types.is_numeric_dtype(values):
        return ["" if pd.isna(value) else str(value) for value in values]
    return values.tolist() if pd.api.types.is_integer_dtype(values) else plain_numbers(values)
