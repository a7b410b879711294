"""Each cell's probability of each fate, with a range."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import entr

from .._graph.rooted import Rooted
from .._matrix import blocks
from .forks import find_forks, mature_cells, open_lineages
from .leaning import Choice, Memory, Passage
from .walk import absorb, extend

#: A snapshot does not show how long cells keep a lean. The first is the estimate; the range spans all three.
MEMORIES = (Memory(1.9, 0.42), Memory(0.5, 0.2), Memory(2.8, 1.0))

#: Times sqrt(p (1 - p)): what noise in a cell's place and unequal growth of the arms add to the range, as measured on
#: simulations with known probabilities.
_MARGIN = 0.47
_Z = 1.645  # standard errors of a share
_BLOCK = 2**18


@dataclass(frozen=True)
class Cells:
    """All cells' `points`, the cells to fit on, and the number of cells that each of those stands for."""

    points: np.ndarray
    fitted: np.ndarray
    weights: np.ndarray


@dataclass(frozen=True)
class Fates:
    """The `probabilities` (cells x fates) of the fates `names`, and the `low` and `high` ends of their range.

    The row of a cell from which no fate can be reached is NaN.
    """

    names: list[str]
    probabilities: np.ndarray
    low: np.ndarray
    high: np.ndarray

    @property
    def commitment(self) -> np.ndarray:
        """1 less the entropy over its largest value: 0 if all fates are equally likely, 1 if one is certain."""
        most = np.log(max(len(self.names), 2))
        return np.clip(1 - entr(self.probabilities).sum(axis=1) / most, 0, 1)

    @property
    def likeliest(self) -> np.ndarray:
        """The position of each cell's likeliest fate, or -1."""
        return np.where(np.isnan(self.probabilities[:, 0]), -1, self.probabilities.argmax(axis=1))

    def mixed(self, mixture: np.ndarray) -> Fates:
        """Return the fates of new cells, each a mean of these cells by its row of `mixture`, which may be sparse.

        Cells without fates are left out of a mean, and a row without weight on any other gives NaN.
        """
        known = ~np.isnan(self.probabilities[:, :1])
        total = mixture @ known.astype(np.float64)
        total = np.where(total > 0, total, np.nan)
        means = (mixture @ np.where(known, values, 0) / total for values in (self.probabilities, self.low, self.high))
        return Fates(self.names, *means)


def estimate_fates(
    tree: Rooted, cells: Cells, members: dict[str, list[int]], shares: np.ndarray | None = None
) -> Fates:
    """Return the probabilities of fates, each of which has one or more lineages as its `members`.

    `shares` are the probabilities of the fates at the root, if they are known.
    """
    lineages = sorted(lineage for each in members.values() for lineage in each)
    merge = np.array([[lineage in each for each in members.values()] for lineage in range(len(tree.names))], float)
    mature = mature_cells(tree, lineages)
    ahead = open_lineages(tree, lineages)
    forks = find_forks(tree, lineages)
    known = None if shares is None else _lineage_shares(tree, merge, shares)

    found = np.full((3, len(tree.time), len(members)), np.nan)
    for root, segment in enumerate(tree.segments):
        if segment.parent >= 0 or not ahead[root].any():
            continue
        inside = tree.below(root)
        own = [fork for fork in forks if ahead[root, fork.sides[0][0]]]
        if not own or not inside.any():
            found[:, inside] = ahead[root] @ merge
            continue
        fitted, weights = _fitted_among(inside, cells, mature)
        points, time = cells.points[fitted], tree.time[fitted]
        walk = absorb(points, time, weights, mature[fitted], ahead[tree.segment[fitted]])
        passages = [Passage.of(fork, walk, points, time, weights) for fork in own]
        choices = list(zip(*(_choices(passage, known) for passage in passages), strict=True))
        margin = _margins(passages if known is None else [], merge)

        walks = _extended(walk, fitted, inside, cells.points, mature)
        rows = np.flatnonzero(inside)
        for block in (rows[part] for part in blocks(len(rows), len(tree.names), _BLOCK)):
            place = walks[block], cells.points[block], tree.time[block]
            found[:, block] = _with_range([_multiply(each, ahead[root], *place) @ merge for each in choices], margin)
    return Fates(list(members), *found)


def _extended(
    walk: np.ndarray, fitted: np.ndarray, inside: np.ndarray, points: np.ndarray, mature: np.ndarray
) -> np.ndarray:
    """Return the ends of the walks of all cells `inside`, given those of the `fitted` ones."""
    walks = (mature[:, None] == np.arange(walk.shape[1])).astype(np.float64)
    walks[fitted] = walk
    others = inside & (mature < 0)
    others[fitted] = False
    walks[others] = extend(points[fitted], walk, points[others])
    return walks


def _margins(passages: list[Passage], merge: np.ndarray) -> np.ndarray:
    """Return each fate's margin, which is wider if the share at one of its forks rests on few young cells."""
    variance = np.zeros(len(merge))
    for passage in passages:
        variance[np.concatenate(passage.fork.sides)] += 1 / (passage.young.sum() + 1)
    return np.sqrt(_MARGIN**2 + _Z**2 * (variance[:, None] * merge).max(axis=0))


def _fitted_among(inside: np.ndarray, cells: Cells, mature: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the fitted cells of one root and their weights, with the mature cells of any fate that they miss."""
    keep = inside[cells.fitted]
    missed = np.flatnonzero(inside & (mature >= 0) & ~np.isin(mature, mature[cells.fitted[keep]]))
    return np.append(cells.fitted[keep], missed), np.append(cells.weights[keep], np.ones(len(missed)))


def _lineage_shares(tree: Rooted, merge: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Divide each fate's share among its lineages, by the numbers of their cells."""
    sizes = merge * ((tree.weights / np.maximum(tree.weights.sum(axis=1, keepdims=True), 1)).sum(axis=0) + 1)[:, None]
    return sizes / sizes.sum(axis=0) @ shares


def _choices(passage: Passage, known: np.ndarray | None) -> list[Choice]:
    shares = passage.shares if known is None else np.array([known[side].sum() for side in passage.fork.sides])
    leaning = passage.leaning()
    return [passage.choice(leaning, memory, shares / shares.sum()) for memory in MEMORIES]


def _multiply(
    choices: Sequence[Choice], ahead: np.ndarray, walk: np.ndarray, points: np.ndarray, time: np.ndarray
) -> np.ndarray:
    """Return the probability of each lineage: the product of the chances at its forks."""
    product = np.tile(ahead.astype(np.float64), (len(time), 1))
    for choice in choices:
        for side, chance in zip(choice.leaning.fork.sides, choice.chances(walk, points, time).T, strict=True):
            product[:, side] *= chance[:, None]
    return product


def _with_range(estimates: list[np.ndarray], margin: np.ndarray) -> np.ndarray:
    """Add the errors of memory and of each fate's `margin` in squares, as they are independent."""
    every = np.clip(estimates, 0, 1)
    estimate = every[0]
    noise = margin * np.sqrt(estimate * (1 - estimate))
    below, above = np.hypot(estimate - every.min(axis=0), noise), np.hypot(every.max(axis=0) - estimate, noise)
    return np.stack([estimate, np.maximum(estimate - below, 0), np.minimum(estimate + above, 1)])
