"""Results of preprocessing as tables."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pandas as pd

from .. import _store
from .._store.keys import Keys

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
    and `n_flagged`. It describes the cells of that run, also after some were removed. `attrs` holds the settings,
    and in `"not_checked"` the measures that could not be had.
    """
    record = _store.read(adata, key, "pp.flag_outliers")
    table = record.data["thresholds"].reset_index(drop=True)
    table.attrs = dict(record.settings)
    return table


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


def top_genes(adata: AnnData, *, key: str = "highly_variable") -> pd.DataFrame:
    """Return the genes in the order in which they were chosen.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.pp.top_genes`.
    key
        The `key_added` that it was run with.

    Returns
    -------
    One row a gene, the chosen ones first: `gene`, `selected`, `rank` and, after a ranking, `score` and `mean`. `attrs`
    holds the settings.
    """
    record = _store.read(adata, key, "pp.top_genes")
    names = ["rank"] if record.settings["by"] == "list" else ["rank", "score", "mean"]
    columns = {name: record.slot(adata, "var", Keys(key).named(name)).to_numpy() for name in names}
    selected = record.slot(adata, "var", key).to_numpy()
    if (selected != (columns["rank"] >= 0)).any() or selected.sum() > record.settings["n_genes"]:
        raise ValueError(f"`adata.var[{key!r}]` has changed since the genes were chosen. {record.rerun}")
    table = pd.DataFrame({"gene": adata.var_names, "selected": selected, **columns})
    table = table.sort_values(names[:2], ascending=[True, False][: len(names)], kind="stable", ignore_index=True)
    table.attrs = dict(record.settings)
    return table
