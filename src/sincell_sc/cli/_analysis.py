"""The tools that the command runs, and the lines that it prints about them."""

from __future__ import annotations

import warnings
from argparse import Namespace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from .. import _store, get, tl
from .._checks import listing, warn
from .._store.gene_sets import match_gene_sets, read_gene_sets
from .._store.symbols import find_gene
from .._trajectory.stored.roots import name_roots
from ._earlier import hierarchy_columns
from ._values import Values

if TYPE_CHECKING:
    from anndata import AnnData

_ALPHA = 0.05
_BRANCH = "hierarchy_branch"


class Analysis:
    """The steps that the options ask for. Whatever they name is checked before the first."""

    def __init__(self, values: Values, options: Namespace) -> None:
        self.values = values
        self.adata = values.adata
        self.options = options
        self.shared = {"rng": options.seed, "n_jobs": options.jobs}
        adata = self.adata
        earlier = hierarchy_columns(adata)
        self.roots = [_root(adata, text, earlier) for text in options.root or ()]
        if self.roots:
            name_roots(adata, self.roots, None)
        made = [_BRANCH, *["hierarchy_pseudotime"] * bool(self.roots)]
        for flag, column in {"--color": options.color, "--groupby": options.groupby}.items():
            if column in earlier and column not in (made if flag == "--color" else [_BRANCH]):
                raise ValueError(
                    f"{flag} {column} is left from an earlier run, whose hierarchy this one replaces. Name another "
                    "column, or pass the options that made it."
                )
        # The branches of this run take the place of those that an earlier one left.
        self.by_branch = options.groupby == _BRANCH and (_BRANCH in earlier or _BRANCH not in adata.obs)
        if options.groupby is not None and not self.by_branch:
            _store.read_labels(adata, options.groupby, "groupby")
        if options.batch_key is not None:  # batches numbered 1, 2, 3 are no amounts
            adata.obs[options.batch_key] = pd.Categorical(_store.read_column(adata, options.batch_key, "batch_key"))
        if options.color is not None and options.color not in [*adata.obs, *made]:
            _store.gene_position(adata, options.color, "color")
        self.sets = None if options.gene_sets is None else read_gene_sets(options.gene_sets)
        if self.sets is not None:
            used = adata.var_names[_store.gene_mask(adata, _store.HIGHLY_VARIABLE)]
            among = f"the {len(used):,} genes in use"
            match_gene_sets(self.sets, used, min_size=options.min_set_size, among=among, adata=adata)

    def run(self) -> None:
        """Store every result in the data."""
        if self.options.groupby is not None and not self.by_branch:
            self._markers()  # first, since only the test itself knows which groups it refuses
        self._hierarchy()
        if self.by_branch:
            self._markers()
        if self.roots:
            tl.pseudotime(self.adata, self.roots, **self.shared)
            print(f"Pseudotime: {get.pseudotime(self.adata)['pseudotime'].notna().sum():,} cells ordered from the root")
            try:
                self._trends()
            except ValueError as error:  # the results so far are worth saving
                warn(f"Trend genes are skipped: {error}")
        if self.sets is not None:
            tl.gene_set_association(self.adata, self.sets, min_size=self.options.min_set_size, **self.shared)
            table = get.gene_set_association(self.adata)
            print(f"Gene sets: {_hits(table, table.index, 'carry the hierarchy')}")

    def _hierarchy(self) -> None:
        adata = self.adata
        tl.hierarchy(adata, layer=self.values.layer, batch_key=self.options.batch_key, **self.shared)
        tl.structure(adata, **self.shared)
        found = get.structure(adata)
        print(f"Verdict: {found.verdict}. {found.sentence}")

        tl.support(adata, **self.shared)
        table = get.support(adata)
        low, median, high = table["similarity"].quantile([0.25, 0.5, 0.75])
        null = f"null {table['null_similarity'].median():.2f}" if "null_similarity" in table else "no null computed"
        print(f"Support by gene subsampling: median {median:.2f} (quartiles {low:.2f} to {high:.2f}); {null}")

        tl.branches(adata, groupby=None if self.by_branch else self.options.groupby, **self.shared)
        table = get.branches(adata, rejected=True)
        doubt = "; with no trajectory, they describe noise" * (found.verdict == "none")
        print(f"Branches: {table['kept'].sum()} kept, {(~table['kept']).sum()} rejected{doubt}")
        for name, row in table[table["kept"]].iterrows():
            support = ", a group and not a path" if row["kind"] == "point" else f", support {row['support']:.2f}"
            print(f"  {name}: {row['n_cells']:,} cells{support}")

    def _markers(self) -> None:
        if self.values.scaled and self.values.unscaled is None:
            warn("Markers are skipped: the values are scaled, and the test needs log-normalised ones.")
            return
        tl.markers(self.adata, self.options.groupby, layer=self.values.expression, **self.shared)
        table = get.markers(self.adata, only_positive=True, max_padj=_ALPHA)
        print(f"Markers: {table['gene'].nunique():,} genes are higher in a group of {self.options.groupby}")
        self._enrichment("markers")

    def _trends(self) -> None:
        adata = self.adata
        values = self.values
        if values.scaled and values.unscaled is None:
            raise ValueError("the values are scaled. Add the raw counts as the layer 'counts'.")
        if get.pseudotime(adata)["pseudotime"].nunique() < 2:
            raise ValueError("the root lies in a group of cells with no path through it, so they have no order.")
        with warnings.catch_warnings():
            if values.counts is None:
                # Undoing the logarithm instead would give heavy tails, and false discoveries.
                warnings.filterwarnings("ignore", ".*not whole numbers")
            tl.trends(
                adata,
                pseudotime="hierarchy_lineage_pseudotime",
                weights="hierarchy_lineage_weights",
                covariates=self.options.batch_key,
                layer=values.counts or values.expression,
                **self.shared,
            )
        if values.counts is None:
            values.steps.append("Without raw counts, trends were fitted to the log values, which costs some power.")
            print(values.steps[-1])
        tl.trend_test(adata, n_jobs=self.options.jobs)
        table = get.trend_test(adata)
        symbols = dict(zip(adata.var_names, _store.read_symbols(adata), strict=True))
        print(f"Trend genes: {_hits(table, table['gene'].map(symbols), 'change along the trajectory')}")
        if len(get.trend_fits(adata).attrs["lineages"]) > 1:
            tl.trend_test(adata, "pattern", n_jobs=self.options.jobs)
        self._enrichment("trends_association")

    def _enrichment(self, key: str) -> None:
        if self.sets is None:
            return
        try:
            tl.enrichment(self.adata, self.sets, key=key, min_size=self.options.min_set_size, **self.shared)
        except ValueError as error:  # too few of the sets' genes could be tested
            warn(f"Gene sets were not tested in {key}. {error}")


def _root(adata: AnnData, text: str, earlier: set[str]) -> str | dict[str, str]:
    """Return what the library takes for a cell, a gene, COLUMN=GROUP, or a group that only one column has."""
    if text in adata.obs_names or text in adata.var_names:
        return text
    if "=" in text:
        column, group = text.split("=", 1)
        return {column: group}
    labels = adata.obs.select_dtypes(exclude="number")
    columns = [column for column in labels if (labels[column].astype(str) == text).any()]
    columns = [column for column in columns if column not in earlier] or columns  # branches are named after groups
    if not columns and len(find_gene(adata, text)):
        return text
    if len(columns) == 1:
        return {columns[0]: text}
    names = np.concatenate([_store.read_symbols(adata).union(adata.var_names), adata.obs_names])
    near = [f"{column}={text}" for column in columns] or [name for name in names if name.lower() == text.lower()]
    hint = f"Did you mean {listing(near)}?" if near else "Pass a cell's name, a gene's, or COLUMN=GROUP."
    raise ValueError(f"--root {text!r} names no single cell, gene or group. {hint}")


def _hits(table: pd.DataFrame, names: pd.Index | pd.Series, claim: str) -> str:
    hits = list(names[(table["padj"] <= _ALPHA).to_numpy()])
    first = f"; first {listing(hits[:5])}" if hits else ""
    return f"{len(hits):,} of {table['padj'].notna().sum():,} {claim} (adjusted p <= {_ALPHA}){first}"
