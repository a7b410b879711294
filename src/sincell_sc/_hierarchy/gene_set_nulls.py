"""Random gene sets that resemble a given set in size, and in the means and variances of their genes.

A matched draw takes as many genes from each stratum of like genes as the set has. Within a stratum a set of variable
genes still has the more variable ones, and over many genes that adds up. So genes are then swapped within their strata
until the draw's total of each trait is near the set's.
"""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from .._compute.jit import kernel
from .._compute.runner import iteration_rng
from .._space import Expression, Points
from .._stats.ranks import centred_ranks
from .replicates_noise import LogScale

NullModel = Literal["matched", "random"]
NULLS = get_args(NullModel)

_GENES_PER_STRATUM = 20  # fewer would fill the draws with the set's own genes
_TRAIT_WEIGHTS = (1.5, 0.7, 1, 1, 0)  # in the order of `_traits`; the variance matters most
_TREND_WINDOW = 31
_BALANCE_TOLERANCE = 0.5  # of a draw's totals, in their standard deviations before any swap
_FARTHEST_TARGET = 4  # in the same unit: totals further out are reached by hardly any genes but the set's own
_SWAPS_PER_GENE = 12
_OVERLAP_DRAWS = 5
_MOST_NEIGHBORS = 25
_SIZE_TOLERANCE = 0.15


@dataclass(frozen=True)
class Null:
    """The sets that resemble `example`. Matched ones have totals, times `whitening`, near those of the example."""

    example: np.ndarray
    whitening: np.ndarray | None
    stream: int  # of its random numbers, which so do not depend on what else is tested


@dataclass(frozen=True)
class Strata:
    """The genes in use, cut into strata; a single one for the `"random"` null."""

    genes: np.ndarray  # columns of the matrix, sorted by stratum
    stratum: np.ndarray  # of each of `genes`
    position: np.ndarray  # of each column of the matrix in `genes`
    ranks: np.ndarray  # of each of `genes` by variance and by its excess, in standard deviations
    offsets: np.ndarray | None  # of the traits of each of `genes` from those of its stratum

    @classmethod
    def of(cls, data: Expression, null: str, *, logged: bool = True) -> Strata:
        """Return the strata of one of `NULLS`, for natural logarithms or, unless `logged`, scaled values."""
        position = np.full(data.matrix.shape[1], -1)
        if null == "random":
            position[data.genes] = np.arange(data.n_genes)
            return cls(data.genes, np.zeros(data.n_genes, np.int64), position, np.zeros((data.n_genes, 2)), None)
        traits = _traits(data, logged)
        ranks = centred_ranks(traits.T).T * np.sqrt(12) / data.n_genes
        stratum = _partition(ranks * _TRAIT_WEIGHTS)

        def averaged(values: np.ndarray) -> np.ndarray:
            return np.column_stack([np.bincount(stratum, each) / np.bincount(stratum) for each in values.T])[stratum]

        # A gene weighs on a hierarchy as its variance does. Rounding drops the noise in traits that do not vary.
        logs = np.log(np.maximum(traits, 1e-6 * np.abs(traits).max(axis=0) + 1e-100))
        offsets = np.round(logs - averaged(logs), 6) * averaged(traits)[:, :1]
        order = np.argsort(stratum, kind="stable")
        position[data.genes[order]] = np.arange(data.n_genes)
        return cls(data.genes[order], stratum[order], position, ranks[order, :2], offsets[order])

    def nulls(self, sets: Sequence[np.ndarray]) -> tuple[list[Null], np.ndarray]:
        """Return the distinct nulls of some sets, and the number of each set's. Random ones differ by size alone."""
        examples = [self.genes[: len(genes)] if self.offsets is None else np.sort(genes) for genes in sets]
        digests = (hashlib.sha256(genes.astype("<i8").tobytes()).digest()[:8] for genes in examples)
        streams, first, number = np.unique(
            np.frombuffer(b"".join(digests), "<u8"), return_index=True, return_inverse=True
        )
        pairs = zip((examples[each] for each in first), streams.tolist(), strict=True)
        return [Null(genes, self._whitening(genes), stream) for genes, stream in pairs], number

    def draw(self, null: Null, seed: int, number: int) -> tuple[np.ndarray, np.random.Generator]:
        """Return one set of a null, and a generator for its fit."""
        rng = iteration_rng(seed, number, null.stream)
        slots, start, stop, n_taken = self._slots(null.example)
        order = np.argsort(2 * start + rng.random(len(slots)))
        taken = np.flatnonzero(np.arange(len(slots)) - start < n_taken)
        if self.offsets is not None:
            offsets = self.offsets[slots] @ null.whitening
            target = self.offsets[self.position[null.example]].sum(axis=0) @ null.whitening
            target /= max(1, float(np.linalg.norm(target)) / _FARTHEST_TARGET)
            chance = rng.random((_SWAPS_PER_GENE * len(taken), 3))
            _swap(offsets, offsets[order[taken]].sum(axis=0) - target, taken, start + n_taken, stop, chance, order)
        return self.genes[slots[order[taken]]], rng

    def overlap(self, null: Null, seed: int) -> float:
        """Return the share of a set's genes that a draw from its null holds."""
        if self.offsets is None:
            return len(null.example) / len(self.genes)
        draws = [self.draw(null, seed, number)[0] for number in range(_OVERLAP_DRAWS)]
        return float(np.isin(draws, null.example).mean())

    def alike(self, nulls: Sequence[Null]) -> list[np.ndarray]:
        """Return for each null the nearest ones that differ little from it, itself included.

        They are within 15% of its size, and within one standard error of its genes' average ranks.
        """
        sizes = np.array([len(null.example) for null in nulls])
        totals = np.array([self.ranks[self.position[null.example]].sum(axis=0) for null in nulls])
        space = Points(np.column_stack([np.log(sizes) / _SIZE_TOLERANCE, totals / np.sqrt(sizes)[:, None]]))
        index, distance = space.query(space.coordinates, min(_MOST_NEIGHBORS, len(nulls)))
        return [np.union1d(near[gap <= 1], own) for own, (near, gap) in enumerate(zip(index, distance, strict=True))]

    def _slots(self, genes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Return the positions in a set's strata; for each, its stratum's range among them and the set's count."""
        counts = np.bincount(self.stratum[self.position[genes]], minlength=self.stratum[-1] + 1)
        slots = np.flatnonzero(counts[self.stratum])
        stratum = self.stratum[slots]
        sizes = np.bincount(stratum)
        stop = np.cumsum(sizes)[stratum]
        return slots, stop - sizes[stratum], stop, counts[stratum]

    def _whitening(self, genes: np.ndarray) -> np.ndarray | None:
        """Return the map under which the totals of a draw, before any swap, vary by 1 in every direction."""
        if self.offsets is None:
            return None
        slots, start, stop, n_taken = self._slots(genes)
        size = stop - start
        offsets = self.offsets[slots]
        weights = n_taken * (size - n_taken) / np.maximum(size * (size - 1), 1)
        variances, directions = np.linalg.eigh(offsets.T * weights @ offsets)
        return directions / np.sqrt(np.where(variances > 1e-8 * variances[-1], variances, np.inf))


def _traits(data: Expression, logged: bool) -> np.ndarray:
    """Return each gene's variance, and both as logarithms and as counts, its excess variance and its mean.

    Highly variable genes are commonly chosen on the scale of counts, where the log values' moments miss rare bursts.
    """
    mean = data.summary.mean[data.genes]
    variance = data.summary.variance[data.genes]
    count_mean, cv2 = (moment[data.genes] for moment in LogScale(np.e if logged else None).moments(data.matrix))
    excess = _excess_variance(mean, variance), _excess_variance(count_mean, cv2 * count_mean**2)
    means = [each if each.min() > 0 else np.exp(each - each.max()) for each in (mean, count_mean)]  # if centred
    return np.column_stack([variance, *excess, *means])


def _excess_variance(mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """Return the variance over the running median of the genes of like mean."""
    from scipy.ndimage import median_filter

    order = np.argsort(mean, kind="stable")
    trend = np.empty(len(mean))
    trend[order] = median_filter(variance[order], min(_TREND_WINDOW, len(mean)), mode="mirror")
    return variance / np.where(trend > 0, trend, 1)


def _partition(traits: np.ndarray) -> np.ndarray:
    """Halve the genes along the trait that they differ most in, again and again, and return each gene's part."""
    stratum = np.empty(len(traits), np.int64)
    todo = [(np.arange(len(traits)), 0)]
    while todo:
        genes, first = todo.pop()
        n_strata = round(len(genes) / _GENES_PER_STRATUM)
        if n_strata < 2:
            stratum[genes] = first
            continue
        genes = genes[np.argsort(traits[genes, traits[genes].std(axis=0).argmax()], kind="stable")]
        cut = len(genes) * (n_strata // 2) // n_strata
        todo += [(genes[:cut], first), (genes[cut:], first + cut)]
    return np.unique(stratum, return_inverse=True)[1]


@kernel
def _swap(
    offsets: np.ndarray,
    gap: np.ndarray,
    taken: np.ndarray,
    free: np.ndarray,
    stop: np.ndarray,
    chance: np.ndarray,
    order: np.ndarray,
) -> None:
    """Run Metropolis steps that trade `order[slot]`, for a slot in `taken`, with one in `free[slot] : stop[slot]`.

    A draw's weight is Gaussian in `gap`, its total of `offsets` minus the target.
    """
    for step in range(len(chance)):
        slot = taken[int(chance[step, 0] * len(taken))]
        if free[slot] == stop[slot]:
            continue
        other = free[slot] + int(chance[step, 1] * (stop[slot] - free[slot]))
        old = order[slot]
        new = order[other]
        growth = 0.0
        for trait in range(len(gap)):
            change = offsets[new, trait] - offsets[old, trait]
            growth += change * (2 * gap[trait] + change)
        if growth <= 0 or chance[step, 2] < np.exp(-0.5 * growth / _BALANCE_TOLERANCE**2):
            order[slot] = new
            order[other] = old
            for trait in range(len(gap)):
                gap[trait] += offsets[new, trait] - offsets[old, trait]
