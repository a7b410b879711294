"""Cells of a type that the reference lacks: they express genes that their best matches in it do not.

One cell is too noisy to tell, so each is pooled with the new cells most like it. Means of a pool do not depend on the
depth. Only genes that are clearly higher count, and only beyond the bias that another protocol gives each gene.
"""

from __future__ import annotations

import numpy as np
from scipy import sparse

from .._matrix import blocks, dense
from .._space import Points
from .._space.mnn import neighbor_matrix
from .._states.components import centred, count_leading, principal_axes, standardized
from .._stats.robust import median_and_mad

#: Members of the real sets stay under this at other depths and with another lab's bias; related types lie above.
MAX_NOVELTY = 0.003
#: Fewer new cells than this cannot be pooled, and are not judged.
FEWEST_CELLS = 5

_POOL = 15
_POOLED_CELLS = 4_000  # the others take the novelty of the nearest of these
_MOST_GENES = 4_000
_FOLD = 2
_ROUNDS = 3  # of judging the bias from the pools that look familiar, and the pools by that bias
_LIKE_THE_BEST = 1.5  # times the lower quartile of the novelty: the pools that look familiar
_LEAST_SPAN = 0.15  # of the reference's variance: among cells of one state, a bias cannot be told from another type
_CLEAR_GENES = 500  # the highest, in which a bias can be measured
_BIAS_REACH = 2.5  # standard deviations of the genes' biases
_ERRORS = 2  # standard errors of a pool's mean


def measure_novelty(
    known: sparse.csr_array, new: sparse.csr_array, mixture: sparse.csr_array, states: np.ndarray, seed: int
) -> np.ndarray:
    """Return for each `new` cell the share of its pool's log expression that exceeds what its matches have.

    `mixture` weighs the `known` cells, which lie at `states`, for each new one.
    Both hold logarithms of the same genes on one scale.
    """
    n_cells = new.shape[0]
    if n_cells < FEWEST_CELLS:
        return np.full(n_cells, np.nan)
    sample = np.sort(np.random.default_rng(seed).permutation(n_cells)[:_POOLED_CELLS])
    genes = np.sort(np.argsort(-new[sample].power(2).sum(axis=0), kind="stable")[:_MOST_GENES])
    values = dense(new[sample][:, genes]).astype(np.float32)
    scores, loadings = principal_axes(centred(standardized(values)))
    loadings = loadings[:, : count_leading(scores)].astype(np.float32)

    def project(cells: sparse.csr_array) -> np.ndarray:
        return standardized(dense(cells[:, genes]).astype(np.float32)) @ loadings

    points = np.concatenate([project(new[cells]) for cells in blocks(n_cells, len(genes), 2**21)], dtype=float)
    pooled = Points(points[sample])
    size = min(_POOL, len(sample))
    pool = (neighbor_matrix(pooled.query(points[sample], size)[0], len(sample)) / size).astype(np.float32)
    matched = np.unique(mixture[sample].indices)
    theirs = known[matched][:, genes].expm1().astype(np.float32)
    places = pool @ (mixture[sample] @ states) / (np.sqrt(states.var(axis=0).sum()) or 1)
    novelty = _excess(np.expm1(values), theirs, mixture[sample][:, matched].astype(np.float32), pool, size, places)
    return novelty[pooled.query(points, 1)[0][:, 0]]


def _excess(
    ours: np.ndarray,
    theirs: sparse.csr_array,
    mixture: sparse.csr_array,
    pool: sparse.csr_array,
    size: int,
    places: np.ndarray,
) -> np.ndarray:
    mean = pool @ ours
    least = np.maximum(mean - _ERRORS * np.sqrt(np.maximum(pool @ ours**2 - mean**2, 0) / (size - 1)), 0)
    expected = pool @ (mixture @ theirs.toarray())
    floor = float(np.median(ours.mean(axis=0))) or float(ours.mean()) or 1.0
    # Half a molecule more among the matches: a shallow reference misses genes that its cells do express.
    unseen = (np.median(theirs.data) if theirs.nnz else 1) / 2 * (pool @ mixture).power(2).sum(axis=1)[:, None]
    expressed = np.maximum(np.log1p(least / floor).sum(axis=1, dtype=np.float64), 1)
    least += floor
    most = _FOLD * (expected + unseen).astype(np.float32)

    def excess(bias: np.ndarray | float) -> np.ndarray:
        return np.log(np.maximum(least / (bias * most + floor), 1)).sum(axis=1, dtype=np.float64) / expressed

    novelty = excess(1.0)
    for _ in range(_ROUNDS):
        familiar = novelty <= _LIKE_THE_BEST * np.quantile(novelty, 0.25) + MAX_NOVELTY / 2
        if places[familiar].var(axis=0).sum() < _LEAST_SPAN:
            break
        novelty = excess(_protocol_bias(mean[familiar], expected[familiar]))
    return novelty


def _protocol_bias(found: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """Return the factor, from 1, by which the new protocol favours each gene.

    It is judged in the pools in which the gene is expected. A factor far beyond those of other genes is no bias.
    """
    slope = (found * expected).sum(axis=0) / np.maximum(np.square(expected).sum(axis=0), 1e-12)
    clear = np.argsort(-expected.mean(axis=0), kind="stable")[:_CLEAR_GENES]
    _, spread = median_and_mad(np.log(np.maximum(slope[clear], 1e-3)))
    return np.clip(slope, 1, np.exp(_BIAS_REACH * spread))
