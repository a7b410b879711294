"""k-means and the overlap of labelings, against scikit-learn and plain sets."""

import numpy as np
import pytest
from sklearn import metrics
from sklearn.cluster import KMeans

from sincell_sc._cluster.kmeans import kmeans, kmeans_of_samples
from sincell_sc._cluster.overlap import adjusted_rand_index, best_overlaps, contingency, normalized_mutual_information


@pytest.mark.parametrize(("n_points", "n_dims", "k"), [(40, 1, 3), (700, 5, 8), (257, 30, 2)])
def test_lloyd_from_given_centres_equals_scikit_learn(n_points, n_dims, k):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(n_points, n_dims))
    expected = KMeans(k, init=points[:k], n_init=1, tol=0).fit(points)
    fit = kmeans(points, k, rng, centres=points[:k])
    np.testing.assert_array_equal(fit.labels, expected.labels_)
    np.testing.assert_allclose(fit.centres, expected.cluster_centers_, atol=1e-10)
    assert fit.inertia == pytest.approx(expected.inertia_)


def test_one_start_finds_separate_groups_and_repeats():
    rng = np.random.default_rng(0)
    truth = rng.integers(10, size=600)
    points = 20 * np.eye(10)[truth] + rng.normal(size=(600, 10))
    first, again = (kmeans(points, 10, np.random.default_rng(1)).labels for _ in range(2))
    assert adjusted_rand_index(contingency(truth, first)) == 1
    np.testing.assert_array_equal(first, again)


def test_fits_of_samples_equal_single_fits_and_label_every_point():
    points, samples = np.random.default_rng(0).normal(size=(300, 7)), np.arange(300).reshape(3, 100)[:, ::-1]
    labels, centres = kmeans_of_samples(points, 5, np.random.default_rng(1), samples=samples)
    rng = np.random.default_rng(1)
    np.testing.assert_allclose(centres, [kmeans(points[sample], 5, rng).centres for sample in samples])
    np.testing.assert_array_equal(labels, [metrics.pairwise_distances_argmin(points, own) for own in centres])


def test_an_empty_cluster_is_filled_unless_too_few_points_differ():
    rng = np.random.default_rng(0)
    points = np.repeat([[0.0], [1.0], [5.0]], 4, axis=0)
    assert set(kmeans(points, 3, rng, centres=np.array([[0.0], [90.0], [99.0]])).labels) == {0, 1, 2}
    fit = kmeans(points, 5, rng)
    assert len(set(fit.labels)) == 3
    assert fit.inertia == 0
    assert np.isfinite(fit.centres).all()


@pytest.mark.parametrize("seed", range(3))
def test_overlaps_equal_those_of_sets(seed):
    rng = np.random.default_rng(seed)
    first = rng.integers(-1, 4, size=200)
    second = np.where(rng.random(200) < 0.5, first, rng.integers(-1, 6, size=200))
    both = (first >= 0) & (second >= 0)
    a, b = first[both], second[both]
    expected = [max(np.sum((a == i) & (b == j)) / np.sum((a == i) | (b == j)) for j in set(b)) for i in range(5)]
    np.testing.assert_allclose(best_overlaps(first, second, 5)[0], expected)
    table = contingency(first, second)
    assert adjusted_rand_index(table) == pytest.approx(metrics.adjusted_rand_score(a, b))
    assert normalized_mutual_information(table) == pytest.approx(metrics.normalized_mutual_info_score(a, b))
