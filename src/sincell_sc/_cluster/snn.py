"""The graph of shared nearest neighbours, as Seurat builds it."""

import numpy as np
from scipy import sparse

from .._matrix import blocks
from .._resample import in_threads
from .._space.mnn import neighbor_matrix
from .._space.space import check_edges

#: Seurat's defaults: the cells in a neighbourhood, and the least weight of an edge.
DEFAULT_K, DEFAULT_PRUNE = 20, 1 / 15


def shared_neighbors(index: np.ndarray, prune: float = DEFAULT_PRUNE) -> sparse.csr_array:
    """Return the Jaccard overlap of every two cells' neighbourhoods, where it is at least `prune`.

    A neighbourhood is a cell with its row of `index`. The diagonal is empty.
    """
    n_cells, k = len(index), index.shape[1] + 1
    members = neighbor_matrix(np.column_stack([np.arange(n_cells), index]), n_cells).astype(np.float32)
    holders = members.T.tocsr()
    shared = np.arange(k + 1)
    weight = shared / (2 * k - shared)
    least = np.searchsorted(weight, prune * (1 - 1e-12))
    sizes: list[int] = []

    def overlaps(rows: slice) -> sparse.csr_array:
        part = members[rows] @ holders
        part.data *= part.data >= least
        part.eliminate_zeros()
        sizes.append(part.nnz)
        check_edges(sum(sizes) // 2)
        return part.copy()

    parts = in_threads(overlaps, blocks(n_cells, k * int(np.diff(holders.indptr).max()), 2**23))  # bounds the product
    graph = sparse.vstack(parts, format="csr")
    off_diagonal = graph.indices != np.repeat(np.arange(n_cells), np.diff(graph.indptr))
    graph.data = weight[graph.data.astype(np.int64)] * off_diagonal
    graph.eliminate_zeros()
    return graph.T.tocsr()  # the same matrix, with sorted rows
