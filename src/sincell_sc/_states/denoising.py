"""Telling a cell's state from the noise around it.

Depth and co-expressed gene modules spread cells out as widely as a trajectory does, but they spread the cells of every
state alike. A mixture with one shared covariance therefore absorbs them as noise, and spends its centres on shape.
"""

from dataclasses import dataclass

import numpy as np

from .._space import Expression
from .mixture import fit_mixture, nearest_centre, spread_sample

_FIT_CELLS = 4000
_CELLS_PER_STATE = 20
_STATE_COUNTS = (3, 4, 5, 6, 8, 10, 13, 17, 22, 30, 40, 55, 75)
_LEAST_NOISE = 1e-10  # of the variance; if the fitted cells all coincide, their noise is only rounding
_NOISE_KEPT = 0.3  # what looks like noise still orders the cells of one stage, so some of it stays


@dataclass(frozen=True)
class States:
    """Cells in units of their noise, on axes of falling `variance`; what exceeds 1 is signal."""

    points: np.ndarray
    variance: np.ndarray
    unwhitening: np.ndarray  # takes `points` back to the centred coordinates
    centres: np.ndarray

    @property
    def signal(self) -> float:
        """The variance beyond the noise, over all axes."""
        return float(np.maximum(self.variance - 1, 0).sum())

    def leading(self, variance: float = 1.1, least: int = 3) -> np.ndarray:
        """Return the cells on the axes above a `variance`, but on at `least` so many."""
        return np.ascontiguousarray(self.points[:, : max(least, int((self.variance > variance).sum()))])

    def denoised(self) -> np.ndarray:
        """Return the original coordinates less most of their noise (a Wiener filter), on their leading axes."""
        signal_share = 1 - 1 / np.maximum(self.variance, 1)
        points = self.points * (_NOISE_KEPT + (1 - _NOISE_KEPT) * signal_share) @ self.unwhitening
        axes = np.linalg.eigh(points.T @ points)[1][:, ::-1]
        return points @ axes[:, : self.leading().shape[1] + 3]


@dataclass(frozen=True)
class Denoising:
    """The step of a recipe that finds `n_states` states, and may run the PCA again on genes weighted by them."""

    n_states: int
    weighs_genes: bool


def count_states(coordinates: np.ndarray) -> int:
    """Return the size of the mixture with the best likelihood after a charge of 2 for each parameter; 0 if too few."""
    sample = spread_sample(coordinates, _FIT_CELLS)
    n_cells, n_dims = sample.shape
    best = 0
    best_score = -np.inf
    for n_states in _STATE_COUNTS:
        if n_states > max(n_cells // _CELLS_PER_STATE, min(4, n_cells // 12)) or (best and n_states > 2 * best):
            break
        score = fit_mixture(sample, n_states, 25).log_likelihood - n_states * 2 * (n_dims + 1) / n_cells
        if score > best_score:
            best = n_states
            best_score = score
    return best


def find_states(coordinates: np.ndarray, n_states: int, n_steps: int = 40, fitted: np.ndarray | None = None) -> States:
    """Whiten `coordinates` by the covariance around `n_states` states, which are found among the cells `fitted`.

    With no states, a tenth of the variance is taken for noise.
    """
    n_cells, n_dims = coordinates.shape
    centred = coordinates - coordinates.mean(axis=0)
    if not n_states:
        spread = np.sqrt(0.1 * centred.var()) or 1.0
        variance, axes = np.linalg.eigh(centred.T @ centred / n_cells)
        return States(
            centred @ axes[:, ::-1] / spread,
            variance[::-1] / spread**2,
            axes[:, ::-1].T * spread,
            np.zeros((1, n_dims)),
        )

    mixture = fit_mixture(spread_sample(centred if fitted is None else centred[fitted], _FIT_CELLS), n_states, n_steps)
    # Among few cells the mixture finds thin directions by chance, which must not be blown up.
    floor = min(1, 0.25 + 8 * n_dims / n_cells) * np.median(mixture.noise)
    floor = max(floor, _LEAST_NOISE * np.square(centred).mean())
    spread = np.sqrt(np.maximum(mixture.noise, floor))
    points = centred @ (mixture.axes / spread)
    centres = mixture.centres @ (mixture.axes / spread)

    # An outlier is drawn in to the edge of its nearest state, where it can no longer pass for a lineage.
    own = centres[nearest_centre(points, centres)]
    edge = np.sqrt(n_dims) + 2.5
    points = own + (points - own) * (edge / np.maximum(np.linalg.norm(points - own, axis=1), edge))[:, None]

    offsets = centres - mixture.shares @ centres
    signal, rotation = np.linalg.eigh((offsets.T * mixture.shares) @ offsets)
    rotation = rotation[:, ::-1]
    return States(points @ rotation, 1 + signal[::-1], (mixture.axes * spread @ rotation).T, centres @ rotation)


def gene_weights(data: Expression, scores: np.ndarray, states: States | None) -> np.ndarray:
    """Return a factor for each column: low if its gene is noisy around the `scores`, high if it follows `states`."""
    signal = scores[:, :0] if states is None else np.linalg.qr(states.leading(1.4, 1))[0]
    explained = data.back_project(np.column_stack([signal, np.linalg.qr(scores)[0]])) ** 2
    variance = data.summary.variance[data.genes]
    by_scores = explained[:, signal.shape[1] :]
    residual = np.maximum(variance - by_scores.sum(axis=1) / (data.n_cells - 1), 1e-3 * variance)
    # Among many cells a noisy gene becomes a component by itself, so each is judged by what the others predict of it.
    leverage = by_scores @ (1 / np.maximum(by_scores.sum(axis=0), 1e-12 * by_scores.sum()))
    residual = np.minimum(residual / np.maximum(1 - leverage, 1e-3) ** 2, variance)
    noise = residual + 0.2 * residual.mean()
    by_chance = signal.shape[1] * noise / np.maximum(explained[:, : signal.shape[1]].sum(axis=1), noise)
    factors = np.zeros(data.matrix.shape[1])
    factors[data.genes] = np.sqrt(np.maximum(1 - by_chance, 0.2) / noise)
    return factors
