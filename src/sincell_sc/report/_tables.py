"""The tables of genes and of gene sets."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, zip_longest

import numpy as np
import pandas as pd

from .. import get
from .._store import Record
from .._store.keys import Keys
from .._trends import GLOBAL
from ._current import Results
from ._fates import clearest_switches
from ._genes import shown_names
from ._listing import Part, Table
from ._wording import FDR, titled

_MAX_GENE_ROWS = 50_000
_MAX_SET_ROWS = 10_000
_MAX_LISTED = 30
_HIGHER_PER_LOWER = 4  # in a table of markers that is cut

_TESTS = {
    "association": "change along the trajectory",
    "start_end": "differ between start and end",
    "diff_end": "end at different levels in the lineages",
    "pattern": "differ between lineages",
    "early": "differ early between lineages",
    "condition": "differ between conditions",
}
_SWITCHES = {"pulse": ", in a pulse", "dip": ", in a dip", "at start": ", at the start", "at end": ", at the end"}


def gene_tables(results: Results) -> list[Table]:
    """Return a table for each result that has a row a gene."""
    tests = sorted(results.of("tl.trend_test"), key=lambda record: list(_TESTS).index(record.settings["test"]))
    ordered = [_trend_table(results, record) for record in tests]
    ordered += [_switch_table(results, record) for record in results.of("tl.switches")]
    ordered += [_fork_table(results, record) for record in results.of("tl.fork_genes")]
    grouped = [_marker_table(results, record) for record in results.of("tl.markers")]
    grouped += [_nmf_table(results, record) for record in results.of("tl.nmf")]
    tables = [*grouped, *ordered] if results.claims.is_refuted else [*ordered, *grouped]
    return _shortened([_with_symbols(results, table) for table in tables], _MAX_GENE_ROWS)


def gene_set_tables(results: Results) -> list[Table]:
    """Return a table for each test of gene sets."""
    tables = []
    for record in results.of("tl.gene_set_association"):
        rows = get.gene_set_association(results.adata, key=record.key).reset_index()
        note = f"{_count(rows, 'sets')} recover the hierarchy better than random genes do.{_warning(results)}"
        title = titled("Sets that carry the hierarchy", record.key, "gene_set_association")
        tables.append(Table(title, "gene_set n_genes statistic null_median pvalue padj", [Part("", note, rows)]))
    for record in results.of("tl.enrichment"):
        rows = get.enrichment(results.adata, key=record.key).sort_values("pvalue", kind="stable")
        parent = results.current[record.settings["key"]]
        if "genes" in rows:
            rows["genes"] = [", ".join(str(genes).split(", ")[:_MAX_LISTED]) for genes in rows["genes"]]
        columns = "overlap expected pvalue padj genes" if "genes" in rows else "statistic pvalue padj"
        group = "group" * bool((rows["group"] != parent.key).any())
        title = titled(f"Sets among: {_gene_title(parent)}", record.key, Keys(parent.key).enrichment)
        said = "are significant." + f" Up to {_MAX_LISTED} hits are named." * ("genes" in rows)
        parts = [Part(name, f"{_count(own, 'sets')} {said}", own) for name, own in _split(rows, "group")]
        whole = f"{_count(rows, 'tests')} {said}"
        columns = f"gene_set {group} n_genes {columns}"
        tables.append(Table(title, columns, parts, "Group" * bool(group), whole, source=_gene_title(parent)))
    return _shortened(tables, _MAX_SET_ROWS)


def ranked_genes(tables: list[Table]) -> list[str]:
    """Return the tables' genes in turn, the best first."""
    ranked = chain.from_iterable(zip_longest(*(table.rows()["gene"] for table in tables)))
    return [str(gene) for gene in ranked if gene is not None]


def leading_genes(results: Results, tables: list[Table]) -> list[str]:
    """Return the tables' genes, and then those that the hierarchy was built from."""
    var = results.adata.var
    used = var.index[var[Keys(results.key).genes]] if Keys(results.key).genes in var else var.index
    return [*ranked_genes(tables), *used]


def _trend_table(results: Results, record: Record) -> Table:
    settings = record.settings
    test = settings["test"]
    key = record.key.removesuffix(f"_{test}")
    fitted = results.current[key].settings
    caveats = _warning(results)
    if settings["trajectory"] != "held out":
        caveats += " The trajectory was taken as given: if it was built from these genes, the p-values are too small."
    if test == "condition" and settings["replicates"] == "cells":
        caveats += " Cells were the replicates, so chance differences between samples count as effects."
    names = settings["parts"] if len(settings["parts"]) > 2 else [GLOBAL]
    is_paired = test in {"diff_end", "pattern", "early"}
    parts = []
    for name in names:
        rows = get.trend_test(results.adata, test, part=name, key=key)
        where = "" if name == GLOBAL else f" ({name})"
        # The test of all lineages gets as much room as the others together.
        rank = np.arange(len(rows)) * (1 if name == GLOBAL else len(names) - 1)
        note = f"{_count(rows, 'genes')} {_TESTS[test]}{where}.{caveats}"
        parts.append(Part("Any" if name == GLOBAL else name, note, rows, rank))
    # Fitted to logarithms, the ratio of two means is no fold change.
    columns = f"gene symbol higher {'comparison' * (is_paired or test == 'condition')} change "
    columns += f"{'log2fc' * fitted['whole_counts']} statistic pvalue padj"
    choice = ("Lineages" if is_paired else "Lineage") * (len(parts) > 1)
    return Table(_gene_title(record), columns, parts, choice, profile=f"trends:{key}")


def _fork_table(results: Results, record: Record) -> Table:
    rows = get.fork_genes(results.adata, key=record.key.removesuffix(Keys("").fork_genes))
    rows = rows[rows["status"] == "tested"].rename(columns={"log2_fold_change": "log2fc"})
    said = "lean towards a fate before this fork. A gene that is high only after it is a late marker. Leaning early "
    said += f"is not proof of a cause.{_warning(results)}"
    parts = [Part(name, f"{_count(own, 'genes')} {said}", own) for name, own in _split(rows, "fork")]
    groupby = results.claims.label_column or Keys(results.key).branch
    columns = "gene symbol fate z_before z_after log2fc pvalue padj"
    return Table(
        _gene_title(record), columns, parts, "Fork", profile=f"groups:{groupby}" * (groupby in results.adata.obs)
    )


def _switch_table(results: Results, record: Record) -> Table:
    rows = clearest_switches(results, record)
    rows["turns"] = [f"{row.direction}{_SWITCHES.get(row.status, '')}" for row in rows.itertuples()]
    level = record.settings["level"]
    said = "switches, the clearest first. Sort by pseudotime for their order."
    said += f" From and To bound a {level:.0%} interval." if level else ""
    said += _warning(results)
    parts = [Part(name, f"{len(own):,} {said}", own) for name, own in _split(rows, "lineage")]
    columns = f"gene symbol lineage turns time {'low high' * bool(level)} log2fc"
    return Table(_gene_title(record), columns, parts, "Lineage", f"{len(rows):,} {said}", f"switches:{record.key}")


def _marker_table(results: Results, record: Record) -> Table:
    rows = get.markers(results.adata, key=record.key)
    settings = record.settings
    tested = rows["pvalue"].notna().any()
    if not settings["joint"]:
        others = "other cells" if settings["reference"] == "rest" else settings["reference"]
        rows["higher"] = np.select([rows["log2fc"] > 0, rows["log2fc"] < 0], [rows["group"].astype(str), others], "")

    def note(own: pd.DataFrame, what: str) -> str:
        said = f"{_count(own, what)} are significant. " if tested else ""
        said += "Genes that are higher in the group come first." * (not settings["joint"])
        if tested and not settings.get("clustered"):
            said += " If the groups were found in these same genes, p-values rank the genes but prove nothing."
        return said

    parts = []
    for name, own in _split(rows, "group"):
        is_lower = np.asarray(~(own["log2fc"] > 0)) & (not settings["joint"])
        rank = np.append(np.arange((~is_lower).sum()), (1 + np.arange(is_lower.sum())) * _HIGHER_PER_LOWER)
        parts.append(Part(name, note(own, "genes"), own.iloc[np.argsort(is_lower, kind="stable")], rank))
    columns = "gene symbol group higher log2fc pct_group pct_reference " + ("pvalue padj" if tested else "statistic")
    return Table(_gene_title(record), columns, parts, "Group", note(rows, "tests"), f"groups:{settings['groupby']}")


def _nmf_table(results: Results, record: Record) -> Table:
    rows = get.nmf_genes(results.adata, key=record.key).dropna(subset="group")
    note = "Each gene is listed with the group that it marks best. The scores describe; they test nothing."
    parts = [Part(name, note, own) for name, own in _split(rows.assign(higher=rows["group"]), "group")]
    columns = "gene symbol higher contrast log2fc pct_group"
    return Table(_gene_title(record), columns, parts, "Group", note, f"groups:{record.key}")


def _gene_title(record: Record) -> str:
    if record.call == "tl.trend_test":
        test = record.settings["test"]
        return titled(f"Genes that {_TESTS[test]}", record.key, f"trends_{test}")
    if record.call == "tl.markers":
        return titled(f"Markers of {record.settings['groupby']}", record.key, "markers")
    if record.call == "tl.fork_genes":
        return titled("Genes that lean before a fork", record.key, Keys("hierarchy").fork_genes)
    if record.call == "tl.switches":
        return titled("Genes that switch on or off", record.key, "switches")
    return titled("Genes of the NMF groups", record.key, "nmf")


def _split(rows: pd.DataFrame, column: str) -> Iterator[tuple[str, pd.DataFrame]]:
    return ((str(name), own) for name, own in rows.groupby(column, observed=True))


def _with_symbols(results: Results, table: Table) -> Table:
    parts = [
        replace(part, rows=part.rows.assign(symbol=shown_names(results.adata, part.rows["gene"])))
        for part in table.parts
    ]
    if any((part.rows["symbol"] != part.rows["gene"].astype(str)).any() for part in parts):
        return replace(table, parts=parts)
    return replace(table, columns=table.columns.replace("symbol", ""))


def _shortened(tables: list[Table], n_rows: int) -> list[Table]:
    return [table.with_room(n_rows // len(tables)) for table in tables if table.parts]


def _warning(results: Results) -> str:
    return f" {results.claims.warning}".rstrip()


def _count(rows: pd.DataFrame, what: str) -> str:
    passed = (rows["padj"] <= FDR).sum()
    tested = rows["padj"].notna().sum()
    return f"At a false discovery rate of {FDR:.0%}, {passed:,} of {tested:,} {what}"
