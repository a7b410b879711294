"""The four tests of cells: fate, progression, abundance and absence."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from .._graph.bins import Bins
from .._stats.between_samples import Fit, Study, fit_samples, prior_of_few, simes
from .._stats.fdr import adjust_pvalues
from . import features
from .features import Features

#: The share of intervals that miss, and the adjusted p-value up to which a row is a finding.
ALPHA = 0.05

#: A branch is absent if it is more than so many times rarer. It is never empty, since its sisters' cells stray onto it.
ABSENT_FOLD = 5

_COARSE_WORTH = 4  # forks and halves of branches say as much about the spread as so many independent features
_FINE_WORTH = 1 / 3  # and each step or window as much as this, since neighbours share cells
_STEPS_SHARE = 0.75  # of a lineage's error rate: its steps are many, and see a gradual delay too
_BRANCH_WEIGHT = 2  # in the adjustment, against a window: a branch stands for several

#: A column of `Study.tested`, and the one that it is compared with; None for a slope.
Contrast = tuple[int, int | None]


@dataclass(frozen=True)
class Answer:
    """Contrasts x features. `joint_pvalue` is for any difference among all conditions."""

    effect: np.ndarray
    low: np.ndarray
    high: np.ndarray
    pvalue: np.ndarray
    joint_pvalue: np.ndarray
    worth: np.ndarray | float = 1.0  # of each feature in the adjustment, 1 on average

    @property
    def padj(self) -> np.ndarray:
        """The p-values, adjusted over all contrasts and features."""
        return self._adjusted(self.pvalue)

    @property
    def joint_padj(self) -> np.ndarray:
        """The joint p-values, adjusted over all features."""
        return self._adjusted(self.joint_pvalue)

    def _adjusted(self, pvalues: np.ndarray) -> np.ndarray:
        return np.clip(adjust_pvalues((pvalues / self.worth).ravel()).reshape(pvalues.shape), pvalues, 1)


@dataclass(frozen=True)
class Answers:
    """The four tests. A lineage's `progression` has the effect of its clearest step, or else of its mean.

    `step` is the bin after which that step lies (-1 for none), `by_step` says whether it is clearer than the mean,
    and `absent` marks the lineages whose progression is not tested. All three are contrasts x lineages.
    """

    fate: Answer
    progression: Answer
    abundance: Answer
    absence: Answer
    step: np.ndarray
    by_step: np.ndarray
    absent: np.ndarray


def compare(bins: Bins, counts: np.ndarray, study: Study, contrasts: Sequence[Contrast]) -> Answers:
    """Test bins x samples `counts` of cells."""

    def fit(found: Features) -> Fit:
        return fit_samples(found.values, found.variances, study)

    coarse = _informative(fit(features.balances(bins, counts)))
    fates, ends = (_borrowing(fit(each(bins, counts)), coarse) for each in (features.fates, features.far_ends))
    windows, steps = (_alone(fit(each(bins, counts)), _FINE_WORTH) for each in (features.abundances, features.steps))
    means = _alone(fit(features.mean_progress(bins, counts)), 1 / len(bins.tips))

    absence = _answer(ends, contrasts, np.log(ABSENT_FOLD))
    absence = replace(absence, joint_pvalue=np.exp(simes(np.log(np.maximum(absence.pvalue, 1e-300)).T)))
    # The only lineage cannot be missing: cells that do not reach its end are held up.
    absent = (absence.padj <= ALPHA) & (len(bins.tips) > 1)
    progression, step, by_step = _progression(bins, steps, means, contrasts, absent)
    worth = np.where(features.are_windows(bins), 1, _BRANCH_WEIGHT)
    abundance = replace(_answer(windows, contrasts), worth=worth / worth.mean())
    return Answers(_answer(fates, contrasts), progression, abundance, absence, step, by_step, absent)


def _informative(fit: Fit) -> np.ndarray:
    return fit.weights[fit.residual_df > 0]


def _borrowing(fit: Fit, others: np.ndarray) -> Fit:
    return fit.with_prior(prior_of_few(np.vstack([_informative(fit), others]), _COARSE_WORTH))


def _alone(fit: Fit, worth_each: float) -> Fit:
    own = _informative(fit)
    return fit.with_prior(prior_of_few(own, worth_each * len(own)))


def _answer(fit: Fit, contrasts: Sequence[Contrast], beyond: float = 0) -> Answer:
    effects = [fit.effect(*contrast) for contrast in contrasts]
    rows = [(each.estimate, *each.interval(ALPHA), np.exp(each.log_p(beyond))) for each in effects]
    estimate, low, high, pvalue = np.stack(rows, axis=1)
    return Answer(estimate, low, high, pvalue, np.exp(fit.joint_log_p()))


def _progression(
    bins: Bins, steps: Fit, means: Fit, contrasts: Sequence[Contrast], absent: np.ndarray
) -> tuple[Answer, np.ndarray, np.ndarray]:
    """Join each lineage's steps, and then those with its mean. The interval allows for the choice among them."""
    cuts = features.cuts(bins)
    on_lineage = bins.path[bins.tips][:, bins.segment[cuts]]

    def join(of_steps: np.ndarray, of_means: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        by_steps = np.exp(simes(np.where(on_lineage, of_steps, np.nan))) / _STEPS_SHARE
        least = np.fmin(by_steps, np.exp(of_means) / (1 - _STEPS_SHARE))
        return np.minimum(least, 1), by_steps == least

    rows = []
    places = []
    for contrast in contrasts:
        step = steps.effect(*contrast)
        mean = means.effect(*contrast)
        log_p = step.log_p()
        pvalue, by_step = join(log_p, mean.log_p())
        tested = on_lineage & ~np.isnan(log_p)
        best = np.where(tested, log_p, np.inf).argmin(axis=1)
        of_step = step.take(best)
        of_step_miss = ALPHA * _STEPS_SHARE / np.maximum(tested.sum(axis=1), 1)
        sizes = np.where(
            by_step,
            [of_step.estimate, *of_step.interval(of_step_miss)],
            [mean.estimate, *mean.interval(ALPHA * (1 - _STEPS_SHARE))],
        )
        rows.append((*sizes, pvalue))
        places.append((np.where(tested.any(axis=1), cuts[best], -1), by_step))
    estimate, low, high, pvalue = np.stack(rows, axis=1)
    joint = np.where(absent.any(axis=0), np.nan, join(steps.joint_log_p(), means.joint_log_p())[0])
    low, high, pvalue = np.where(absent, np.nan, [low, high, pvalue])
    step_bins, by_steps = np.stack(places, axis=1)
    return Answer(estimate, low, high, pvalue, joint), np.where(absent, -1, step_bins), (by_steps > 0) & ~absent
