"""Rank sums with ties. Only the non-zeros are sorted, once for all groups."""

from functools import partial
from itertools import pairwise

import numpy as np
from scipy import sparse

from .._compute.jit import kernel
from .._stats.columns import Columns
from .._stats.genes import map_genes
from .comparison import Comparison, Options
from .tails import normal_test

_CODE_BITS = 14  # a value's last bits give way to its group, so values tie if they agree to 11 digits

#: Most groups of one test.
MAX_GROUPS = 2**_CODE_BITS


def wilcoxon(values: sparse.csr_array, comparison: Comparison, options: Options) -> Columns:
    """Return the Mann-Whitney test, corrected for ties and for continuity."""
    return map_genes(partial(_test_block, comparison), values, comparison.cells, n_jobs=options.n_jobs)


def roc(values: sparse.csr_array, comparison: Comparison, options: Options) -> Columns:
    """Return the area under the ROC curve, which has no p-value."""
    area = wilcoxon(values, comparison, options)["auc"]
    missing = np.full(area.shape, np.nan)
    score = 2 * area - 1
    return {"statistic": area, "df": missing, "log_p": missing, "score": score, "auc": area, "power": np.abs(score)}


def _test_block(comparison: Comparison, block: sparse.csc_array) -> Columns:
    n_cells, n_genes = block.shape
    keys = block.data.view(np.int64)  # positive floats sort as their bits do; the block is ours to overwrite
    _pack(keys, block.indices, comparison.codes)
    for start, stop in pairwise(block.indptr.tolist()):
        keys[start:stop].sort()
    gains = np.zeros((n_genes, len(comparison.sizes)), np.int64)
    ties = np.empty((n_genes, 1))
    _sum_ranks(block.indptr, keys, n_cells, gains, ties)

    size = comparison.sizes[comparison.targets].astype(np.float64)
    excess = (gains[:, comparison.targets] - size * np.diff(block.indptr)[:, None]) / 2  # U minus its mean
    pairs = size * (n_cells - size)
    variance = pairs * (n_cells + 1) / 12 * (1 - ties / (float(n_cells) ** 3 - n_cells))
    z = np.sign(excess) * (np.abs(excess) - 0.5) / np.sqrt(np.maximum(variance, 1e-100))
    return normal_test(z) | {"auc": 0.5 + excess / pairs}


@kernel
def _pack(keys: np.ndarray, cells: np.ndarray, codes: np.ndarray) -> None:
    for entry in range(len(keys)):
        keys[entry] = (keys[entry] + MAX_GROUPS // 2) >> _CODE_BITS << _CODE_BITS | codes[np.uint32(cells[entry])]


@kernel
def _sum_ranks(indptr: np.ndarray, keys: np.ndarray, n_cells: int, gains: np.ndarray, ties: np.ndarray) -> None:
    """Sum, for each group, twice how far the mid-ranks of its non-zeros lie above that of the zeros.

    One pass adds where each value's ties start and another where they stop, so that there is no branch to mispredict.
    """
    for gene in range(len(gains)):
        own = keys[indptr[gene] : indptr[gene + 1]]
        n_zeros = n_cells - len(own)
        tied = 0.0
        start = 0
        stop = 0
        value = -1
        for entry in range(len(own)):
            start = start if own[entry] >> _CODE_BITS == value else entry
            value = own[entry] >> _CODE_BITS
            gains[gene, np.uint64(own[entry] & (MAX_GROUPS - 1))] += n_zeros + start
            tied += (entry - start) * (entry - start + 1)  # over t ties, three times this sums to t^3 - t
        value = -1
        for entry in range(len(own), 0, -1):
            key = own[np.uint64(entry - 1)]
            stop = stop if key >> _CODE_BITS == value else entry
            value = key >> _CODE_BITS
            gains[gene, np.uint64(key & (MAX_GROUPS - 1))] += stop
        ties[gene, 0] = float(n_zeros) ** 3 - n_zeros + 3 * tied
