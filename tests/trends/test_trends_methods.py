"""The fast parts of trends against slow and obvious ones."""

import numpy as np
import pytest
from scipy import optimize, sparse, special, stats
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.interpolate import CubicSpline
from scipy.spatial.distance import squareform
from trends_helpers import GIVEN, cells, counts, noise, run_test

import sincell_sc as scs
from sincell_sc._stats.tmm import tmm_factors
from sincell_sc._trends import Assignment, Outcome
from sincell_sc._trends.offsets import tmm_offsets
from sincell_sc._trends.patterns import cluster_patterns, standardise
from sincell_sc._trends.spline import Spline, place_knots
from sincell_sc._trends.tight_groups import count_partings, tight_groups


def plain_tmm(y):
    y = y[:, y.any(axis=0)]
    depth = y.sum(axis=1)
    quartile = np.quantile(y, 0.75, axis=1) / depth
    r = np.abs(quartile - quartile.mean()).argmin() if np.median(quartile) else np.sqrt(y).sum(axis=1).argmax()
    logs = []
    for row, total in zip(y, depth, strict=True):
        own, other = (values[(row > 0) & (y[r] > 0)] for values in (row, y[r]))
        ratio, level = np.log2((own / total) / (other / depth[r])), np.log2(own / total) + np.log2(other / depth[r])
        kept = np.ones(len(own), bool)
        for values, trim in (ratio, 0.3), (level, 0.05):
            ranks, cut = stats.rankdata(values), np.floor(len(own) * trim)
            kept &= (ranks >= cut + 1) & (ranks <= len(own) - cut)
        weights = 1 / (1 / own - 1 / total + 1 / other - 1 / depth[r])
        logs.append(np.average(ratio[kept], weights=weights[kept]) if kept.any() else 0)
    return 2 ** (logs - np.mean(logs))


@pytest.mark.parametrize("level", [-2.5, 0, 5])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_tmm_factors_are_the_trimmed_means(level, form):
    y = counts(cells(40), np.random.default_rng(0).normal(level, 1, 150)).X.astype(float)
    y[:, :20] = 0
    np.testing.assert_allclose(tmm_factors(form(y)), plain_tmm(y), rtol=1e-6)
    with_empty = tmm_factors(form(np.vstack([y, 0 * y[:1]])))
    np.testing.assert_allclose(with_empty, [*plain_tmm(y), 1], rtol=1e-6)


def test_the_basis_is_the_natural_spline_and_its_modes_carry_the_penalty():
    knots, time = np.array([2, 2.3, 4, 4.5, 7]), np.linspace(2, 7, 5001)
    spline, exact = Spline(knots), CubicSpline(knots, np.eye(5), bc_type="natural")
    np.testing.assert_allclose(spline.basis(time), exact(time), atol=1e-12)
    np.testing.assert_allclose(spline.basis([0, 8]), exact([2, 7]) + exact([2, 7], 1) * [[-2], [1]], atol=1e-12)
    bends = exact(time, 2) @ spline.modes * 5**2
    np.testing.assert_allclose(bends.T @ bends / 5000, np.diag([0, 0, 1, 1, 1]), atol=1e-4)


@pytest.mark.parametrize("seed", range(20))
def test_knots_increase_whatever_the_ties(seed):
    rng = np.random.default_rng(seed)
    time = np.r_[0, 1, np.where(rng.random(60) < rng.random(), rng.integers(2), rng.random(60).round(1))]
    knots = place_knots(time, rng.integers(4, size=62), int(rng.integers(3, 12)))
    assert (knots[0], knots[-1]) == (0, 1)
    assert (np.diff(knots) > 0).all()


def test_cells_are_drawn_to_lineages_in_proportion_to_their_weights():
    weights, uniform = np.tile([1, 1, 0, 0.5], (5000, 1)), np.random.default_rng(0).random(5000)
    drawn = Assignment.draw(weights * 0 + np.arange(4), weights, np.arange(4), uniform)
    np.testing.assert_allclose(np.bincount(drawn.lineage) / 5000, [0.4, 0.4, 0, 0.2], atol=0.02)
    np.testing.assert_array_equal(drawn.time, drawn.lineage)
    shares = [len(Assignment.draw(weights, weights, np.array([one]), uniform).cells) / 5000 for one in (0, 2, 3)]
    np.testing.assert_allclose(shares, [1, 0, 0.5], atol=0.02)


def model_matrix(obs, knots):
    basis = CubicSpline(knots, np.eye(len(knots)), bc_type="natural")(obs["time"])
    batches = (obs[["batch"]].to_numpy() == ["b", "c"]) * 1.0
    return np.hstack(
        [*(basis * (obs[["lineage"]].to_numpy() == one) for one in (1, 2)), batches - batches.mean(axis=0)]
    )


@pytest.mark.parametrize("level", [0, 7])  # large counts take another route to the gamma functions
def test_the_fit_minimises_the_reml_score(level):
    obs = cells(200)
    adata = counts(obs, level + np.sin(5 * obs[["time"]].to_numpy()) + 0.5 * (obs[["batch"]].to_numpy() == "b"))
    adata.layers["w"] = np.random.default_rng(0).uniform(0.3, 1, adata.shape)
    scs.tl.trends(adata, **GIVEN, covariates="batch", observation_weights="w", n_knots=5)
    fits = scs.get.trend_fits(adata)
    y, w, x = adata.X[:, 0].astype(float), adata.layers["w"][:, 0], model_matrix(obs, knots := fits.attrs["knots"])
    bends = CubicSpline(knots, np.eye(5), bc_type="natural")(np.linspace(knots[0], knots[-1], 4001), 2)
    penalty = np.pad(np.kron(np.eye(2), bends.T @ bends * np.ptp(knots) / 4000), (0, 2))

    def reml(logs):
        (smoothing, theta), b = np.exp(logs), np.r_[np.full(10, level + 0.5), 0, 0]
        for _ in range(12):
            r = special.expit(x @ b + obs["offset"].to_numpy() - logs[1])
            hessian = x.T * (w * (y + theta) * r * (1 - r)) @ x + smoothing * penalty
            b += np.linalg.solve(hessian, x.T @ (w * (y - (y + theta) * r)) - smoothing * penalty @ b)
        loss = smoothing * b @ penalty @ b / 2 - w @ stats.nbinom.logpmf(y, theta, 1 - r)
        return loss + np.linalg.slogdet(hessian)[1] / 2 - 3 * logs[0], b, x.T * (w * theta * r) @ x

    best = optimize.minimize(lambda logs: reml(logs)[0], [-3, 1], method="Nelder-Mead", options={"xatol": 1e-3}).x
    np.testing.assert_allclose(np.log(fits.loc[0, ["smoothing", "theta"]].astype(float)), best, atol=0.01)
    _, b, fisher = reml(best)
    covariance = np.linalg.inv(fisher + np.exp(best[0]) * penalty)
    assert fits.loc[0, "edf"] == pytest.approx(np.trace(covariance @ fisher), abs=0.01)
    curve = scs.get.trends(adata, n_points=7).query("lineage == '2'")
    rows = np.pad(CubicSpline(knots, np.eye(5), bc_type="natural")(curve["time"]), ((0, 0), (5, 2)))
    np.testing.assert_allclose(np.log(curve["mean"]), rows @ b + obs["offset"].mean(), atol=2e-3)
    errors = np.sqrt(np.diag(rows @ covariance @ rows.T))
    np.testing.assert_allclose(np.log(curve["high"] / curve["mean"]), 1.96 * errors, rtol=5e-3)


def test_the_score_statistic_is_raos():
    obs = cells(3000)
    obs["batch"] = np.where(obs["time"] > 0.7, "c", obs["batch"])  # so that the covariates matter
    adata = counts(obs, 3 + 0.03 * obs[["time"]].to_numpy() + 0.5 * (obs[["batch"]].to_numpy() == "c"), theta=20)
    scs.tl.trends(adata, **GIVEN, covariates="batch")
    y, x = adata.X[:, 0], model_matrix(obs, scs.get.trend_fits(adata).attrs["knots"])
    constants = np.column_stack([x[:, :6].sum(axis=1), x[:, 6:12].sum(axis=1), x[:, 12:]])

    def mean(b):
        return np.exp(constants @ b[:4] + obs["offset"].to_numpy())

    b = optimize.minimize(lambda b: -stats.nbinom.logpmf(y, b[4], b[4] / (b[4] + mean(b))).sum(), [3, 3, 0, 0.5, 20]).x
    v = 1 / (1 + mean(b) / b[4])
    for part, columns, df in ("global", x, 10), (2, np.column_stack([constants[:, 0], x[:, 6:]]), 5):
        score = columns.T @ ((y - mean(b)) * v)
        found = run_test(adata, part=part).iloc[0]
        assert found["statistic"] == pytest.approx(
            score @ np.linalg.solve(columns.T * mean(b) * v @ columns, score), 0.01
        )
        assert found["df"] == df


def test_log_p_outlasts_p():
    outcome = Outcome.empty(3, 1)
    outcome.set_chi_square(0, np.array([0, 200, 5000.0]), 4)
    np.testing.assert_allclose(outcome.log_p[:, 0], [0, np.log(101) - 100, np.log(2501) - 2500], rtol=1e-8)


@pytest.mark.parametrize("seed", range(3))
def test_tight_groups_are_cuts_of_complete_linkage(seed):
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(150, 2))
    ranks = np.linalg.norm(points[:, None] - points, axis=2)[np.triu_indices(150, 1)].argsort().argsort()  # no ties
    tree = linkage(ranks.astype(float), "complete")
    for looseness, masks in tight_groups(squareform(ranks).astype(np.uint16), 12_000).items():
        cut = fcluster(tree, looseness * 12_000 + 0.5, "distance")
        expected = np.flatnonzero(np.bincount(cut) >= 6)[:, None] == cut
        assert len(expected) > 2
        assert sorted(masks.tolist()) == sorted(expected.tolist())


@pytest.mark.parametrize("form", [np.array, sparse.csr_matrix])
def test_genes_that_rise_give_the_others_no_trend(form):
    obs, rises = cells(2000, depth_sd=0.2), np.arange(300) < 90
    adata = counts(obs, np.log(3) + np.outer(obs["time"], rises))
    adata.X, called = form(adata.X), {}
    for offset in "tmm", "tmm_detrended", None:
        scs.tl.trends(adata, **GIVEN | {"offset": offset})
        called[offset] = run_test(adata)["pvalue"].to_numpy() < 0.05
        assert called[offset][rises].all()
    assert called["tmm_detrended"][~rises].mean() < 0.1 < 0.5 < called["tmm"][~rises].mean()
    np.testing.assert_array_equal(called[None], called["tmm_detrended"])


def test_a_pseudotime_of_ones_own_that_follows_depth_gives_no_trends():
    adata = noise(1500, 300, mean=0.3)
    adata.obs["time"] = adata.obs["offset"].rank()
    scs.tl.trends(adata, pseudotime="time")
    assert scs.get.trend_fits(adata).attrs["offset"] == "tmm_detrended"
    assert (run_test(adata)["pvalue"] < 0.05).mean() < 0.07


@pytest.mark.parametrize("slope_sd", [0, 3], ids=["no gene changes", "every gene changes"])
def test_tmm_stays_where_nothing_speaks_against_it(slope_sd):
    obs = cells(1000)
    adata = counts(obs, np.log(3) + np.outer(obs["time"], np.random.default_rng(0).normal(0, slope_sd, 200)))
    scs.tl.trends(adata, **GIVEN | {"offset": None})
    assert scs.get.trend_fits(adata).attrs["offset"] == "tmm"
    np.testing.assert_array_equal(adata.obs["trends_offset"], tmm_offsets(adata.X.astype(np.float64)))


def test_centres_that_are_alike_part_no_genes():
    rng, truth = np.random.default_rng(0), np.arange(60) % 2
    points = 10 * truth[:, None] + rng.normal(0, 0.1, (60, 3))
    apart = truth[:, None] != truth
    np.testing.assert_array_equal(count_partings(points, 6, 1.0, 20, rng), 20 * apart)
    assert count_partings(points, 6, 0.0, 20, rng)[~apart].mean() > 10


def test_clustering_finds_planted_shapes_and_is_fixed_by_the_seed():
    rng, time = np.random.default_rng(0), np.linspace(0, 1, 20)
    shapes = np.array([time, -time, np.sin(np.pi * time), -np.sin(np.pi * time), np.sin(2 * np.pi * time)])
    truth = np.repeat(range(5), 16)
    patterns = standardise(
        np.vstack([standardise(shapes)[truth] + rng.normal(0, 0.15, (80, 20)), rng.normal(size=(4, 20))])
    )
    found, again = (cluster_patterns(patterns, 10, 0.7, 5, 0.95, seed=0, n_jobs=n_jobs) for n_jobs in (1, 2))
    np.testing.assert_array_equal(found.support, again.support)
    assigned = found.labels[:80] >= 0
    assert assigned.mean() > 0.9
    assert len(set(zip(truth[assigned], found.labels[:80][assigned], strict=True))) == found.labels.max() + 1 == 5
    two = cluster_patterns(patterns[:32], 10, 0.7, 5, 0.95, seed=0).labels  # fewer shapes than any k that is tried
    assert sorted(two.reshape(2, 16).tolist()) == [[0] * 16, [1] * 16]
    assert (found.labels[80:] == -1).sum() >= 3
    assert found.support[found.labels >= 0].min() >= 0.7 > found.support[found.labels < 0].mean()
