"""Statistics that rank genes."""

from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from .._matrix import Matrix, blocks, dense, summarize_columns, take_columns
from .._stats.robust import median_and_mad
from .size_factors import count_nonzero

RankingStatistic = Literal["excess_variance", "variance", "mad", "median", "mean"]
RANKINGS = get_args(RankingStatistic)

_LEAST_WINDOW = 51


@dataclass(frozen=True)
class Ranking:
    """Each gene's statistics, and the `order` of the genes that can be chosen, best first."""

    score: np.ndarray
    mean: np.ndarray
    variance: np.ndarray
    order: np.ndarray


def rank_genes(matrix: Matrix, by: str, names: np.ndarray) -> Ranking:
    """Rank the genes that vary. Ties go to the larger variance and then by name, so gene order decides nothing."""
    summary = summarize_columns(matrix)
    varying = np.flatnonzero(~summary.constant)
    if by == "excess_variance":
        score = np.zeros(matrix.shape[1])
        score[varying] = _excess(summary.mean[varying], summary.variance[varying])
    elif by in {"mad", "median"}:
        score = _medians(matrix, deviation=by == "mad")
    else:
        score = getattr(summary, by)
    order = np.lexsort((names[varying], -summary.variance[varying], -score[varying]))
    return Ranking(score, summary.mean, summary.variance, varying[order])


def _medians(matrix: Matrix, deviation: bool) -> np.ndarray:
    n_cells, n_genes = matrix.shape
    result = np.zeros(n_genes)
    common = np.flatnonzero(2 * count_nonzero(matrix, 0) >= n_cells)  # both are 0 for the others
    values = take_columns(matrix, common)
    by_gene = values.T if isinstance(values, np.ndarray) else values.T.tocsr()
    for part in blocks(len(common), n_cells):
        block = np.ascontiguousarray(dense(by_gene[part]))
        result[common[part]] = median_and_mad(block)[1] if deviation else np.median(block, axis=1)
    return result


def _excess(mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """Return the variance above the median of the twentieth of the genes that are nearest in mean."""
    from scipy.ndimage import median_filter

    if len(mean) <= _LEAST_WINDOW:
        return variance - np.median(variance) if len(mean) else variance
    order = np.lexsort((variance, mean))
    typical = np.empty_like(variance)
    typical[order] = median_filter(variance[order], max(_LEAST_WINDOW, len(mean) // 20) | 1, mode="mirror")
    return variance - typical
