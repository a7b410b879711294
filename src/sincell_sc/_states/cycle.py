"""The cell cycle: each cell's phase, the genes that follow it, and whether it is all the structure there is.

Real cycles are filled discs rather than rings, so they are found by their genes.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from .._matrix import Matrix
from .._space import Expression
from .._stats.ranks import centred_ranks
from .components import Profiles, centred, count_signal, principal_axes, standardized
from .depth import depth_design, residuals, technical_depth
from .sampling import FITTED_CELLS, shuffled_cells
from .shape import FEWEST_SURROGATES, MIN_CELLS, TEST_CELLS, measure_shape, plain_components

#: The fewest genes that make a score of a phase.
FEWEST_GENES = 4

_DIVIDING = 0.15  # the agreement of a phase's two halves from which cells differ in it
_BENDING = 0.3  # and from which it can bend a trajectory
_CHANCE = 3.0  # standard errors of that agreement
_FEWEST_SEEN = 3  # genes of a phase in a cell, since zeros agree for nothing
_FOLLOWS = 12.0  # times what one direction explains of a gene by chance
_CYCLIC_SHARE = 0.5  # of what the state explains of it
_SUSPECT_SHARE = 0.25  # of all that is explained of a gene which is then left out of the state
_FEWEST_LEFT = 20  # genes; a panel of cyclic genes has no other state to describe
_OWNS_FIRST_AXIS = 0.7  # of its variance; dividing progenitors give the phases about half
_IN_STEP = 0.5  # S and G2M correlate above this if some cells divide and others have left the cycle
_ECHO = 0.6  # the shape that unlisted genes of the cycle give by themselves


@dataclass(frozen=True)
class Phases:
    """Each cell's mean of the genes of S and of G2M (`levels`); the same less depth, standardised (`scores`)."""

    levels: np.ndarray
    scores: np.ndarray
    agreement: np.ndarray  # of two halves of each phase's genes

    @classmethod
    def of(cls, matrices: list[Matrix], n_detected: np.ndarray, mean: np.ndarray) -> Phases:
        """Score the cells on the genes of each phase. `mean` is each cell's over the genes of the hierarchy."""
        design = np.column_stack([np.vander(_ranks(n_detected) / len(mean), 3), mean])
        halves = []
        seen = []
        for matrix in matrices:
            half = np.argsort(np.argsort(np.asarray(matrix.sum(axis=0)).ravel(), kind="stable")) % 2
            halves.append(matrix @ np.eye(2)[half] / matrix.shape[1])
            seen.append(min(1, 2 * np.mean(np.asarray((matrix != 0).sum(axis=1)) >= _FEWEST_SEEN)))
        rests = [residuals(each, design) for each in halves]
        agreement = [_correlation(_ranks(each[:, 0]), _ranks(each[:, 1])) for each in rests]
        scores = np.column_stack([each.sum(axis=1) for each in rests])
        scores /= np.maximum(scores.std(axis=0), 1e-30)
        return cls(np.column_stack([each.sum(axis=1) for each in halves]), scores, np.multiply(seen, agreement))


def cycle_genes(data: Expression, phases: Phases) -> tuple[np.ndarray, bool]:
    """Return the genes in use that follow the cycle rather than the state; and whether it is the only structure."""
    cells = shuffled_cells(data)[:FITTED_CELLS]
    chance = _CHANCE / np.sqrt(len(cells))
    divides = phases.agreement.min() > max(_DIVIDING, chance)
    bends = phases.agreement.max() > max(_BENDING, chance)
    if len(cells) < MIN_CELLS or not (divides or bends):
        return data.genes[:0], False

    values = Profiles.of(data, cells).values
    profiles = centred(standardized(values))
    scores, _ = principal_axes(profiles)
    levels = centred(phases.levels[cells])
    follows = _followers(profiles, scores, levels) if bends else np.zeros(data.n_genes, bool)
    if not divides:
        return data.genes[follows], False

    rest = values[:TEST_CELLS, ~follows]
    points = plain_components(rest, None if data.batches is None else data.batches[cells[:TEST_CELLS]])
    depth = technical_depth(rest.astype(np.float64))
    shape = partial(measure_shape, depth=depth, n_iter=FEWEST_SURROGATES, seed=0, n_jobs=None)
    first = scores[:, :1]
    leads = _explained(first, levels)[0] > _OWNS_FIRST_AXIS * np.square(first).sum()
    turns = _correlation(*phases.scores[cells].T) < _IN_STEP
    # Cells grow as they cycle, so what follows their depth is the cycle's too.
    is_echo = leads and turns and shape(residuals(points, depth_design(depth))).effect < _ECHO
    return data.genes[follows], bool(is_echo or not shape(points).present)


def _followers(profiles: np.ndarray, scores: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Return the genes that the phases explain beyond the cells' state.

    Progenitors divide, so their own genes follow the phases too. The state tells the two apart, but only if it is
    taken from genes that are free of the cycle: first from those that follow it little, then from those that do not.
    """
    by_chance = _FOLLOWS * profiles.var(axis=0)
    follows = _explained(profiles, levels) > np.maximum(
        _SUSPECT_SHARE * _explained(profiles, _signal(scores)), by_chance
    )

    def state_without(genes: np.ndarray) -> np.ndarray:
        return _signal(principal_axes(profiles, ~genes, scores)[0])

    if (~follows).sum() >= _FEWEST_LEFT:
        follows |= _explained(profiles, residuals(levels, state_without(follows))) > by_chance
    if (~follows).sum() < _FEWEST_LEFT:
        return np.zeros_like(follows)
    state = state_without(follows)
    by_state = _explained(profiles, state)
    return _explained(profiles, residuals(levels, state)) > np.maximum(_CYCLIC_SHARE * by_state, by_chance)


def _signal(scores: np.ndarray) -> np.ndarray:
    return scores[:, : max(2, count_signal(scores))]


def _explained(values: np.ndarray, by: np.ndarray) -> np.ndarray:
    """Return the sum of squares of each column of `values` that the columns `by` explain."""
    return np.square(np.linalg.qr(by)[0].T.astype(values.dtype) @ values).sum(axis=0)


def _ranks(values: np.ndarray) -> np.ndarray:
    return centred_ranks(values.astype(np.float64))


def _correlation(first: np.ndarray, second: np.ndarray) -> float:
    return float(np.corrcoef(first, second)[0, 1]) if np.ptp(first) and np.ptp(second) else 0.0
