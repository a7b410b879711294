from __future__ import annotations

from typing import TYPE_CHECKING

from .._store.backbone import read_backbone, read_branches

if TYPE_CHECKING:
    import pandas as pd
    from anndata import AnnData


def branches(adata: AnnData, *, rejected: bool = False, key: str = "hierarchy") -> pd.DataFrame:
    """Return the branches of the backbone.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.branches`.
    rejected
        Add the branches that resampling did not support, and the column `kept`. Their `source` is the kept branch
        that they left from.
    key
        The `key_added` of the hierarchy.

    Returns
    -------
    One row a branch, indexed by its name in `obs`: the tips and forks `source` and `target`, `n_cells`, `support`,
    `kind` (`"terminal"`, `"inner"`, `"cycle"`, `"line"` or `"point"`), `length` in standard deviations of the noise,
    `part`, and `gap`, which says that the branch crosses a stretch without cells. `attrs` holds the settings and
    `attrs["held_fixed"]` what the resamples did not draw afresh.
    """
    table = read_branches(adata, key).data["table"].set_index("branch")
    table = table if rejected else table[table["kept"]].drop(columns="kept")
    table.attrs = read_backbone(adata, key).settings
    return table
