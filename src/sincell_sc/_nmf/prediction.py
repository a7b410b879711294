"""The choice of K, by how well a factorisation predicts entries that it has not seen."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from scipy import sparse

from .._compute.lanes import LANES
from .._compute.runner import count_workers, iteration_rng
from .._matrix import Matrix, take_columns
from .batches import run_batches
from .entries import N_FOLDS, Entries
from .solver import Batch, Stopping

#: Most cells that the prediction uses.
MAX_CELLS = 5_000

_PATIENCE = 2  # values of K past the best that a search tries
_PSEUDOCOUNT = 1e-3  # of the mean entry
# A cell's shares are noisy, and unshrunk they predict so badly that weak but clear groups would pass for none.
_SHRINKAGE = 0.2
# Real cells always hold one more faint programme. A factor must bring this share of what all factors gain together.
_LEAST_GAIN = 0.015
# Times a gene's mean where it is detected. In amplified reads, a few huge values would decide the likelihood.
_LARGEST_VALUE = 4
_RESOLUTION = 1e-5  # of the sum of the entries: a smaller gain is rounding
_STOPPING = Stopping(tolerance=0.01, max_iter=400)
_SAMPLE_STREAM = 2
_FIT_STREAM = 3


class Prediction:
    """Eight-fold cross-validation over entries. `divergence[k]` is that of all entries, each predicted while hidden.

    The lowest divergence is the highest Poisson likelihood. `log_base` is that of values that are log(1 + x).
    """

    def __init__(self, matrix: Matrix, log_base: float | None, seed: int, n_jobs: int | None) -> None:
        n_cells = matrix.shape[0]
        cells = iteration_rng(seed, 0, _SAMPLE_STREAM).choice(n_cells, min(n_cells, MAX_CELLS), replace=False)
        sample = matrix[np.sort(cells)]
        sample = _balanced(take_columns(sample, np.flatnonzero(sample.sum(axis=0))), log_base)
        self.divergence: dict[int, float] = {}
        self._entries = Entries.of(sample)
        self._total = float(sample.sum())
        self._n_jobs = n_jobs
        self._task = partial(_hidden_divergence, self._entries, self._total, seed)

    def score(self, ks: Sequence[int]) -> None:
        """Fill in `divergence` for the given values of K."""
        if missing := [k for k in ks if k not in self.divergence]:
            found = run_batches(self._task, missing, self._entries, max(missing), self._n_jobs, "Choosing K")
            self.divergence.update(zip(missing, found, strict=True))

    def best(self, ks: Sequence[int]) -> int:
        """Return the one of `ks` that predicts best, once each factor has paid for itself."""
        self.score([1, *ks])
        gained = self.divergence[1] - min(self.divergence[k] for k in ks)
        price = max(_LEAST_GAIN * gained, _RESOLUTION * self._total)
        return min(ks, key=lambda k: (self.divergence[k] + price * k, k))

    def search(self, most: int) -> list[int]:
        """Return 1, 2, ... until two values in a row have brought too little, or up to `most`."""
        ahead = min(count_workers(self._n_jobs), 4)  # scored early to keep workers busy; it changes no result
        ks: list[int] = []
        while len(ks) < most and (not ks or len(ks) < self.best(ks) + _PATIENCE):
            ks.append(len(ks) + 1)
            if ks[-1] not in self.divergence:
                self.score(range(ks[-1], min(ks[-1] + ahead, most + 1)))
        return ks

    def gain(self, k: int) -> float:
        """Return the share of the hidden divergence at K = 1 that `k` factors remove."""
        self.score([1])
        return (self.divergence[1] - self.divergence[k]) / max(self.divergence[1], _RESOLUTION * self._total)


def _balanced(matrix: Matrix, log_base: float | None) -> Matrix:
    """Return depth-normalised values on the linear scale, with each gene weighted as on the log scale.

    The mean of log(1 + x) bends with a cell's depth, which a second factor would predict in a population without
    groups. The mean of x does not. Scaling cells and genes changes no rank, but stops a few large ones from deciding.
    """
    if log_base is not None:
        linear = _mapped(matrix, lambda values: np.expm1(values * np.log(log_base)))
    else:
        depth = matrix.sum(axis=1)
        linear = sparse.diags_array(np.median(depth) / depth) @ matrix
    linear = _capped(linear)
    return linear @ sparse.diags_array(_mapped(linear, np.log1p).sum(axis=0) / linear.sum(axis=0))


def _capped(matrix: Matrix) -> Matrix:
    most = _LARGEST_VALUE * matrix.sum(axis=0) / (matrix > 0).sum(axis=0)
    caps = most if isinstance(matrix, np.ndarray) else most[matrix.indices]
    return _mapped(matrix, lambda values: np.minimum(values, caps))


def _mapped(matrix: Matrix, function: Callable[[np.ndarray], np.ndarray]) -> Matrix:
    if isinstance(matrix, np.ndarray):
        return function(matrix)
    return sparse.csr_array((function(matrix.data), matrix.indices, matrix.indptr), matrix.shape)


def _hidden_divergence(entries: Entries, total: float, seed: int, k: int, cancelled: Callable[[], bool]) -> float:
    """Fit each fold from two starts, and score the one that fits the visible entries better."""
    seen = np.arange(N_FOLDS)[:, None] != np.arange(LANES) % N_FOLDS
    batch = Batch.random(entries, seen, k, iteration_rng(seed, 0, _FIT_STREAM))  # the same folds for every K
    batch.converge(_STOPPING, slice(None), cancelled)
    pseudocount = _PSEUDOCOUNT * total / np.prod(entries.shape) / entries.unit
    better = batch.divergences()[0].reshape(-1, N_FOLDS).argmin(axis=0)
    batch.shrink(_SHRINKAGE)
    hidden = batch.divergences(pseudocount)[1].reshape(-1, N_FOLDS)
    return float(hidden[better, np.arange(N_FOLDS)].sum()) + _PSEUDOCOUNT * total
