from __future__ import annotations

from typing import TYPE_CHECKING

from .. import _store

if TYPE_CHECKING:
    import pandas as pd
    from anndata import AnnData


def flag_outliers(adata: AnnData, *, key: str = "outlier") -> pd.DataFrame:
    """Return the thresholds at which cells were flagged.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.pp.flag_outliers`.
    key
        The `key_added` that it was run with.

    Returns
    -------
    One row a measure and batch: `batch`, `measure`, `side`, `median`, `threshold` (NaN where the MAD is 0), `n_cells`
    and `n_flagged`. It describes the cells of that run, also after some were removed. `attrs` holds the settings.
    """
    record = _store.read(adata, key, "pp.flag_outliers")
    table = record.data["thresholds"].reset_index(drop=True)
    table.attrs = dict(record.settings)
    return table
