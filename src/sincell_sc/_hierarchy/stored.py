"""The stored forms of a hierarchy, its support and its association with gene sets."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np
import pandas as pd

from .._graph import Graph, spanning_forest
from .._space import Expression
from .._space.representation import coordinates_of
from .._states.artefacts import REASONS
from .._states.components import Profiles
from .._states.denoising import denoise
from .._states.depth import technical_depth
from .._states.sampling import representative_cells
from .._states.smoothing import smooth
from .._states.survey import GENE_SHARE, Survey
from .._stats.fdr import adjust_pvalues
from .._store.batches import read_batches
from .._store.gene_sets import MatchedSets
from .._store.graphs import graph_entries, neighbors_entry, read_graph
from .._store.inputs import HIGHLY_VARIABLE, gene_mask, read_matrix
from .._store.keys import Keys
from .._store.records import Record, fingerprint, read, write
from .._store.source import Source
from . import Hierarchy, Recipe
from .count_scale import rescaled
from .gene_sets import Association
from .recipe import REVISIONS

if TYPE_CHECKING:
    from anndata import AnnData

    from .inputs.screening import Screened

SupportMethod = Literal["genes", "replicates", "cells"]
SUPPORT_METHODS = get_args(SupportMethod)

_CALL = "tl.gene_set_association"


@dataclass(frozen=True)
class Replayable:
    """A stored hierarchy with the unchanged input that it was built from."""

    record: Record
    recipe: Recipe
    graph: Graph
    source: Source
    data: Expression

    @property
    def seed(self) -> int:
        """The seed that the hierarchy was built with."""
        return self.record.settings["rng"]

    def survey(self, adata: AnnData) -> Survey:
        """Return the cells as the verdict and the branches see them. Calls in a row share the work."""
        data = self.data
        embedding = self.recipe.place_once(data, self.seed)
        fitted, weights = embedding.fitted, embedding.weights
        if fitted is None or weights is None:
            fitted, weights = representative_cells(data)

        def measure() -> Survey:
            coordinates = coordinates_of(embedding)
            stored = adata.obsm.get(Keys(self.record.key).embedding) if self.recipe.method == "auto" else None
            if stored is None:
                cells = denoise(coordinates, fitted, data.n_genes)
                stored = smooth(cells.sharpened, fitted, cells.points).cells
            from_genes = self.source.genes is not None
            return Survey(
                fitted=fitted,
                weights=weights,
                coordinates=coordinates[fitted],
                n_genes=data.n_genes,
                smoothed=np.array(stored, np.float64),
                depth=technical_depth(data.matrix[fitted]) if from_genes else read_depth(adata, self)[fitted],
                batches=None if data.batches is None else data.batches[fitted],
                values=Profiles.of(data, fitted).values if self.recipe.weighs_genes else None,
                gene_fit=embedding.gene_fit,
                rebuild=None
                if self.recipe.method == "auto"
                else partial(_rebuild, self.recipe, data.with_cells(fitted)),
            )

        return data.remember("survey", self.record.token, measure)

    def check_from_genes(self, what: str) -> None:
        """Refuse a test on genes if the hierarchy was built from an embedding."""
        if self.source.use_rep is not None:
            raise ValueError(
                f"{what} rebuilds the hierarchy from genes, but {self.record.key!r} was built from "
                f'use_rep={self.source.use_rep!r}. Use `scs.tl.support(adata, method="cells")`, or build the '
                "hierarchy without `use_rep`."
            )


def _rebuild(recipe: Recipe, data: Expression, cells: np.ndarray, rng: np.random.Generator) -> Graph:
    data = data.with_cells(cells)
    if not data.embedding:
        n_genes = max(round(GENE_SHARE * data.n_genes), recipe.representation.n_comps or 1)
        data = data.with_genes(rng.permutation(data.genes)[:n_genes])
    return recipe.fit(data, rng).graph


def read_expression(
    adata: AnnData, source: Source, recipe: Recipe, batch_key: str | None, set_aside: np.ndarray | None = None
) -> Expression:
    """Return the input of a recipe."""
    batches = None if batch_key is None else read_batches(adata, batch_key).codes.astype(np.int64)
    matrix = rescaled(source.matrix, 1 / recipe.count_unit)
    data = Expression(matrix, embedding=source.genes is None, batches=batches, set_aside=set_aside)
    data.share_with_last()
    return data


def write_hierarchy(
    adata: AnnData,
    key: str,
    source: Source,
    data: Expression,
    recipe: Recipe,
    fit: Hierarchy,
    screened: Screened | None,
    **settings: Any,
) -> None:
    """Store the graph, its spanning tree, the coordinates and the recipe."""
    obsp = graph_entries(key, fit.graph)
    tree = spanning_forest(fit.graph)
    obsp[Keys(key).tree] = tree.to_sparse(np.ones_like(tree.lengths))
    n_constant = 0 if data.embedding else int(data.summary.constant.sum())
    summary: dict[str, Any] = {
        "n_genes": data.n_genes,
        "n_constant_genes": n_constant,
        "n_duplicate_genes": data.matrix.shape[1] - data.n_genes - n_constant,
    }
    if fit.embedding.variance_ratio is not None:
        summary["variance_ratio"] = fit.embedding.variance_ratio
    obs = {} if fit.clusters is None else {Keys(key).cluster: _numbered(fit.clusters.components())}
    obsm: dict[str, Any] = {} if fit.coordinates is None else {Keys(key).embedding: fit.coordinates}
    if screened is not None:
        obs[Keys(key).named("set_aside")] = pd.Categorical.from_codes(screened.reasons, REASONS)
        settings["screening"] = screened.findings
        if screened.quality:
            obsm[Keys(key).named("quality")] = pd.DataFrame(screened.quality, index=adata.obs_names)
    write(
        adata,
        key,
        call="tl.hierarchy",
        revision=REVISIONS[recipe.method],
        settings={"recipe": recipe.to_json(), **settings, **source.settings},
        data=neighbors_entry(key, recipe.method) | summary,
        fingerprint=fingerprint(*_fingerprinted(source, data, obsp[Keys(key).distances])),
        obsp=obsp,
        obsm=obsm,
        obs=obs,
        var=source.var(key),
    )


def read_hierarchy(adata: AnnData, key: str, *, tree: bool = False) -> tuple[Record, Graph]:
    """Return the stored graph, or its spanning tree, on the cells that `adata` has now."""
    record = read(adata, key, "tl.hierarchy")
    pattern = record.slot(adata, "obsp", Keys(key).tree if tree else Keys(key).connectivities)
    return record, read_graph(pattern, record.slot(adata, "obsp", Keys(key).distances))


def read_replayable(adata: AnnData, key: str) -> Replayable:
    """Return a hierarchy for a statistic: refuse a subset, changed values, and another revision of its method."""
    record = read(adata, key, "tl.hierarchy")
    record.check_revision(REVISIONS[record.settings["recipe"]["method"]])
    return read_unchanged(adata, key)


def read_unchanged(adata: AnnData, key: str) -> Replayable:
    """Return a hierarchy of any revision with its input: refuse a subset and changed values."""
    record, graph = read_hierarchy(adata, key)
    source = Source.reread(adata, record)
    recipe = Recipe.from_json(record.settings["recipe"])
    set_aside = None
    if "screening" in record.settings:
        set_aside = np.asarray(record.slot(adata, "obs", Keys(key).named("set_aside")).notna())
    data = read_expression(adata, source, recipe, record.settings["batch_key"], set_aside)
    record.check_values(*_fingerprinted(source, data, adata.obsp[Keys(key).distances]))
    return Replayable(record, recipe, graph, source, data)


def read_quality(adata: AnnData, record: Record) -> pd.DataFrame:
    """Return what was measured of each cell beside its state: those of the columns of `Screened.quality` that apply."""
    name = Keys(record.key).named("quality")
    return (
        adata.obsm[name]
        if "screening" in record.settings and name in adata.obsm
        else pd.DataFrame(index=adata.obs_names)
    )


def read_depth(adata: AnnData, stored: Replayable) -> np.ndarray:
    """Return the depth that a null has to keep. An embedding takes it from `X`, and has none if `X` is empty."""
    if stored.source.use_rep is None:
        return technical_depth(stored.source.matrix)
    if adata.X is None or adata.n_vars < 2:
        return np.zeros(adata.n_obs)
    return technical_depth(read_matrix(adata, None, gene_mask(adata, HIGHLY_VARIABLE)))


def _fingerprinted(source: Source, data: Expression, lengths: Any) -> list[Any]:
    batches = [] if data.batches is None else [data.batches]
    return [source.matrix, lengths, *batches, *[data.set_aside] * bool(data.set_aside.any())]


def _numbered(codes: np.ndarray) -> pd.Categorical:
    return pd.Categorical.from_codes(codes, [str(code) for code in range(codes.max() + 1)])


def support_key(key: str, method: str) -> str:
    """Return the `uns` key of one method's support for the hierarchy `key`."""
    return Keys(key).named(f"support_{method}")


def write_support(adata: AnnData, parent: Record, method: str, settings: dict[str, Any], table: pd.DataFrame) -> None:
    """Store the table with one row an iteration."""
    settings = {"method": method, **settings}
    key = support_key(parent.key, method)
    write(adata, key, call="tl.support", settings=settings, data={"table": table}, parents=(parent,))


def read_support(adata: AnnData, key: str, method: str) -> Record:
    """Return one method's support, which holds for all the cells together and so for no subset."""
    read(adata, key, "tl.hierarchy").check_whole(adata)
    if support_key(key, method) not in adata.uns:
        raise ValueError(f"{key!r} has no support by {method}. Run `scs.tl.support(adata, method={method!r})` first.")
    return read(adata, support_key(key, method), "tl.support")


def write_association(
    adata: AnnData, key: str, parent: Record, settings: dict[str, Any], sets: MatchedSets, result: Association
) -> None:
    """Store the table with one row a set, in the order given, and the names of the sets that were skipped."""
    outcome = result.outcome
    table = pd.DataFrame(
        {
            "gene_set": list(sets.members),
            "n_genes": [len(genes) for genes in sets.members.values()],
            "similarity": result.similarity,
            "pvalue": outcome.pvalue,
            "padj": adjust_pvalues(outcome.pvalue),
            "statistic": result.statistic,
            **dict(zip(("null_low", "null_median", "null_high"), outcome.quantiles.T, strict=True)),
            "null_overlap": result.overlap,
            "n_draws": outcome.n_draws,
        }
    )
    settings = settings | {"n_cells": result.n_cells, "total_draws": outcome.total_draws}
    data = {"table": table, "skipped": np.array(sets.skipped, object)} if sets.skipped else {"table": table}
    write(adata, key, call=_CALL, settings=settings, data=data, parents=(parent,))


def read_association(adata: AnnData, key: str) -> Record:
    """Return the test, which holds for all the cells together and so for no subset."""
    record = read(adata, key, _CALL)
    record.check_whole(adata)
    return record
