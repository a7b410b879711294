"""The tools that the command runs, and the lines that it prints about them."""

from __future__ import annotations

import warnings
from argparse import Namespace
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from .. import _store, get, tl
from .._analysis.findings import is_assumed
from .._checks import listing, warn
from ._earlier import drop_order
from ._request import Request
from ._values import Values

if TYPE_CHECKING:
    import pandas as pd

_ALPHA = 0.05
_N_NAMED = 5
_KEY = "hierarchy"


class Analysis:
    """The steps that a checked request asks for."""

    def __init__(self, values: Values, request: Request, options: Namespace) -> None:
        self.values = values
        self.adata = values.adata
        self.request = request
        self.options = options
        self.shared = {"rng": options.seed, "n_jobs": options.jobs}

    def run(self) -> None:
        """Store every result in the data. Once there is a tree, a step that the data do not allow is skipped."""
        options = self.options
        self._trajectory()
        if options.support:
            self._support()
        if options.root:
            self._from_the_root()
        if self.values.has_genes and options.groupby is not None:
            _attempt("Markers are skipped", self._markers)
        if self.request.sets is not None and options.use_rep is None:
            _attempt("Gene sets were not tested on the hierarchy", self._gene_sets)

    def _trajectory(self) -> None:
        options = self.options
        if options.root:
            drop_order(self.adata)
        tl.trajectory(
            self.adata,
            root=self.request.roots or None,
            groupby=self.request.groupby,
            ends=self.request.ends,
            # Donors would tear the tree along which conditions are to be compared.
            batch_key=options.batch_key or (options.sample_key if options.condition and not options.use_rep else None),
            sample_key=options.sample_key,
            connect=options.connect,
            layer=self.values.layer if options.use_rep is None else None,
            use_rep=options.use_rep,
            **self.shared,
        )

    def _from_the_root(self) -> None:
        adata = self.adata
        skipped = "Genes along the trajectory" + " and the comparison of conditions" * bool(self.options.condition)
        if f"{_KEY}_pseudotime" not in _store.stored_keys(adata, "tl.pseudotime"):
            warn(f"{skipped} are skipped: the cells at the root have no order.")
            return
        if is_assumed(adata) and not (self.request.ends or self.options.connect):
            warn(
                f"{skipped} are skipped: nothing shows that these groups follow one another. If they do, pass a "
                "column of sampling times as --root, name the last groups with --ends, or pass --connect."
            )
            return
        if self.values.has_genes:
            if len(get.fates(adata, key=_KEY).columns) > 1:
                _attempt("Deciding genes are skipped", self._fork_genes)
            _attempt("Switch times are skipped", self._switches)
            _attempt("Trend genes are skipped", self._trends)
        if self.options.condition is not None:
            _attempt("The comparison of conditions is skipped", self._conditions)

    def _support(self) -> None:
        tl.support(self.adata, **self.shared)
        table = get.support(self.adata)
        low, median, high = table["similarity"].quantile([0.25, 0.5, 0.75])
        null = f"null {table['null_similarity'].median():.2f}" if "null_similarity" in table else "no null computed"
        print(f"Support by gene subsampling: median {median:.2f} (quartiles {low:.2f} to {high:.2f}); {null}")

    def _fork_genes(self) -> None:
        tl.fork_genes(self.adata, layer=self.values.expression, key=_KEY, n_jobs=self.options.jobs)
        table = get.fork_genes(self.adata, key=_KEY)
        for fork, genes in table.groupby("fork", observed=True):
            sides = genes[genes["padj"] <= _ALPHA].groupby("fate", observed=True)["gene"]
            found = [f"{len(names):,} lean towards {fate}, first {self._first(names)}" for fate, names in sides]
            print(f"Deciding genes, {fork}: {'; '.join(found) or 'none leans towards a fate before the fork'}")

    def _switches(self) -> None:
        values = self.values
        tl.switches(self.adata, layer=values.counts or values.expression, key=_KEY, **self.shared)
        table = get.switches(self.adata)
        for lineage, rows in table.groupby("lineage", observed=True):
            # A pulse has the statistic of both of its switches, and would crowd out the rest.
            clarity = rows["statistic"] * ~rows["gene"].duplicated(keep=False)
            clearest = rows.loc[clarity.nlargest(_N_NAMED).index].sort_values("time")
            events = ", ".join(map(" ".join, zip(self._symbols(clearest["gene"]), clearest["direction"], strict=True)))
            print(f"Switches, {lineage}: {rows['gene'].nunique():,} genes; the clearest, in order: {events}")
        if table.empty:
            print("Switches: no gene clearly turns on or off")

    def _trends(self) -> None:
        adata = self.adata
        values = self.values
        if values.scaled and values.unscaled is None:
            raise ValueError("the values are scaled. Add the raw counts as the layer 'counts'.")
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
        way = "round the cycle" if get.structure(adata).cell_cycle else "along the trajectory"
        print(f"Trend genes: {_hits(table, self._symbols(table['gene']), f'change {way}')}")
        if len(get.trend_fits(adata).attrs["lineages"]) > 1:
            tl.trend_test(adata, "pattern", n_jobs=self.options.jobs)
        self._enrichment("trends_association")

    def _conditions(self) -> None:
        options = self.options
        tl.conditions(
            self.adata, options.condition, sample_key=options.sample_key, reference=options.reference, key=_KEY
        )
        print(f"Conditions: {get.conditions(self.adata).attrs['sentence']}")

    def _markers(self) -> None:
        groupby = self.options.groupby
        if self.values.scaled and self.values.unscaled is None:
            raise ValueError("the values are scaled, and the test needs log-normalised ones.")
        if self.adata.obs[groupby].nunique() < 2:
            raise ValueError(f"all cells are in one group of {groupby}.")
        tl.markers(self.adata, groupby, layer=self.values.expression, **self.shared)
        table = get.markers(self.adata, only_positive=True, max_padj=_ALPHA)
        print(f"Markers: {table['gene'].nunique():,} genes are higher in a group of {groupby}")
        self._enrichment("markers")

    def _gene_sets(self) -> None:
        tl.gene_set_association(self.adata, self.request.sets, min_size=self.options.min_set_size, **self.shared)
        table = get.gene_set_association(self.adata)
        is_tree = get.structure(self.adata).verdict == "continuum"
        claim = "carry the hierarchy" if is_tree else "carry the differences between the cells"
        print(f"Gene sets: {_hits(table, table.index, claim)}")

    def _enrichment(self, key: str) -> None:
        if (sets := self.request.sets) is not None:
            _attempt(
                f"Gene sets were not tested in {key}",
                lambda: tl.enrichment(self.adata, sets, key=key, min_size=self.options.min_set_size, **self.shared),
            )

    def _symbols(self, genes: pd.Series) -> list[str]:
        symbols = dict(zip(self.adata.var_names, _store.read_symbols(self.adata), strict=True))
        return [symbols[gene] for gene in genes]

    def _first(self, genes: pd.Series) -> str:
        return listing(self._symbols(genes[:_N_NAMED]))


def _attempt(failure: str, step: Callable[[], None]) -> None:
    """Run a step, or say why these data do not allow it. The results so far are worth saving."""
    try:
        step()
    except ValueError as error:
        warn(f"{failure}: {error}")


def _hits(table: pd.DataFrame, names: Iterable[str], claim: str) -> str:
    hits = [name for name, padj in zip(names, table["padj"], strict=True) if padj <= _ALPHA]
    first = f"; first {listing(hits[:_N_NAMED])}" if hits else ""
    return f"{len(hits):,} of {table['padj'].notna().sum():,} {claim} (adjusted p <= {_ALPHA}){first}"
