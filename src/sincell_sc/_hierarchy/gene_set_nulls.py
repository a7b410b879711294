"""Random gene sets that resemble a given set in size, and in the means and variances of their genes."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .._resample import iteration_rng
from .._space import Expression, Points
from .._stats.ranks import centred_ranks

NULLS = ("matched", "random")

_GENES_PER_STRATUM = 12
_TREND_WINDOW = 31
_MOST_NEIGHBORS = 25
_SIZE_TOLERANCE = 0.15


@dataclass(frozen=True)
class Strata:
    """The genes in use, cut into strata. A set's null is every set with as many genes from each stratum."""

    genes: np.ndarray  # columns of the matrix, sorted by stratum
    stratum: np.ndarray  # of each of `genes`
    place: np.ndarray  # of each of `genes` in its stratum
    traits: np.ndarray  # of each stratum: its genes' average rank by mean and by variance, in standard deviations
    stratum_of: np.ndarray  # of each column of the matrix

    @classmethod
    def of(cls, data: Expression, null: str) -> Strata:
        """Return one stratum for the `"random"` null. Else cut by mean, then by the variance for that mean."""
        stratum, traits = np.zeros(data.n_genes, np.int64), np.zeros((1, 2))
        if null == "matched":
            mean, variance = data.summary.mean[data.genes], data.summary.variance[data.genes]
            ranks = centred_ranks(np.stack([mean, _excess_variance(mean, variance)]))
            n_bins = max(1, round(np.sqrt(data.n_genes / _GENES_PER_STRATUM)))
            for trait in ranks:
                stratum = _split(stratum, trait, n_bins)
            sums = np.column_stack([np.bincount(stratum, trait) for trait in ranks])
            traits = sums / np.bincount(stratum)[:, None] * np.sqrt(12) / data.n_genes
        order = np.argsort(stratum, kind="stable")
        stratum_of = np.full(data.matrix.shape[1], -1)
        stratum_of[data.genes] = stratum
        place = np.arange(data.n_genes) - np.searchsorted(stratum[order], stratum[order])
        return cls(data.genes[order], stratum[order], place, traits, stratum_of)

    def composition(self, genes: np.ndarray) -> bytes:
        """Return a key that is equal for the sets that have the same null."""
        return np.sort(self.stratum_of[genes]).astype("<i8").tobytes()

    def draw(self, composition: bytes, seed: int, number: int) -> tuple[np.ndarray, np.random.Generator]:
        """Return one set of a null, and a generator for its fit. Neither depends on what else is tested."""
        rng = iteration_rng(seed, number, int.from_bytes(hashlib.sha256(composition).digest()[:8], "little"))
        counts = np.bincount(np.frombuffer(composition, "<i8"), minlength=self.stratum[-1] + 1)[self.stratum]
        used = np.flatnonzero(counts)
        shuffled = self.genes[used[np.argsort(2 * self.stratum[used] + rng.random(len(used)))]]
        return shuffled[self.place[used] < counts[used]], rng

    def alike(self, compositions: Sequence[bytes]) -> list[np.ndarray]:
        """Return for each null the nearest ones that differ little from it, itself included.

        They are within 15% of its size, and within one standard error of its genes' average traits.
        """
        sets = [np.frombuffer(composition, "<i8") for composition in compositions]
        sizes = np.array([len(strata) for strata in sets])
        shifts = np.array([self.traits[strata].sum(axis=0) for strata in sets]) / np.sqrt(sizes)[:, None]
        space = Points(np.column_stack([np.log(sizes) / _SIZE_TOLERANCE, shifts]))
        index, distance = space.query(space.coordinates, min(_MOST_NEIGHBORS, len(sets)))
        return [np.union1d(near[gap <= 1], own) for own, (near, gap) in enumerate(zip(index, distance, strict=True))]


def _excess_variance(mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """Return the variance over the running median of the genes of like mean."""
    from scipy.ndimage import median_filter

    order, trend = np.argsort(mean, kind="stable"), np.empty(len(mean))
    trend[order] = median_filter(variance[order], min(_TREND_WINDOW, len(mean)), mode="mirror")
    return variance / np.where(trend > 0, trend, 1)


def _split(stratum: np.ndarray, trait: np.ndarray, n_bins: int) -> np.ndarray:
    """Cut each stratum into `n_bins` of equal size along a trait."""
    position = np.argsort(np.lexsort((trait, stratum)))
    sizes = np.bincount(stratum)
    return stratum * n_bins + (position - (np.cumsum(sizes) - sizes)[stratum]) * n_bins // sizes[stratum]
