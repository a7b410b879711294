from __future__ import annotations

from typing import TYPE_CHECKING

import pandas as pd

from .._checks import check_pairwise
from .._nmf.consensus import consensus_matrix
from .._store.nmf import StoredSolution

if TYPE_CHECKING:
    from anndata import AnnData


def nmf_consensus(adata: AnnData, *, k: int | None = None, key: str = "nmf") -> pd.DataFrame:
    """Return the consensus matrix, which is built on request, for up to 20,000 cells.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.nmf`.
    k
        Any surveyed K; by default the chosen one.
    key
        The `key_added` of the factorisation.

    Returns
    -------
    For every two cells that have a group, the share of the restarts in which they have the same label.
    """
    stored = StoredSolution(adata, key, k)
    fitted = stored.by_cell("groups") >= 0
    check_pairwise("The consensus matrix", int(fitted.sum()), "Pass a subset of the cells.")
    names = adata.obs_names[fitted]
    return pd.DataFrame(consensus_matrix(stored.by_cell("labels")[fitted], stored.k), names, names, copy=False)
