"""Telling a cell's state from the noise around it.

Depth and co-expressed gene modules spread cells out as widely as a trajectory does, but they spread the cells of every
state alike. A mixture with one shared covariance therefore absorbs them as noise, and spends its centres on shape.

That holds where counts are sparse. Where genes are measured well, the spread within a state is mostly biology, and
removing it would harm the order. One figure, the `trust` in the mixture's noise, goes smoothly from one case to the
other, and scales every step that rests on that noise.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from .._matrix import blocks
from .._space.mnn import correct_batches
from .components import count_leading, principal_axes
from .mixture import Mixture, fit_mixture, likelihoods, split_evenly

_STATES_PER_ROOT = (0.45, 0.7)  # times the root of the number of cells, in the first and the second fit
_CELLS_PER_STATE = 15  # with fewer, states are fitted to the noise
_EM_STEPS = 10
_FEWEST_CELLS = 8  # in a state; fewer are strays, and get no axis of their own
_HALF_TRUST = 0.05  # a gene's signal over its noise, on average. Droplet counts have under this, qPCR ten times more
_LEAST_NOISE = 1e-10  # of the variance; if the fitted cells all coincide, their noise is only rounding
_NOISE_KEPT = 0.02  # of its variance: what looks like noise still orders the cells of one stage

_FINE_STATES = 60  # enough to lie closer than the noise along a large tree
_CELLS_PER_FINE_STATE = 10
_FINE_AXIS = 1.15  # times the noise's variance: the axes on which they are fitted
_FINE_NOISE = 1.15  # times its deviation, so that they gather on curves rather than fill the noise around them
_SHARPENING = 0.9  # at most; the rest keeps the cells of one fine state in order

_STATE_AXIS = 1.4  # times the noise's variance: genes are weighted by how they follow the axes above it
_LEAST_WEIGHT = 0.2  # a gene that follows no state may still mark a rare one
_SHARED_NOISE = 0.2  # of the mean gene's, so that a gene that is seldom seen is not blown up


@dataclass(frozen=True)
class States:
    """Axes in units of the noise, on which what exceeds a `variance` of 1 is signal, and the way on to `Denoised`."""

    centre: np.ndarray
    whitening: np.ndarray
    variance: np.ndarray
    unwhitening: np.ndarray
    trust: float


@dataclass(frozen=True)
class Denoised:
    """Cells with each axis scaled to the variance of its signal (`points`), and also drawn to their likely states."""

    points: np.ndarray
    sharpened: np.ndarray


def denoise(coordinates: np.ndarray, fitted: np.ndarray, n_genes: int) -> Denoised:
    """Take the noise out of all cells, by the states of those `fitted`. The coordinates come from `n_genes` genes."""
    states = find_states(coordinates[fitted], n_genes)
    white = (coordinates - states.centre) @ states.whitening
    kept = np.sqrt(np.maximum(1 - 1 / np.maximum(states.variance, 1), _NOISE_KEPT))
    filtered = kept[:, None] * states.unwhitening
    axes = np.linalg.eigh((filtered.T * states.variance) @ filtered)[1][:, ::-1]
    points = white @ (filtered @ axes)

    n_axes = max(2, int((states.variance > _FINE_AXIS).sum()))
    likely = _likely_states(white[:, :n_axes] / _FINE_NOISE, fitted) @ (
        _FINE_NOISE * states.unwhitening[:n_axes] @ axes
    )
    return Denoised(points, points + _SHARPENING * states.trust * (likely - points))


def find_states(coordinates: np.ndarray, n_genes: int) -> States:
    """Measure the covariance around the states of some cells."""
    n_cells, n_dims = coordinates.shape
    centre = coordinates.mean(axis=0)
    centred = coordinates - centre
    mixture = _fit_states(centred)
    # Among few cells the mixture finds thin directions by chance, which must not be blown up.
    floor = min(1, 0.25 + 8 * n_dims / n_cells) * np.median(mixture.noise)
    within = np.maximum(mixture.noise, max(floor, _LEAST_NOISE * np.square(centred).mean(), 1e-100))
    usual = np.median(within)
    signal = max(centred.var(axis=0).sum() - within.sum(), 0) / usual / n_genes
    trust = 1 / (1 + (signal / _HALF_TRUST) ** 2) if len(mixture.shares) > 1 else 0.0
    noise = trust * within + (1 - trust) * np.minimum(within, usual)

    spread = np.sqrt(noise)
    offsets = (mixture.centres - mixture.shares @ mixture.centres) @ (mixture.axes / spread)
    # Votes by the root of the share, since a rare state's axis would otherwise pass for noise.
    votes = np.sqrt(np.maximum(mixture.shares - _FEWEST_CELLS / n_cells, 0)) + 1e-3 * mixture.shares
    variance, turn = np.linalg.eigh((offsets.T * votes / votes.sum()) @ offsets + np.diag(within / noise))
    turn = turn[:, ::-1]
    # Axes that are noisier than usual stay in units of their noise.
    unwhitening = (mixture.axes * np.minimum(spread, np.sqrt(usual)) @ turn).T
    return States(centre, mixture.axes / spread @ turn, variance[::-1], unwhitening, float(trust))


@dataclass(frozen=True)
class WeightedAxes:
    """A PCA of weighted genes: the cells' `scores`, the genes' `weights`, and `loadings` that include those."""

    scores: np.ndarray
    weights: np.ndarray
    loadings: np.ndarray


def weighted_axes(values: np.ndarray, batches: np.ndarray | None) -> WeightedAxes:
    """Find components of centred `values`, weigh the genes by the states in them, and find them again; twice."""
    weights = np.ones(values.shape[1])
    scores, _ = principal_axes(values)
    for _ in range(2):
        leading = scores[:, : count_leading(scores)]
        axes = weighted_again(
            values, scores, weights, leading if batches is None else correct_batches(leading, batches)
        )
        scores, weights = axes.scores, axes.weights
    return axes


def weighted_again(values: np.ndarray, scores: np.ndarray, weights: np.ndarray, leading: np.ndarray) -> WeightedAxes:
    """Weigh the genes by the states in the `leading` coordinates, and improve the `scores` of the earlier `weights`.

    A gene whose weight was 0 stays out.
    """
    weights = _gene_weights(values, leading, weights)
    scores, loadings = principal_axes(values, weights, scores)
    return WeightedAxes(scores, weights, loadings)


def _fit_states(centred: np.ndarray) -> Mixture:
    """Fit a mixture twice. The first splits the widest axes, which may be noise; the second knows better."""
    n_cells = len(centred)
    first, second = (
        max(min(int(factor * np.sqrt(n_cells)), n_cells // _CELLS_PER_STATE), min(3, n_cells // _FEWEST_CELLS), 1)
        for factor in _STATES_PER_ROOT
    )
    rough = fit_mixture(centred, first, _EM_STEPS)
    spread = np.sqrt(rough.noise)
    mixture = fit_mixture(centred @ (rough.axes / spread), second, _EM_STEPS)
    back = (rough.axes * spread).T
    noise, axes = np.linalg.eigh(back.T @ (mixture.axes * mixture.noise) @ mixture.axes.T @ back)
    return replace(mixture, centres=mixture.centres @ back, noise=noise, axes=axes)


def _gene_weights(values: np.ndarray, leading: np.ndarray, earlier: np.ndarray) -> np.ndarray:
    """Return a factor for each gene: high if it follows the states, and low if it is noisy around them."""
    states = find_states(leading, int(np.count_nonzero(earlier)))
    n_axes = max(1, int((states.variance > _STATE_AXIS).sum()))
    basis = np.linalg.qr((leading - states.centre) @ states.whitening[:, :n_axes])[0]
    explained = np.square(basis.T.astype(np.float32) @ values, dtype=np.float64) / len(values)
    # A gene that is seldom seen can make an axis, and two states, by itself. Only what others confirm is signal.
    own = explained * np.square(earlier)
    own /= own.sum(axis=1, keepdims=True) + 1e-30
    signal = (explained * (1 - own) ** 2).sum(axis=0)
    noise = np.maximum(np.einsum("ij,ij->j", values, values) / len(values) - signal, 0)
    noise += _SHARED_NOISE * noise.mean() + 1e-30
    by_chance = n_axes * noise / len(values)
    followed = np.maximum(1 - by_chance / np.maximum(signal, by_chance), _LEAST_WEIGHT)
    weights = (earlier > 0) * np.sqrt(followed / (states.trust * noise + (1 - states.trust) * noise.mean()))
    return weights / weights.max()


def _likely_states(points: np.ndarray, fitted: np.ndarray) -> np.ndarray:
    """Return each cell's expected state among many, fitted by EM with a noise of 1."""
    centres, shares = split_evenly(points[fitted], int(np.clip(len(fitted) // _CELLS_PER_FINE_STATE, 3, _FINE_STATES)))
    padded = np.column_stack([points[fitted], np.ones(len(fitted))]).astype(np.float32)
    ones = np.ones(len(shares), np.float32)
    for _ in range(2 * _EM_STEPS):
        weights = likelihoods(padded[:, :-1], centres, shares)
        sums = np.dot(weights.T, padded / (weights @ ones)[:, None]).astype(np.float64)
        shares = sums[:, -1] + 1e-9
        centres = sums[:, :-1] / shares[:, None]
    likely = np.empty_like(points)
    for cells in blocks(len(points), len(shares), 2**19):
        weights = likelihoods(points[cells], centres, shares)
        likely[cells] = weights @ centres / weights.sum(axis=1, keepdims=True, dtype=np.float64)
    return likely
