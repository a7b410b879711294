from __future__ import annotations

from typing import TYPE_CHECKING

from scipy import sparse

from .. import _store
from .._checks import check_count, check_number, warn
from .._cluster.snn import DEFAULT_K, DEFAULT_PRUNE, shared_neighbors
from .._compute.runner import within_n_jobs
from .._space import Points
from .._space.mnn import neighbor_matrix
from .._space.space import check_edges
from .._store import HIGHLY_VARIABLE, MaskVar
from .._store.coordinates import read_coordinates
from .._store.graphs import neighbors_entry

if TYPE_CHECKING:
    from anndata import AnnData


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
        The `obsm` entry to search in. By default `X_pca` if there is one, else a PCA of the genes, as with `"X"`.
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
    """
    _store.check_writable(adata, key_added)
    prune = check_number("prune", prune, 0, 1)
    if k is not None and check_count("k", k, least=2) > adata.n_obs:
        warn(f"k={k} is above the number of cells. Using k={adata.n_obs}.")
    k = min(int(k or DEFAULT_K), adata.n_obs)
    check_edges(adata.n_obs * k // 2)
    coordinates = read_coordinates(adata, use_rep, n_pcs, layer, mask_var)

    index, distance = Points(coordinates.values).nearest(k - 1)
    graphs = {
        f"{key_added}_connectivities": shared_neighbors(index, prune),
        f"{key_added}_distances": neighbor_matrix(index, adata.n_obs, distance).sorted_indices(),
    }
    entry = neighbors_entry(key_added, "snn", k)
    if (name := coordinates.source.use_rep) is not None:
        stored = next(each for each in (name, f"X_{name}", name.removeprefix("X_")) if each in adata.obsm)
        entry["params"] |= {"use_rep": stored, "n_pcs": coordinates.values.shape[1]}
    _store.write(
        adata,
        key_added,
        call="pp.snn",
        settings={"k": k, "prune": prune, **coordinates.settings},
        data=entry,
        fingerprint=_store.fingerprint(coordinates.values),
        obsp={name: sparse.csr_matrix(graph) for name, graph in graphs.items()},
    )
