"""From the restarts of each K to its groups, scores and summaries."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .._compute.blas import serial_blas
from .._compute.runner import iteration_rng
from .._matrix import Matrix
from .consensus import consensus, match
from .factors import MarkerRule, fit_measures
from .restarts import Restarts, restarts
from .solver import Stopping
from .summaries import GroupSummaries, Summarizer

_SAMPLE_STREAM = 4


@dataclass(frozen=True)
class Solution:
    """The result for one K. Group g belongs to factor g, and the groups are numbered from the largest."""

    k: int
    usage: np.ndarray  # cells x factors, of the best restart
    loadings: np.ndarray  # genes x factors
    labels: np.ndarray  # cells x restarts
    groups: np.ndarray
    support: np.ndarray
    silhouette: np.ndarray
    summaries: GroupSummaries
    measures: dict[str, float]


def survey(
    matrix: Matrix,
    n_detected: np.ndarray,
    ks: Sequence[int],
    *,
    n_runs: int,
    min_cells: int,
    stopping: Stopping,
    seed: int,
    n_jobs: int | None,
) -> list[Solution]:
    """Solve each K, on a matrix in which no cell and no gene is all zero."""
    summarize = Summarizer(matrix, n_detected)
    with serial_blas():
        return [
            _solve(matrix, fits, summarize, min_cells, iteration_rng(seed, k, _SAMPLE_STREAM))
            for k, fits in zip(ks, restarts(matrix, ks, n_runs, stopping, seed, n_jobs), strict=True)
        ]


def _solve(matrix: Matrix, fits: Restarts, summarize: Summarizer, min_cells: int, rng: np.random.Generator) -> Solution:
    k = fits.usage.shape[1]
    agreed = consensus(fits.labels, k, rng, min(min_cells, len(fits.labels) // (4 * k)))  # few cells make small groups
    groups = match(agreed.groups, fits.usage.argmax(axis=1), k)
    order = np.argsort(-np.bincount(groups, minlength=k), kind="stable")
    groups = np.argsort(order)[groups]
    usage = fits.usage[:, order]
    loadings = fits.loadings[:, order]
    support = np.mean([match(labels, groups, k) == groups for labels in fits.half_labels.T], axis=0)
    rule = MarkerRule.of(loadings)
    scored = k > 1 and fits.labels.shape[1] > 1
    measures = {
        "cophenetic": agreed.cophenetic if scored else np.nan,
        "dispersion": agreed.dispersion if scored else np.nan,
        "silhouette": float(agreed.silhouette.mean()) if scored else np.nan,
        "support": float(support.mean()) if k > 1 else np.nan,
        "n_groups": len(np.unique(groups)),
        "divergence": fits.divergence,
        **fit_measures(matrix, usage, loadings),
        "score_threshold": rule.score,
        "loading_threshold": rule.loading,
        "cophenetic_exact": agreed.exact,
        "n_iter": fits.n_iter,
        "converged": fits.converged,
    }
    silhouette = agreed.silhouette if scored else np.full(len(groups), np.nan)
    summaries = summarize(groups, support, k, rng)
    return Solution(k, usage, loadings, fits.labels, groups, support, silhouette, summaries, measures)
