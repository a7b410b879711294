"""Louvain and Leiden against igraph and leidenalg, and against what their definitions promise."""

import signal
import subprocess
import sys

import igraph
import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from sincell_sc._cluster import communities
from sincell_sc._clustering.libraries import leidenalg_labels
from sincell_sc._clustering.snn import shared_neighbors
from sincell_sc._graph.seeding import seeded_igraph
from sincell_sc._space import Points

METHODS = ["louvain", "leiden"]


def found(graph, method, resolution=1.0, seed=0):
    return communities(sparse.csr_array(graph), method, resolution, np.random.default_rng(seed))


def modularity(graph, labels, resolution):
    weights = sparse.csr_array(graph).toarray()
    expected = resolution * np.outer(weights.sum(axis=0), weights.sum(axis=0)) / weights.sum()
    return ((weights - expected) * (labels[:, None] == labels)).sum() / weights.sum()


def random_graph(seed):
    rng = np.random.default_rng(seed)
    size = rng.integers(5, 60)
    upper = np.triu(
        rng.choice([1, 1, 0.3, 1e-6], (size, size)) * (rng.random((size, size)) < rng.uniform(0.03, 0.5)), 1
    )
    upper[0, 1] = 1
    return upper + upper.T


@pytest.mark.parametrize("resolution", [0.1, 0.8, 3])
@pytest.mark.parametrize("method", METHODS)
def test_the_modularity_is_as_high_as_igraphs(method, resolution):
    graph = shared_neighbors(Points(np.random.default_rng(0).normal(size=(800, 4))).nearest(14)[0])
    network, theirs = igraph.Graph.Weighted_Adjacency(graph.toarray(), mode="upper"), []
    for seed in range(10):
        with seeded_igraph(seed):
            if method == "louvain":
                theirs.append(network.community_multilevel("weight", resolution=resolution).membership)
            else:
                theirs.append(network.community_leiden("modularity", "weight", resolution=resolution).membership)
    ours = [found(graph, method, resolution, seed) for seed in range(10)]
    ours, theirs = ([modularity(graph, np.array(labels), resolution) for labels in each] for each in (ours, theirs))
    assert np.mean(ours) > np.mean(theirs) - 0.003


@pytest.mark.parametrize("resolution", [0.1, 0.8, 3])
def test_leiden_comes_within_a_hundredth_of_the_modularity_at_which_leidenalg_converges(resolution):
    graph = shared_neighbors(Points(np.random.default_rng(0).normal(size=(500, 4))).nearest(14)[0])
    ours = [modularity(graph, found(graph, "leiden", resolution, seed), resolution) for seed in range(5)]
    theirs = [modularity(graph, leidenalg_labels(graph, resolution, seed), resolution) for seed in range(5)]
    assert np.mean(ours) > np.mean(theirs) - 0.01


def test_leiden_and_leidenalg_find_the_same_planted_communities():
    points = np.random.default_rng(0).normal(size=(400, 5)) + 5 * np.eye(5)[np.arange(400) % 5]
    graph = shared_neighbors(Points(points).nearest(19)[0])
    ours = found(graph, "leiden", 0.5)
    theirs = leidenalg_labels(graph, 0.5, 0)
    assert ours.max() == 4
    np.testing.assert_array_equal(ours[:, None] == ours, theirs[:, None] == theirs)


@pytest.mark.parametrize("seed", range(30))
@pytest.mark.parametrize("method", METHODS)
def test_no_two_communities_gain_from_merging_and_leidens_are_connected(method, seed):
    graph, resolution = random_graph(seed), [0.3, 1, 4][seed % 3]
    labels = found(graph, method, resolution, seed)
    assert set(labels) == set(range(labels.max() + 1))
    reached = modularity(graph, labels, resolution)
    for own in range(labels.max() + 1):
        assert (
            method == "louvain"
            or connected_components(sparse.csr_array(graph[labels == own][:, labels == own]))[0] == 1
        )
        for other in range(own):
            assert modularity(graph, np.where(labels == own, other, labels), resolution) <= reached + 1e-9


@pytest.mark.parametrize("method", METHODS)
def test_a_ring_of_cliques_a_diagonal_and_no_edges(method):
    truth = np.arange(40) // 5
    graph = (truth[:, None] == truth) * 1.0
    graph[np.arange(0, 40, 5), np.arange(-1, 39, 5)] = graph[np.arange(-1, 39, 5), np.arange(0, 40, 5)] = 1
    labels = found(graph, method)
    np.testing.assert_array_equal(labels[:, None] == labels, truth[:, None] == truth)
    np.testing.assert_array_equal(found(graph + 100 * np.eye(40), method), labels)
    for size in 1, 4:
        assert found(np.zeros((size, size)), method).tolist() == list(range(size))


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer signal")
def test_an_interrupt_in_leiden_leaves_the_interpreter_alive():
    code = """
import signal, anndata, numpy, sincell_sc as scs
adata = anndata.AnnData(obsm={"X_pca": numpy.random.default_rng(0).normal(size=(10_000, 3))})
scs.pp.snn(adata)
scs.tl.cluster(adata, neighbors_key="snn", n_iter=0)
signal.signal(signal.SIGALRM, signal.default_int_handler)
for step in range(1, 13):
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.02 * step, 2)
        while True:
            scs.tl.cluster(adata, neighbors_key="snn", n_iter=0, key_added="again")
    except KeyboardInterrupt:
        signal.setitimer(signal.ITIMER_REAL, 0)
        print(step)
"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True, timeout=300)
    assert len(result.stdout.split()) == 12
