"""Genes that lean towards a fate before its fork.

A gene must pass two tests. It tells the young arms apart, as markers do too. And among the cells before the fork, it
already follows the other genes that do so. The lesser of the two statistics is its own (an intersection-union test).
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from .._graph.rooted import Rooted
from .._matrix import Matrix
from .._stats.tails import log_normal_tails
from .forks import Fork, find_forks

STATUSES = ("tested", "rare before the fork", "rare after the fork")

_FEWEST_BEFORE = 30  # with fewer cells no correlation would pass the correction for many genes
_FEWEST_IN_ARM = 10
_MOST_CELLS = 3000  # on either side of a fork. More would resolve the blur of the fork's own place, and no biology
_KNOTS = 6
_CELLS_PER_KNOT = 25
_FEWEST_EXPRESSING = 5  # cells; a correlation that rests on fewer is far from normal
_SHRINKAGE = 2.5  # of a gene's z, so that the many genes without a side add no noise to the lean
_FLAT = 1e-9


@dataclass(frozen=True)
class ForkCells:
    """The cells `before` a fork and those just `after` it, with the `side` that each of the latter has taken.

    `sides` holds the names of the fates on each.
    """

    sides: list[list[str]]
    before: np.ndarray
    after: np.ndarray
    side: np.ndarray


def choose_cells(tree: Rooted, members: dict[str, list[int]]) -> tuple[list[ForkCells], list[str]]:
    """Return the cells of each fork between fates that can be tested, and why any other fork or arm cannot."""
    chosen = []
    reasons = []
    for fork in find_forks(tree, [lineage for own in members.values() for lineage in own]):
        arms: dict[tuple[str, ...], np.ndarray] = {}
        for arm, side in zip(fork.arms, fork.sides, strict=True):
            fates = tuple(name for name, own in members.items() if set(own) & set(side))
            arms[fates] = tree.below(arm) | arms.get(fates, False)
        if len(arms) < 2:
            continue
        name = fork_name(arms)
        before = _cells_before(tree, fork)
        if len(before) < _FEWEST_BEFORE:
            reasons.append(f"only {len(before)} cells lie before the fork {name!r}, and {_FEWEST_BEFORE} are needed")
            continue
        young = {fates: _young_cells(tree, fork, arm, _MOST_CELLS // len(arms)) for fates, arm in arms.items()}
        for fates in [fates for fates, cells in young.items() if len(cells) < _FEWEST_IN_ARM]:
            n_cells = len(young.pop(fates))
            reasons.append(f"the arm {side_name(fates)!r} has only {n_cells} cells, and {_FEWEST_IN_ARM} are needed")
        if len(young) > 1:
            taken = np.repeat(np.arange(len(young)), [len(cells) for cells in young.values()])
            chosen.append(ForkCells(list(map(list, young)), before, np.concatenate(list(young.values())), taken))
    return chosen, reasons


def side_name(fates: Iterable[str]) -> str:
    """Name a side of a fork by its fates."""
    return " + ".join(fates)


def fork_name(sides: Iterable[Iterable[str]]) -> str:
    """Name a fork by its sides."""
    return " vs ".join(map(side_name, sides))


@dataclass(frozen=True)
class Sample:
    """Some cells' `values` (cells x genes), their pseudotime, and their batches."""

    values: Matrix
    time: np.ndarray
    batches: np.ndarray


@dataclass(frozen=True)
class ForkGenes:
    """For each gene its `side`, and its z for that side `after` the fork and `before` it; NaN unless `status` is 0."""

    side: np.ndarray
    after: np.ndarray
    before: np.ndarray
    log2_fold_change: np.ndarray
    pvalue: np.ndarray
    status: np.ndarray

    @property
    def statistic(self) -> np.ndarray:
        """The lesser of the two z."""
        return np.minimum(self.after, self.before)


def rank_genes(before: Sample, after: Sample, side: np.ndarray) -> ForkGenes:
    """Test each gene for the side on which it is highest, against all other sides together."""
    n_sides = side.max() + 1
    early, late = _Residuals(before), _Residuals(after)
    members = late.of(np.equal.outer(side, np.arange(n_sides)).astype(np.float64))
    products = late.products(members)
    sizes = np.square(members).sum(axis=0)
    z_after = _fisher(products, late.squares[:, None] * sizes, late.freedom) * late.varies[:, None]

    # The weights come from the other cells. Refining them on these would call genes that only share noise.
    weights = np.sign(z_after) * np.maximum(np.abs(z_after) - _SHRINKAGE, 0)
    weights *= (early.varies / np.sqrt(np.maximum(early.squares, _FLAT)))[:, None]
    lean = early.of(before.values @ weights)
    with_lean = early.products(lean)
    own = weights * early.squares[:, None]  # each gene's own part in the lean, which is left out
    others = np.square(lean).sum(axis=0) - weights * (2 * with_lean - own)
    z_before = _fisher(with_lean - own, early.squares[:, None] * others * (others > _FLAT), early.freedom)

    best = z_after.argmax(axis=1)
    genes = np.arange(len(best))
    status = np.where(late.varies, np.where(early.varies, 0, 1), 2)
    after_best = np.where(late.varies, z_after[genes, best], np.nan)
    before_best = np.where(status == 0, z_before[genes, best], np.nan)
    # One tail for each side that the gene could have been given.
    pvalue = np.minimum(n_sides / 2 * np.exp(log_normal_tails(np.maximum(np.minimum(after_best, before_best), 0))), 1)
    change = np.where(late.varies, (products / np.maximum(sizes, _FLAT))[genes, best] / np.log(2), np.nan)
    return ForkGenes(np.where(late.varies, best, -1), after_best, before_best, change, pvalue, status)


class _Residuals:
    """What pseudotime, depth and batch leave of each gene, without forming it: sparse values stay sparse."""

    def __init__(self, sample: Sample) -> None:
        self.values = values = sample.values
        n_cells = values.shape[0]
        # In scaled values, a gene's least is what its zero has become.
        expressed = values > (0 if sparse.issparse(values) else np.minimum(values.min(axis=0), 0))
        self.basis = _basis(sample.time, np.log1p(expressed.sum(axis=1)), sample.batches)
        self.freedom = n_cells - self.basis.shape[1] - 2
        total = (values * values).sum(axis=0)
        self.squares = np.maximum(total - np.square(values.T @ self.basis).sum(axis=1), 0)
        self.varies = (expressed.sum(axis=0) >= _FEWEST_EXPRESSING) & (self.squares > _FLAT * total)

    def of(self, columns: np.ndarray) -> np.ndarray:
        """Return the residuals of other variables."""
        return columns - self.basis @ (self.basis.T @ columns)

    def products(self, residuals: np.ndarray) -> np.ndarray:
        """Return each gene's products with some `residuals`."""
        return self.values.T @ residuals


def _basis(time: np.ndarray, depth: np.ndarray, batches: np.ndarray) -> np.ndarray:
    """Return an orthonormal basis of a broken line in time, the depth and the batches."""
    from scipy.linalg import orth

    knots = np.unique(np.quantile(time, np.linspace(0, 1, np.clip(len(time) // _CELLS_PER_KNOT, 2, _KNOTS))))
    hats = [np.interp(time, knots, peak) for peak in np.eye(len(knots))]
    return orth(np.column_stack([*hats, depth, np.equal.outer(batches, np.unique(batches))]))


def _fisher(products: np.ndarray, squares: np.ndarray, freedom: int) -> np.ndarray:
    """Return Fisher's z of the correlations `products / sqrt(squares)`; 0 where one variable is constant."""
    correlation = products / np.sqrt(np.where(squares > _FLAT**2, squares, np.inf))
    return np.arctanh(np.clip(correlation, _FLAT - 1, 1 - _FLAT)) * np.sqrt(max(freedom, 0))


def _cells_before(tree: Rooted, fork: Fork) -> np.ndarray:
    """Return the cells of the fork's own segment; if another fork comes just before it, of the earlier ones too."""
    segments = [fork.segment]
    while np.isin(tree.segment, segments).sum() < _FEWEST_BEFORE and tree.segments[segments[-1]].parent >= 0:
        segments.append(tree.segments[segments[-1]].parent)
    return _thinned(_in_order(tree, np.isin(tree.segment, segments)), _MOST_CELLS)


def _young_cells(tree: Rooted, fork: Fork, arm: np.ndarray, most: int) -> np.ndarray:
    cells = _in_order(tree, arm)
    n_young = int(np.searchsorted(tree.time[cells], fork.window_end, "right"))
    return _thinned(cells[: max(n_young, _FEWEST_IN_ARM)], most)


def _in_order(tree: Rooted, chosen: np.ndarray) -> np.ndarray:
    cells = np.flatnonzero(chosen)
    return cells[np.argsort(tree.time[cells], kind="stable")]


def _thinned(cells: np.ndarray, most: int) -> np.ndarray:
    return cells if len(cells) <= most else cells[np.linspace(0, len(cells) - 1, most).astype(np.int64)]
