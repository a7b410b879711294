"""How uniform each group of cells is."""

from dataclasses import dataclass

import numpy as np
from scipy.special import kl_div

from .._matrix import Matrix, blocks, dense, summarize_columns
from .._space import Expression, GeneSpace

#: The distributions that describe a group.
DISTRIBUTIONS = ("gene_variance", "genes_detected", "pair_correlation")
#: The quantiles by which they are kept.
LEVELS = np.linspace(0, 1, 101)

_MAX_PAIRED_CELLS = 200
_PSEUDOCOUNT = 0.01  # of the mean of all values


@dataclass(frozen=True)
class GroupSummaries:
    """Each group's size, means and quantiles; NaN where it has too few cells."""

    sizes: np.ndarray
    support: np.ndarray
    means: np.ndarray  # genes x groups
    detected: np.ndarray  # genes x groups: the share of the cells above zero
    mean_correlation: np.ndarray  # of two cells
    quantiles: np.ndarray  # groups x DISTRIBUTIONS x LEVELS; the correlations are those of up to 200 cells


def cell_correlations(matrix: Matrix, method: str = "pearson") -> np.ndarray:
    """Return the correlation of every two cells over all the genes; NaN for a cell with one value throughout."""
    space = GeneSpace(Expression(matrix, embedding=True), method)
    correlations = 1 - space.matrix()
    correlations[space.undefined] = correlations[:, space.undefined] = np.nan
    return correlations


class Summarizer:
    """Summarises groupings of one matrix. `n_detected` is each cell's number of genes above zero."""

    def __init__(self, matrix: Matrix, n_detected: np.ndarray) -> None:
        self._matrix = matrix
        self._n_detected = n_detected
        self._inverse_lengths = np.zeros(matrix.shape[0])  # of the centred cells; 0 for a constant one
        for cells in blocks(*matrix.shape):
            block = dense(matrix[cells])
            lengths = block.std(axis=1) * np.sqrt(matrix.shape[1])
            varies = (np.ptp(block, axis=1) > 0) & (lengths > 0)
            np.divide(1, lengths, out=self._inverse_lengths[cells], where=varies)

    def __call__(self, groups: np.ndarray, support: np.ndarray, k: int, rng: np.random.Generator) -> GroupSummaries:
        """Summarise the groups 0 to k - 1."""
        means = np.full((self._matrix.shape[1], k), np.nan)
        detected = np.full_like(means, np.nan)
        mean_correlation = np.full(k, np.nan)
        quantiles = np.full((k, len(DISTRIBUTIONS), len(LEVELS)), np.nan)
        for group in np.unique(groups):
            cells = np.flatnonzero(groups == group)
            members = self._matrix if len(cells) == len(groups) else self._matrix[cells]
            genes = summarize_columns(members)
            weights = self._inverse_lengths[cells]
            means[:, group] = np.maximum(genes.mean, 0)
            detected[:, group] = (members > 0).sum(axis=0) / len(cells)
            quantiles[group, 1] = np.quantile(self._n_detected[cells], LEVELS)
            if len(cells) > 1:
                quantiles[group, 0] = np.quantile(genes.variance, LEVELS)
            if (n_varying := np.count_nonzero(weights)) > 1:
                summed = weights @ members  # once centred, the sum of the cells' unit vectors
                mean_correlation[group] = (summed.var() * len(summed) - n_varying) / (n_varying * (n_varying - 1.0))
                sample = np.sort(rng.permutation(np.flatnonzero(weights))[:_MAX_PAIRED_CELLS])
                pairs = cell_correlations(members[sample])[np.triu_indices(len(sample), 1)]
                quantiles[group, 2] = np.quantile(pairs, LEVELS)
        sizes = np.bincount(groups, minlength=k)
        mean_support = np.bincount(groups, support, k) / np.where(sizes > 0, sizes, np.nan)
        return GroupSummaries(sizes, mean_support, means, detected, mean_correlation, quantiles)


def log2_ratios(means: np.ndarray, sizes: np.ndarray, mean_value: float) -> np.ndarray:
    """Return, as genes x groups, log2 of a gene's mean in a group over its mean in the other cells."""
    pseudocount = _PSEUDOCOUNT * mean_value
    return np.log2((means + pseudocount) / (_means_of_others(means, sizes) + pseudocount))


def contrasts(means: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return, as genes x groups, the signed root of the divergence that a group's own mean of a gene saves.

    A ratio is highest for a gene in a handful of cells. This also grows with how much of the gene there is.
    """
    others = _means_of_others(means, sizes)
    overall = (np.nan_to_num(means) @ sizes / sizes.sum())[:, None]
    saved = sizes * kl_div(means, overall) + (sizes.sum() - sizes) * kl_div(others, overall)
    return np.sign(means - others) * np.sqrt(2 * np.maximum(saved, 0))


def _means_of_others(means: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    sums = np.nan_to_num(means) * sizes
    n_others = sizes.sum() - sizes
    return np.maximum(sums.sum(axis=1, keepdims=True) - sums, 0) / np.where(n_others > 0, n_others, np.nan)
