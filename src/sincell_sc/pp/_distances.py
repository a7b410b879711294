from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from .. import _store
from .._checks import check_pairwise
from .._space import Expression
from .._store import HIGHLY_VARIABLE, MaskVar
from .._store.placing import place_cells, resolve_representation
from .._store.source import Source

if TYPE_CHECKING:
    from anndata import AnnData


def distances(
    adata: AnnData,
    metric: str = "euclidean",
    *,
    scale: bool = False,
    layer: str | None = None,
    mask_var: MaskVar = HIGHLY_VARIABLE,
    use_rep: str | None = None,
    n_pcs: int | None = None,
    key_added: str | None = None,
) -> None:
    """Compute the distance of every pair of cells, for up to 20,000 cells.

    Parameters
    ----------
    adata
        Annotated data on a log scale.
    metric
        `"euclidean"`, `"l1"`, `"cosine"`, `"pearson"`, `"spearman"`, or `"mi"`: 1 - I / H of the values binned at 0,
        1 and 2.
    scale
        Standardise each gene first.
    layer
        The layer to read instead of `X`.
    mask_var
        The genes to use: a boolean `var` column or array, or `None` for all. Constant and repeated genes are left out.
    use_rep
        An `obsm` entry to use instead of the genes.
    n_pcs
        The number of leading columns of `use_rep` to use.
    key_added
        The name of the result; by default `f"{metric}_distances"`, so that scanpy's `obsp["distances"]` stays.

    Returns
    -------
    Sets `obsp[key_added]`, a dense matrix, and `uns[key_added]`.
    """
    key = f"{str(metric).lower()}_distances" if key_added is None else key_added
    _store.check_writable(adata, key)
    representation = resolve_representation(adata.n_obs, None, None, scale, metric)
    check_pairwise("`pp.distances`", adata.n_obs, "`scs.tl.hierarchy` and `sc.pp.neighbors` need no such matrix.")
    source = Source.resolve(adata, layer=layer, mask_var=mask_var, use_rep=use_rep, n_pcs=n_pcs)
    if n_pcs is not None and source.use_rep is None:
        raise ValueError('`n_pcs` counts columns of an embedding. Name one, such as `use_rep="X_pca"`.')
    data = Expression(source.matrix, embedding=source.genes is None)
    matrix = place_cells(adata, data, representation, np.random.default_rng(0)).space.matrix()
    settings = {"metric": representation.metric, "scale": representation.scale, **source.settings}
    _store.write(adata, key, call="pp.distances", settings=settings, obsp={key: matrix})
