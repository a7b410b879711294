"""Tests of gene sets that allow for genes that vary together.

As in camera (Wu and Smyth 2012), a statistic for independent genes is divided by the root of its variance inflation.
The inflation comes from chance contrasts: random sums of the cells' residuals, which differ by noise alone and have
the genes' correlations. That serves hits as well as ranks, and sets in which some genes rise as others fall.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse, special

from .._matrix import Matrix, by_cell, dense
from .._stats.columns import Columns

# With these, an inflation has an error of about a tenth.
_MAX_CELLS = 500
_N_CONTRASTS = 500
#: Of the genes. Rarer hits would fall into a set in too few chance contrasts; commoner ones clump more, which is safe.
HIT_SHARE = 0.05
_LEAST_PVALUE = 1e-300


@dataclass(frozen=True)
class Replicates:
    """The cells behind a list of genes.

    What the cells of one stratum differ by is noise to the test of the genes; -1 is a cell that took no part.
    `inside` marks a group that was compared with the other cells. With `samples`, those were the replicates.
    `linear` says that the test was one of counts, whose correlations are not those of their logarithms.
    """

    strata: np.ndarray
    inside: np.ndarray | None = None
    samples: np.ndarray | None = None
    linear: bool = False


@dataclass(frozen=True)
class Chance:
    """Contrasts x genes of `scores` that are noise alone, and the degrees of freedom behind their correlations."""

    scores: np.ndarray
    df: int

    @classmethod
    def draw(
        cls, values: Matrix, genes: np.ndarray, replicates: Replicates, order: np.ndarray, rng: np.random.Generator
    ) -> Chance:
        """Draw standard normal scores for the `genes` of a mask. A gene without residuals is independent of all."""
        residuals, df = _residuals(values, replicates, order, rng)
        residuals = residuals[:, genes]
        scores = rng.standard_normal((_N_CONTRASTS, len(residuals)), np.float32) @ residuals
        flat = ~residuals.any(axis=0)
        scores[:, flat] = rng.standard_normal((_N_CONTRASTS, flat.sum()), np.float32)
        return cls(scores, max(df, 1))

    def unsigned(self) -> Chance:
        """Return the scores of a test in which either direction counts."""
        return Chance(np.abs(self.scores), self.df)


def _residuals(
    values: Matrix, replicates: Replicates, order: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, int]:
    """Return what the strata leave of cells drawn from `order`, in columns of length 1, and its degrees of freedom."""
    cells = order[replicates.strata[order] >= 0]
    inside = np.zeros(len(cells), bool) if replicates.inside is None else replicates.inside[cells]
    strata = 2 * replicates.strata[cells] + inside
    if replicates.samples is None:
        sides = [np.flatnonzero(inside == side) for side in np.unique(inside)]
        kept = np.concatenate([rng.permutation(side)[: _MAX_CELLS // len(sides)] for side in sides])
        rows = dense(_on_scale(values[cells[kept]], replicates.linear))
        # A side adds 1 / its size to the variance of a difference, so a small group's own correlations count most.
        weights = 1 / np.sqrt(np.bincount(inside) * np.bincount(inside[kept]))[inside[kept].astype(int)].clip(1)
    else:
        units = np.column_stack([strata, replicates.samples[cells]])
        _, kept, unit = np.unique(units, axis=0, return_index=True, return_inverse=True)
        rows = dense(_averaging(unit.ravel(), cells, values.shape[0]) @ _on_scale(values, replicates.linear))
        weights = np.ones(len(kept))
    stratum = np.unique(strata[kept], return_inverse=True)[1]
    rows = rows - (_averaging(stratum, np.arange(len(rows)), len(rows)) @ rows)[stratum]
    rows = (rows * (weights / weights.max())[:, None]).astype(np.float32)
    lengths = np.linalg.norm(rows, axis=0)
    return rows / np.where(lengths > 1e-6, lengths, np.inf), len(rows) - int(stratum.max()) - 1


def _on_scale(logs: Matrix, linear: bool) -> Matrix:
    return by_cell(logs).expm1() if linear else logs


def _averaging(groups: np.ndarray, rows: np.ndarray, n_rows: int) -> sparse.csr_array:
    """Return the matrix that takes the mean of each group of the `rows`."""
    return sparse.csr_array((1 / np.bincount(groups)[groups], (groups, rows)), (groups.max() + 1, n_rows))


def allow_for_correlation(sets: sparse.csr_array, pvalue: np.ndarray, n_hits: int, chance: Chance) -> Columns:
    """Return the hypergeometric `pvalue` of each set for correlated genes."""
    n_genes = sets.shape[1]
    n_others = n_genes - max(n_hits, int(np.ceil(HIT_SHARE * n_genes)))
    hits = chance.scores >= np.partition(chance.scores, n_others, axis=1)[:, [n_others]]
    inflation = _inflation(sets, hits.astype(np.float32))
    deflated = special.stdtr(chance.df, special.ndtri(np.maximum(pvalue, _LEAST_PVALUE)) / np.sqrt(inflation))
    return {"inflation": inflation, "pvalue": np.maximum(deflated, pvalue)}


def rank_test(sets: sparse.csr_array, scores: np.ndarray, chance: Chance) -> np.ndarray:
    """Return the p-value of whether a set's genes have higher `scores` than the others, by their normal ranks."""
    from scipy.stats import rankdata

    normal = special.ndtri(rankdata(scores) / (len(scores) + 1))
    z = _standard_sums(sets, normal[None])[:, 0]
    return special.stdtr(chance.df, -z / np.sqrt(_inflation(sets, chance.scores)))


def either(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return Simes's p-value for a finding in either of two tests."""
    return np.minimum(2 * np.minimum(first, second), np.maximum(first, second))


def _inflation(sets: sparse.csr_array, chance: np.ndarray) -> np.ndarray:
    """Return how much more a set's sum varies than that of as many random genes; at least 1, as in camera."""
    return np.maximum(np.mean(_standard_sums(sets, chance) ** 2, axis=1), 1)


def _standard_sums(sets: sparse.csr_array, scores: np.ndarray) -> np.ndarray:
    """Return, as sets x rows of `scores`, a set's sum in standard deviations from that of as many random genes."""
    n_genes = scores.shape[1]
    size = sets.sum(axis=1)[:, None]
    spread = np.sqrt(size * (n_genes - size) / max(n_genes - 1, 1)) * scores.std(axis=1)
    sums = sets.astype(scores.dtype) @ scores.T - size * scores.mean(axis=1)
    return sums / np.where(spread > 0, spread, np.inf)
