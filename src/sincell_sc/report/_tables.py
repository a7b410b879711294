"""The tables of genes and of gene sets."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import chain, zip_longest
from typing import Any

import numpy as np
import pandas as pd

from .. import get
from .._store import Record
from .._store.keys import Keys
from ._current import Results

_MAX_ROWS = 5000
_MAX_ALL_ROWS = 30_000
_MAX_LISTED = 30
_ALPHA = 0.05

#: Heading, format and explanation of each column that is shown.
_COLUMNS = {
    "gene": ("Gene", "gene", "Click a gene to see it"),
    "gene_set": ("Gene set", "text", ""),
    "group": ("Group", "text", ""),
    "n_genes": ("Genes", "count", "Genes of the set that took part"),
    "overlap": ("Hits", "count", "Genes of the set that are hits"),
    "expected": ("Expected", "number", "Hits expected by chance"),
    "log2fc": ("log2 change", "number", "Log2 fold change"),
    "pct_group": ("In group", "share", "Share of the group's cells in which the gene was detected"),
    "pct_reference": ("In others", "share", "Share of the other cells in which the gene was detected"),
    "comparison": ("Comparison", "text", "Where the gene differs most"),
    "higher": ("Higher in", "text", "The side of the comparison with more of the gene"),
    "contrast": ("Contrast", "number", "How clearly the gene marks the group"),
    "similarity": ("Similarity", "number", "Of the hierarchy from this set's genes to the one from all genes"),
    "null_median": ("Random genes", "number", "The median similarity of random sets of the same size"),
    "statistic": ("Statistic", "number", "The test statistic"),
    "pvalue": ("p", "p", "P-value before adjustment"),
    "padj": ("Adjusted p", "p", "Benjamini-Hochberg; below 0.05 is significant"),
    "genes": ("Which genes", "genes", "The hits in the set"),
}
_TESTS = {
    "association": "change along the trajectory",
    "start_end": "differ between start and end",
    "diff_end": "end at different levels in the lineages",
    "pattern": "differ between lineages",
    "early": "differ early between lineages",
    "condition": "differ between conditions",
}


@dataclass(frozen=True)
class Table:
    """The best rows of a result. A gene's figure is the trend stored under `trends`, or else by `groupby`."""

    title: str
    note: str
    rows: pd.DataFrame
    n_rows: int
    trends: str | None = None
    groupby: str | None = None
    source: str | None = None  # the title of the gene table that sets were tested in

    @property
    def profile(self) -> str:
        """The name of the figures of its genes."""
        return f"trends:{self.trends}" if self.trends else f"groups:{self.groupby}"

    def data(self) -> dict[str, Any]:
        """Return the table as plain data, by column."""
        cut = f" The first {len(self.rows):,} of {self.n_rows:,} rows are here." * (len(self.rows) < self.n_rows)
        columns = [
            dict(zip(("name", "kind", "help"), _COLUMNS[name], strict=True), values=_plain(values))
            for name, values in self.rows.items()
        ]
        return {
            "title": self.title,
            "note": self.note + cut,
            "columns": columns,
            "profile": self.profile,
            "source": self.source,
        }


def gene_tables(results: Results) -> list[Table]:
    """Return a table for each trend test, marker test and factorisation."""
    tests = sorted(results.of("tl.trend_test"), key=lambda record: list(_TESTS).index(record.settings["test"]))
    tables = [_trend_table(results, record) for record in tests]
    tables += [_marker_table(results, record) for record in results.of("tl.markers")]
    tables += [_nmf_table(results, record) for record in results.of("tl.nmf")]
    return _shortened(tables)


def gene_set_tables(results: Results) -> list[Table]:
    """Return a table for each test of gene sets."""
    tables = []
    for record in results.of("tl.gene_set_association"):
        rows = get.gene_set_association(results.adata, key=record.key).reset_index()
        note = f"{_count(rows, 'sets')} rebuild the hierarchy better than random genes do."
        title = titled("Sets that carry the hierarchy", record.key, "gene_set_association")
        tables.append(_table(title, note, rows, "gene_set n_genes similarity null_median pvalue padj"))
    for record in results.of("tl.enrichment"):
        rows = get.enrichment(results.adata, key=record.key)
        parent = results.current[record.settings["key"]]
        rows = rows.sort_values("pvalue", kind="stable")
        if "genes" in rows:
            rows["genes"] = [", ".join(str(genes).split(", ")[:_MAX_LISTED]) for genes in rows["genes"]]
        columns = "overlap expected pvalue padj genes" if "genes" in rows else "statistic pvalue padj"
        group = "group" * bool((rows["group"] != parent.key).any())
        title = titled(f"Sets among: {_gene_title(parent)}", record.key, Keys(parent.key).enrichment)
        note = f"{_count(rows, 'tests')} are significant." + f" Up to {_MAX_LISTED} hits are named." * ("genes" in rows)
        table = _table(title, note, rows, f"gene_set {group} n_genes {columns}")
        tables.append(replace(table, source=_gene_title(parent)))
    return _shortened(tables, _MAX_ALL_ROWS // 3)


def ranked_genes(tables: list[Table]) -> list[str]:
    """Return the tables' genes in turn, the best first."""
    ranked = chain.from_iterable(zip_longest(*(table.rows["gene"] for table in tables)))
    return [str(gene) for gene in ranked if gene is not None]


def leading_genes(results: Results, tables: list[Table]) -> list[str]:
    """Return the tables' genes, and then those that the hierarchy was built from."""
    var = results.adata.var
    used = var.index[var[Keys(results.key).genes]] if Keys(results.key).genes in var else var.index
    return [*ranked_genes(tables), *used]


def _trend_table(results: Results, record: Record) -> Table:
    test = record.settings["test"]
    key = record.key.removesuffix(f"_{test}")
    rows = get.trend_test(results.adata, test, key=key)
    counts = results.current[key].settings["whole_counts"]
    note = f"{_count(rows, 'genes')} {_TESTS[test]}."
    if record.settings["trajectory"] != "held out":
        note += " The trajectory was taken as given: if it was built from these genes, the p-values are too small."
    if test == "condition" and record.settings["replicates"] == "cells":
        note += " Cells were the replicates, so chance differences between samples count as effects."
    # Fitted to logarithms, the ratio of two means is no fold change.
    sides = "comparison higher" * ("higher" in rows)
    columns = f"gene {sides} {'log2fc' * counts} statistic pvalue padj"
    return replace(_table(_gene_title(record), note, rows, columns), trends=key)


def _marker_table(results: Results, record: Record) -> Table:
    rows = get.markers(results.adata, key=record.key)
    groupby = record.settings["groupby"]
    tested = rows["pvalue"].notna().any()
    note = f"{_count(rows, 'tests')} are significant. " if tested else ""
    if not record.settings.get("clustered"):
        note += "If the groups were found in these same genes, p-values rank the genes but prove nothing."
    columns = "gene group log2fc pct_group pct_reference " + ("pvalue padj" if tested else "statistic")
    return replace(_table(_gene_title(record), note, _in_turn(rows), columns), groupby=groupby)


def _nmf_table(results: Results, record: Record) -> Table:
    rows = _in_turn(get.nmf_genes(results.adata, key=record.key).dropna(subset="group"))
    note = "Each gene is listed with the group that it marks best. The scores describe; they test nothing."
    return replace(_table(_gene_title(record), note, rows, "gene group contrast log2fc pct_group"), groupby=record.key)


def _gene_title(record: Record) -> str:
    if record.call == "tl.trend_test":
        test = record.settings["test"]
        return titled(f"Genes that {_TESTS[test]}", record.key, f"trends_{test}")
    if record.call == "tl.markers":
        return titled(f"Markers of {record.settings['groupby']}", record.key, "markers")
    return titled("Genes of the NMF groups", record.key, "nmf")


def titled(title: str, key: str, default: str) -> str:
    """Add the key of a result to its title, unless it is the default one."""
    return title if key == default else f"{title} ({key})"


def _table(title: str, note: str, rows: pd.DataFrame, columns: str) -> Table:
    return Table(title, note, rows[columns.split()], len(rows))


def _in_turn(rows: pd.DataFrame) -> pd.DataFrame:
    """Put each group's best row first, then its second best, so that every group survives a cut."""
    return rows.iloc[np.argsort(rows.groupby("group", observed=True).cumcount().to_numpy(), kind="stable")]


def _shortened(tables: list[Table], n_rows: int = _MAX_ALL_ROWS) -> list[Table]:
    return [replace(table, rows=table.rows.head(min(_MAX_ROWS, n_rows // len(tables)))) for table in tables]


def _count(rows: pd.DataFrame, what: str) -> str:
    passed = (rows["padj"] <= _ALPHA).sum()
    tested = rows["padj"].notna().sum()
    return f"At a false discovery rate of {_ALPHA:.0%}, {passed:,} of {tested:,} {what}"


def _plain(values: pd.Series) -> list[Any]:
    if not pd.api.types.is_numeric_dtype(values):
        return [str(value) for value in values]
    if pd.api.types.is_integer_dtype(values):
        return values.tolist()
    return [float(f"{value:.4g}") if np.isfinite(value) else None for value in values]
