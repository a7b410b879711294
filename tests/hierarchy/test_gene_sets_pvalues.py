"""Sequential p-values and matched draws, apart from any hierarchy."""

import numpy as np
import pytest

from sincell_sc._hierarchy.gene_set_nulls import Strata
from sincell_sc._hierarchy.gene_set_pvalues import default_max_iter, sequential_pvalues
from sincell_sc._space import Expression
from sincell_sc._stats.fdr import adjust_pvalues


def run(statistic, *, shift=0, n_alike=1, n_iter=1000, max_iter=None):
    """Test against normal nulls centred on `shift`, one for each statistic, that borrow in groups of `n_alike`."""
    rng, tests = np.random.default_rng(1), np.arange(len(statistic))
    shift = np.broadcast_to(shift, len(tests))
    return sequential_pvalues(
        statistic,
        tests,
        [tests[test // n_alike * n_alike :][:n_alike] for test in tests],
        lambda jobs, _: rng.normal(shift[jobs[:, 0]]),
        n_iter=n_iter,
        max_iter=max_iter or default_max_iter(n_iter, len(tests)),
    )


def test_few_tests_get_the_plain_monte_carlo_pvalue():
    draws = np.array([0.1, 0.5, np.nan, 0.9, 0.5])
    statistic = np.array([0.5, 1.0, 0.0, np.nan])
    outcome = sequential_pvalues(
        statistic, np.zeros(4, int), [np.zeros(1, int)], lambda jobs, _: draws[jobs[:, 1]], n_iter=5, max_iter=5
    )
    np.testing.assert_array_equal(outcome.pvalue, [4 / 6, 1 / 6, 5 / 6, np.nan])
    assert outcome.total_draws == 5


@pytest.mark.parametrize("n_alike", [1, 20])
def test_null_pvalues_are_uniform_where_it_matters(n_alike):
    outcome = run(np.random.default_rng(0).normal(size=6000), n_alike=n_alike, max_iter=1000)
    for level in (0.005, 0.01, 0.05, 0.1):
        assert (outcome.pvalue <= level).mean() == pytest.approx(level, abs=3 * np.sqrt(level / 6000))
    assert (outcome.pvalue <= 0.5).mean() < 0.52
    assert outcome.total_draws < 6000 * (38 if n_alike == 1 else 30)


def test_borrowing_from_unlike_nulls_never_gives_small_pvalues():
    shift = np.tile([3.0] + [0.0] * 9, 300)
    pvalue = run(np.random.default_rng(0).normal(shift), shift=shift, n_alike=10, max_iter=1000).pvalue
    assert (pvalue[shift > 0] <= 0.05).mean() < 0.085


@pytest.mark.parametrize("n_true", [1, 50])
def test_true_sets_among_thousands_are_found_with_no_more_draws_than_they_need(n_true):
    statistic = np.random.default_rng(0).normal(size=3000)
    statistic[:n_true] = 10
    outcome = run(statistic, n_alike=20)
    found = np.flatnonzero(adjust_pvalues(outcome.pvalue) <= 0.05)
    assert set(range(n_true)) <= set(found)
    assert len(found) <= n_true + 1 + n_true // 10
    assert outcome.n_draws[:n_true].sum() <= 1.2 * 30 * 3000


def draws(strata, genes, n_draws):
    (null,), _ = strata.nulls([genes])
    return null, np.array([strata.draw(null, 0, number)[0] for number in range(n_draws)])


@pytest.mark.parametrize("n_genes", [1, 5, 29, 31, 500])
@pytest.mark.parametrize("kind", ["log", "scaled"])
def test_draws_are_sets_with_as_many_genes_of_each_stratum(n_genes, kind):
    rng = np.random.default_rng(n_genes)
    values = rng.gamma(rng.uniform(0.2, 3, n_genes), 1, (20, n_genes))
    values = (values - values.mean(axis=0)) / values.std(axis=0) if kind == "scaled" else values
    strata = Strata.of(Expression(np.column_stack([np.ones(20), values])), "matched", logged=kind == "log")
    genes = 1 + rng.choice(n_genes, 1 + n_genes // 5, replace=False)
    _, drawn = draws(strata, genes, 50)
    assert (np.sort(strata.stratum[strata.position[drawn]]) == np.sort(strata.stratum[strata.position[genes]])).all()
    assert all(len(set(draw)) == len(genes) and 0 not in draw for draw in drawn)
    assert n_genes == 1 or len({frozenset(draw) for draw in drawn}) > 1


def test_random_draws_are_uniform_and_shared_by_sets_of_one_size():
    strata = Strata.of(Expression(np.random.default_rng(0).random((5, 10))), "random")
    nulls, number = strata.nulls([np.array([0, 1, 2]), np.array([3, 4]), np.array([9, 5, 7])])
    assert (len(nulls), number[0]) == (2, number[2])
    null, drawn = draws(strata, np.array([9, 5, 7]), 1000)
    np.testing.assert_allclose(np.bincount(drawn.ravel()) / 1000, strata.overlap(null, 0), atol=0.05)


def test_matched_draws_have_the_moments_of_the_set(myoblasts):
    data = Expression(myoblasts.X.astype(np.float64))
    matched, unmatched = Strata.of(data, "matched"), Strata.of(data, "random")
    for moment in (data.summary.mean, data.summary.variance):
        genes = np.argsort(-moment)[:120:3]
        gaps = [moment[genes].mean() - moment[draws(each, genes, 50)[1]].mean() for each in (matched, unmatched)]
        assert abs(gaps[0]) < 0.2 * gaps[1]
