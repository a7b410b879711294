from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from .. import _store
from .._checks import check_count, listing
from .._space import Expression, pca
from .._store.quality import read_measure

if TYPE_CHECKING:
    from anndata import AnnData


def metadata_pca(
    adata: AnnData, columns: Sequence[str] | None = None, *, n_comps: int = 2, key_added: str = "metadata_pca"
) -> None:
    """Find the principal components of the cells' metadata, such as their quality measures.

    Constant columns are left out and the others are standardised.

    Parameters
    ----------
    adata
        Annotated data.
    columns
        Numeric columns of `obs`. By default all numeric ones that have a value for every cell.
    n_comps
        The number of components.
    key_added
        The name of the result.

    Returns
    -------
    Sets `obsm[f"X_{key_added}"]` and `uns[key_added]`. :func:`~sincell_sc.get.metadata_pca` gives the loadings.
    """
    _store.check_writable(adata, key_added)
    if columns is None:
        numeric = [name for name in adata.obs.select_dtypes("number") if isinstance(name, str)]
        columns = [name for name in numeric if np.isfinite(read_measure(adata, name, "columns")).all()]
    names = [columns] if isinstance(columns, str) else columns
    measures = {name: read_measure(adata, name, "columns") for name in names}
    if incomplete := [name for name, values in measures.items() if not np.isfinite(values).all()]:
        raise ValueError(f"The columns {listing(incomplete)} have missing or infinite values. Fill in or omit them.")
    measures = {name: values for name, values in measures.items() if (values != values[:1]).any()}
    if len(measures) < 2:
        raise ValueError(
            f"A PCA needs 2 numeric columns of `adata.obs` that vary; there are {len(measures)}. Name them in "
            "`columns`, or run `scs.pp.flag_outliers` first, which adds some."
        )
    n_comps = check_count("n_comps", n_comps, most=min(len(measures), adata.n_obs - 1))

    data = Expression(np.column_stack(list(measures.values())), embedding=True)
    components = pca(data, n_comps, scale=True)
    loadings = data.back_project(components.scores) * data.gene_factors(True)[:, None]
    loadings /= np.maximum(np.linalg.norm(loadings, axis=0), np.finfo(float).tiny)
    signs = np.sign(loadings[np.abs(loadings).round(9).argmax(axis=0), np.arange(n_comps)])
    table = pd.DataFrame({"column": list(measures)} | {f"PC{i + 1}": v for i, v in enumerate((loadings * signs).T)})
    _store.write(
        adata,
        key_added,
        call="pp.metadata_pca",
        settings={"n_comps": n_comps},
        data={"loadings": table, "variance_ratio": components.variance / components.total_variance},
        obsm={f"X_{key_added}": components.scores * signs},
    )
