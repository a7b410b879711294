"""Carrying a fork's choice back to the cells before it.

A walk mixes cells faster than they forget, and gives a thin arm more than its due. So its odds are tilted by each
cell's lean: how far it differs from the cells of its time in the way that the young arms differ. They are then scaled
so that, at each time before the fork, as many cells are bound for an arm as are seen to enter it.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .forks import Fork

_TIMES = 40
_BANDWIDTH = 0.12  # of the whole pseudotime
_SCALING_STEPS = 20
_TINY = 1e-12
_PRIOR_CELLS = 0.01  # at each time, so that no odds are scaled where there are no cells


@dataclass(frozen=True)
class Memory:
    """How a typical lean changes the log odds at the fork, and in what share of the time before it that fades."""

    strength: float
    reach: float


@dataclass(frozen=True)
class Leaning:
    """A fork's `axes` (dimensions x sides), and the cells' `centre` and `spread` along them at each of `times`."""

    fork: Fork
    times: np.ndarray
    axes: np.ndarray
    centre: np.ndarray
    spread: np.ndarray

    def tilt(self, points: np.ndarray, time: np.ndarray, memory: Memory) -> np.ndarray:
        """Return what each cell's lean adds to the log odds of each side."""
        lean = (points @ self.axes - self.at(time, self.centre)) / self.at(time, self.spread)
        to_go = (self.fork.time - time) / max(self.fork.time - self.times[0], _TINY)
        # After the fork the walk itself sees the arms. If the fork lies at the root, it is all that there is to go by.
        fading = np.where(to_go > 0, to_go / memory.reach, -to_go)
        return lean * (memory.strength * np.exp(-fading))[:, None]

    def at(self, time: np.ndarray, curves: np.ndarray) -> np.ndarray:
        """Read curves (times x columns) at the cells' times."""
        return np.column_stack([np.interp(time, self.times, curve) for curve in curves.T])


@dataclass(frozen=True)
class Choice:
    """A fork with all that a cell's chance of each side follows from; `offsets` are log odds at each time."""

    leaning: Leaning
    memory: Memory
    offsets: np.ndarray

    def chances(self, walk: np.ndarray, points: np.ndarray, time: np.ndarray) -> np.ndarray:
        """Return each cell's probability of each side, should it come to this fork."""
        tilt = self.leaning.tilt(points, time, self.memory)
        return _chances(np.log(by_side(walk, self.leaning.fork)) + tilt + self.leaning.at(time, self.offsets))


@dataclass(frozen=True)
class Passage:
    """The fitted cells as one fork sees them: `mass` is the number that pass it, and `sides` where they go."""

    fork: Fork
    points: np.ndarray
    time: np.ndarray
    mass: np.ndarray
    sides: np.ndarray

    @classmethod
    def of(cls, fork: Fork, walk: np.ndarray, points: np.ndarray, time: np.ndarray, weights: np.ndarray) -> Passage:
        """Weigh the cells by the chance that their `walk` ends beyond the fork."""
        sides = by_side(walk, fork)
        passing = sides.sum(axis=1)
        return cls(fork, points, time, passing * weights / weights.mean(), sides / passing[:, None])

    @property
    def young(self) -> np.ndarray:
        """The mass of the cells that have just passed the fork."""
        inside = (self.time > self.fork.time) & (self.time <= self.fork.window_end)
        return self.mass * (inside if inside.any() else 1)

    @property
    def shares(self) -> np.ndarray:
        """The share of the young cells that has taken each side."""
        return self.young @ self.sides / self.young.sum()

    def leaning(self) -> Leaning:
        """Find how the young cells of each side differ from the others of their time."""
        times = np.linspace(self.time.min(), self.time.max(), _TIMES)
        _, mean = self._windows(times)
        means = mean @ self.points
        offsets = self.points - np.column_stack([np.interp(self.time, times, column) for column in means.T])
        members = self.sides * self.young[:, None]
        axes = offsets.T @ (members / members.sum(axis=0))
        axes -= axes.mean(axis=1, keepdims=True)
        spread = np.sqrt(mean @ np.square(offsets @ axes).sum(axis=1, keepdims=True))
        return Leaning(self.fork, times, axes, means @ axes, np.maximum(spread, 1e-6 * spread.max() + _TINY))

    def choice(self, leaning: Leaning, memory: Memory, shares: np.ndarray) -> Choice:
        """Scale the tilted odds until their mean is `shares` before the fork, and the walk's own after it."""
        window, mean = self._windows(leaning.times)
        wanted = np.where(leaning.times[:, None] < self.fork.time, shares, mean @ self.sides)
        wanted = wanted * window.sum(axis=1, keepdims=True) + _PRIOR_CELLS
        odds = np.log(self.sides) + leaning.tilt(self.points, self.time, memory)
        _, smoothing = _kernel(leaning.times, leaning.times, np.ones(_TIMES))
        offsets = np.zeros(wanted.shape)
        for _ in range(_SCALING_STEPS):
            found = window @ _chances(odds + leaning.at(self.time, offsets)) + _PRIOR_CELLS
            offsets += smoothing @ np.log(wanted / found)
        return Choice(leaning, memory, offsets)

    def _windows(self, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return _kernel(times, self.time, self.mass)


def by_side(probabilities: np.ndarray, fork: Fork) -> np.ndarray:
    """Add up the probabilities of the lineages on each side of a fork. None is quite 0."""
    return np.column_stack([probabilities[:, side].sum(axis=1) for side in fork.sides]) + _TINY


def _kernel(times: np.ndarray, time: np.ndarray, mass: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the cells' mass in a window around each of `times`, and the same with each window summing to 1."""
    window = mass * np.exp(-0.5 * ((times[:, None] - time) / (_BANDWIDTH * (np.ptp(times) or 1))) ** 2)
    return window, window / window.sum(axis=1, keepdims=True)


def _chances(log_odds: np.ndarray) -> np.ndarray:
    # By sides, since numpy is slow at adding up short rows.
    odds = np.ascontiguousarray(log_odds.T)
    odds = np.exp(odds - odds.max(axis=0))
    return (odds / odds.sum(axis=0)).T
