"""The model over samples, against generalised least squares done slowly."""

import numpy as np
import pytest
from scipy import special, stats

from sincell_sc._stats.between_samples import SPREADS, Study, fit_samples, prior_of_few, prior_of_many, simes


def two_groups(n=3):
    return Study.of(np.repeat(np.eye(2), n, axis=0), np.zeros((2 * n, 0)), np.arange(2 * n))


def slow_fit(values, variances, matrix):
    """Return for each spread the coefficients, their covariance, and its weight under a flat prior."""
    coefficients, covariances, restricted = [], [], []
    for spread in SPREADS:
        precision = np.diag(1 / (variances + spread**2))
        covariances.append(np.linalg.inv(matrix.T @ precision @ matrix))
        coefficients.append(covariances[-1] @ matrix.T @ precision @ values)
        rest = values - matrix @ coefficients[-1]
        restricted.append(
            np.linalg.slogdet(precision)[1] + np.linalg.slogdet(covariances[-1])[1] - rest @ precision @ rest
        )
    return np.array(coefficients), np.array(covariances), special.softmax(np.array(restricted) / 2)


@pytest.mark.parametrize("seed", range(4))
def test_the_fit_is_generalised_least_squares(seed):
    rng = np.random.default_rng(seed)
    level = np.tile([0, 1, 2], 4)
    donor = np.r_[np.repeat([0, 1, 2], 3), 3, 4, 5]
    covariate = rng.normal(50, 10, (12, 1))
    values, variances = rng.normal(size=(3, 12)), rng.uniform(0.01, 0.5, (3, 12))
    values[1, 4] = np.nan
    fit = fit_samples(values, variances, Study.of(np.eye(3)[level], covariate, donor))

    seen = np.isfinite(values[1])
    matrix = np.column_stack([np.eye(4)[np.minimum(donor, 3)], covariate, np.eye(3)[level][:, 1:]])[seen]
    coefficients, covariances, weights = slow_fit(values[1, seen], variances[1, seen], matrix)
    np.testing.assert_allclose(fit.weights[1], weights, atol=1e-9)
    assert list(fit.residual_df) == [5, 4, 5]
    for pair, contrast in {(1, 0): [1, 0], (2, 1): [-1, 1]}.items():
        means = coefficients[:, -2:] @ contrast
        errors = np.sqrt(covariances[:, -2:, -2:] @ contrast @ contrast)
        effect = fit.effect(*pair)
        below = weights @ stats.norm.cdf(0, means, errors)
        assert effect.estimate[1] == pytest.approx(weights @ means)
        assert np.exp(effect.log_p()[1]) == pytest.approx(min(2 * (below if weights @ means > 0 else 1 - below), 1))
        covered = [weights @ stats.norm.cdf(bound[1], means, errors) for bound in effect.interval(0.05)]
        assert covered == pytest.approx([0.025, 0.975])
    wald = [b[-2:] @ np.linalg.solve(c[-2:, -2:], b[-2:]) for b, c in zip(coefficients, covariances, strict=True)]
    assert np.exp(fit.joint_log_p()[1]) == pytest.approx(weights @ stats.chi2.sf(wald, 2))


def test_a_contrast_needs_both_its_sides_and_a_p_value_needs_a_replicate():
    study = Study.of(np.repeat(np.eye(3), 2, axis=0), np.zeros((6, 0)), np.arange(6))
    values = np.array([[np.nan, np.nan, 0, 0.1, 1, 1.1], [0, np.nan, 1, np.nan, 2, np.nan]])
    fit = fit_samples(values, np.full((2, 6), 0.01), study)
    np.testing.assert_allclose(fit.effect(1, 0).estimate, [np.nan, 1])
    np.testing.assert_allclose(fit.effect(2, 1).estimate, [1, 1])
    assert list(np.isnan(fit.effect(2, 1).log_p())) == list(np.isnan(fit.joint_log_p())) == [False, True]


@pytest.mark.parametrize("spread", [0.05, 0.4])
def test_many_genes_find_their_spread_and_hold_the_size(spread):
    rng = np.random.default_rng(0)
    variances = rng.uniform(0.001, 0.02, (4000, 6))
    fit = fit_samples(rng.normal(0, np.sqrt(variances + spread**2)), variances, two_groups())
    prior = prior_of_many(fit.weights)
    assert SPREADS[prior.argmax()] == pytest.approx(spread, rel=0.3)
    assert 0.03 < np.mean(fit.with_prior(prior).effect(1, 0).log_p() < np.log(0.05)) < 0.06


def test_one_erratic_sample_makes_no_discovery():
    values = np.random.default_rng(0).normal(0, 0.05, (2000, 6))
    values[0, 5] = 3
    fit = fit_samples(values, np.full(values.shape, 1e-3), two_groups())
    assert fit.with_prior(prior_of_many(fit.weights)).effect(1, 0).log_p()[0] > np.log(0.05)


def test_few_features_move_the_prior_by_their_worth():
    values = np.random.default_rng(0).normal(0, 0.05, (8, 6))
    likelihoods = fit_samples(values, np.full(values.shape, 1e-4), two_groups()).weights
    none, little, much = (np.exp(prior_of_few(likelihoods, worth) @ np.log(SPREADS)) for worth in (0, 0.2, 8))
    assert none == pytest.approx(0.45, rel=0.2)
    assert 0.04 < much < 0.08 < little < none


def test_simes_passes_over_what_was_not_tested():
    joined = np.exp(simes(np.log([[0.04, np.nan, 0.03], [np.nan] * 3, [0.01, 0.5, 0.9]])))
    np.testing.assert_allclose(joined, [0.04, np.nan, 0.03])
