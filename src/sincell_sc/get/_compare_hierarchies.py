from __future__ import annotations

from typing import TYPE_CHECKING

import pandas as pd

from .. import _store

if TYPE_CHECKING:
    from anndata import AnnData


def compare_hierarchies(adata: AnnData, *, key: str = "compare_hierarchies") -> pd.DataFrame:
    """Return the distances between hierarchies.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.compare_hierarchies`.
    key
        The `key_added` of the comparison.

    Returns
    -------
    The square table of 1 - similarity. `attrs["exact"]` says whether all pairs of cells were compared.
    """
    record = _store.read(adata, key, "tl.compare_hierarchies")
    record.check_whole(adata)
    names = record.settings["names"]
    table = pd.DataFrame(record.data["distances"], index=names, columns=names, copy=True)
    table.attrs = {name: record.settings[name] for name in ("exact", "n_pairs")}
    return table
