from __future__ import annotations

from typing import TYPE_CHECKING

from .._store.nmf import StoredSolution

if TYPE_CHECKING:
    import pandas as pd
    from anndata import AnnData


def nmf_expression(adata: AnnData, *, k: int | None = None, key: str = "nmf") -> pd.DataFrame:
    """Return, for every group, all fitted genes ranked by how much higher they are there than in the other cells.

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
    One row a group and gene: `group`, `gene`, `mean`, and `log2fc`, log2 of that mean over the mean of the other
    cells. The means are those of the values that were fitted, on their scale. A hundredth of the overall mean is
    added to both, so that the most specific genes have a finite rank.
    """
    table = StoredSolution(adata, key, k).expression()
    return table.sort_values(["group", "log2fc"], ascending=[True, False], ignore_index=True)
