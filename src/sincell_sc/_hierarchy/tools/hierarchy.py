"""Building a hierarchy."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, get_args

import numpy as np

from ... import _store
from ..._checks import RNGLike, check_choice, resolve_seed
from ..._cluster.clustering import Clustering, resolve_k
from ..._compute.blas import serial_blas
from ..._compute.runner import within_n_jobs
from ..._space import Metric, Reduction
from ..._states.components import N_COMPONENTS
from ..._store import HIGHLY_VARIABLE, MaskVar
from ..._store.source import Source
from .. import Recipe
from ..count_scale import count_unit
from ..inputs.placing import check_embedding, resolve_representation
from ..inputs.screening import CellCycle, screen
from ..recipe import HierarchyMethod
from ..stored import read_expression, write_hierarchy

if TYPE_CHECKING:
    from anndata import AnnData


@within_n_jobs
def hierarchy(
    adata: AnnData,
    *,
    method: HierarchyMethod = "auto",
    reduction: Reduction | None = "pca",
    n_comps: int | None = None,
    scale: bool | None = None,
    metric: Metric = "euclidean",
    perplexity: float | None = None,
    cluster: str | None = None,
    k: int | None = None,
    max_distance: float | None = None,
    percent: float | None = None,
    resolution: float | None = None,
    batch_key: str | None = None,
    cell_cycle: CellCycle = "remove",
    set_aside: bool = True,
    gene_symbols: str | None = None,
    layer: str | None = None,
    mask_var: MaskVar = HIGHLY_VARIABLE,
    use_rep: str | None = None,
    n_pcs: int | None = None,
    key_added: str = "hierarchy",
    rng: RNGLike = 0,
    n_jobs: int | None = None,
) -> None:
    """Build a cell-state hierarchy: a connected graph of the cells, weighted by their distances.

    Parameters
    ----------
    adata
        Annotated data. Counts are normalised and logged first.
    method
        `"auto"` denoises and smooths the cells, and unites their spanning tree with their nearest neighbours. The
        others are Sincell's, with no smoothing: `"mst"` is the minimum spanning tree, united with the clustering if
        there is one; `"sst"` joins the clusters by their shortest edges; `"imc"` links mutual neighbours between
        components until one is left.
    reduction
        `"pca"`, `"ica"`, `"tsne"`, `"mds"`, `"nmds"`, or `None` for distances across all genes.
    n_comps
        The number of dimensions. By default it follows the data for `"auto"` with PCA, and is 2 otherwise.
    scale
        Standardise each gene first. By default only Sincell's methods with PCA do.
    metric
        The distance with `reduction=None`, or the input of MDS and t-SNE; see :func:`~sincell_sc.pp.distances`.
    perplexity
        t-SNE's perplexity; by default min(30, (n - 1) / 3).
    cluster
        `None`, `"mutual_knn"`, `"knn"`, `"cutoff"`, `"percent"`, `"kmedoids"`, `"leiden"`, or a linkage: `"ward.D"`,
        `"ward.D2"`, `"single"`, `"complete"`, `"average"`, `"mcquitty"`, `"median"` or `"centroid"`.
    k
        The number of neighbours (kNN and IMC: 3; Leiden: 15) or of clusters (k-medoids and the linkages: 3).
    max_distance
        The longest distance that `"cutoff"` links.
    percent
        The share of all pairs that `"percent"` links; 10 by default.
    resolution
        Leiden's resolution; 1 by default.
    batch_key
        A column of `obs` that names batches. They are merged by mutual nearest neighbours after the reduction, in
        every replay too.
    cell_cycle
        `"remove"` leaves out the genes that follow the cell cycle, unless it is the only structure. Human and mouse
        genes are known by symbol and Ensembl ID; for other species pass two lists, the genes of S and of G2/M.
        `"keep"` lets the cycle shape the hierarchy. Sincell's methods always keep it.
    set_aside
        Keep doublets, damaged and nearly empty cells from shaping the default hierarchy. They are still placed.
    gene_symbols
        The column of `var` with the genes' symbols. A column with a usual name is found without it.
    layer
        The layer to read instead of `X`.
    mask_var
        The genes to use: a boolean `var` column or array, or `None` for all. Constant and repeated genes are left out.
    use_rep
        An `obsm` entry that takes the place of the PCA. Its support comes from resampling cells, not genes.
    n_pcs
        The number of leading columns of `use_rep` to use; without `use_rep`, the same as `n_comps`.
    key_added
        The name of the result, which also works as scanpy's `neighbors_key`.
    rng
        The seed of ICA, t-SNE and Leiden.
    n_jobs
        The number of threads; all cores by default.

    Returns
    -------
    Sets `obsp[f"{key_added}_distances"]`, `..._connectivities` and `..._tree` (the graph's spanning tree),
    `obsm[f"X_{key_added}"]` if there are coordinates, `obs[f"{key_added}_cluster"]` if there is a clustering,
    `var[f"{key_added}_genes"]` and `uns[key_added]`. The default method also sets `obs[f"{key_added}_set_aside"]`
    (why a cell did not shape the hierarchy) and, from genes, `obsm[f"{key_added}_quality"]`.

    References
    ----------
    - Juliá, Telenti and Rausell 2015: Sincell, with `"mst"`, `"sst"` and `"imc"`.
    - Haghverdi et al. 2018: the merging of batches by mutual nearest neighbours.

    Examples
    --------
    >>> import sincell_sc as scs
    >>> adata = scs.datasets.myoblasts()
    >>> scs.tl.hierarchy(adata)
    >>> adata.obsp["hierarchy_tree"].shape
    (271, 271)

    Sincell's minimum spanning tree on two independent components, under a name of its own:

    >>> scs.tl.hierarchy(adata, method="mst", reduction="ica", mask_var="vignette", key_added="mst")
    >>> adata.obsm["X_mst"].shape
    (271, 2)
    """
    _store.check_writable(adata, key_added)
    check_choice("method", method, get_args(HierarchyMethod))
    seed = resolve_seed(rng)
    from_genes = use_rep in {None, "X"}
    if from_genes and n_pcs is not None:
        if n_comps not in {None, n_pcs}:
            raise ValueError("Without `use_rep`, `n_pcs` and `n_comps` mean the same. Pass one of them.")
        n_comps = n_pcs
    if not from_genes and reduction == "pca" and n_comps is None and (method != "auto" or metric != "euclidean"):
        reduction = None
    scale = method != "auto" and reduction == "pca" and from_genes if scale is None else scale
    representation = resolve_representation(adata.n_obs, reduction, n_comps, scale, metric, perplexity)
    if method == "auto" and reduction == "pca" and n_comps is None:
        representation = replace(representation, n_comps=N_COMPONENTS, adaptive=True)
    options = {"k": k, "max_distance": max_distance, "percent": percent, "resolution": resolution}
    _refuse_unused(method, cluster, options)
    recipe = Recipe(
        method,
        representation,
        clustering=None if cluster is None else Clustering.resolve(cluster, adata.n_obs, **options),  # type: ignore[arg-type]
        k=resolve_k(k, 3, adata.n_obs) if method == "imc" else 0,
    )
    source = Source.resolve(adata, layer=layer, mask_var=mask_var, use_rep=use_rep, n_pcs=n_pcs)
    screened = None
    if method == "auto":
        if reduction == "pca" and from_genes:
            unit = 1.0 if source.stored.kind == "scaled" else count_unit(source.matrix)
            recipe = replace(recipe, count_unit=unit, weighs_genes=representation.adaptive and not scale)
        screened = screen(
            adata,
            source,
            recipe,
            batch_key,
            cell_cycle=cell_cycle,
            set_aside=set_aside,
            gene_symbols=gene_symbols,
            chooses_genes=mask_var is HIGHLY_VARIABLE,
        )
        source = screened.source
    data = read_expression(adata, source, recipe, batch_key, None if screened is None else screened.reasons >= 0)
    if n_comps is None and data.n_genes == 1 and reduction is not None:
        recipe = replace(recipe, representation=replace(representation, n_comps=1))
    recipe.representation.check_size(data.n_cells, data.n_genes)

    generator = np.random.default_rng(seed)
    with serial_blas():
        embedding = check_embedding(adata, data, recipe.representation, recipe.place_once(data, seed))
        if batch_key is not None and embedding.coordinates is None:
            raise ValueError('Batches are merged in coordinates. Pass a `reduction` with `batch_key`, such as "pca".')
        fit = recipe.connect(embedding, generator)
    if fit.coordinates is not None:
        fit = replace(fit, coordinates=recipe.representation.orient(fit.coordinates, generator))
    write_hierarchy(adata, key_added, source, data, recipe, fit, screened, rng=seed, batch_key=batch_key)


def _refuse_unused(method: str, cluster: str | None, options: dict[str, float | None]) -> None:
    """Refuse an option that this recipe would ignore."""
    if method == "imc" and cluster is not None:
        raise ValueError('method="imc" forms its own clusters. Leave out `cluster`, or use method="sst".')
    for name, owner in {"max_distance": "cutoff", "percent": "percent", "resolution": "leiden"}.items():
        if options[name] is not None and cluster != owner:
            raise ValueError(f'`{name}` belongs to cluster="{owner}". Pass that too, or leave `{name}` out.')
    if options["k"] is not None and method != "imc" and cluster in {None, "cutoff", "percent"}:
        raise ValueError(
            '`k` belongs to method="imc" or to a clustering such as cluster="mutual_knn". Pass one of them.'
        )
