"""Support by swapping cells for in-silico replicates."""

import pickle

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from helpers import DATA, refused, round_trip
from scipy import sparse

import sincell_sc as scs
from sincell_sc._hierarchy.replicates import Replacement
from sincell_sc._hierarchy.replicates_noise import MODELS, DecileNoise
from sincell_sc._hierarchy.stored import read_replayable

SINCELL = {"method": "mst", "reduction": "ica"}
QUARTILES = pd.read_csv(DATA / "hierarchy/support_quartiles.csv").query("test == 'replacement'")
INTENDED = pd.read_csv(DATA / "hierarchy/support_intended.csv").query("model != 'disjoint_halves'")


def support(adata, n_iter=5, **options):
    scs.tl.support(adata, method="replicates", n_iter=n_iter, **options)
    return scs.get.support(adata, method="replicates")["similarity"]


def at(myoblasts, hours):
    adata = myoblasts[myoblasts.obs["hours"] == str(hours)].copy()
    scs.tl.hierarchy(adata, **SINCELL)
    return adata


@pytest.fixture
def built(myoblasts):
    return at(myoblasts, 72)


@pytest.mark.parametrize("row", list(QUARTILES.itertuples()), ids=lambda row: f"{row.hours}-{row.model}-{row.order}")
def test_quartiles_are_those_of_sincell(myoblasts, row):
    options = {"model": row.model.replace(".", "_"), "order": "all" if row.order == "all" else int(row.order)}
    found = support(at(myoblasts, row.hours), 300, fraction=row.fraction, **options).quantile([0.25, 0.5, 0.75])
    assert (np.abs(found - [row.q25, row.median, row.q75]) <= [0.03, 0.02, 0.03]).all()


@pytest.mark.parametrize("row", list(INTENDED.itertuples()), ids=lambda row: f"{row.hours}-{row.model}")
def test_medians_of_the_models_that_sincell_does_not_centre(myoblasts, row):
    found = support(at(myoblasts, row.hours), 100, model=row.model, fraction=1)
    assert found.median() == pytest.approx(row.median, abs=0.03)


@pytest.mark.parametrize("order", [1, 3])
def test_donors_are_uniform_within_the_order(late, order):
    scs.tl.hierarchy(late, method="imc")
    near = np.array(scs.get.hierarchy(late).distances()) <= order
    replacement = Replacement.within(None, 1, read_replayable(late, "hierarchy").graph, order)
    donors = replacement.donors(np.arange(49).repeat(4000), np.random.default_rng(0)).reshape(49, -1)
    shares = np.array([np.bincount(row, minlength=49) for row in donors]) / 4000
    np.testing.assert_array_equal(shares > 0, near)
    np.testing.assert_allclose(shares, near / near.sum(axis=1, keepdims=True), atol=0.03)


def test_a_draw_changes_just_its_cells_and_can_be_sent_to_a_worker(built):
    stored = read_replayable(built, "hierarchy")
    noise = DecileNoise.fit(stored.data.summary, cv2=False, clip=True)
    replacement = pickle.loads(pickle.dumps(Replacement.within(noise, 7, stored.graph, 2)))
    drawn = replacement(stored.data, np.random.default_rng(0)).data.matrix
    assert (drawn != stored.data.matrix).any(axis=1).sum() == 7


def test_an_order_beyond_the_diameter_is_all_and_0_is_own(built):
    for order in (scs.get.hierarchy(built).diameter(), 10**30):
        assert support(built, order=order).equals(support(built, order="all"))
    assert support(built, order=0).equals(support(built, order="own"))


def test_a_tiny_fraction_replaces_one_cell(built):
    assert support(built, fraction=1e-6).equals(support(built, fraction=1 / 49))
    assert (support(built, fraction=1e-6) < 1).all()


@pytest.mark.parametrize("model", MODELS)
def test_storage_workers_and_filtered_genes_change_nothing(built, model):
    expected = support(built, model=model, order=2, n_jobs=1)
    padded = ad.AnnData(sparse.csr_matrix(np.column_stack([np.ones(49), built.X, built.X[:, :200]])))
    scs.tl.hierarchy(padded, **SINCELL)
    np.testing.assert_allclose(support(padded, model=model, order=2, n_jobs=3), expected, atol=1e-9)


@pytest.mark.parametrize(
    "recipe",
    [
        {},
        {"method": "imc", "reduction": None, "metric": "spearman"},
        {"method": "mst", "reduction": None, "metric": "mi"},
        {"method": "sst", "reduction": "mds", "metric": "cosine", "cluster": "kmedoids"},
        {"method": "mst", "reduction": "nmds", "cluster": "mutual_knn"},
    ],
)
def test_every_recipe_is_replayed(late, recipe):
    scs.tl.hierarchy(late, **recipe)
    assert 1 > support(late).mean() > support(late, fraction=1, order="all").mean() + 0.3


def test_three_cells_duplicate_cells_and_one_gene_work(late):
    for adata in (late[:3].copy(), ad.AnnData(late.X[[0, 0, 0, 1, 2, 3]]), late[:, 1].copy()):
        scs.tl.hierarchy(adata, method="mst", reduction=None)
        assert all(support(adata, model=model).between(-1, 1).all() for model in MODELS)


@pytest.mark.parametrize("model", ["negative_binomial", "lognormal"])
def test_fpkm_and_any_base_give_the_support_of_natural_logarithms(late, model):
    fpkm, log2 = late.copy(), late.copy()
    fpkm.X = np.expm1(late.X.astype(float))
    log2.X = late.X.astype(float) / np.log(2)
    scs.pp.declare(log2, "log", base=2)
    options = {"negative_binomial": {"base": 2}, "lognormal": {"no_expr": 0.5 / np.log(2)}}[model]
    for adata in (late, fpkm, log2):
        scs.tl.hierarchy(adata, **SINCELL)
    expected = support(late, model=model)
    np.testing.assert_allclose(support(fpkm, model=model), expected, atol=1e-4)
    np.testing.assert_allclose(support(log2, model=model, **options), expected, atol=1e-4)
    with refused(fpkm, "holds normalised values"):
        support(fpkm, model=model, logged=True)


@pytest.mark.parametrize(
    ("options", "match"),
    [
        ({"fraction": 1.5}, "fraction=1.5"),
        ({"n_iter": 0}, "n_iter=0"),
        ({"order": -1}, "order=-1"),
        ({"order": "near"}, '"own", "all" or a number'),
        ({"model": "normal"}, "Choose one of"),
        ({"method": "genes", "order": 0}, '`order` belongs to method="replicates"'),
        ({"method": "cells", "model": "lognormal"}, '`model` belongs to method="replicates"'),
    ],
)
def test_bad_options_are_refused(built, options, match):
    with refused(built, match):
        scs.tl.support(built, **{"method": "replicates"} | options)


def test_an_embedding_and_two_cells_are_refused(built):
    pair = built[:2].copy()
    scs.tl.hierarchy(pair, method="mst", reduction=None)
    with refused(pair, "at least 3 cells"):
        support(pair)
    scs.tl.hierarchy(built, use_rep="X_hierarchy", key_added="embedded")
    with refused(built, 'method="cells"'):
        support(built, key="embedded")


@pytest.mark.filterwarnings("ignore:Writing zarr v2")
@pytest.mark.parametrize("kind", ["h5ad", "zarr"])
def test_the_result_survives_a_file(built, tmp_path, kind):
    expected = support(built, model="negative_binomial", dispersion="fitted", order=np.int64(2))
    found = scs.get.support(round_trip(built, tmp_path, kind), method="replicates")
    assert found["similarity"].equals(expected)
    assert (found.attrs["model"], found.attrs["dispersion"], found.attrs["order"]) == ("negative_binomial", "fitted", 2)
