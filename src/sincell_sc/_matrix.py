"""The two forms of a cells x genes matrix below `_store`, and passes over them that never densify the whole."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from scipy import sparse

from ._compute.jit import kernel
from ._compute.runner import in_threads

#: C-ordered float64, or float64 CSR with sorted indices and no stored zeros. It may be the user's own: never write.
Matrix: TypeAlias = np.ndarray | sparse.csr_array

#: No logarithm of expression is larger.
LARGEST_LOG_VALUE = 30

#: Entries of one dense working block (32 MB).
BLOCK_ENTRIES = 2**22

#: With a larger share of non-zeros, BLAS on dense blocks is faster than a sparse product.
SPARSE_SHARE = 0.4


def blocks(n_items: int, width: int, entries: int = BLOCK_ENTRIES) -> list[slice]:
    """Cut `n_items` rows of `width` entries into slices of about `entries` entries."""
    step = max(1, entries // max(1, width))
    return [slice(start, min(start + step, n_items)) for start in range(0, n_items, step)]


def row_blocks(matrix: Matrix) -> list[slice]:
    """Cut the cells into slices that are each worth a thread's while."""
    return blocks(matrix.shape[0], len(stored_values(matrix)) // max(1, matrix.shape[0]), 2**20)


def dense(block: Matrix) -> np.ndarray:
    """Return a block as an array; a dense block is not copied."""
    return block if isinstance(block, np.ndarray) else block.toarray()


def by_cell(matrix: Matrix) -> sparse.csr_array:
    """Return the non-zeros as float64, stored by cell. An array may be of any real type and order."""
    if not isinstance(matrix, np.ndarray):
        return matrix
    parts = blocks(len(matrix), matrix.shape[1], 2**18)
    starts = np.cumsum([0, *in_threads(lambda rows: np.count_nonzero(matrix[rows] != 0), parts)])
    index = np.int32 if starts[-1] < 2**31 else np.int64
    values = np.empty(starts[-1])
    genes = np.empty(starts[-1], index)
    indptr = np.zeros(len(matrix) + 1, index)

    def fill(part: int) -> None:
        rows = parts[part]
        start = starts[part]
        stop = starts[part + 1]
        ends = np.zeros(rows.stop - rows.start + 1, index)
        found = np.empty(stop - start + 1)
        append_rows(np.require(matrix[rows], np.float64, ["C", "W"]), ends, own := np.empty(len(found), index), found)
        values[start:stop] = found[:-1]
        genes[start:stop] = own[:-1]
        indptr[1:][rows] = start + ends[1:]

    in_threads(fill, range(len(parts)))
    return sparse.csr_array((values, genes, indptr), matrix.shape)


def take_columns(matrix: Matrix, columns: np.ndarray) -> Matrix:
    """Return a copy of the given columns, in the form that `matrix` has."""
    return matrix.take(columns, axis=1) if isinstance(matrix, np.ndarray) else matrix[:, columns]


def stored_values(matrix: Matrix) -> np.ndarray:
    """Return the stored entries as a flat view."""
    return matrix.reshape(-1) if isinstance(matrix, np.ndarray) else matrix.data


def is_counts(matrix: Matrix) -> bool:
    """Say whether all values are whole and not negative."""
    values = stored_values(matrix)
    parts = (values[part] for part in blocks(len(values), 1, 2**16))
    return all(np.array_equal(part, np.abs(np.rint(part))) for part in parts)


@dataclass(frozen=True)
class ColumnSummary:
    """Statistics of each gene over the cells."""

    mean: np.ndarray
    variance: np.ndarray  # divided by n - 1
    constant: np.ndarray  # every value is the same, exactly
    digest: np.ndarray  # equal for genes that have the same value in every cell


def summarize_columns(matrix: Matrix) -> ColumnSummary:
    """Return each gene's moments, summed about the first cell's value so that a large mean costs no precision."""
    n_cells, n_genes = matrix.shape
    origin = dense(matrix[:1])[0].copy()

    def add_up(cells: slice) -> tuple[np.ndarray, np.ndarray]:
        sums = np.zeros((3, n_genes))
        digest = np.zeros(n_genes, np.uint64)
        if isinstance(matrix, np.ndarray):
            _sum_dense_columns(matrix[cells], *_bits(matrix, cells), cells.start, origin, sums, digest)
        else:
            _sum_sparse_columns(matrix.data, *_bits(matrix, cells), cells.start, origin, sums, digest)
        return sums, digest

    sums, digest = (np.sum(parts, axis=0) for parts in zip(*in_threads(add_up, row_blocks(matrix)), strict=True))
    if not isinstance(matrix, np.ndarray):
        n_zeros = n_cells - sums[2]
        sums[0] -= n_zeros * origin
        sums[1] += n_zeros * origin**2
    variance = np.maximum(sums[1] - sums[0] ** 2 / n_cells, 0) / max(n_cells - 1, 1)
    return ColumnSummary(origin + sums[0] / n_cells, variance, sums[1] == 0, digest)


def digest_rows(matrix: Matrix) -> np.ndarray:
    """Return a 64-bit digest of each row that ignores the order of cells and genes and the storage format."""
    digest = np.zeros(matrix.shape[0], np.uint64)
    parts = row_blocks(matrix)
    is_dense = isinstance(matrix, np.ndarray)

    def of_columns(cells: slice) -> np.ndarray:
        found = np.zeros(matrix.shape[1], np.uint64)
        (_digest_dense_columns if is_dense else _digest_sparse_columns)(*_bits(matrix, cells), found)
        return found

    def of_rows(cells: slice) -> None:
        (_digest_dense_rows if is_dense else _digest_sparse_rows)(*_bits(matrix, cells), keys, digest[cells])

    keys = sum(in_threads(of_columns, parts))  # a digest of a column's values stands in for its position
    in_threads(of_rows, parts)
    return digest


def _bits(matrix: Matrix, cells: slice) -> tuple[np.ndarray, ...]:
    """Return the bits of some rows' values for a kernel; if sparse, of all values, and where those rows lie."""
    if isinstance(matrix, np.ndarray):
        return (matrix[cells].view(np.uint64),)
    return matrix.data.view(np.uint64), matrix.indptr[cells.start : cells.stop + 1], matrix.indices


@kernel
def append_rows(block: np.ndarray, indptr: np.ndarray, indices: np.ndarray, values: np.ndarray) -> None:
    """Write the non-zeros of `block` from `indptr[0]` on. The arrays need room for one entry more."""
    entry = np.int64(indptr[0])
    for row in range(block.shape[0]):
        for gene in range(block.shape[1]):  # a zero is written and then overwritten, which spares a branch
            indices[np.uint64(entry)] = gene
            values[np.uint64(entry)] = block[row, gene]
            entry += block[row, gene] != 0
        indptr[row + 1] = entry


@kernel(inner=True)
def _mix(bits: np.uint64, key: np.uint64) -> np.uint64:
    """Scramble a float's bits with a key (the SplitMix64 finaliser); a zero gives 0, stored or not."""
    mixed = bits + key * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return mixed ^ (mixed >> np.uint64(31)) if bits << np.uint64(1) else np.uint64(0)


@kernel
def _sum_dense_columns(
    values: np.ndarray, bits: np.ndarray, first: int, origin: np.ndarray, sums: np.ndarray, digest: np.ndarray
) -> None:
    for cell in range(values.shape[0]):
        for gene in range(values.shape[1]):
            shifted = values[cell, gene] - origin[gene]
            sums[0, gene] += shifted
            sums[1, gene] += shifted * shifted
        for gene in range(values.shape[1]):
            digest[gene] += _mix(bits[cell, gene], np.uint64(first + cell))


@kernel
def _sum_sparse_columns(
    values: np.ndarray,
    bits: np.ndarray,
    indptr: np.ndarray,
    indices: np.ndarray,
    first: int,
    origin: np.ndarray,
    sums: np.ndarray,
    digest: np.ndarray,
) -> None:
    for cell in range(len(indptr) - 1):
        for entry in range(np.uint64(indptr[cell]), np.uint64(indptr[cell + 1])):
            gene = np.uint64(indices[entry])
            shifted = values[entry] - origin[gene]
            sums[0, gene] += shifted
            sums[1, gene] += shifted * shifted
            sums[2, gene] += 1
            digest[gene] += _mix(bits[entry], np.uint64(first + cell))


@kernel
def _digest_dense_columns(bits: np.ndarray, digest: np.ndarray) -> None:
    for row in range(bits.shape[0]):
        for column in range(bits.shape[1]):
            digest[column] += _mix(bits[row, column], np.uint64(1))


@kernel
def _digest_dense_rows(bits: np.ndarray, keys: np.ndarray, digest: np.ndarray) -> None:
    for row in range(bits.shape[0]):
        total = np.uint64(0)
        for column in range(bits.shape[1]):
            total += _mix(bits[row, column], keys[column])
        digest[row] = total


@kernel
def _digest_sparse_columns(bits: np.ndarray, indptr: np.ndarray, indices: np.ndarray, digest: np.ndarray) -> None:
    for entry in range(np.uint64(indptr[0]), np.uint64(indptr[-1])):
        digest[np.uint64(indices[entry])] += _mix(bits[entry], np.uint64(1))


@kernel
def _digest_sparse_rows(
    bits: np.ndarray, indptr: np.ndarray, indices: np.ndarray, keys: np.ndarray, digest: np.ndarray
) -> None:
    for row in range(len(digest)):
        total = np.uint64(0)
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            total += _mix(bits[entry], keys[np.uint64(indices[entry])])
        digest[row] = total
