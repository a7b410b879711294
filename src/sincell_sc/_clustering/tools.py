"""Clustering cells, and the graph of shared neighbours."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np
from scipy import sparse

from .. import _store
from .._checks import RNGLike, check_choice, check_count, check_number, check_pairwise, resolve_seed, warn
from .._compute.runner import MAX_ITERATIONS, iteration_rng, within_n_jobs
from .._space import Points
from .._space.mnn import neighbor_matrix
from .._space.space import check_edges
from .._store import HIGHLY_VARIABLE, MaskVar
from .._store.coordinates import read_coordinates
from .._store.graphs import neighbors_entry
from .._store.keys import Keys
from .._store.ownership import embedding_name
from .partition import (
    COMMUNITY_METHODS,
    PAIRWISE_METHODS,
    PARTITION_METHODS,
    Cells,
    Flavor,
    Method,
    Partitioner,
    by_size,
)
from .snn import DEFAULT_K, DEFAULT_PRUNE, shared_neighbors
from .stored import read_neighbors, write_clusters
from .support import choose, cluster_support

if TYPE_CHECKING:
    from anndata import AnnData

_DEFAULT_RESOLUTION = 0.8
_RESOLUTIONS = (0.02, 0.05, 0.1, 0.2, 0.4, 0.8, 1.2, 2.0)
_COUNTS = range(2, 13)
_MAX_VALUES = 100
_MAX_CLUSTERS = 2000
_MAX_DIMENSIONS = 1000


@within_n_jobs
def cluster(
    adata: AnnData,
    *,
    method: Method = "leiden",
    flavor: Flavor = "sincell",
    k: int | Iterable[int] | Literal["auto"] | None = None,
    resolution: float | Iterable[float] | Literal["auto"] | None = None,
    n_iter: int = 30,
    neighbors_key: str | None = None,
    layer: str | None = None,
    mask_var: MaskVar = HIGHLY_VARIABLE,
    use_rep: str | None = None,
    n_pcs: int | None = None,
    key_added: str = "cluster",
    rng: RNGLike = 0,
    n_jobs: int | None = None,
) -> None:
    """Cluster the cells, and say of each cluster whether it is a group of its own or a slice of something larger.

    Each iteration clusters half of the cells anew. A cluster scores its Jaccard overlap with its best match if the
    other half thins out between that match and its neighbours, and else 0. Support is the mean score; from 0.5 a
    cluster counts as supported. Pieces of noise, of one cloud or of an evenly filled trajectory score low.

    With several values of `k` or `resolution`, the one whose supported clusters most outnumber the others is chosen.
    If no value gives a supported cluster, the answer is "no clusters" and all cells get one label.

    Parameters
    ----------
    adata
        Annotated data with an embedding, or on a log scale.
    method
        `"leiden"`, `"louvain"`, `"kmeans"`, `"kmedoids"`, or a linkage: `"ward.D"`, `"ward.D2"`, `"single"`,
        `"complete"`, `"average"`, `"mcquitty"`, `"median"` or `"centroid"`. k-medoids and the linkages take up to
        20,000 cells, except `"single"` on coordinates.
    flavor
        Whose Leiden to run. `"leidenalg"` is slower, and gives the labels of `scanpy.tl.leiden(flavor="leidenalg")`
        for the same graph, resolution and seed (below 2**31).
    k
        The number of clusters, or several to sweep. The default, `"auto"`, sweeps 2 to 12.
    resolution
        For Leiden and Louvain, in place of `k`: 0.8 by default, several to sweep, or `"auto"` for 0.02 to 2.
    n_iter
        The number of iterations; 0 skips the support.
    neighbors_key
        A graph from :func:`~sincell_sc.pp.snn` or :func:`scanpy.pp.neighbors`. k-medoids and the linkages then take
        1 - weight as the distance. Without it, Leiden and Louvain build the default graph of `pp.snn`.
    layer
        The layer to compute a PCA from.
    mask_var
        The genes to compute a PCA from: a boolean `var` column or array, or `None` for all.
    use_rep
        The `obsm` entry to use. By default that of the graph, else the result of :func:`~sincell_sc.pp.integrate`,
        else `X_pca`, else a PCA of the genes, as with `"X"`.
    n_pcs
        The number of leading columns of `use_rep` (by default all), or of components to compute (30).
    key_added
        The name of the result.
    rng
        The seed.
    n_jobs
        The number of workers; all cores by default. It never changes the result.

    Returns
    -------
    Sets `obs[key_added]`, numbered from the largest cluster, and `uns[key_added]`; read it with
    :func:`~sincell_sc.get.cluster`. A sweep also sets `obsm[f"{key_added}_sweep"]`, with the labels at each value
    as a column; see :func:`~sincell_sc.get.cluster_sweep`.

    References
    ----------
    Traag, Waltman and van Eck (2019), From Louvain to Leiden: guaranteeing well-connected communities,
    *Scientific Reports* 9, 5233.

    Blondel et al. (2008), Fast unfolding of communities in large networks, *Journal of Statistical Mechanics*, P10008.

    Hennig (2007), Cluster-wise assessment of cluster stability, *Computational Statistics & Data Analysis* 52, 258-271.

    Examples
    --------
    >>> import sincell_sc as scs
    >>> import scanpy as sc
    >>> adata = scs.datasets.simulate("clusters", n_cells=300, n_genes=200, n_clusters=3)
    >>> sc.pp.normalize_total(adata)
    >>> sc.pp.log1p(adata)
    >>> scs.tl.cluster(adata, resolution="auto", n_iter=5)
    >>> scs.get.cluster(adata)["supported"].tolist()
    [True, True, True]
    """
    _store.check_writable(adata, key_added, "tl.cluster", obs=[key_added])
    method = "ward.D2" if method == "ward" else method  # SciPy's and scikit-learn's name for it
    check_choice("method", method, PARTITION_METHODS)
    check_choice("flavor", flavor, get_args(Flavor))
    if flavor == "leidenalg" and method != "leiden":
        raise ValueError(f'flavor="leidenalg" belongs to method="leiden". Leave it out for method={method!r}.')
    n_iter = check_count("n_iter", n_iter, least=0, most=MAX_ITERATIONS)
    seed = resolve_seed(rng)
    parameter, values, swept = _resolve_values(method, k, resolution, adata.n_obs)
    if len(values) > 1:
        sweep = [Keys(key_added).sweep]
        _store.check_writable(adata, key_added, "tl.cluster", settings={"use_rep": use_rep}, obsm=sweep)
    if swept and not n_iter:
        raise ValueError(f"A sweep chooses by support. Pass one `{parameter}`, or an `n_iter` above 0.")
    if method in PAIRWISE_METHODS and (method != "single" or neighbors_key is not None):
        check_pairwise(f"The clustering {method!r}", adata.n_obs, 'Use "leiden" or "kmeans".')
    graph = None
    if neighbors_key is not None:
        if method == "kmeans":
            raise ValueError('"kmeans" works on coordinates. Leave out `neighbors_key`, or use "kmedoids".')
        graph, params = read_neighbors(adata, neighbors_key)
        if flavor != "leidenalg":  # which takes the graph as it is, like scanpy
            graph = graph.maximum(graph.T) / graph.data.max(initial=1)
        if use_rep is None and layer is None and mask_var is HIGHLY_VARIABLE:
            use_rep = params.get("use_rep")
            n_pcs = n_pcs or params.get("n_pcs") or None
    coordinates = read_coordinates(adata, use_rep, n_pcs, layer, mask_var, corrected=graph is None)
    if coordinates.values.shape[1] > _MAX_DIMENSIONS:
        raise ValueError(f"The embedding has more than {_MAX_DIMENSIONS:,} columns. Pass `n_pcs`, or use a PCA.")

    partitioner = Partitioner(method, values, flavor)
    needs_graph = graph is None and method in COMMUNITY_METHODS
    index = np.empty((adata.n_obs, 0), np.int64)
    if n_iter or needs_graph:
        index, _ = Points(coordinates.values).nearest(min(DEFAULT_K, adata.n_obs) - 1)
    cells = Cells(coordinates.values, shared_neighbors(index) if needs_graph else graph)
    fit_seed = seed if flavor == "leidenalg" else int(iteration_rng(seed, 0).integers(2**63))
    labelings = [by_size(labels) for labels in partitioner.labels(cells, fit_seed)]
    if n_iter and (most := max(labels.max() + 1 for labels in labelings)) > _MAX_CLUSTERS:
        raise ValueError(
            f"This gives {most:,} clusters, and support takes up to {_MAX_CLUSTERS:,}. Lower `resolution`, use a "
            "graph with more edges, or pass `n_iter=0`."
        )
    supports = cluster_support(partitioner, cells, index, labelings, n_iter=n_iter, seed=seed, n_jobs=n_jobs)
    chosen = choose(supports) if swept else 0

    settings = {"method": method, "parameter": parameter, "values": values, "n_iter": n_iter, "rng": seed}
    settings |= {"chosen": None if chosen is None else values[chosen], "neighbors_key": neighbors_key, "flavor": flavor}
    labels = np.zeros(adata.n_obs, np.int64) if chosen is None else labelings[chosen]
    write_clusters(adata, key_added, settings | coordinates.settings, labelings, supports, labels)


def _resolve_values(method: str, k: Any, resolution: Any, n_cells: int) -> tuple[str, tuple[float, ...], bool]:
    """Return the name of the method's parameter, its values in rising order, and whether they are a sweep."""
    if method in COMMUNITY_METHODS:
        if k is not None:
            raise ValueError(
                f'method={method!r} takes `resolution`, not `k`. For a number of clusters use "kmeans"; for a number '
                "of neighbours pass the `neighbors_key` of `scs.pp.snn`."
            )
        given = _DEFAULT_RESOLUTION if resolution is None else resolution
        return _listed("resolution", given, _RESOLUTIONS, lambda value: check_number("resolution", value, above=True))
    if resolution is not None:
        raise ValueError(f'`resolution` belongs to "leiden" and "louvain". For method={method!r} pass `k`.')
    most = max(1, min(n_cells, _MAX_CLUSTERS))
    counts = [min(count, most) for count in _COUNTS]
    return _listed("k", "auto" if k is None else k, counts, lambda value: check_count("k", value, most=most))


def _listed(
    name: str, given: Any, automatic: Iterable[float], check: Callable[[Any], float]
) -> tuple[str, tuple[float, ...], bool]:
    if isinstance(given, str):
        check_choice(name, given, ["auto"])
        given = automatic
    if not isinstance(given, Iterable):
        return name, (check(given),), False
    values = [check(value) for value, _ in zip(given, range(_MAX_VALUES + 1), strict=False)]
    if not 0 < len(values) <= _MAX_VALUES:
        raise ValueError(f"A sweep takes from 1 to {_MAX_VALUES} values of `{name}`.")
    return name, tuple(sorted(set(values))), len(set(values)) > 1


@within_n_jobs
def snn(
    adata: AnnData,
    *,
    k: int | None = None,
    prune: float = DEFAULT_PRUNE,
    layer: str | None = None,
    mask_var: MaskVar = HIGHLY_VARIABLE,
    use_rep: str | None = None,
    n_pcs: int | None = None,
    key_added: str = "snn",
    n_jobs: int | None = None,
) -> None:
    """Link cells by the nearest neighbours that they share, as Seurat's `FindNeighbors` does.

    Two cells that share s of their k nearest get the weight s / (2k - s), whether or not one is a neighbour of the
    other. The search is exact.

    Parameters
    ----------
    adata
        Annotated data with an embedding, or on a log scale.
    k
        The number of cells in a neighbourhood, the cell itself included; 20 by default.
    prune
        The least weight of an edge.
    layer
        The layer to compute a PCA from.
    mask_var
        The genes to compute a PCA from: a boolean `var` column or array, or `None` for all.
    use_rep
        The `obsm` entry to search in. By default the result of :func:`~sincell_sc.pp.integrate`, else `X_pca`, else a
        PCA of the genes, as with `"X"`.
    n_pcs
        The number of leading columns of `use_rep` (by default all), or of components to compute (30).
    key_added
        The name of the result, which works as scanpy's `neighbors_key`.
    n_jobs
        The number of threads; all cores by default.

    Returns
    -------
    Sets `obsp[f"{key_added}_connectivities"]` (the weights, with an empty diagonal), `obsp[f"{key_added}_distances"]`
    (from each cell to its k - 1 nearest others) and `uns[key_added]`.

    References
    ----------
    Jarvis and Patrick (1973), Clustering using a similarity measure based on shared near neighbors,
    *IEEE Transactions on Computers* C-22, 1025-1034.

    Stuart et al. (2019), Comprehensive integration of single-cell data, *Cell* 177, 1888-1902.

    Examples
    --------
    >>> import sincell_sc as scs
    >>> adata = scs.datasets.myoblasts()
    >>> scs.pp.snn(adata, k=15)
    >>> adata.obsp["snn_connectivities"].shape
    (271, 271)
    """
    keys = Keys(key_added)
    _store.check_writable(adata, key_added, "pp.snn", obsp=[keys.connectivities, keys.distances])
    prune = check_number("prune", prune, 0, 1)
    if k is not None and check_count("k", k, least=2) > adata.n_obs:
        warn(f"k={k} is above the number of cells. Using k={adata.n_obs}.")
    k = min(int(k or DEFAULT_K), adata.n_obs)
    check_edges(adata.n_obs * k // 2)
    coordinates = read_coordinates(adata, use_rep, n_pcs, layer, mask_var, corrected=True)

    index, distance = Points(coordinates.values).nearest(k - 1)
    graphs = {
        keys.connectivities: shared_neighbors(index, prune),
        keys.distances: neighbor_matrix(index, adata.n_obs, distance).sorted_indices(),
    }
    entry = neighbors_entry(key_added, "snn", k)
    if (name := coordinates.source.use_rep) is not None:
        entry["params"] |= {"use_rep": embedding_name(adata, name), "n_pcs": coordinates.values.shape[1]}
    _store.write(
        adata,
        key_added,
        call="pp.snn",
        settings={"k": k, "prune": prune, **coordinates.settings},
        data=entry,
        fingerprint=_store.fingerprint(coordinates.values),
        obsp={name: sparse.csr_matrix(graph) for name, graph in graphs.items()},
    )
