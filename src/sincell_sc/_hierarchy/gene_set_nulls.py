"""Random gene sets that resemble a given set in size, and in the means and variances of their genes."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .._matrix import stored_values
from .._resample import iteration_rng
from .._space import Expression, Points
from .._stats.ranks import centred_ranks
from .replicates_noise import LogScale

NULLS = ("matched", "random")

_GENES_PER_STRATUM = 8
_TRAIT_WEIGHTS = (1.5, 0.7, 1, 1)  # in the order of `_ranked_traits`; the variance matters most
_TREND_WINDOW = 31
_LARGEST_LOG_VALUE = 30
_MOST_NEIGHBORS = 25
_SIZE_TOLERANCE = 0.15


@dataclass(frozen=True)
class Strata:
    """The genes in use, cut into strata. A set's null is every set with as many genes from each stratum."""

    genes: np.ndarray  # columns of the matrix, sorted by stratum
    stratum: np.ndarray  # of each of `genes`
    place: np.ndarray  # of each of `genes` in its stratum
    traits: np.ndarray  # of each stratum: its genes' average rank by variance and by its excess, in standard deviations
    stratum_of: np.ndarray  # of each column of the matrix

    @classmethod
    def of(cls, data: Expression, null: str) -> Strata:
        """Return one stratum for the `"random"` null, and else strata of genes that are alike in their moments."""
        stratum, traits = np.zeros(data.n_genes, np.int64), np.zeros((1, 2))
        if null == "matched":
            ranks = _ranked_traits(data)
            stratum = _partition(ranks * _TRAIT_WEIGHTS)
            sums = np.column_stack([np.bincount(stratum, trait) for trait in ranks.T[:2]])
            traits = sums / np.bincount(stratum)[:, None] * np.sqrt(12) / data.n_genes
        order = np.argsort(stratum, kind="stable")
        stratum_of = np.full(data.matrix.shape[1], -1)
        stratum_of[data.genes] = stratum
        place = np.arange(data.n_genes) - np.searchsorted(stratum[order], stratum[order])
        return cls(data.genes[order], stratum[order], place, traits, stratum_of)

    def composition(self, genes: np.ndarray) -> bytes:
        """Return a key that is equal for the sets that have the same null."""
        return np.sort(self.stratum_of[genes]).astype("<i8").tobytes()

    def overlap(self, genes: np.ndarray) -> float:
        """Return the share of a set's genes that a draw from its null holds on average."""
        counts = np.bincount(self.stratum_of[genes], minlength=self.stratum[-1] + 1)
        return float(np.sum(counts**2 / np.bincount(self.stratum)) / len(genes))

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


def _ranked_traits(data: Expression) -> np.ndarray:
    """Return each gene's rank by variance, by excess variance as logarithms and as counts, and by mean.

    Highly variable genes are commonly chosen on the scale of counts, where the log values' moments miss rare bursts.
    """
    mean, variance = data.summary.mean[data.genes], data.summary.variance[data.genes]
    is_logged = stored_values(data.matrix).max() <= _LARGEST_LOG_VALUE
    count_mean, cv2 = (moment[data.genes] for moment in LogScale(np.e if is_logged else None).moments(data.matrix))
    excess = _excess_variance(mean, variance), _excess_variance(count_mean, cv2 * count_mean**2)
    return centred_ranks(np.stack([variance, *excess, mean])).T


def _excess_variance(mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """Return the variance over the running median of the genes of like mean."""
    from scipy.ndimage import median_filter

    order, trend = np.argsort(mean, kind="stable"), np.empty(len(mean))
    trend[order] = median_filter(variance[order], min(_TREND_WINDOW, len(mean)), mode="mirror")
    return variance / np.where(trend > 0, trend, 1)


def _partition(traits: np.ndarray) -> np.ndarray:
    """Halve the genes along the trait that they differ most in, again and again, and return each gene's part."""
    stratum, todo = np.empty(len(traits), np.int64), [(np.arange(len(traits)), 0)]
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
