from __future__ import annotations

from typing import TYPE_CHECKING

import pandas as pd

from .. import _store
from .._checks import check_choice, check_pairwise
from .._nmf.summaries import cell_correlations
from .._store import HIGHLY_VARIABLE, MaskVar

if TYPE_CHECKING:
    from anndata import AnnData


def cell_correlation(
    adata: AnnData, *, method: str = "pearson", layer: str | None = None, mask_var: MaskVar = HIGHLY_VARIABLE
) -> pd.DataFrame:
    """Return the correlation of every two cells, for up to 20,000 cells.

    Parameters
    ----------
    adata
        Annotated data.
    method
        `"pearson"` or `"spearman"`.
    layer
        The layer to use in place of `X`.
    mask_var
        The genes to use: a boolean `var` column or array, or None for all.

    Returns
    -------
    A square table. A cell that has the same value in all the genes has NaN.
    """
    check_choice("method", method, ("pearson", "spearman"))
    check_pairwise("The cell correlation", adata.n_obs, "Pass a subset of the cells.")
    matrix = _store.read_matrix(adata, layer, _store.gene_mask(adata, mask_var))
    return pd.DataFrame(cell_correlations(matrix, method), adata.obs_names, adata.obs_names, copy=False)
