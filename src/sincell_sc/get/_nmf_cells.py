from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from .._store.nmf import StoredSolution, leading_share, numbered

if TYPE_CHECKING:
    from anndata import AnnData


def nmf_cells(adata: AnnData, *, k: int | None = None, key: str = "nmf") -> pd.DataFrame:
    """Return each cell's group, and how clearly it belongs there.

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
    One row a cell: the consensus `group`; its largest `factor` in the best restart, and that factor's mixing `share`,
    which is no probability; `support`, the share of half-data refits that put it in its group; its `silhouette` in
    the consensus; and `usage_0`, `usage_1`, ..., the expression that each factor explains. `attrs["k"]` is K.
    """
    stored = StoredSolution(adata, key, k)
    usage, groups = stored.by_cell("usage"), stored.by_cell("groups")
    columns = {
        "group": numbered(groups, stored.k),
        "factor": numbered(np.where(groups < 0, -1, usage.argmax(axis=1)), stored.k),
        "share": leading_share(usage),
        "support": stored.by_cell("support"),
        "silhouette": stored.by_cell("silhouette"),
    }
    table = pd.DataFrame(columns | {f"usage_{i}": values for i, values in enumerate(usage.T)}, index=adata.obs_names)
    table.attrs = {"k": stored.k}
    return table
