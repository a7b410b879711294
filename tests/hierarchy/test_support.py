"""Support, its null, the comparison of hierarchies, and results that have gone stale."""

import anndata as ad
import numpy as np
import pytest
from helpers import refused, simulated
from scipy import sparse
from scipy.sparse.csgraph import dijkstra
from scipy.stats import spearmanr

import sincell_sc as scs
from sincell_sc._hierarchy import PathReference
from sincell_sc._hierarchy.stored import read_replayable


def similarity(adata, method="genes", **options):
    scs.tl.support(adata, method=method, **options)
    return scs.get.support(adata, method=method)["similarity"].to_numpy()


@pytest.mark.parametrize("method", ["genes", "cells"])
def test_the_seed_and_not_the_worker_count_fixes_the_result(late, method):
    scs.tl.hierarchy(late)
    serial = similarity(late, method, n_iter=7, n_jobs=1)
    np.testing.assert_array_equal(similarity(late, method, n_iter=9, n_jobs=3)[:7], serial)
    assert (similarity(late, method, n_iter=7, rng=1) != serial).all()


def test_similarity_on_a_cell_subset_is_spearman_of_the_paths(late):
    scs.tl.hierarchy(late, method="imc")
    stored, cells = read_replayable(late, "hierarchy"), np.arange(0, 49, 2)
    graph = stored.recipe.fit(stored.data.with_cells(cells), None).graph
    upper = np.triu_indices(len(cells), 1)
    expected = spearmanr(
        dijkstra(stored.graph.to_sparse())[np.ix_(cells, cells)][upper], dijkstra(graph.to_sparse())[upper]
    )
    assert PathReference.of(stored.graph).similarity(graph, cells) == pytest.approx(expected.statistic)


@pytest.mark.parametrize(
    ("topology", "recipe"), [("none", {"method": "mst", "n_comps": 10}), ("fork", {"method": "imc"}), ("tree", {})]
)
@pytest.mark.parametrize("method", ["genes", "cells"])
def test_sampled_pairs_err_by_about_a_hundredth(topology, recipe, method):
    adata = simulated(topology, n_cells=1200, n_genes=150, noise="high")
    scs.tl.hierarchy(adata, **recipe)
    exact = similarity(adata, method, n_iter=5, exact=True, null=False)
    assert scs.get.support(adata, method=method).attrs["exact"]
    error = similarity(adata, method, n_iter=5, null=False) - exact
    assert not scs.get.support(adata, method=method).attrs["exact"]
    assert np.sqrt(np.mean(error**2)) < 0.01


@pytest.mark.parametrize(("topology", "low", "high"), [("fork", 0.04, 1), ("cloud", -0.04, 0.04)])
def test_a_trajectory_beats_its_null_and_a_cloud_does_not(topology, low, high):
    gaps = []
    for seed in range(8):  # one cloud's gap has a standard deviation of 0.07
        adata = simulated(topology, n_cells=400, n_genes=300, rng=seed)
        scs.tl.hierarchy(adata)
        scs.tl.support(adata, n_iter=24)
        median = scs.get.support(adata).median()
        gaps.append(median["similarity"] - median["null_similarity"])
    assert low < np.mean(gaps) < high


@pytest.mark.parametrize("method", ["genes", "cells", "replicates"])
def test_sincells_methods_get_a_null_on_request_only(late, method):
    scs.tl.hierarchy(late, method="mst")
    alone = similarity(late, method, n_iter=5)
    assert list(scs.get.support(late, method=method)) == ["similarity"]
    np.testing.assert_array_equal(similarity(late, method, n_iter=5, null=True), alone)
    assert scs.get.support(late, method=method)["null_similarity"].between(-1, 1).all()


def test_a_cell_that_is_constant_in_a_subset_gives_one_warning(late):
    late.X[0, 2:] = 0
    late.X[0, :2] = 1
    scs.tl.hierarchy(late, method="mst", reduction=None, metric="pearson")
    with pytest.warns(UserWarning, match="distance 1") as caught:
        assert np.isfinite(similarity(late, n_iter=30)).all()
    assert len(caught) == 1


def test_equal_path_lengths_give_nan_with_a_warning():
    adata = ad.AnnData(0.7 * np.eye(4))
    scs.tl.hierarchy(adata, method="imc", reduction=None)
    with pytest.warns(UserWarning, match="all path lengths"):
        assert np.isnan(similarity(adata, n_iter=2)).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_iter": 0}, "n_iter=0"),
        ({"fraction": 1.5}, "at most 1"),
        ({"fraction": 0}, "above 0"),
        ({"fraction": 0.01}, "above the rank of a gene subset"),
        ({"method": "cells", "fraction": 0.1}, "above the rank of a cell subset"),
        ({"method": "bootstrap"}, "'genes', 'replicates', 'cells'"),
        ({"key": "other"}, "Run `scs.tl.hierarchy` first, or pass one of the keys 'hierarchy'"),
        ({"n_jobs": 0}, "n_jobs=0"),
    ],
)
def test_bad_options(late, options, message):
    scs.tl.hierarchy(late, method="mst", n_comps=10)
    with refused(late, message):
        scs.tl.support(late, **options)


def test_reordering_renaming_and_sparsifying_are_harmless(late):
    scs.tl.hierarchy(late, method="mst")
    expected, changed = similarity(late, n_iter=4), late[::-1].copy()
    changed.obs_names, changed.var_names, changed.X = (
        "x" + changed.obs_names,
        "x" + changed.var_names,
        sparse.csr_matrix(changed.X),
    )
    np.testing.assert_allclose(similarity(changed, n_iter=4), expected)
    assert len(similarity(late[:, ::-1].copy(), n_iter=4)) == 4


@pytest.mark.parametrize("change", ["cells", "genes", "value", "swap", "shuffle", "concat"])
def test_a_statistic_on_other_data_is_refused(late, change):
    scs.tl.hierarchy(late)
    if change == "value":
        late.X[3, 3] += 0.001
    elif change == "swap":
        late.X[0, [1, 2]] = late.X[0, [2, 1]]
    elif change == "shuffle":
        late.X = late.X[::-1].copy()
    elif change == "concat":
        late = ad.concat([late, late], pairwise=True, merge="same", uns_merge="first", index_unique="-")
    else:
        late = (late[1:] if change == "cells" else late[:, 1:]).copy()
    with refused(late, "Run `scs.tl.hierarchy` on this data again"):
        scs.tl.support(late)


def test_support_goes_stale_with_its_hierarchy(late):
    scs.tl.hierarchy(late)
    scs.tl.support(late, n_iter=2)
    with pytest.raises(ValueError, match="computed on 49 cells"):
        scs.get.support(late[:20])
    scs.tl.hierarchy(late, method="mst")
    with pytest.raises(ValueError, match=r"rebuilt.*scs\.tl\.support"):
        scs.get.support(late)


def test_hierarchies_are_aligned_by_name(late):
    backwards, fewer = late[::-1].copy(), late[5:].copy()
    for adata in (late, backwards, fewer):
        scs.tl.hierarchy(adata, method="mst")
    scs.tl.compare_hierarchies(late, others={"backwards": backwards})
    assert scs.get.compare_hierarchies(late).loc["hierarchy", "backwards"] == pytest.approx(0, abs=1e-9)
    with refused(late, "different cells.*shared_cells=True"):
        scs.tl.compare_hierarchies(late, others={"fewer": fewer})
    scs.tl.compare_hierarchies(late, others={"fewer": (fewer, "hierarchy")}, shared_cells=True)
    assert scs.get.compare_hierarchies(late).attrs["n_pairs"] == 44 * 43 // 2
    with refused(late, "two or more"):
        scs.tl.compare_hierarchies(late, ["hierarchy"])
