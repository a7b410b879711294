"""The building blocks against slow, obvious versions."""

from itertools import combinations

import numpy as np
import pytest
from scipy import stats
from scipy.interpolate import make_smoothing_spline
from scipy.optimize import brentq
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import cdist

from sincell_sc._lineages import Clusters, TreeRecipe, polyline
from sincell_sc._lineages.clusters import cluster_distances
from sincell_sc._lineages.polyline import Projector, arc_lengths
from sincell_sc._lineages.shrinkage import KERNELS, _whiskers, shared_groups
from sincell_sc._lineages.spline import smooth
from sincell_sc._lineages.tree import span
from sincell_sc._lineages.weights import distance_quantiles


@pytest.mark.parametrize(("n_vertices", "n_dims"), [(2, 3), (5, 2), (150, 2), (150, 10), (1000, 4)])
def test_projection_equals_a_full_search(n_vertices, n_dims):
    rng = np.random.default_rng(n_vertices)
    vertices = 1e4 + rng.normal(size=(n_vertices, n_dims)).cumsum(axis=0)  # a tangle, far from the origin
    cells = vertices[rng.integers(n_vertices, size=700)] + rng.normal(0, 3, (700, n_dims))
    steps, offsets = np.diff(vertices, axis=0), cells[:, None] - vertices[:-1]
    along = np.clip((offsets * steps).sum(axis=2) / (steps**2).sum(axis=1), 0, 1)
    squared = ((offsets - along[..., None] * steps) ** 2).sum(axis=2)
    best, arc = squared.argmin(axis=1), arc_lengths(vertices)

    time, distance = Projector(cells).project(vertices)
    np.testing.assert_allclose(distance, squared.min(axis=1), atol=1e-6)
    np.testing.assert_allclose(time, arc[best] + along[np.arange(700), best] * np.diff(arc)[best], atol=1e-6)


def test_projection_in_threads_equals_the_serial_one(monkeypatch):
    monkeypatch.setattr(polyline, "_CELLS_PER_TASK", 100)
    cells, vertices = np.split(np.random.default_rng(0).normal(size=(1030, 3)), [1000])
    np.testing.assert_allclose(Projector(cells, n_jobs=2).project(vertices), Projector(cells).project(vertices), 1e-12)


@pytest.mark.parametrize("df", [3, 5, 10])
def test_spline_equals_the_one_with_a_knot_at_every_point(df):
    rng = np.random.default_rng(df)
    time, weights = np.linspace(0, 10, 40) + rng.uniform(0, 0.2, 40), rng.uniform(0.2, 1, 40)
    values = np.sin(time) + rng.normal(0, 0.3, 40)
    second = np.diff(np.diff(np.eye(40), axis=0) / np.diff(time)[:, None], axis=0)
    gaps = np.diff(time)
    band = np.diag(gaps[1:] + gaps[:-1]) / 3 + (np.diag(gaps[1:-1], 1) + np.diag(gaps[1:-1], -1)) / 6
    roughness = second.T @ np.linalg.solve(band, second) / weights[:, None]
    strength = brentq(lambda value: np.trace(np.linalg.inv(np.eye(40) + value * roughness)) - df, 1e-4, 1e4)
    exact = make_smoothing_spline(time, values, weights, lam=strength)

    found = smooth(time, values[:, None], weights, np.r_[time, time[-1] + 3], df)[:, 0]
    np.testing.assert_allclose(found, np.r_[exact(time), exact(time[-1]) + 3 * exact(time[-1], 1)], atol=5e-3)


def test_spline_interpolates_few_times():
    time, values = np.array([0.0, 0, 1, 3]), np.array([[0.0], [2], [5], [1]])
    np.testing.assert_allclose(smooth(time, values, np.ones(4), time, 5)[:, 0], [1, 1, 5, 1], atol=1e-4)


def test_quantiles_are_running_shares_and_ties_are_equal():
    rng = np.random.default_rng(0)
    distance, weights = rng.random((2, 3, 50))
    shares = (weights / weights.sum(axis=0)).ravel()
    expected = (distance.ravel() <= distance.reshape(-1, 1)) @ shares / 50
    np.testing.assert_allclose(distance_quantiles(distance, weights).ravel(), expected)
    assert np.ptp(distance_quantiles(np.ones((3, 50)), weights)) == 0


@pytest.mark.parametrize("name", KERNELS)
def test_kernels_are_tails_with_unit_variance(name):
    grid = np.linspace(-6, 6, 6001)
    mass = -np.diff(KERNELS[name](grid))
    assert mass.min() > -1e-12
    assert (mass.sum(), mass @ (grid[1:] - 0.001) ** 2) == pytest.approx((1, 1), abs=1e-4)


def test_whiskers_and_groups():
    assert _whiskers(np.array([30.0, 1, 2, 3, 4, 5, -3])) == (-3, 5)  # hinges 1.5 and 4.5
    assert shared_groups([[0, 1, 2], [0, 1, 3], [0, 4], [5]]) == [(0, 1), (0, 1, 2)]


@pytest.mark.parametrize("center", ["mean", "median"])
@pytest.mark.parametrize("distance", ["scaled", "diagonal", "euclidean", "mnn"])
def test_distances(distance, center):
    rng = np.random.default_rng(0)
    groups = [rng.normal(size=(size, 3)) @ rng.normal(size=(3, 3)) + size / 30 for size in (30, 81, 120)]
    clusters = Clusters.of(np.repeat([0, 1, 2], [30, 81, 120]))
    found = cluster_distances(np.vstack(groups), clusters, TreeRecipe(distance, center))
    for (i, a), (j, b) in combinations(enumerate(groups), 2):
        gap, summed = getattr(np, center)(a, axis=0) - getattr(np, center)(b, axis=0), np.cov(a.T) + np.cov(b.T)
        pairs = cdist(a, b)
        squared = {
            "scaled": gap @ np.linalg.solve(summed, gap),
            "diagonal": (gap**2 / summed.diagonal()).sum(),
            "euclidean": gap @ gap,
            "mnn": np.median(pairs[(stats.rankdata(pairs, axis=0) <= 50) & (stats.rankdata(pairs, axis=1) <= 50)] ** 2),
        }
        assert found[i, j] == found[j, i] == pytest.approx(np.sqrt(squared[distance]), rel=1e-7)


def test_memberships_are_frequency_weights():
    rng = np.random.default_rng(0)
    points, soft = rng.normal(size=(60, 2)), rng.dirichlet([1, 1], 60)
    gap = np.subtract(*(np.average(points, 0, share) for share in soft.T))
    summed = sum(np.cov(points.T, aweights=share, ddof=0) * share.sum() / (share.sum() - 1) for share in soft.T)
    found = cluster_distances(points, Clusters(soft.argmax(axis=1), 2, soft), TreeRecipe())
    assert found[0, 1] == pytest.approx(np.sqrt(gap @ np.linalg.solve(summed, gap)))


@pytest.mark.parametrize("seed", range(5))
def test_ends_are_leaves_and_the_rest_is_spanned_alone(seed):
    centers = np.random.default_rng(seed).normal(size=(9, 2))
    distances = cdist(centers, centers)
    graph = span(distances, [0, 1])
    assert np.diff(graph.indptr)[:2].tolist() == [1, 1]
    expected = minimum_spanning_tree(distances[2:, 2:]).sum() + distances[:2, 2:].min(axis=1).sum()
    assert graph.edges()[2].sum() == pytest.approx(expected)


def test_two_ends_join_only_in_a_forest():
    line = np.array([[0.0], [1], [10], [11]])
    assert [part.tolist() for part in span(cdist(line, line), [0, 1]).edges()[:2]] == [[0, 1, 2], [2, 2, 3]]
    assert span(cdist(line, line), [0, 1], omega=3).components().tolist() == [0, 0, 1, 1]
