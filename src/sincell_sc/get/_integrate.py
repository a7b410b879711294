from __future__ import annotations

from typing import TYPE_CHECKING

from .._store.integration import read_integration

if TYPE_CHECKING:
    import pandas as pd
    from anndata import AnnData


def integrate(adata: AnnData, *, key: str = "integrated") -> pd.DataFrame:
    """Return how well a batch correction went.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.pp.integrate`.
    key
        Its `key_added`.

    Returns
    -------
    One row a batch: `n_cells`, `paired` (the share with a partner in another batch) and the measures of
    :func:`~sincell_sc.get.integration_quality`. `attrs` holds the settings and the measures over all cells.
    """
    record = read_integration(adata, key)
    table = record.data["table"].set_index("batch")
    table.attrs = record.settings | {name: float(record.data[name]) for name in table if name in record.data}
    return table
