from __future__ import annotations

from typing import TYPE_CHECKING

import pandas as pd

from .._store.lineages import read_lineages

if TYPE_CHECKING:
    from anndata import AnnData


def lineage_branches(adata: AnnData, *, key: str = "lineages") -> pd.DataFrame:
    """Return the branch labels that occur, and the graph that joins them.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.lineages`, or a subset of it.
    key
        The `key_added` of the lineages.

    Returns
    -------
    One row a label of `obs[f"{key}_branch"]`: `n_cells`, and `children`, the list of the labels that it splits into.
    Those are the largest among the smaller sets of its lineages.
    """
    counts = read_lineages(adata, key).slot(adata, "obs", f"{key}_branch").value_counts(sort=False)
    sets = {str(label): set(str(label).split(",")) for label in counts.index[counts > 0]}
    inside = {label: {other for other in sets if sets[other] < own} for label, own in sets.items()}
    children = [sorted(below.difference(*(inside[other] for other in below))) for below in inside.values()]
    index = pd.Index(list(sets), name="branch")
    return pd.DataFrame({"n_cells": counts[counts > 0].to_numpy(), "children": children}, index)
