from __future__ import annotations

from typing import TYPE_CHECKING

from .. import _store

if TYPE_CHECKING:
    import pandas as pd
    from anndata import AnnData


def metadata_pca(adata: AnnData, *, key: str = "metadata_pca") -> pd.DataFrame:
    """Return the loadings of the PCA of metadata.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.pp.metadata_pca`.
    key
        The `key_added` that it was run with.

    Returns
    -------
    One row a column of `obs`, and the columns `PC1`, `PC2` and so on, each of length 1 with its largest entry
    positive. `attrs["variance_ratio"]` is the share of the variance that each explains.
    """
    record = _store.read(adata, key, "pp.metadata_pca")
    table = record.data["loadings"].astype({"column": str}).set_index("column")
    table.attrs = {"variance_ratio": record.data["variance_ratio"].tolist()}
    return table
