"""The first steps of a hierarchy on their own: distances and reductions."""

from __future__ import annotations

from dataclasses import asdict
from typing import TYPE_CHECKING

import numpy as np

from ... import _store
from ..._checks import RNGLike, check_choice, check_pairwise, resolve_seed
from ..._space import REDUCTIONS, Expression, Metric, Reduction
from ..._store import HIGHLY_VARIABLE, MaskVar
from ..._store.keys import Keys
from ..._store.source import Source
from ..inputs.placing import place_cells, resolve_representation

if TYPE_CHECKING:
    from anndata import AnnData


def distances(
    adata: AnnData,
    metric: Metric = "euclidean",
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
        Annotated data. Counts are normalised and logged first.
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

    References
    ----------
    - Juliá, Telenti and Rausell 2015: Sincell's distances between cells.

    Examples
    --------
    >>> import sincell_sc as scs
    >>> adata = scs.datasets.myoblasts()
    >>> scs.pp.distances(adata, "spearman", mask_var="vignette")
    >>> adata.obsp["spearman_distances"].shape
    (271, 271)
    """
    key = f"{str(metric).lower()}_distances" if key_added is None else key_added
    _store.check_writable(adata, key, "pp.distances", obsp=[key])
    representation = resolve_representation(adata.n_obs, None, None, scale, metric)
    check_pairwise("`pp.distances`", adata.n_obs, "`scs.tl.hierarchy` and `sc.pp.neighbors` need no such matrix.")
    source = Source.resolve(adata, layer=layer, mask_var=mask_var, use_rep=use_rep, n_pcs=n_pcs)
    if n_pcs is not None and source.use_rep is None:
        raise ValueError('`n_pcs` counts columns of an embedding. Name one, such as `use_rep="X_pca"`.')
    data = Expression(source.matrix, embedding=source.genes is None)
    matrix = place_cells(adata, data, representation, np.random.default_rng(0)).space.matrix()
    settings = {"metric": representation.metric, "scale": representation.scale, **source.settings}
    _store.write(adata, key, call="pp.distances", settings=settings, obsp={key: matrix})


def reduce(
    adata: AnnData,
    reduction: Reduction = "pca",
    *,
    n_comps: int = 2,
    scale: bool | None = None,
    metric: Metric = "euclidean",
    perplexity: float | None = None,
    layer: str | None = None,
    mask_var: MaskVar = HIGHLY_VARIABLE,
    use_rep: str | None = None,
    n_pcs: int | None = None,
    key_added: str | None = None,
    rng: RNGLike = 0,
) -> None:
    """Reduce the cells to a few dimensions, as a hierarchy's first step does.

    Parameters
    ----------
    adata
        Annotated data. Counts are normalised and logged first.
    reduction
        `"pca"`, `"ica"`, `"tsne"`, `"mds"` (classical, up to 20,000 cells) or `"nmds"` (non-metric, up to 5,000).
    n_comps
        The number of dimensions; at most 3 for t-SNE.
    scale
        Standardise each gene first. By default PCA of genes does, as in Sincell, and the others do not.
    metric
        The input distance of MDS and t-SNE; see :func:`~sincell_sc.pp.distances`.
    perplexity
        t-SNE's perplexity; by default min(30, (n - 1) / 3).
    layer
        The layer to read instead of `X`.
    mask_var
        The genes to use: a boolean `var` column or array, or `None` for all. Constant and repeated genes are left out.
    use_rep
        An `obsm` entry to use instead of the genes.
    n_pcs
        The number of leading columns of `use_rep` to use.
    key_added
        The name of the result; by default `f"sincell_{reduction}"`, so that scanpy's `X_pca` and `X_tsne` stay.
    rng
        The seed of ICA and t-SNE.

    Returns
    -------
    Sets `obsm[f"X_{key_added}"]`, `var[f"{key_added}_genes"]` and `uns[key_added]`, with `variance_ratio` for PCA and
    MDS and `stress` (Kruskal's, in percent) for non-metric MDS.

    References
    ----------
    - Juliá, Telenti and Rausell 2015: Sincell's reductions.

    Examples
    --------
    >>> import sincell_sc as scs
    >>> adata = scs.datasets.myoblasts()
    >>> scs.pp.reduce(adata, "ica", mask_var="vignette")
    >>> adata.obsm["X_sincell_ica"].shape
    (271, 2)
    """
    check_choice("reduction", reduction, REDUCTIONS)
    key = f"sincell_{reduction}" if key_added is None else key_added
    _store.check_writable(adata, key)
    key = key.removeprefix("X_")
    _store.check_writable(adata, key, "pp.reduce", settings={"use_rep": use_rep}, obsm=[Keys(key).embedding])
    seed = resolve_seed(rng)
    scale = reduction == "pca" and use_rep is None if scale is None else scale
    representation = resolve_representation(adata.n_obs, reduction, n_comps, scale, metric, perplexity)
    source = Source.resolve(adata, layer=layer, mask_var=mask_var, use_rep=use_rep, n_pcs=n_pcs)
    if n_pcs is not None and source.use_rep is None:
        raise ValueError("`n_pcs` counts columns of `use_rep`. For the number of dimensions pass `n_comps`.")

    generator = np.random.default_rng(seed)
    embedding = place_cells(adata, Expression(source.matrix, embedding=source.genes is None), representation, generator)
    assert embedding.coordinates is not None
    summary = {
        "variance_ratio": embedding.variance_ratio if reduction in {"pca", "mds"} else None,
        "stress": embedding.stress,
    }
    _store.write(
        adata,
        key,
        call="pp.reduce",
        settings={**asdict(representation), "rng": seed, **source.settings},
        data={name: value for name, value in summary.items() if value is not None},
        var=source.var(key),
        obsm={Keys(key).embedding: representation.orient(embedding.coordinates, generator)},
    )
