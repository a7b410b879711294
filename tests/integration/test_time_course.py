"""Batches that cover different stretches of a trajectory keep their places along it."""

import numpy as np
import pandas as pd
import pytest
from helpers import simulated
from scipy import sparse, stats
from scipy.sparse.csgraph import dijkstra, minimum_spanning_tree
from scipy.spatial.distance import cdist

import sincell_sc as scs
from sincell_sc._space.mnn import correct_batches

#: The number of days, the blur of their borders, and the share of each day's stretch that has no cells.
DESIGNS = {"overlapping": (4, 0.05, 0), "abutting": (4, 0, 0), "apart": (4, 0, 0.3), "many": (8, 0.02, 0)}


def time_course(topology, design, effect):
    n_days, blur, gap = DESIGNS[design]
    adata = simulated(topology, n_cells=900, n_genes=300, rng=2)
    rng = np.random.default_rng(0)
    adata.obs["time"] = time = adata.obs["true_time"] / adata.obs["true_time"].max()
    adata.obs["day"] = np.clip((time + rng.normal(0, blur, adata.n_obs)) * n_days, 0, n_days - 1).astype(int)
    values = adata.X + effect * rng.normal(size=(n_days, adata.n_vars))[adata.obs["day"]]
    values -= values.mean(axis=0)
    adata.obsm["states"] = values @ np.linalg.eigh(values.T @ values)[1][:, :-31:-1]
    return adata[time * n_days % 1 >= gap].copy()


def order(points, time):
    """Return how well the path lengths from the earliest cells, over a graph of neighbours, follow `time`."""
    distances = cdist(points, points)
    near = distances <= np.sort(distances, axis=1)[:, [15]]
    graph = minimum_spanning_tree(distances).maximum(sparse.csr_matrix(distances * near))
    return stats.spearmanr(dijkstra(graph, False, np.argsort(time)[:20]).mean(axis=0), time).statistic


@pytest.mark.parametrize("topology", ["line", "fork"])
@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("effect", [0, 0.12])
@pytest.mark.filterwarnings("ignore:.*mix poorly")
def test_days_stay_in_order(topology, design, effect):
    adata = time_course(topology, design, effect)
    scs.pp.integrate(adata, "day", use_rep="states")
    assert order(adata.obsm["X_integrated"], adata.obs["time"].to_numpy()) > 0.9


def on_a_line(starts, ends, offsets, n_cells=300):
    rng = np.random.default_rng(0)
    codes = np.repeat(np.arange(len(starts)), n_cells)
    points = rng.normal(size=(len(codes), 10))
    points[:, 0] += rng.uniform(np.array(starts)[codes], np.array(ends)[codes])
    points[:, 1] += np.array(offsets)[codes]
    return points, codes


@pytest.mark.parametrize("starts", [(0, 8, 16), (0, 12, 24), (0, 16, 32), (0, 2, 2)])
def test_an_effect_across_the_line_goes_and_progress_along_it_stays(starts):
    points, codes = on_a_line(starts, np.add(starts, 12), (0, 6, -5))
    means = pd.DataFrame(correct_batches(points, codes)).groupby(codes).mean()
    np.testing.assert_allclose(means[0] - means[0][0], starts, atol=1)
    assert np.ptp(means[1]) < 1.5


@pytest.mark.parametrize("n_batches", [2, 6])
def test_batches_of_one_round_cloud_are_merged(n_batches):
    rng = np.random.default_rng(0)
    codes = np.arange(900) % n_batches
    points = rng.normal(size=(900, 20)) + 1.5 * rng.normal(size=(n_batches, 20))[codes]
    assert pd.DataFrame(correct_batches(points, codes)).groupby(codes).mean().std().max() < 0.3


@pytest.mark.parametrize(("n_types", "effect"), [(2, 6), (3, 16)])
def test_an_effect_along_an_axis_that_all_types_share_goes(n_types, effect):
    rng = np.random.default_rng(0)
    codes = np.arange(600 * n_types) % 2
    points = rng.normal(size=(len(codes), 20)) + np.repeat(3 * rng.normal(size=(n_types, 20)), 600, axis=0)
    points[:, 0] = rng.normal(effect * codes, 2)
    assert np.ptp(pd.Series(correct_batches(points, codes)[:, 0]).groupby(codes).mean()) < 2  # the types' own spread
