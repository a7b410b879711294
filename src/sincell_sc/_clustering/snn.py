"""The graph of shared nearest neighbours, as Seurat builds it."""

import numpy as np
from scipy import sparse

from .._compute.jit import kernel
from .._compute.lanes import prefetch
from .._compute.runner import in_threads
from .._matrix import blocks
from .._space.mnn import neighbor_matrix
from .._space.space import check_edges

#: Seurat's defaults: the cells in a neighbourhood, and the least weight of an edge.
DEFAULT_K = 20
DEFAULT_PRUNE = 1 / 15


def shared_neighbors(index: np.ndarray, prune: float = DEFAULT_PRUNE) -> sparse.csr_array:
    """Return the Jaccard overlap of every two cells' neighbourhoods, where it is at least `prune`.

    A neighbourhood is a cell with its row of `index`. The diagonal is empty.
    """
    n_cells = len(index)
    k = index.shape[1] + 1
    members = np.column_stack([np.arange(n_cells), index])
    holders = neighbor_matrix(members, n_cells).astype(bool).tocsc()
    starts = holders.indptr.astype(np.int32)
    holding = holders.indices.astype(np.int32)
    n_holders = np.diff(starts)
    shared = np.arange(k + 1)
    weight = shared / (2 * k - shared)
    least = max(1, int(np.searchsorted(weight, prune * (1 - 1e-12))))
    sizes: list[int] = []

    def overlaps(rows: slice) -> sparse.csr_array:
        indptr = np.zeros(rows.stop - rows.start + 1, np.int32)
        tally = np.zeros(n_cells, np.uint32)
        others, counts = np.empty((2, n_holders[members[rows]].sum() // least + 1), np.int32)
        _count_shared(members[rows], rows.start, starts, holding, least, tally, indptr, others, counts)
        sizes.append(size := int(indptr[-1]))
        check_edges(sum(sizes) // 2)
        part = sparse.csr_array((counts[:size].copy(), others[:size].copy(), indptr), (len(indptr) - 1, n_cells))
        part.sort_indices()
        return part

    graph = sparse.vstack(in_threads(overlaps, blocks(n_cells, k * int(n_holders.max()), 2**22)), format="csr")
    graph.data = weight[graph.data]
    return graph


@kernel
def _count_shared(
    members: np.ndarray,
    first: int,
    starts: np.ndarray,
    holders: np.ndarray,
    least: int,
    tally: np.ndarray,
    indptr: np.ndarray,
    others: np.ndarray,
    counts: np.ndarray,
) -> None:
    """List for each row of `members` the other cells that hold at least `least` of them, and how many they hold."""
    n_found = np.uint64(0)
    for row in range(len(members)):
        zero = np.uint32(row * (members.shape[1] + least))  # above the tallies of earlier rows, which need no clearing
        tally[first + row] = zero + least  # so the cell itself never arrives at `least`
        for member in members[min(row + 1, len(members) - 1)]:
            prefetch(holders, starts[member])
            prefetch(holders, starts[member] + 16)
        for member in members[row]:
            for entry in range(np.uint64(starts[member]), np.uint64(starts[member + 1])):
                other = np.uint32(holders[entry])
                tally[other] = count = max(tally[other], zero) + np.uint32(1)
                others[n_found] = other
                n_found += np.uint64(count == zero + least)
        indptr[row + 1] = n_found
        for entry in range(indptr[row], indptr[row + 1]):
            counts[entry] = tally[others[entry]] - zero
