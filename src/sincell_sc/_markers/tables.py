"""Marker and gene set tests as tables."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .._checks import check_count, check_number, listing
from .._store.records import read_header
from .._store.symbols import read_symbols, symbol_column
from .stored.enrichment import read_enrichment
from .stored.markers import read_markers

if TYPE_CHECKING:
    from anndata import AnnData


def markers(
    adata: AnnData,
    group: str | Sequence[str] | None = None,
    *,
    max_padj: float | None = None,
    min_pct: float = 0,
    min_diff_pct: float = 0,
    min_log2fc: float = 0,
    only_positive: bool = False,
    n_genes: int | None = None,
    gene_symbols: str | None = None,
    key: str = "markers",
) -> pd.DataFrame:
    """Return the marker genes, best first within each group.

    The filters are Seurat's, whose defaults are `min_pct=0.1, min_log2fc=0.25`. They only remove rows: every gene has
    been tested, and counts in `padj`.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.markers`.
    group
        The group or groups to return; all by default.
    max_padj
        Keep genes with an adjusted p-value up to this.
    min_pct
        Keep genes that this share of the group, or of the reference, detects.
    min_diff_pct
        Keep genes whose two shares differ by this much.
    min_log2fc
        Keep genes with this absolute log2 fold change.
    only_positive
        Keep genes that are higher in the group.
    n_genes
        Keep this many genes of each group, after the other filters.
    gene_symbols
        The `var` column with the genes' symbols; by default one with a usual name, such as `feature_name`.
    key
        The `key_added` of the test.

    Returns
    -------
    One row for each group and gene, with the columns `group`, `gene`, `statistic`, `df`, `pvalue`, `padj`
    (Benjamini-Hochberg, within the group), `log2fc`, `log10_pvalue` (finite where `pvalue` is 0), `score` (a signed z),
    `pct_group`, `pct_reference`, `tested` (False for a constant gene), `converged`, and the method's own estimates.
    Clusters also have `nominal_pvalue`, which ignores that they were found in these counts, and `symbol` follows `gene`
    if `var` has symbols. `attrs` holds the settings, and in `attrs["populations"]` the clusters that are pieces of one.
    """
    record = read_markers(adata, key)
    table = select_groups(record.data["table"], group)
    inside = table["pct_group"].round(3)
    outside = table["pct_reference"].round(3)
    kept = np.maximum(inside, outside) >= check_number("min_pct", min_pct, 0, 1)
    kept &= (inside - outside).abs().round(3) >= check_number("min_diff_pct", min_diff_pct, 0, 1)
    kept &= table["log2fc"].abs() >= check_number("min_log2fc", min_log2fc)
    if only_positive:
        kept &= table["log2fc"] > 0
    if max_padj is not None:
        if record.settings["method"] == "roc":
            raise ValueError("method='roc' gives no p-values. Leave out `max_padj`, or test with method='wilcoxon'.")
        kept &= table["padj"] <= check_number("max_padj", max_padj, 0, 1)
    table = table[kept]
    table = table.iloc[np.lexsort((-table["log2fc"], -table["score"].abs(), table["group"].cat.codes))]
    if n_genes is not None:
        table = table.groupby("group", observed=True).head(check_count("n_genes", n_genes))
    table = table.astype({"gene": str}).reset_index(drop=True)
    if symbol_column(adata, gene_symbols) is not None:
        symbols = dict(zip(adata.var_names, read_symbols(adata, gene_symbols), strict=True))
        table.insert(2, "symbol", table["gene"].map(symbols).fillna(table["gene"]))
    table.attrs = dict(record.settings)
    return table


def enrichment(adata: AnnData, group: str | Sequence[str] | None = None, *, key: str = "markers") -> pd.DataFrame:
    """Return the tests of gene sets, best first within each group.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.enrichment`.
    group
        The group or groups to return; all by default.
    key
        The `key` that it was run with, or its `key_added`.

    Returns
    -------
    One row for each group and set, with the columns `group`, `gene_set`, `n_genes` (of the set, tested), `statistic`,
    `pvalue` and `padj`. For `"correlated"` and `"ora"` the statistic is `overlap` / `expected`, and `genes` lists the
    overlap with the `n_hits` hits. `"correlated"` adds the two tests behind its `pvalue`, `pvalue_hits` and
    `pvalue_ranks`, and `inflation`: the factor by which correlated genes raise the variance of the overlap. For
    `"bootstrap"` the statistic is a t with `df` degrees of freedom, from `z_detection` and `z_level`. For switches,
    `time` is the median pseudotime at which the `genes` switch, and they are in that order.
    `attrs` holds the settings, and in `attrs["skipped"]` the sets of the wrong size.
    """
    record = read_enrichment(adata, key)
    table = record.data["table"]
    if (read_header(adata, record.settings["key"]) or {}).get("call") == "tl.markers":
        names = read_markers(adata, record.settings["key"]).data["table"]["group"].astype("category").cat.categories
        table = table.assign(group=table["group"].cat.rename_categories(names))
    table = select_groups(table, group).reset_index(drop=True)
    table.attrs = dict(record.settings)
    return table


def select_groups(table: pd.DataFrame, group: Any) -> pd.DataFrame:
    """Return the rows of one group, of several, or of all for None."""
    if group is None:
        return table
    names = list(dict.fromkeys(map(str, group if pd.api.types.is_list_like(group) else [group])))
    known = table["group"].cat.categories
    if unknown := [name for name in names if name not in known]:
        raise ValueError(f"`group` names {listing(unknown)}, but the groups that were tested are {listing(known, 30)}.")
    table = table[table["group"].isin(names)]
    return table.assign(group=table["group"].cat.set_categories(names))
