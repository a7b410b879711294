"""The model of fates and the test of genes, on arrays: against slow oracles, on null data and on odd trees."""

import numpy as np
import pytest
from scipy import sparse, stats

from sincell_sc._fates.forks import mature_cells
from sincell_sc._fates.genes import Sample, choose_cells, rank_genes
from sincell_sc._fates.probabilities import Cells, estimate_fates
from sincell_sc._fates.walk import absorb, transitions
from sincell_sc._graph.rooted import Rooted


def star(sizes, n_trunk=200, *, gap=0.0, seed=0):
    """Return a trunk that ends in an arm for each of `sizes`, its cells, and each cell's arm (-1 on the trunk)."""
    rng = np.random.default_rng(seed)
    arm = np.repeat(np.arange(-1, len(sizes)), [n_trunk, *sizes])
    time = rng.random(len(arm)) + (arm >= 0)
    on_arm = arm[:, None] == np.arange(len(sizes))
    points = 10 * np.column_stack([time + gap * (arm >= 0), on_arm * (time - 1)[:, None]])
    points += rng.normal(0, 0.5, points.shape)
    paths = [[0, each + 1] for each in range(len(sizes))]
    tree = Rooted.of([f"f{each}" for each in range(len(sizes))], time, 1.0 * (on_arm | (arm < 0)[:, None]), paths)
    return tree, Cells(points, np.arange(len(arm)), np.ones(len(arm))), arm


def every_lineage(tree):
    return {name: [lineage] for lineage, name in enumerate(tree.names)}


def test_the_walk_ends_where_many_steps_lead():
    tree, cells, _ = star([40, 60], 60)
    mature = mature_cells(tree, [0, 1])
    steps = transitions(cells.points, tree.time, cells.weights).toarray()
    steps[mature >= 0] = np.eye(len(steps))[mature >= 0]
    expected = np.linalg.matrix_power(steps, 2**14) @ (mature[:, None] == [0, 1])
    found = absorb(cells.points, tree.time, cells.weights, mature, np.ones((len(steps), 2), bool))
    np.testing.assert_allclose(found, expected, atol=1e-3)


@pytest.mark.parametrize("seed", range(12))
def test_rows_sum_to_one_within_their_range_on_any_star(seed):
    rng = np.random.default_rng(seed)
    sizes = rng.choice([0, 1, 5, 60], rng.choice([1, 2, 3, 10]))
    tree, cells, _ = star(sizes, rng.choice([2, 20, 150]), gap=rng.choice([0, 5]), seed=seed)
    found = estimate_fates(tree, cells, every_lineage(tree))
    np.testing.assert_allclose(found.probabilities.sum(axis=1), 1)
    assert (np.diff([0 * found.low, found.low, found.probabilities, found.high, 1 + 0 * found.high], axis=0) >= 0).all()


@pytest.mark.parametrize("gap", [0, 5])
def test_the_trunk_is_bound_for_the_arms_in_their_shares(gap):
    tree, cells, arm = star([150, 450], 400, gap=gap)
    found = estimate_fates(tree, cells, every_lineage(tree)).probabilities
    assert found[tree.time < 0.5, 0].mean() == pytest.approx(0.25, abs=0.06)
    assert found[(arm == 0) & (tree.time > 1.4), 0].min() > 0.95


def test_mature_cells_that_pile_up_do_not_raise_a_share():
    tree, cells, arm = star([200, 200], 300)
    rows = np.append(np.arange(len(arm)), np.tile(np.flatnonzero((arm == 0) & (tree.time > 1.8)), 15))
    tree = Rooted.of(tree.names, tree.time[rows], tree.weights[rows], [[0, 1], [0, 2]])
    piled = Cells(cells.points[rows], np.arange(len(rows)), np.ones(len(rows)))
    found = estimate_fates(tree, piled, every_lineage(tree)).probabilities
    assert found[tree.time < 0.5, 0].mean() == pytest.approx(0.5, abs=0.08)


def test_a_fit_on_some_cells_counts_them_by_their_weights_and_extends_to_all():
    tree, cells, arm = star([150, 1200], 900)
    is_fitted = (arm == 0) | (np.arange(len(arm)) % 4 == 0)
    some = Cells(cells.points, np.flatnonzero(is_fitted), np.where(arm[is_fitted] == 0, 1.0, 4.0))
    found = estimate_fates(tree, some, every_lineage(tree)).probabilities[:, 0]
    for chosen in (is_fitted, ~is_fitted):
        assert found[chosen & (tree.time < 0.5)].mean() == pytest.approx(1 / 9, abs=0.04)
        assert found[chosen & (arm == 1) & (tree.time > 1.3)].max() < 0.05


def test_a_lean_before_the_fork_raises_the_odds_of_its_arm():
    tree, cells, arm = star([200, 200], 400)
    lean = np.random.default_rng(1).normal(size=len(arm)) * (arm < 0)
    cells.points[:, 1:] += 0.5 * lean[:, None] * [1, -1]
    found = estimate_fates(tree, cells, every_lineage(tree)).probabilities[:, 0]
    halfway = (tree.time > 0.4) & (tree.time < 0.6)
    assert found[halfway & (lean > 0.5)].mean() - found[halfway & (lean < -0.5)].mean() > 0.2


def test_a_fate_without_fitted_cells_is_still_found():
    tree, cells, arm = star([40, 200])
    fitted = np.flatnonzero(arm != 0)
    found = estimate_fates(tree, Cells(cells.points, fitted, np.ones(len(fitted))), every_lineage(tree))
    assert found.probabilities[(arm == 0) & (tree.time > 1.7), 0].min() > 0.95


def test_shares_that_rest_on_few_cells_widen_the_range():
    def width(n_cells):
        tree, cells, _ = star([n_cells] * 2)
        found = estimate_fates(tree, cells, every_lineage(tree))
        spread = np.sqrt(found.probabilities * (1 - found.probabilities))
        return ((found.high - found.low)[tree.time < 0.2] / spread[tree.time < 0.2]).mean()

    assert width(10) > 1.2 * width(300)


def test_each_root_keeps_to_its_own_fates_and_unreached_cells_have_none():
    tree, cells, _ = star([50, 50], 50)
    weights = np.zeros((310, 4))
    weights[:150, :2] = weights[150:300, 2:] = tree.weights
    time = np.concatenate([tree.time, tree.time, np.full(10, np.nan)])
    both = Rooted.of(list("abcd"), time, weights, [[0, 1], [0, 2], [3, 4], [3, 5]])
    points = cells.points[np.arange(310) % 150]
    found = estimate_fates(both, Cells(points, np.arange(310), np.ones(310)), every_lineage(both))
    assert not found.probabilities[:150, 2:].any()
    np.testing.assert_allclose(found.probabilities[:150, :2], found.probabilities[150:300, 2:])
    assert np.isnan(found.probabilities[300:]).all()
    assert (found.likeliest[300:] == -1).all()

    mixture = sparse.csr_array(([1.0, 1, 1, 1], ([0, 0, 0, 1], [0, 1, 305, 305])), (2, 310))
    mixed = found.mixed(mixture).probabilities
    np.testing.assert_allclose(mixed[0], found.probabilities[:2].mean(axis=0))
    assert np.isnan(mixed[1]).all()


def samples(rng, n_genes, n_early=0, n_late=0):
    """Return cells before and after a fork. The first genes lean before it, and the next mark an arm after it."""
    side = np.arange(200) % 2
    before, after = rng.normal(size=(300, n_genes)), rng.normal(size=(200, n_genes))
    before[:, :n_early] += 0.6 * rng.normal(size=(300, 1))
    after[:, : n_early + n_late] += side[:, None]
    return *(Sample(each, rng.random(len(each)), np.zeros(len(each))) for each in (before, after)), side


def test_both_statistics_equal_a_loop_over_genes():
    before, after, side = samples(np.random.default_rng(0), 12, 4, 3)
    found = rank_genes(before, after, side)

    def residuals(sample, values):
        knots = np.quantile(sample.time, np.linspace(0, 1, 6))
        depth = np.log1p((sample.values > sample.values.min(axis=0)).sum(axis=1))
        design = np.column_stack([np.maximum(sample.time[:, None] - knots[:-1], 0), depth, np.ones(len(depth))])
        return values - design @ np.linalg.lstsq(design, values, rcond=None)[0]

    def z(first, second):
        return np.arctanh(stats.pearsonr(first, second)[0]) * np.sqrt(len(first) - 9)

    z_after = np.array([z(gene, residuals(after, side)) for gene in residuals(after, after.values).T])
    weights = np.sign(z_after) * np.maximum(np.abs(z_after) - 2.5, 0)
    early = stats.zscore(residuals(before, before.values))
    z_before = [z(early[:, gene], np.delete(early, gene, 1) @ np.delete(weights, gene)) for gene in range(12)]
    np.testing.assert_allclose(found.after, np.abs(z_after))
    np.testing.assert_allclose(found.before, z_before * np.sign(z_after))
    assert (found.side == (z_after > 0)).all()


def test_early_genes_are_found_and_late_markers_are_not():
    found = rank_genes(*samples(np.random.default_rng(1), 1000, 20, 40))
    assert (found.pvalue[:20] < 1e-3).all()
    assert (found.pvalue[20:] < 1e-3).sum() <= 1


def test_markers_are_called_no_more_than_by_chance_if_no_gene_leans():
    rng = np.random.default_rng(2)
    pvalues = np.concatenate([rank_genes(*samples(rng, 400, 0, 40)).pvalue[:40] for _ in range(25)])
    assert (pvalues < 0.05).mean() < 0.05


def test_a_batch_that_prefers_one_arm_makes_no_early_genes():
    rng = np.random.default_rng(3)
    *both, side = samples(rng, 200)
    batches = [rng.integers(2, size=300), side ^ (rng.random(200) < 0.15)]
    for sample, batch in zip(both, batches, strict=True):
        sample.values[:, :20] += 1.5 * batch[:, None]
    assert (rank_genes(*both, side).pvalue[:20] < 0.01).all()
    known = [Sample(each.values, each.time, batch) for each, batch in zip(both, batches, strict=True)]
    assert (rank_genes(*known, side).pvalue[:20] > 0.01).all()


def test_a_fork_just_after_another_borrows_earlier_cells_and_a_tiny_arm_has_a_reason():
    ahead = np.array([[1, 1, 1, 1], [1, 1, 0, 0], [1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]], float)
    segment = np.repeat(np.arange(6), [50, 5, 40, 40, 40, 4])
    time = np.array([0, 1, 2, 2, 1, 1])[segment] + np.random.default_rng(0).random(len(segment))
    tree = Rooted.of(list("abcd"), time, ahead[segment], [[0, 1, 2], [0, 1, 3], [0, 4], [0, 5]])
    forks, reasons = choose_cells(tree, every_lineage(tree))
    assert [(fork.sides, len(fork.before)) for fork in forks] == [([["a", "b"], ["c"]], 50), ([["a"], ["b"]], 55)]
    assert reasons == ["the arm 'd' has only 4 cells, and 10 are needed"]
