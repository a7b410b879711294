from __future__ import annotations

from typing import TYPE_CHECKING

from .._store.hierarchy import read_hierarchy

if TYPE_CHECKING:
    import igraph
    from anndata import AnnData


def hierarchy(adata: AnnData, *, tree: bool = False, key: str = "hierarchy") -> igraph.Graph:
    """Return a hierarchy as an igraph object.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.hierarchy`, or a subset of it.
    tree
        Return only the graph's spanning tree.
    key
        The `key_added` of the hierarchy.

    Returns
    -------
    The graph in cell order, with the vertex attribute `name` and the edge attribute `weight` (a distance).
    """
    graph = read_hierarchy(adata, key, tree=tree)[1].to_igraph()
    graph.vs["name"] = list(adata.obs_names)
    return graph
