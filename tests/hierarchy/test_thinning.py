"""Replays that place only the compared cells. The limits are lowered, so that full replays can be had beside them."""

import numpy as np
import pytest
from helpers import simulated

import sincell_sc as scs
from sincell_sc._graph import Graph
from sincell_sc._hierarchy import thinning
from sincell_sc._hierarchy.replicates import Replacement
from sincell_sc._hierarchy.stored import read_replayable
from sincell_sc._space import Expression
from sincell_sc._states import sampling

N_CELLS = 3000


@pytest.fixture(autouse=True)
def low_limits(monkeypatch):
    monkeypatch.setattr(sampling, "FITTED_CELLS", 600)
    monkeypatch.setattr(thinning, "THINNED_ABOVE", 2000)
    monkeypatch.setattr(thinning, "_COMPARED_CELLS", 600)


@pytest.fixture
def large():
    return simulated("fork", n_cells=N_CELLS, n_genes=200, mean_count=2, sparse=True)


def support(adata, method, **options):
    scs.tl.support(adata, method=method, **{"n_iter": 2, "null": False} | options)
    return scs.get.support(adata, method=method)


@pytest.mark.parametrize("method", ["genes", "cells", "replicates"])
def test_thinned_support_is_that_of_full_replays(large, method, monkeypatch):
    scs.tl.hierarchy(large)
    thinned = support(large, method, n_iter=6)
    assert thinned[:2].equals(support(large, method, n_jobs=2))
    monkeypatch.setattr(thinning, "THINNED_ABOVE", N_CELLS)
    full = support(large, method, n_iter=6)
    assert (thinned.attrs["n_compared"], full.attrs["n_compared"]) == (600, N_CELLS)
    assert thinned["similarity"].mean() == pytest.approx(full["similarity"].mean(), abs=0.01)


def test_batches_are_merged_on_as_many_cells_as_before(monkeypatch):
    adata = simulated("fork", n_cells=N_CELLS, n_genes=200, mean_count=2, n_batches=2)
    scs.tl.hierarchy(adata, batch_key="batch")
    stored = read_replayable(adata, "hierarchy")
    monkeypatch.setattr(thinning, "FITTED_CELLS", 1000)
    cells = thinning.Thinning.of(stored.data, stored.graph).as_fitted(stored.data)
    assert 1000 <= np.bincount(cells.batches).min() <= np.bincount(cells.batches).max() < 1400
    assert support(adata, "replicates", n_iter=1)["similarity"].item() > 0.8


@pytest.mark.parametrize(
    ("recipe", "options", "n_compared"),
    [
        ({"use_rep": "X_sincell_pca"}, {}, 600),
        ({}, {"fraction": 0.5}, N_CELLS),
        ({"scale": True}, {}, N_CELLS),
        ({"cluster": "mutual_knn"}, {}, N_CELLS),
        ({"method": "mst", "n_comps": 3}, {}, N_CELLS),
    ],
)
def test_only_cells_that_shape_nothing_are_left_out(large, recipe, options, n_compared):
    scs.pp.reduce(large, n_comps=10)
    scs.tl.hierarchy(large, **recipe)
    assert support(large, "cells", n_iter=1, **options).attrs["n_compared"] == n_compared


def test_a_cell_has_the_chance_of_the_fitted_one_that_it_hangs_on(monkeypatch):
    monkeypatch.setattr(thinning, "representative_cells", lambda data: (np.array([0, 1]), np.array([1.0, 3.0])))
    graph = Graph.from_edges(5, (np.array([0, 1, 1, 1]), np.arange(1, 5), np.ones(4)))
    chosen = thinning.Thinning.of(Expression(np.eye(5), set_aside=np.arange(5) == 4), graph)
    np.testing.assert_allclose(chosen.chance, np.array([3, 1, 1, 1, 0]) / 6)


def test_some_rows_get_their_share_of_the_swaps():
    values = np.zeros((1000, 3))
    rows = Replacement(lambda cells, rng: cells + 1, 150, None, 0).rows(
        values, np.arange(200), np.random.default_rng(0)
    )
    assert rows.shape == (200, 3)
    assert rows.any(axis=1).sum() == 30
