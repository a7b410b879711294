"""The fast kernels against slow, obvious oracles."""

from itertools import combinations

import anndata as ad
import numpy as np
import pytest
from helpers import simulated
from scipy import sparse
from scipy.sparse.csgraph import connected_components, dijkstra
from scipy.spatial.distance import cdist, pdist, squareform
from scipy.stats import entropy, rankdata
from sklearn.metrics import mutual_info_score

import sincell_sc as scs
from sincell_sc import _store
from sincell_sc._cluster import kmedoids
from sincell_sc._graph import Graph, distances_from, imc_graph, minimum_spanning_tree, neighbor_graph
from sincell_sc._graph.layout import tree_layout
from sincell_sc._matrix import by_cell, digest_rows, row_blocks, summarize_columns
from sincell_sc._space import METRICS, Expression, GeneSpace, Points, metrics, pca
from sincell_sc._space.eigen import leading_eigenpairs
from sincell_sc._stats.ranks import centred_ranks


def cloud(seed, tied):
    """Points in a few clumps; on a small grid, with many ties and duplicates, if `tied`."""
    rng = np.random.default_rng(seed)
    n_cells, n_dims = rng.integers(2, 260), rng.integers(1, 7)
    points = rng.normal(size=(n_cells, n_dims)) + 12 * rng.integers(3, size=(n_cells, 1))
    return points.round() if tied else points


def edge_set(graph):
    return set(zip(*graph.edges()[:2], strict=True))


def kruskal(distances):
    component, edges = np.arange(len(distances)), set()
    for _, i, j in sorted((distances[i, j], i, j) for i, j in combinations(range(len(distances)), 2)):
        if component[i] != component[j]:
            component[component == component[j]] = component[i]
            edges.add((i, j))
    return edges


def neighbours(distances, k, component):
    outside = np.where(component[:, None] == component, np.inf, distances)
    return (outside <= np.sort(outside, axis=1)[:, [min(k, len(outside)) - 1]]) & np.isfinite(outside)


def pairs_of(linked):
    return set(zip(*np.nonzero(np.triu(linked)), strict=True))


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize("seed", range(6))
def test_graphs_equal_their_definitions(seed, tied):
    points = cloud(seed, tied)
    distances, space, k = cdist(points, points), Points(points), 1 + seed % 4
    assert edge_set(minimum_spanning_tree(space)) == kruskal(distances)
    near = neighbours(distances, k, np.arange(len(points)))
    assert edge_set(neighbor_graph(space, k, mutual=True)) == pairs_of(near & near.T)
    assert edge_set(neighbor_graph(space, k, mutual=False)) == pairs_of(near | near.T)
    linked = near & near.T
    while (component := connected_components(linked)[1]).any():
        near = neighbours(distances, k, component)
        linked |= near & near.T
    assert edge_set(imc_graph(space, k)) == pairs_of(linked)


def test_search_in_parts_finds_the_nearest_cells():
    points = np.random.default_rng(0).normal(size=(5000, 4))
    index, distance = Points(points).nearest(5)
    expected = cdist(points[::50], points)
    np.testing.assert_array_equal(index[::50], np.argsort(expected, axis=1)[:, 1:6])
    np.testing.assert_allclose(distance[::50], np.sort(expected, axis=1)[:, 1:6])


def test_range_search_of_many_cells_keeps_duplicates():
    points = np.random.default_rng(0).random((7500, 2))
    points[1] = points[0]
    first, second, length = Points(points).within(0.003)
    assert len(first) == (pdist(points) <= 0.003).sum()
    assert length[(first == 0) & (second == 1)].tolist() == [0]


def information_distance(a, b):
    a, b = (np.digitize(cell, [0, 1, 2], right=True) for cell in (a, b))
    joint = entropy(np.bincount(4 * a + b))
    return 1 - mutual_info_score(a, b) / joint if joint else 0


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("in_blocks", [False, True])
def test_metrics(metric, in_blocks, monkeypatch):
    if in_blocks:
        monkeypatch.setattr(metrics, "_KEPT_ENTRIES", 100)
    values = np.log1p(np.random.default_rng(0).poisson(np.geomspace(0.3, 20, 70), (17, 70)))
    oracle = {"l1": "cityblock", "pearson": "correlation", "spearman": "correlation", "mi": information_distance}
    expected = squareform(
        pdist(rankdata(values, axis=1) if metric == "spearman" else values, oracle.get(metric, metric))
    )
    for matrix in (values, sparse.csr_array(values)):
        space = GeneSpace(Expression(matrix), metric)
        np.testing.assert_allclose(space.matrix(), expected, atol=1e-8)
        assert edge_set(minimum_spanning_tree(space)) == kruskal(space.matrix())


@pytest.mark.parametrize(("shape", "limit"), [((300, 150), 4096), ((90, 400), 4096), ((300, 150), 10), ((300, 7), 2)])
@pytest.mark.parametrize("scale", [False, True])
def test_every_route_to_the_pca_of_a_gene_subset_equals_the_svd(shape, limit, scale, monkeypatch):
    monkeypatch.setitem(pca.__globals__, "_MAX_GRAM_SIZE", limit)
    values = np.log1p(np.random.default_rng(0).poisson(1, shape))
    genes = np.flatnonzero(np.arange(shape[1]) % 4)
    centred = values[:, genes] - values[:, genes].mean(axis=0)
    left, spread, _ = np.linalg.svd(centred / (centred.std(axis=0, ddof=1) if scale else 1), full_matrices=False)
    for matrix in (values, sparse.csr_array(values)):
        found = pca(Expression(matrix).with_genes(genes), 4, scale=scale)
        np.testing.assert_allclose(np.abs(found.scores), np.abs(left[:, :4] * spread[:4]), atol=1e-6)


@pytest.mark.parametrize("n_genes", [5, 400])
def test_cross_products_of_very_sparse_values(n_genes):
    values = np.log1p(np.random.default_rng(0).poisson(0.05, (60, n_genes)))
    data = Expression(sparse.csr_array(values))
    np.testing.assert_allclose(data.gene_scatter(), 59 * np.cov(values[:, data.genes].T), atol=1e-12)


@pytest.mark.parametrize("n_columns", [1, 4, 9, 33])
def test_sparse_products_and_sums_over_several_blocks_equal_the_dense_ones(n_columns):
    rng = np.random.default_rng(n_columns)
    values = rng.random((70_001, 70)) * (rng.random((70_001, 70)) < np.linspace(0, 0.6, 70))
    data, plain = Expression(sparse.csr_array(values)), Expression(values)
    loadings, scores, centred = (
        rng.random((69, n_columns)),
        rng.random((70_001, n_columns)),
        plain.block(slice(None), centre=True),
    )
    assert len(row_blocks(data.matrix)) > 1
    np.testing.assert_allclose(data.summary.variance, values.var(axis=0, ddof=1))
    np.testing.assert_array_equal(data.summary.digest, plain.summary.digest)
    np.testing.assert_array_equal(digest_rows(data.matrix), digest_rows(values))
    np.testing.assert_allclose(data.project(loadings), centred @ loadings, atol=1e-10)
    np.testing.assert_allclose(data.back_project(scores), centred.T @ scores, atol=1e-8)
    np.testing.assert_allclose(data.gene_scatter(), centred.T @ centred, atol=1e-8)


@pytest.mark.parametrize("leading", [[9, 9, 5], [50, 3, 2], [2, 2, 2]])
@pytest.mark.parametrize("tail", [0, 1, -30])
def test_eigenpairs_with_repeats_low_rank_and_negative_values(leading, tail):
    rng = np.random.default_rng(0)
    basis = np.linalg.qr(rng.normal(size=(200, 200)))[0]
    matrix = basis * np.append(leading, tail * rng.random(197)) @ basis.T
    values, vectors = leading_eigenpairs(matrix, 3)
    np.testing.assert_allclose(values, leading)
    np.testing.assert_allclose(matrix @ vectors, vectors * values, atol=1e-7)


@pytest.mark.parametrize("seed", range(5))
def test_path_lengths_equal_dijkstra(seed):
    rng = np.random.default_rng(seed)
    n_nodes, n_edges = 150, 100 * (1 + seed)
    graph = Graph.from_edges(n_nodes, (*rng.integers(n_nodes, size=(2, n_edges)), rng.integers(4, size=n_edges) / 3))
    np.testing.assert_allclose(distances_from(graph, np.arange(n_nodes)), dijkstra(graph.to_sparse()))


def test_ranks_with_ties_signs_and_tiny_values():
    values = np.random.default_rng(0).choice([-2.5, -1e-300, -0.0, 0.0, 1e-20, 0.3, 7e9], (3, 200))
    np.testing.assert_array_equal(centred_ranks(values), rankdata(values, axis=1) - 100.5)
    assert centred_ranks(np.array([0.1 + 0.2, 0.3])).tolist() == [0, 0]


def test_column_moments_survive_a_large_mean():
    values = np.random.default_rng(0).poisson(0.5, (50, 4)) + np.array([0, 1e9, 0, 0])
    values[:, 2] = 3
    for matrix in (values, sparse.csr_array(values)):
        summary = summarize_columns(matrix)
        np.testing.assert_allclose(summary.variance, values.var(axis=0, ddof=1))
        assert summary.constant.tolist() == [False, False, True, False]


def test_no_swap_improves_the_medoids():
    distances = squareform(pdist(cloud(3, False)[:40]))
    labels = kmedoids(distances, 4)
    medoids = [
        np.flatnonzero(labels == c)[distances[np.ix_(labels == c, labels == c)].sum(axis=1).argmin()] for c in range(4)
    ]
    swapped = (distances[[*medoids[:place], cell, *medoids[place + 1 :]]] for place in range(4) for cell in range(40))
    assert min(rows.min(axis=0).sum() for rows in swapped) == pytest.approx(distances[medoids].min(axis=0).sum())


@pytest.mark.parametrize("step", [1, 2])
def test_tree_layout_keeps_edge_lengths_in_trees_and_forests(step):
    first, second, length = (part[::step] for part in minimum_spanning_tree(Points(cloud(0, True))).edges())
    positions = tree_layout(Graph.from_edges(second.max() + 1, (first, second, length)))
    np.testing.assert_allclose(np.linalg.norm(positions[first] - positions[second], axis=1), length, atol=1e-9)


@pytest.mark.parametrize("dtype", [np.float32, np.int16, bool])
@pytest.mark.parametrize("order", "CF")
def test_the_non_zeros_of_an_array_are_those_that_scipy_finds(dtype, order):
    values = np.random.default_rng(0).poisson(0.2, (900, 700)).astype(dtype, order=order)
    values[300:800] = 0
    found, expected = by_cell(values), sparse.csr_array(values.astype(np.float64))
    assert found.dtype == np.float64
    for part in ("indptr", "indices", "data"):
        np.testing.assert_array_equal(getattr(found, part), getattr(expected, part))


@pytest.mark.parametrize("backed", [None, "r"])
def test_a_large_array_of_mostly_zeros_is_read_as_sparse_and_its_results_are_dense(backed, monkeypatch, tmp_path):
    simulated(n_cells=200, n_genes=100, mean_count=0.2).write_h5ad(tmp_path / "cells.h5ad")

    def results():
        adata = ad.read_h5ad(tmp_path / "cells.h5ad", backed=backed)
        scs.pp.normalize(adata, "rpm", key_added="rpm")
        scs.tl.hierarchy(adata)
        outputs = adata.layers["rpm"], scs.pp.replicates(adata, n_replicates=2).X
        assert all(isinstance(values, np.ndarray) for values in outputs)
        return _store.read_matrix(adata), *outputs, adata.obsp["hierarchy_distances"].toarray()

    as_array, *expected = results()
    monkeypatch.setattr(_store.inputs, "BLOCK_ENTRIES", 1000)
    as_sparse, *found = results()
    np.testing.assert_array_equal(as_sparse.toarray(), as_array)
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-6)


@pytest.mark.parametrize(("rank", "scale"), [(1200, 1), (1200, 1e90), (1200, 1e-90), (6, 1)])
def test_rough_eigenpairs_of_a_large_matrix_at_any_scale_and_rank(rank, scale):
    values = np.random.default_rng(0).normal(size=(rank, 1103)) * (1 + 9 * (np.arange(rank) < 6))[:, None]
    gram = values.T @ values * scale
    found, vectors = leading_eigenpairs(np.tril(gram), 10, 1e-4)
    expected, axes = np.linalg.eigh(gram)
    np.testing.assert_allclose(found, expected[:-11:-1], rtol=1e-4, atol=1e-12 * expected[-1])
    np.testing.assert_allclose(np.abs(np.sum(vectors * axes[:, :-11:-1], axis=0))[:6], 1, atol=1e-6)
