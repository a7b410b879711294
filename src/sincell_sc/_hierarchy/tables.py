"""Hierarchies and their statistics as tables and graphs."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pandas as pd

from .. import _store
from .._checks import check_choice
from .stored import SUPPORT_METHODS, SupportMethod, read_association, read_hierarchy, read_support

if TYPE_CHECKING:
    import igraph
    import pandas as pd
    from anndata import AnnData

#: Each method in words.
PERTURBATIONS = {"genes": "gene subsampling", "cells": "cell subsampling", "replicates": "in-silico replicates"}


def hierarchy(adata: AnnData, *, tree: bool = False, key: str = "hierarchy") -> igraph.Graph:
    """Return a hierarchy as an igraph object.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.hierarchy`, or a subset of it.
    tree
        Return only the graph's spanning tree.
    key
        The `key_added` of the hierarchy.

    Returns
    -------
    The graph in cell order, with the vertex attribute `name` and the edge attribute `weight` (a distance).
    """
    graph = read_hierarchy(adata, key, tree=tree)[1].to_igraph()
    graph.vs["name"] = list(adata.obs_names)
    return graph


def support(adata: AnnData, *, method: SupportMethod = "genes", key: str = "hierarchy") -> pd.DataFrame:
    """Return the support of a hierarchy.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.support`.
    method
        The `method` that it was run with.
    key
        The `key_added` of the hierarchy.

    Returns
    -------
    One row an iteration, with the column `similarity` and, if it was measured, `null_similarity`. `attrs` holds the
    settings; `attrs["exact"]` says whether all pairs of cells were compared.
    """
    check_choice("method", method, SUPPORT_METHODS)
    record = read_support(adata, key, method)
    table = record.data["table"].reset_index(drop=True).rename_axis("iteration")
    table.attrs = dict(record.settings)
    return table


def compare_hierarchies(adata: AnnData, *, key: str = "compare_hierarchies") -> pd.DataFrame:
    """Return the distances between hierarchies.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.compare_hierarchies`.
    key
        The `key_added` of the comparison.

    Returns
    -------
    The square table of 1 - similarity. `attrs["exact"]` says whether all pairs of cells were compared.
    """
    record = _store.read(adata, key, "tl.compare_hierarchies")
    record.check_whole(adata)
    names = record.settings["names"]
    table = pd.DataFrame(record.data["distances"], index=names, columns=names, copy=True)
    table.attrs = {name: record.settings[name] for name in ("exact", "n_pairs")}
    return table


def gene_set_association(adata: AnnData, *, key: str = "gene_set_association") -> pd.DataFrame:
    """Return the association of gene sets with a hierarchy.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.gene_set_association`.
    key
        The `key_added` of the test.

    Returns
    -------
    One row a tested set, indexed by name, smallest p-value first: `n_genes`, `similarity`, `pvalue`, `padj`
    (Benjamini-Hochberg), `statistic` (the recovery or the similarity that was tested), its null's `null_low`,
    `null_median` and `null_high` (the central 95%), `null_overlap` (the share of the set's genes in an average draw;
    near 1 the test has no power) and `n_draws`. `attrs` holds the settings, `n_skipped`, and the names `skipped`.
    """
    record = read_association(adata, key)
    table = record.data["table"].astype({"gene_set": str}).set_index("gene_set")
    table = table.sort_values(["pvalue", "similarity"], ascending=[True, False])
    skipped = [str(name) for name in record.data.get("skipped", ())]
    table.attrs = record.settings | {"n_skipped": len(skipped), "skipped": skipped}
    return table
