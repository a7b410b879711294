"""The stored form of a hierarchy's association with gene sets."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .._hierarchy.gene_sets import Association
from .._stats.fdr import adjust_pvalues
from .gene_sets import MatchedSets
from .records import Record, read, write

if TYPE_CHECKING:
    from anndata import AnnData

_CALL = "tl.gene_set_association"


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
