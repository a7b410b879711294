"""The reference cells that each new cell resembles.

A ridge regression learns the reference's stored states from the genes that both sets have. It serves any way in which
the states were made, and makes up for missing genes. Reference cells are compared by what it predicts for them
without having seen them, so that they carry the same error as the new cells, and neither drifts towards the middle.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from .._matrix import blocks, dense
from .._space import Points
from .._space.mnn import neighbor_matrix
from .._states.components import standardized

_TRAINING_CELLS = 2_000  # the fit is cubic in them, and more hardly change a prediction
_MOST_GENES = 3_000
_TELLING_GENES = 100  # about as many as are known to mark S and G2/M
_PENALTIES = np.geomspace(1e-3, 30, 10)  # times the mean eigenvalue
_NEIGHBORS = 15
_CELLS_PER_NEIGHBOR = 20  # in a small reference, more neighbours would span too much of it


@dataclass(frozen=True)
class Matches:
    """Each new cell's nearest reference cells (`index`) with `weights` that sum to 1, or to 0 if it is not placed."""

    index: np.ndarray
    weights: np.ndarray
    n_reference: int

    @property
    def placed(self) -> np.ndarray:
        """Which cells have a place."""
        return np.asarray(self.weights.any(axis=1))

    @property
    def mixture(self) -> sparse.csr_array:
        """The weights as new cells x reference cells."""
        return neighbor_matrix(self.index, self.n_reference, self.weights)

    def only(self, allowed: np.ndarray) -> Matches:
        """Keep the matches that are `allowed` (new cells x neighbours, or one column for all)."""
        weights = self.weights * allowed
        total = weights.sum(axis=1, keepdims=True)
        return Matches(self.index, weights / np.where(total > 0, total, 1), self.n_reference)

    def mean(self, values: np.ndarray) -> np.ndarray:
        """Average a number, or a row of them, over each cell's matches that have one; NaN if none does."""
        known = np.isfinite(values)
        total = self.mixture @ known.astype(np.float64)
        return self.mixture @ np.where(known, values, 0) / np.where(total > 0, total, np.nan)

    def vote(self, codes: np.ndarray) -> np.ndarray:
        """Return the code with the most weight among each cell's matches; -1 for a cell without a place."""
        members = neighbor_matrix(codes[:, None], codes.max() + 1)
        return np.where(self.placed, (self.mixture @ members).argmax(axis=1), -1)


def match_cells(
    known: sparse.csr_array, new: sparse.csr_array, states: np.ndarray, groups: np.ndarray, seed: int
) -> tuple[Matches, float]:
    """Return the matches of the `new` cells among the `known`, and the share of the `states` that the genes predict.

    Both hold logarithms of the same genes. Small `groups` of the reference get more than their share of the training.
    """
    rng = np.random.default_rng(seed)
    training = np.argsort(rng.exponential(size=len(groups)) * np.sqrt(np.bincount(groups)[groups]))[:_TRAINING_CELLS]
    sample = known[training]
    genes = np.sort(np.argsort(-_variance(sample), kind="stable")[:_MOST_GENES])
    profiles = _profiles(sample[:, genes])
    centre = profiles.mean(axis=0)
    targets = states[training] - states[training].mean(axis=0)
    slopes, left_out = _ridge(profiles - centre, targets)

    def predict(values: sparse.csr_array) -> np.ndarray:
        rows = blocks(values.shape[0], len(genes), 2**21)
        return np.concatenate([(_profiles(values[cells][:, genes]) - centre) @ slopes for cells in rows], dtype=float)

    anchors = predict(known)
    anchors[training] = left_out
    n_neighbors = int(np.clip(len(anchors) // _CELLS_PER_NEIGHBOR, 3, _NEIGHBORS))
    index, distance = Points(anchors).query(predict(new), n_neighbors)
    weights = np.exp(-np.square(distance / np.maximum(distance[:, -1:], 1e-12)))
    explained = 1 - np.square(left_out - targets).sum() / (np.square(targets).sum() or 1)
    return Matches(index, weights / weights.sum(axis=1, keepdims=True), len(anchors)), float(explained)


def telling_genes(known: sparse.csr_array, states: np.ndarray) -> np.ndarray:
    """Return the genes that follow the states most. A phase shows in so few that all the others would drown them."""
    covariance = known.T @ (states - states.mean(axis=0))
    return np.argsort(-np.square(covariance).sum(axis=1) / (_variance(known) + 1e-12), kind="stable")[:_TELLING_GENES]


def mean_with_interval(matches: Matches, time: np.ndarray, reach: np.ndarray, z: float) -> list[np.ndarray]:
    """Return the cells' times and bounds: the matches' own `reach` to their upper bound, widened by their spread."""
    mean = matches.mean(time)
    spread = np.maximum(matches.mean(time**2) - mean**2, 0)
    half = np.sqrt(matches.mean(reach**2) + z**2 * spread)
    return [mean, np.maximum(mean - half, 0), mean + half]


def mean_phase(matches: Matches, phase: np.ndarray, reach: np.ndarray, z: float) -> list[np.ndarray]:
    """Return the same for angles."""
    mean = matches.mean(np.cos(phase)) + 1j * matches.mean(np.sin(phase))
    half = np.sqrt(matches.mean(reach**2) - 2 * z**2 * np.log(np.clip(np.abs(mean), 0.01, 1)))
    angle = np.arctan2(mean.imag, mean.real) % (2 * np.pi)
    return [angle, np.maximum(angle - half, 0), angle + half]


def _variance(values: sparse.csr_array) -> np.ndarray:
    return values.power(2).mean(axis=0) - np.square(values.mean(axis=0))


def _profiles(values: sparse.csr_array) -> np.ndarray:
    return standardized(dense(values.astype(np.float32)).astype(np.float32, copy=False))


def _ridge(profiles: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the slopes for centred data, and each cell's prediction from the others, at the best penalty."""
    variance, axes = np.linalg.eigh((profiles @ profiles.T).astype(np.float64))
    variance = np.maximum(variance, 0)
    rotated = axes.T @ targets
    squared = np.square(axes)

    def left_out(penalty: float) -> np.ndarray:
        kept = variance / (variance + penalty)
        leverage = squared @ kept + 1 / len(targets)
        return targets - (targets - axes @ (kept[:, None] * rotated)) / (1 - leverage)[:, None]

    penalty = min((variance.mean() or 1) * _PENALTIES, key=lambda each: np.square(left_out(each) - targets).sum())
    return profiles.T @ (axes @ (rotated / (variance + penalty)[:, None])).astype(np.float32), left_out(penalty)
