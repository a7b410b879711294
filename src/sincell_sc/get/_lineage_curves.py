from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from .. import _store
from .._lineages import CurveRecipe
from .._lineages.curves import embed_curves
from .._store.lineages import lineage_names, read_atlas, read_cells, read_lineages

if TYPE_CHECKING:
    from anndata import AnnData


def lineage_curves(adata: AnnData, *, basis: str | None = None, key: str = "lineages") -> pd.DataFrame:
    """Return the points of the curves, in the coordinates of the fit or in another embedding.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.lineages`, or a subset of it.
    basis
        An entry of `obsm`, such as `"umap"`. Unless it is that of the fit, it is smoothed along the stored pseudotime
        of the cells at hand. Such curves are for drawing, and a lineage without cells has none.
    key
        The `key_added` of the lineages.

    Returns
    -------
    One row a point, in order along each curve: `lineage` and the coordinates `x1`, `x2`, ... In the coordinates of the
    fit there is `pseudotime` too.
    """
    record = read_lineages(adata, key)
    atlas, settings = read_atlas(record), record.settings
    names, curves = np.array(lineage_names(len(atlas.curves))), atlas.curves
    first, last = atlas.spans.T
    kept, times = np.arange(len(names)), {"pseudotime": np.linspace(first, last, curves.shape[1]).T.ravel()}
    if basis is not None and not _is_own(adata, basis, settings["use_rep"]):
        points = _store.read_embedding(adata, basis, argument="basis")
        time, weights = read_cells(adata, record)
        kept, times = np.flatnonzero(weights.any(axis=1)), {}
        paths = [settings["paths"][lineage] for lineage in kept]
        whole = record.call == "tl.lineages" and adata.n_obs == record.n_cells
        curves = np.array(
            embed_curves(points, time[kept], weights[kept], paths, CurveRecipe(**settings["curves"]), whole)
        )
    coordinates = {f"x{dim + 1}": values for dim, values in enumerate(np.concatenate(curves).T)}
    return pd.DataFrame({"lineage": pd.Categorical(names[kept].repeat(curves.shape[1]), names), **times, **coordinates})


def _is_own(adata: AnnData, basis: str, use_rep: str) -> bool:
    distinct = basis != use_rep and basis in adata.obsm and use_rep in adata.obsm
    return not distinct and str(basis).removeprefix("X_") == use_rep.removeprefix("X_")
