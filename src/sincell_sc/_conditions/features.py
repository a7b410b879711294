"""From bins x samples counts of cells to one number a sample, for each question."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import special

from .._graph.bins import Bins

#: Bins on the longest lineage: a block is located to a twelfth of it, and the bins of a small study still hold cells.
N_BINS = 12

_FEWEST_ON_BRANCH = 3  # a sample with fewer cells on a terminal branch says nothing about how far they get
_RANK_SCALE = 1.5  # times the logit of a mean rank is about the log odds of being past a given point
_RANK_VARIANCE = _RANK_SCALE**2 * 4**2 / 12  # of that for one cell: ranks are uniform, and the logit's slope is 4
_SPILL = 1 / 3  # of a branch: so far do the cells of its sisters stray onto it


@dataclass(frozen=True)
class Features:
    """Features x samples `values`, NaN for a sample without such cells, and their sampling `variances`."""

    values: np.ndarray
    variances: np.ndarray

    @classmethod
    def log_odds(cls, these: np.ndarray, those: np.ndarray) -> Features:
        """Compare two counts. The variance is taken halfway to the pooled share, lest extreme samples count less."""
        both = these + those
        pooled = (these.sum(axis=1, keepdims=True) + 0.5) / (both.sum(axis=1, keepdims=True) + 1)
        share = (pooled + (these + 0.5) / (both + 1)) / 2
        variances = 1 / (both * share + 0.5) + 1 / (both * (1 - share) + 0.5)
        return cls(np.where(both > 0, np.log((these + 0.5) / (those + 0.5)), np.nan), variances)


def choices(bins: Bins) -> np.ndarray:
    """Return the segments whose share at their fork is tested. Of two sisters one says it all."""
    sisters = [np.flatnonzero(bins.parent == fork) for fork in bins.forks]
    return np.array([each for own in sisters for each in (own[:1] if len(own) == 2 else own)], np.int64)


def fate_counts(bins: Bins, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return for each segment the cells on it or after it, and those of its sisters."""
    below = bins.path.T @ bins.by_segment(counts)
    return below, bins.sisters @ below


def fate_shares(bins: Bins, counts: np.ndarray) -> np.ndarray:
    """Return each segment's share of the cells past its fork; NaN for a root, and for a sample without such cells."""
    own, others = fate_counts(bins, counts)
    return own / np.where((bins.parent[:, None] >= 0) & (own + others > 0), own + others, np.nan)


def fates(bins: Bins, counts: np.ndarray) -> Features:
    """Return the log odds of each of the `choices` against its sisters."""
    return Features.log_odds(*(each[choices(bins)] for each in fate_counts(bins, counts)))


def balances(bins: Bins, counts: np.ndarray) -> Features:
    """Return other coarse log odds, which show how much samples differ: past each fork, and in each late half."""
    own = bins.by_segment(counts)
    late = bins.by_segment(counts * (bins.position >= 0.5)[:, None])
    forks = bins.forks
    return Features.log_odds(np.vstack([(bins.path.T @ own - own)[forks], late]), np.vstack([own[forks], own - late]))


def lineage_shares(bins: Bins, counts: np.ndarray, tip: int) -> np.ndarray:
    """Return the share of each bin's cells that is bound for a `tip`, by each sample's own choices at the forks.

    With the same shares for all samples, a change of fate would look like a change in progress.
    """
    chosen = _chosen(bins, counts)
    ahead = bins.path[tip] & ~bins.path
    return (np.exp(ahead @ np.log(chosen)) * bins.path[tip, :, None])[bins.segment]


def mean_progress(bins: Bins, counts: np.ndarray) -> Features:
    """Return for each lineage the mean rank of a sample's cells, on the scale of log odds."""
    values = np.empty((len(bins.tips), counts.shape[1]))
    variances = np.empty(values.shape)
    for row, tip in enumerate(bins.tips):
        shares = lineage_shares(bins, counts, tip)
        cells = counts * shares
        total = np.maximum(cells.sum(axis=0), 1e-9)
        pooled = (cells / total).mean(axis=1)
        rank = (np.cumsum(pooled) - pooled / 2) / (pooled.sum() or 1)
        values[row] = _RANK_SCALE * special.logit(np.clip(rank @ cells / total, 0.01, 0.99))
        variances[row] = _RANK_VARIANCE * (cells * shares).sum(axis=0) / total**2
    return Features(np.where(bins.by_segment(counts)[bins.tips] >= _FEWEST_ON_BRANCH, values, np.nan), variances)


def cuts(bins: Bins) -> np.ndarray:
    """Return the bins that cells can leave for a later one."""
    return np.unique(bins.previous[bins.previous >= 0])


def steps(bins: Bins, counts: np.ndarray) -> Features:
    """Return for each of the `cuts` the log odds of the two bins after it, on all branches, against the two before."""
    follows = (bins.previous == np.arange(len(counts))[:, None]) * 1.0
    arriving = np.where((bins.index == 0)[:, None], _chosen(bins, counts)[bins.segment], 1)
    after = follows @ (counts + follows @ counts)
    before = counts + arriving * (follows.T @ counts)
    return Features.log_odds(after[cuts(bins)], before[cuts(bins)])


def windows(bins: Bins) -> np.ndarray:
    """Return each bin's window: two bins, or three at the end of a segment."""
    is_last = np.append(bins.index[1:] == 0, True)
    return np.cumsum((bins.index == 0) | ((bins.index % 2 == 0) & ~is_last)) - 1


def stretches(bins: Bins) -> np.ndarray:
    """Return which bins lie in each window, and then on each branch with all that follows it, unless that is all."""
    window = windows(bins)
    below = bins.path.T[:, bins.segment]
    is_new = (window[bins.first][:, None] != window).any(axis=1, where=below) & ~below.all(axis=1)
    return np.vstack([window == np.unique(window)[:, None], below[is_new]])


def are_windows(bins: Bins) -> np.ndarray:
    """Return which of the `stretches` are windows."""
    return np.arange(len(stretches(bins))) <= windows(bins)[-1]


def abundances(bins: Bins, counts: np.ndarray) -> Features:
    """Return the log odds of each of the `stretches` against all other cells."""
    inside = stretches(bins) @ counts
    return Features.log_odds(inside, counts.sum(axis=0) - inside)


def far_counts(bins: Bins, counts: np.ndarray) -> np.ndarray:
    """Return the cells that are well on their way along each terminal branch."""
    return bins.by_segment(counts * (bins.position >= _SPILL)[:, None])[bins.tips]


def far_ends(bins: Bins, counts: np.ndarray) -> Features:
    """Return the log odds of the `far_counts` against all other cells."""
    far = far_counts(bins, counts)
    return Features.log_odds(far, counts.sum(axis=0) - far)


def _chosen(bins: Bins, counts: np.ndarray) -> np.ndarray:
    """Return each segment's share of the cells that have passed its fork."""
    own, others = fate_counts(bins, counts)
    return (own + 0.5) / (own + others + 0.5 * (1 + bins.sisters.sum(axis=1, keepdims=True)))
