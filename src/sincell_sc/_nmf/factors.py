"""What a pair of factors says about cells, genes and the fit. Nothing here rescales them."""

from dataclasses import dataclass

import numpy as np

from .._matrix import Matrix, stored_values
from .._stats.robust import median_and_mad
from .consensus import silhouette


def shares(factor: np.ndarray) -> np.ndarray:
    """Return the rows divided by their sums; a row of zeros stays."""
    totals = factor.sum(axis=1, keepdims=True)
    return factor / np.where(totals > 0, totals, 1)


def gene_scores(loadings: np.ndarray) -> np.ndarray:
    """Return Kim and Park's score: 1 for a gene of a single factor, 0 for one spread evenly or without loadings."""
    k = loadings.shape[1]
    parts = shares(loadings)
    if k == 1:
        return np.zeros(len(loadings))
    entropy = -np.sum(parts * np.log(np.where(parts > 0, parts, 1)), axis=1)
    return np.clip(1 - entropy / np.log(k), 0, 1) * loadings.any(axis=1)


@dataclass(frozen=True)
class MarkerRule:
    """The least score, and the least highest loading, of a marker gene."""

    score: float
    loading: float

    @classmethod
    def of(cls, loadings: np.ndarray) -> "MarkerRule":
        """Return Kim and Park's rule: three MADs above the median score, and the median loading."""
        median, mad = median_and_mad(gene_scores(loadings))
        return cls(float(median + 3 * mad), float(np.median(loadings)))

    def selects(self, loadings: np.ndarray) -> np.ndarray:
        """Say which genes are markers."""
        scores = gene_scores(loadings)
        return (scores >= self.score) & (scores > 0) & (loadings.max(axis=1) >= self.loading)


def fit_measures(matrix: Matrix, usage: np.ndarray, loadings: np.ndarray) -> dict[str, float]:
    """Return the residual sum of squares, the explained variance, the sparseness and the silhouette of the usage."""
    values = stored_values(matrix)
    total = float(values @ values)
    fitted = np.sum((usage.T @ usage) * (loadings.T @ loadings))
    rss = max(float(total - 2 * np.sum(usage * (matrix @ loadings)) + fitted), 0)
    centred = usage - usage.mean(axis=1, keepdims=True)
    lengths = np.linalg.norm(centred, axis=1, keepdims=True)
    return {
        "rss": rss,
        "explained_variance": 1 - rss / total if total else np.nan,
        "usage_silhouette": float(silhouette(centred / np.where(lengths > 0, lengths, 1), usage.argmax(axis=1)).mean()),
        "usage_sparseness": _sparseness(usage),
        "loading_sparseness": _sparseness(loadings.T),
    }


def _sparseness(vectors: np.ndarray) -> float:
    """Return Hoyer's sparseness, in the mean over the rows that are not zero."""
    root = np.sqrt(vectors.shape[1])
    parts = shares(vectors[vectors.any(axis=1)])
    return float(np.mean(root - 1 / np.linalg.norm(parts, axis=1)) / (root - 1)) if root > 1 else np.nan
