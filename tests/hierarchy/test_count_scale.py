"""The default hierarchy of counts that were scaled far up."""

import numpy as np
import pytest
from helpers import round_trip, simulated
from scipy import sparse
from truth import count_tips

import sincell_sc as scs
from sincell_sc._hierarchy.count_scale import RescaledNoise, count_unit, rescaled
from sincell_sc._hierarchy.stored import read_replayable


def scaled(total, form=np.array, **options):
    adata = simulated("line", **{"n_cells": 300, "n_genes": 300, "mean_count": 0.3} | options)
    counts = adata.layers["counts"].astype(np.float64)
    adata.X = form(np.log1p(total * counts / counts.sum(axis=1, keepdims=True)))
    return adata, np.median(counts.sum(axis=1))


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_the_unit_is_what_one_count_became_and_rescaling_undoes_it(form):
    adata, depth = scaled(1e6, form)
    assert count_unit(adata.X) == pytest.approx(1e6 / depth, rel=0.005)
    found = sparse.csr_array(rescaled(adata.X, depth / 1e6)).toarray()
    np.testing.assert_allclose(found, scaled(depth)[0].X, atol=1e-12)


def test_other_values_stay_as_they_are():
    adata, depth = scaled(1e6)
    fpkm = adata.X * np.random.default_rng(0).uniform(0.5, 1.5, adata.n_vars)
    others = fpkm, adata.X - adata.X.mean(axis=0), np.expm1(adata.X), 3.0 * adata.layers["counts"], 0 * adata.X
    assert {count_unit(values) for values in (*others, scaled(depth)[0].X)} == {1}


def test_replicates_get_their_noise_on_the_users_scale():
    doubled = RescaledNoise(lambda cells, rng: 2 * cells, 100)(np.log1p([[0.0, 1.0]]), None)
    np.testing.assert_allclose(np.expm1(doubled), [[0, (101**2 - 1) / 100]])


@pytest.mark.parametrize("seed", [74, 75])
def test_a_shallow_line_at_a_million_counts_has_no_fork(seed):
    adata, _ = scaled(1e6, n_cells=1000, n_genes=600, mean_count=0.2, rng=seed)
    scs.tl.hierarchy(adata)
    scs.tl.branches(adata, n_iter=20)
    assert count_tips(adata) == 2


def test_replays_rescale_too_and_the_values_stay(tmp_path):
    adata, _ = scaled(1e6)
    before = adata.X.copy()
    scs.tl.hierarchy(adata)
    adata = round_trip(adata, tmp_path)
    scs.tl.support(adata, fraction=1, n_iter=2, null=False)
    np.testing.assert_allclose(scs.get.support(adata)["similarity"], 1)
    scs.tl.support(adata, method="replicates", model="negative_binomial", n_iter=4)
    assert scs.get.support(adata, method="replicates")["similarity"].mean() > 0.5
    np.testing.assert_array_equal(adata.X, before)


def test_sincells_methods_take_the_values_as_they_are():
    adata, _ = scaled(1e6)
    scs.tl.hierarchy(adata, method="mst")
    assert read_replayable(adata, "hierarchy").recipe.count_unit == 1
