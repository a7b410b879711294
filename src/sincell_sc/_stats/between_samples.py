"""Comparing conditions with samples as the replicates, for features of cells and of genes alike.

Each sample gives a feature one value with a known sampling variance v, and samples differ by an unknown spread:
value ~ Normal(design @ effects, v + spread²). Three samples a side say little about the spread, so every answer is
averaged over a grid of spreads, each weighted by its restricted likelihood and by a prior that related features share.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from .._matrix import blocks
from .design import ALIASED
from .tails import log_chi2_tail

#: Most samples in a comparison.
MAX_SAMPLES = 1_000

#: Standard deviations between samples, on the scale of natural logarithms.
SPREADS = np.geomspace(0.01, 4, 22)

_TYPICAL_SPREAD = 0.45  # of the log odds of blood cell types among 20 donors (Huang et al. 2021)
_AMONG_STUDIES = 1.0  # standard deviation of the logarithm of a study's typical spread
_WITHIN_STUDY = 0.35  # and of its features' spreads around that; the donors of a thymus atlas show no more
_ODD_GENES = 0.02  # may have any spread, so that one erratic sample does not make a discovery
_BISECTIONS = 40


@dataclass(frozen=True)
class Study:
    """What is known of each sample.

    `tested` has an indicator for each condition, or one column of numbers. Samples of one `block`, such as a donor,
    share an intercept.
    """

    tested: np.ndarray
    covariates: np.ndarray
    block: np.ndarray

    @classmethod
    def of(cls, tested: np.ndarray, covariates: np.ndarray, donor: np.ndarray) -> Study:
        """Pair the samples that share a `donor`. Those without a partner are compared with each other."""
        block = np.unique(np.where(np.bincount(donor)[donor] > 1, donor, -1), return_inverse=True)[1]
        return cls(np.asarray(tested, np.float64), np.asarray(covariates, np.float64), block)

    def ranks(self) -> tuple[int, int]:
        """Return how many effects of the condition can be told from the rest, and the degrees of freedom left."""
        fit = fit_samples(np.zeros((1, len(self.block))), np.ones((1, len(self.block))), self)
        return int(fit.rank[0]), int(fit.residual_df[0])


@dataclass(frozen=True)
class Effect:
    """One contrast of each feature: a normal distribution for each spread, with its `weights`; features x spreads.

    A feature whose samples cannot give the contrast is NaN. One that is not `replicated` has an estimate alone.
    """

    means: np.ndarray
    errors: np.ndarray
    weights: np.ndarray
    replicated: np.ndarray

    @property
    def estimate(self) -> np.ndarray:
        """The effect."""
        return np.vecdot(self.weights, self.means)

    def log_p(self, beyond: float = 0) -> np.ndarray:
        """Return the logarithm of the two-sided p-value for an effect that is larger than `beyond` in size."""
        z = (self.means * np.where(self.estimate < 0, -1, 1)[:, None] - beyond) / self.errors
        return np.where(
            self.replicated, np.minimum(_log_mean(special.log_ndtr(-z), self.weights) + np.log(2), 0), np.nan
        )

    def interval(self, miss: float | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the bounds that `miss` the true effect so often. They exclude 0 when the p-value is below that."""
        tail = np.broadcast_to(miss, self.replicated.shape) / 2
        shares = np.stack([tail, 1 - tail])
        each = self.means + special.ndtri(shares)[..., None] * self.errors
        low = each.min(axis=2)
        high = each.max(axis=2)
        for _ in range(_BISECTIONS):
            middle = (low + high) / 2
            short = np.vecdot(self.weights, special.ndtr((middle[..., None] - self.means) / self.errors)) < shares
            low = np.where(short, middle, low)
            high = np.where(short, high, middle)
        bounds = np.where(self.replicated, low, np.nan)
        return bounds[0], bounds[1]

    def take(self, features: np.ndarray) -> Effect:
        """Return some of the features."""
        return Effect(self.means[features], self.errors[features], self.weights[features], self.replicated[features])


@dataclass(frozen=True)
class Fit:
    """Weighted least squares for each feature and spread. The `weights` of the spreads sum to 1 for each feature."""

    products: np.ndarray  # of the tested columns and the values, less what blocks and covariates explain
    floors: np.ndarray  # below which a tested column has nothing left
    wald: np.ndarray
    weights: np.ndarray
    rank: np.ndarray
    residual_df: np.ndarray

    def with_prior(self, prior: np.ndarray) -> Fit:
        """Weigh the spreads by a `prior` too."""
        weights = self.weights * prior
        return replace(self, weights=weights / weights.sum(axis=1, keepdims=True))

    def effect(self, column: int, reference: int | None = None) -> Effect:
        """Return the difference of one condition from a `reference`, or the slope of a column of numbers."""
        last = len(self.floors)
        order = [*(other for other in range(last) if other not in {column, reference}), column]
        products = self.products[np.ix_([*order, last], [*order, last])]
        pivot = _eliminate(products, self.floors[order])[-1]
        replicated = (self.residual_df > 0) & np.isfinite(pivot).all(axis=1)
        return Effect(products[-2, -1] / pivot, pivot**-0.5, self.weights, replicated)

    def joint_log_p(self) -> np.ndarray:
        """Return the logarithm of the p-value for any difference between the conditions."""
        df = np.broadcast_to(np.maximum(self.rank, 1)[:, None], self.wald.shape)
        log_p = np.minimum(_log_mean(log_chi2_tail(self.wald, df), self.weights), 0)
        return np.where((self.rank > 0) & (self.residual_df > 0), log_p, np.nan)


def fit_samples(values: np.ndarray, variances: np.ndarray, study: Study) -> Fit:
    """Fit features x samples `values`. A sample whose value is NaN is left out of that feature."""
    columns = np.column_stack([study.covariates, study.tested])
    columns = columns - columns.mean(axis=0)
    members = (study.block[:, None] == np.arange(study.block.max() + 1)) * 1.0
    width = len(SPREADS) * len(columns) * (columns.shape[1] + 1)
    parts = [
        _fit(values[part], variances[part], columns, members, study.covariates.shape[1])
        for part in blocks(max(len(values), 1), width)
    ]
    products, floors, *others = zip(*parts, strict=True)
    return Fit(np.concatenate(products, axis=2), np.concatenate(floors, axis=1), *map(np.concatenate, others))


def prior_of_few(likelihoods: np.ndarray, worth: float) -> np.ndarray:
    """Return the prior of the spread for shares of cells, from features that are `worth` so many independent ones."""
    centres = np.geomspace(0.03, 3, 20)
    family = _log_normals(centres, _WITHIN_STUDY)
    evidence = _log_evidence(likelihoods, family) * min(worth / max(len(likelihoods), 1), 1)
    return special.softmax(evidence - 0.5 * (np.log(centres / _TYPICAL_SPREAD) / _AMONG_STUDIES) ** 2) @ family


def prior_of_many(likelihoods: np.ndarray) -> np.ndarray:
    """Return the prior of the spread for genes: the log-normal distributions, each by how well it fits them all."""
    centres = np.geomspace(0.01, 1.5, 28)
    family = np.vstack([_log_normals(centres, width) for width in (0.35, 0.5, 0.65, 0.8, 1.0, 1.3)])
    family = (1 - _ODD_GENES) * family + _ODD_GENES / len(SPREADS)
    return special.softmax(_log_evidence(likelihoods, family)) @ family


def simes(log_p: np.ndarray) -> np.ndarray:
    """Join the logarithms of p-values along the last axis by Simes's rule. A NaN does not count as a test."""
    n_tests = np.maximum((~np.isnan(log_p)).sum(axis=-1, keepdims=True), 1)
    scaled = np.sort(log_p, axis=-1) + np.log(n_tests / np.arange(1, log_p.shape[-1] + 1))
    return np.fmin.reduce(scaled, axis=-1, initial=np.nan)


def _fit(
    values: np.ndarray, variances: np.ndarray, columns: np.ndarray, members: np.ndarray, n_covariates: int
) -> tuple[np.ndarray, ...]:
    seen = np.isfinite(values)
    values = np.where(seen, values, 0)
    weights = 1 / (np.where(seen, variances, np.inf)[:, None] + SPREADS[:, None] ** 2)  # features x spreads x samples
    n_columns = columns.shape[1]

    def add_up(terms: np.ndarray, factors: np.ndarray) -> np.ndarray:
        """Return the sums over samples for samples x ... `factors`, as ... x features x spreads."""
        sums = factors.reshape(len(factors), -1).T @ terms.reshape(-1, len(factors)).T
        return sums.reshape(*factors.shape[1:], *weights.shape[:2])

    weighted = weights * values[:, None]
    products = np.empty((n_columns + 1, n_columns + 1, *weights.shape[:2]))
    products[:-1, :-1] = add_up(weights, columns[:, None] * columns[..., None])
    products[-1, :-1] = products[:-1, -1] = add_up(weighted, columns)
    products[-1, -1] = np.vecdot(weighted, values[:, None])
    floors = ALIASED * np.einsum("ii...->i...", products)
    totals = add_up(weights, members)
    has_cells = totals > 0
    totals[~has_cells] = 1
    sums = np.concatenate([add_up(weights, columns[..., None] * members[:, None]), add_up(weighted, members[:, None])])
    products -= np.einsum("ib...,jb...->ij...", sums / totals, sums)

    of_covariates = _eliminate(products, floors[:n_covariates])
    left = products[n_covariates:, n_covariates:]
    kept = left.copy()
    of_tested = _eliminate(left, floors[n_covariates:-1])
    pivots = np.concatenate([of_covariates, of_tested])
    log_weights = np.log(weights + ~seen[:, None]).sum(axis=2)
    restricted = log_weights - np.log(totals).sum(axis=0) - np.nansum(np.log(pivots), axis=0) - left[-1, -1]
    rank = np.isfinite(of_tested[..., -1]).sum(axis=0)
    residual_df = seen.sum(axis=1) - has_cells[..., -1].sum(axis=0) - np.isfinite(pivots[..., -1]).sum(axis=0)
    wald = kept[-1, -1] - left[-1, -1]
    return kept, floors[n_covariates:-1], wald, special.softmax(restricted / 2, axis=1), rank, residual_df


def _eliminate(products: np.ndarray, floors: np.ndarray) -> np.ndarray:
    """Regress the first columns out of the later ones, in place. Return the pivots; NaN for an aliased column."""
    pivots = np.empty(floors.shape)
    for column, floor in enumerate(floors):
        pivots[column] = np.where(products[column, column] > floor, products[column, column], np.nan)
        later = products[column, column + 1 :]
        products[column + 1 :, column + 1 :] -= later[:, None] * np.nan_to_num(later / pivots[column])
    return pivots


def _log_normals(centres: np.ndarray, width: float) -> np.ndarray:
    return special.softmax(-0.5 * (np.log(SPREADS / centres[:, None]) / width) ** 2, axis=1)


def _log_evidence(likelihoods: np.ndarray, family: np.ndarray) -> np.ndarray:
    return np.log(likelihoods @ family.T + np.finfo(float).tiny).sum(axis=0)


def _log_mean(logs: np.ndarray, weights: np.ndarray) -> np.ndarray:
    terms = logs + np.log(np.maximum(weights, np.finfo(float).tiny))
    top = terms.max(axis=1)
    return top + np.log(np.exp(terms - top[:, None]).sum(axis=1))
