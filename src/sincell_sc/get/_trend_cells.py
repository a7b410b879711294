from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from .._matrix import dense
from .._store.trends import StoredTrends

if TYPE_CHECKING:
    from anndata import AnnData


def trend_cells(adata: AnnData, gene: str, *, key: str = "trends") -> pd.DataFrame:
    """Return the cells that a gene's curves were fitted to.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.trends`, or a subset of it.
    gene
        The gene.
    key
        The `key_added` of the trends.

    Returns
    -------
    One row a cell, with its `lineage`, `condition` (if there are any) and `time` on the trajectory that this gene was
    fitted on, its `count`, and that count `scaled` to the mean offset, as the curves are.
    """
    stored = StoredTrends.read(adata, key)
    (position,) = stored.locate([gene], "gene")
    row, data = stored.rows[position], stored.observations(np.arange(adata.n_vars) == position)
    assignment = stored.assignment(stored.fold[row])
    cells = assignment.cells
    counts, offsets = dense(data.counts)[cells, 0], dense(data.offsets).ravel()[cells]
    centre = stored.fit.mean_offset[row]
    columns = {"time": assignment.time[cells], "count": counts, "scaled": counts * np.exp(centre - offsets)}
    labels = stored.labels(assignment.lineage[cells], stored.conditions()[cells])
    return pd.DataFrame({**labels, **columns}, adata.obs_names[cells])
