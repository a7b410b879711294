"""`tl.nmf` and its tables, as users call them."""

import tracemalloc

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from helpers import log_normalize, refused, round_trip, shared, simulated
from scipy import sparse
from scipy.special import kl_div

import sincell_sc as scs
from sincell_sc._nmf.prediction import Prediction
from sincell_sc._nmf.restarts import restarts
from sincell_sc._nmf.solver import Stopping

TABLES = ("nmf", "nmf_cells", "nmf_genes", "nmf_groups", "nmf_expression", "nmf_consensus")


def clusters(n_clusters=3, **options):
    return simulated("clusters", n_clusters=n_clusters, **{"n_cells": 90, "n_genes": 150} | options)


def is_truth(groups, adata):
    return (
        groups.nunique()
        == adata.obs["true_cluster"].nunique()
        == len(set(zip(groups, adata.obs["true_cluster"], strict=True)))
    )


def assert_same_tables(first, second, names=TABLES, **options):
    for name in names:
        tables = (getattr(scs.get, name)(adata, **options) for adata in (first, second))
        pd.testing.assert_frame_equal(
            *tables, check_dtype=False, check_index_type=False, check_column_type=False, check_exact=True
        )


@pytest.fixture(scope="module")
def _fitted():
    adata = clusters()
    scs.tl.nmf(adata, n_jobs=1)
    return adata


@pytest.fixture
def fitted(_fitted):
    return _fitted.copy()


def test_the_default_finds_the_groups_and_their_number(fitted):
    table = scs.get.nmf(fitted)
    assert table["k"].tolist() == [1, 2, 3, 4, 5]
    assert table["k"][table["chosen"]].tolist() == [3]
    assert table.loc[0, ["cophenetic", "dispersion", "silhouette"]].isna().all()
    assert is_truth(fitted.obs["nmf"], fitted)
    assert fitted.obs["nmf"].value_counts(sort=False).is_monotonic_decreasing
    assert fitted.obs["nmf_support"].mean() > 0.9


def test_the_stored_factors_are_scaled_and_give_the_reported_fit(fitted):
    usage, loadings, row = fitted.obsm["X_nmf"], fitted.varm["nmf_loadings"], scs.get.nmf(fitted).iloc[2]
    np.testing.assert_allclose(loadings.sum(axis=0), 1)
    np.testing.assert_allclose(usage.sum(axis=1), fitted.X.sum(axis=1), rtol=1e-3)
    np.testing.assert_allclose(fitted.obs["nmf_share"], usage.max(axis=1) / usage.sum(axis=1))
    np.testing.assert_array_equal(fitted.obs["nmf"].cat.codes, usage.argmax(axis=1))
    assert row["divergence"] == pytest.approx(kl_div(fitted.X, usage @ loadings.T).sum(), rel=1e-5)
    assert row["rss"] == pytest.approx(np.sum((fitted.X - usage @ loadings.T) ** 2))


@pytest.mark.parametrize("layer", [None, "counts"])
@pytest.mark.parametrize("seed", range(3))
def test_a_population_without_groups_is_one_group(layer, seed):
    adata = simulated("none", n_cells=150, n_genes=150, rng=seed)
    scs.tl.nmf(adata, layer=layer, n_runs=10)
    assert set(adata.obs["nmf"]) == {"0"}
    assert not scs.get.nmf_genes(adata)["selected"].any()


@pytest.mark.parametrize("seed", range(20, 23))
def test_weak_groups_in_sparse_counts_are_found(seed):
    adata = clusters(n_cells=300, n_genes=400, mean_count=0.3, sparse=True, rng=seed)
    scs.tl.nmf(adata, n_runs=1)
    assert scs.get.nmf(adata).attrs["chosen_k"] == 3


def test_a_range_without_one_warns_where_there_are_no_groups():
    adata = simulated("none", n_cells=150, n_genes=150)
    with pytest.warns(UserWarning, match="no evidence of groups"):
        scs.tl.nmf(adata, k=[2, 3])
    table = scs.get.nmf(adata)
    assert table["k"].tolist() == [2, 3] and table["chosen"].sum() == 1
    assert (table["prediction_gain"] < 0).all() and (table["support"] < 0.8).all()


def test_depth_does_not_pass_for_a_factor_on_the_log_scale():
    rng = np.random.default_rng(0)
    counts = rng.poisson(np.repeat([0.5, 10], 250)[:, None] * rng.lognormal(0, 1.2, 600))
    values = log_normalize(ad.AnnData(counts.astype(np.float32))).X.astype(float)
    assert Prediction(values, None, 0, 1).best([1, 2]) == 2
    assert Prediction(values, np.e, 0, 1).best([1, 2]) == 1


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_counts_and_their_log_values_give_the_same_prediction(form, fitted):
    prediction = Prediction(form(fitted.layers["counts"].astype(float)), None, 0, 1)
    assert prediction.best([1, 2, 3, 4]) == 3
    assert prediction.gain(3) == pytest.approx(scs.get.nmf(fitted)["prediction_gain"][2], abs=1e-3)


def test_a_survey_holds_what_a_single_fit_gives(fitted):
    single = clusters()
    scs.tl.nmf(single, k=4)
    assert_same_tables(fitted, single, TABLES[1:], k=4)
    with pytest.raises(ValueError, match="k=9 was not surveyed"):
        scs.get.nmf_cells(fitted, k=9)


def test_gene_sets_can_be_tested_in_the_groups(fitted):
    top = scs.get.nmf_genes(fitted, by="log2fc", n_genes=8)
    sets = {str(group): rows["gene"].tolist() for group, rows in top.groupby("group", observed=True)}
    scs.tl.enrichment(fitted, sets, key="nmf", n_genes=15)
    best = scs.get.enrichment(fitted, key="nmf").sort_values("pvalue").groupby("group", observed=True).head(1)
    assert len(best) == 3 and (best["group"].astype(str) == best["gene_set"]).all()


def test_the_number_of_workers_changes_nothing(fitted):
    other = clusters()
    scs.tl.nmf(other, n_jobs=3)
    assert_same_tables(fitted, other)


def test_silhouettes_stand_beside_their_own_cells(fitted):
    from sklearn.metrics import silhouette_samples

    cells, consensus = scs.get.nmf_cells(fitted, k=5), scs.get.nmf_consensus(fitted, k=5)
    expected = silhouette_samples(1 - consensus, cells["group"], metric="precomputed")
    np.testing.assert_allclose(cells["silhouette"], expected, atol=1e-10)


def test_gene_tables(fitted):
    genes, expression = scs.get.nmf_genes(fitted), scs.get.nmf_expression(fitted)
    assert genes["gene"].tolist() == fitted.var_names[genes.index].tolist() and len(genes) == fitted.n_vars
    assert all(rows["contrast"].is_monotonic_decreasing for _, rows in genes.groupby("group", observed=True))
    by_score = scs.get.nmf_genes(fitted, by="score")
    assert all(rows["score"].is_monotonic_decreasing for _, rows in by_score.groupby("group", observed=True))
    assert by_score["group"].cat.codes.tolist() == fitted.varm["nmf_loadings"][by_score.index].argmax(axis=1).tolist()
    assert (fitted.var["program"].iloc[genes.index[genes["selected"]]] != "none").mean() > 0.9
    assert scs.get.nmf_genes(fitted, by="loading", n_genes=2)["group"].tolist() == list("001122")
    assert scs.get.nmf_genes(fitted, min_score=0)["selected"].sum() > genes["selected"].sum()
    inside, pseudocount = (fitted.obs["nmf"] == "1").to_numpy(), 0.01 * fitted.X.mean()
    ratio = (fitted.X[inside].mean(axis=0) + pseudocount) / (fitted.X[~inside].mean(axis=0) + pseudocount)
    found = expression[expression["group"] == "1"].set_index("gene")["log2fc"]
    np.testing.assert_allclose(found[fitted.var_names], np.log2(ratio), atol=1e-5)


def test_genes_of_a_few_cells_neither_lead_nor_are_selected():
    adata = clusters()
    rare = np.zeros((90, 30), np.float32)
    rare[np.arange(30), np.arange(30)] = 2
    adata = ad.AnnData(np.hstack([adata.X, rare]))
    scs.tl.nmf(adata, k=3)
    assert (scs.get.nmf_genes(adata, by="score", n_genes=3).index >= 150).all()
    assert (scs.get.nmf_genes(adata, n_genes=5).index < 150).all()
    genes = scs.get.nmf_genes(adata)
    assert genes["selected"].any() and not genes.loc[range(150, 180), "selected"].any()
    own = adata.obs["nmf"].to_numpy()[:, None] == genes["group"].to_numpy()
    detected = adata.X[:, genes.index] > 0
    np.testing.assert_allclose(genes["pct_group"], (detected & own).sum(axis=0) / own.sum(axis=0), rtol=1e-6)


def test_the_contrast_is_the_root_of_the_poisson_deviance(fitted):
    inside = (fitted.obs["nmf"] == "1").to_numpy()[:, None]
    values = fitted.X.astype(float)
    own, others = values.mean(axis=0, where=inside), values.mean(axis=0, where=~inside)
    saved = (kl_div(values, values.mean(axis=0)) - kl_div(values, np.where(inside, own, others))).sum(axis=0)
    found = scs.get.nmf_expression(fitted).query("group == '1'").set_index("gene")["contrast"]
    np.testing.assert_allclose(found[fitted.var_names], np.sign(own - others) * np.sqrt(2 * saved), atol=1e-3)


def test_two_odd_cells_make_no_group():
    adata = clusters()
    adata.X[:2] *= 0.2
    adata.X[:2, :25] = 9
    scs.tl.nmf(adata, k=4, min_cells=1)
    assert scs.get.nmf_groups(adata)["n_cells"].min() == 2
    scs.tl.nmf(adata, k=4)
    assert scs.get.nmf_groups(adata)["n_cells"].min() == 0 and adata.obs["nmf"].notna().all()
    assert adata.obs["nmf"].cat.categories.tolist() == ["0", "1", "2"] == sorted(set(scs.get.nmf_genes(adata)["group"]))
    for name in ("nmf_cells", "nmf_genes", "nmf_groups", "nmf_consensus"):
        assert getattr(scs.pl, name)(adata).has_data()


def test_few_cells_may_form_small_groups():
    adata = ad.AnnData(np.random.default_rng(0).poisson(1 + np.kron(np.eye(3), np.full((4, 20), 9))).astype(float))
    scs.tl.nmf(adata, k=3)
    assert scs.get.nmf_groups(adata)["n_cells"].tolist() == [4, 4, 4]


def test_a_factor_must_bring_a_share_of_the_whole_gain(fitted):
    prediction = Prediction(fitted.X.astype(float), np.e, 0, 1)
    prediction.divergence = {1: 10_000.0, 2: 8_000.0, 3: 7_900.0, 4: 7_890.0, 5: 7_880.0}
    assert prediction.search(20) == [1, 2, 3, 4, 5] and prediction.best([1, 2, 3, 4, 5]) == 3
    prediction.divergence = {1: 10_000.0, 2: 9_990.0, 3: 9_980.0}  # weak groups pay a low price
    assert prediction.best([1, 2, 3]) == 3


def test_the_pancreas_has_its_known_types_and_hormones():
    adata = ad.read_h5ad(shared("data/real/pancreas.h5ad"))
    scs.tl.nmf(adata, k=8, n_runs=10)
    genes = scs.get.nmf_genes(adata, n_genes=5).set_index("gene")["group"]
    known = {"Spp1": "Ductal", "Neurog3": "Ngn3 high EP", "Fev": "Pre-endocrine", "Gcg": "Alpha", "Ins2": "Beta"}
    for gene, kind in (known | {"Ghrl": "Epsilon"}).items():
        assert adata.obs["group"][adata.obs["nmf"] == genes[gene]].mode()[0] == kind
    assert scs.get.nmf_genes(adata, n_genes=10)["pct_group"].median() > 0.5


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix, sparse.csc_array])
def test_masks_layers_and_formats(form, fitted):
    mask = np.arange(fitted.n_vars) < 120
    fitted.layers["values"], fitted.var["highly_variable"] = form(fitted.X), mask
    scs.tl.nmf(fitted, k=3, layer="values", key_added="part")
    assert is_truth(fitted.obs["part"], fitted) and not fitted.varm["part_loadings"][~mask].any()
    detected = pd.Series((fitted.X > 0).sum(axis=1)).groupby(fitted.obs["part"].cat.codes.to_numpy()).median()
    np.testing.assert_array_equal(scs.get.nmf_groups(fitted, key="part")["median_genes_detected"], detected)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_backed_data(form, tmp_path):
    adata = clusters()
    adata.X = form(adata.X)
    adata.write_h5ad(tmp_path / "data.h5ad")
    backed = ad.read_h5ad(tmp_path / "data.h5ad", backed="r")
    scs.tl.nmf(backed, k=3)
    assert is_truth(backed.obs["nmf"], adata)
    for name in ("nmf_consensus", "nmf_genes", "cell_correlation"):
        assert getattr(scs.pl, name)(backed).images


def test_all_zero_and_constant_genes_spoil_nothing():
    adata = clusters()
    adata.X[:, :20], adata.X[:, 20] = 0, 2
    without = adata[:, 20:].copy()
    for each in (adata, without):
        scs.tl.nmf(each, k=3)
    assert not adata.varm["nmf_loadings"][:20].any() and adata.varm["nmf_loadings"][20].all()
    np.testing.assert_array_equal(adata.varm["nmf_loadings"][20:], without.varm["nmf_loadings"])
    genes = scs.get.nmf_genes(adata)
    assert genes["group"][-20:].isna().all() and np.isfinite(genes["score"]).all()
    assert genes["selected"].sum() == scs.get.nmf_genes(without)["selected"].sum()


def test_cells_without_counts_are_left_unassigned_with_one_warning(tmp_path):
    adata = clusters()
    adata.X[:12] = 0
    with pytest.warns(UserWarning, match="12 cells have no counts") as caught:
        scs.tl.nmf(adata, k=[2, 3])
    assert len(caught) == 1
    adata = round_trip(adata, tmp_path)
    for column in ("nmf", "nmf_share", "nmf_support"):
        assert adata.obs[column].isna().tolist() == [True] * 12 + [False] * 78
    assert is_truth(adata[12:].obs["nmf"], adata[12:])
    assert scs.get.nmf_consensus(adata).shape == (78, 78)
    for name in ("nmf_cells", "nmf_genes", "nmf_consensus"):
        assert getattr(scs.pl, name)(adata).has_data()


def test_very_sparse_blocks_need_no_pseudocount_and_may_have_no_marker(tmp_path):
    rng = np.random.default_rng(0)
    blocks = [np.maximum(rng.poisson(0.1, (40, 40)), np.eye(40)) + np.eye(1, 40) for _ in range(3)]
    adata = ad.AnnData(sparse.block_diag(list(map(sparse.csr_array, blocks)), format="csr"))
    scs.tl.nmf(adata, k=3)
    fit = adata.obsm["X_nmf"] @ adata.varm["nmf_loadings"].T
    assert np.isfinite(fit).all() and fit[:40, 40:].max() < 1e-4
    assert scs.get.nmf(adata)["divergence"][0] == pytest.approx(kl_div(adata.X.toarray(), fit).sum(), rel=1e-5)
    genes = scs.get.nmf_genes(round_trip(adata, tmp_path), min_score=1)
    assert len(genes) == 120 and (genes["score"] > 0.99).all()


def test_no_gene_passes_the_marker_rule(tmp_path):
    rng = np.random.default_rng(0)
    means = np.column_stack([np.full(80, 20.0), 20 * np.geomspace(1e-4, 0.3, 80)])
    adata = ad.AnnData(rng.poisson(np.repeat(np.vstack([means, means[:, ::-1]]).T, 30, axis=0)).astype(float))
    scs.tl.nmf(adata, k=2)
    adata = round_trip(adata, tmp_path)
    genes = scs.get.nmf_genes(adata, by="score")
    assert genes.attrs["score_threshold"] > 1 and not genes["selected"].any() and len(genes) == 160
    assert len(scs.pl.nmf_genes(adata, by="score", n_genes=4).get_yticklabels()) == 8


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (9, 1), (2, 2), (5, 30)])
def test_tiny_and_featureless_matrices(shape):
    adata = ad.AnnData(np.full(shape, 3.0))
    scs.tl.nmf(adata)
    assert set(adata.obs["nmf"]) == {"0"}
    scs.tl.nmf(adata, k=min(shape), n_runs=1)
    np.testing.assert_allclose(adata.obsm["X_nmf"] @ adata.varm["nmf_loadings"].T, 3, rtol=0.05)
    assert scs.get.nmf_groups(adata)["n_cells"].sum() == shape[0]


def test_200_000_sparse_cells_are_never_dense():
    rng, n_cells, n_genes = np.random.default_rng(0), 200_000, 1_000
    truth = rng.integers(2, size=n_cells)
    genes = truth[:, None] * 500 + np.arange(4) * 125 + rng.integers(125, size=(n_cells, 4))
    matrix = sparse.csr_matrix((np.ones(genes.size), genes.ravel(), np.arange(n_cells + 1) * 4), (n_cells, n_genes))
    adata = ad.AnnData(matrix)
    list(restarts(np.eye(9), [2], 1, Stopping(1, 10), 0, 1))  # compiles outside the measurement
    tracemalloc.start()
    try:
        scs.tl.nmf(adata, k=2, n_runs=10)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 0.2 * 8 * n_cells * n_genes
    assert abs(np.corrcoef(adata.obs["nmf"].cat.codes, truth)[0, 1]) > 0.99
    with pytest.raises(ValueError, match="limit is 20,000 cells"):
        scs.get.nmf_consensus(adata)
    assert scs.pl.nmf_consensus(adata, max_cells=100).get_xlabel() == "100 of 200,000 cells"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": 91}, "k=91 is more than the data allow"),
        ({"k": 0}, "k=0 is out of range"),
        ({"k": 2.5}, "k=2.5 is out of range"),
        ({"k": "3"}, "k='3' is out of range"),
        ({"k": range(1, 10**12)}, "k=101 is out of range"),
        ({"k": []}, "`k` is empty"),
        ({"n_runs": 0}, "n_runs=0"),
        ({"min_cells": 0}, "min_cells=0"),
        ({"tol": 0}, "tol=0"),
        ({"n_jobs": 0}, "n_jobs=0"),
        ({"layer": "missing"}, "layer='missing'"),
        ({"layer": "counts", "logged": True}, "too high for logarithms"),
    ],
)
def test_bad_options_are_refused(fitted, options, message):
    with refused(fitted, message):
        scs.tl.nmf(fitted, **options)


@pytest.mark.parametrize(
    ("where", "value", "message"),
    [((3, 4), -1, "negative values.*scaled"), ((3, 4), np.nan, "NaN"), (..., 0, "all zero")],
)
def test_bad_values_are_refused(fitted, where, value, message):
    fitted.X[where] = value
    with refused(fitted, message):
        scs.tl.nmf(fitted)


def test_unsettled_fits_warn(fitted):
    with pytest.warns(UserWarning, match="Raise `max_iter`"):
        scs.tl.nmf(fitted, k=3, max_iter=5)


@pytest.mark.parametrize("kind", ["h5ad", "zarr"])
@pytest.mark.filterwarnings("ignore:.*zarr:UserWarning")
def test_round_trip(fitted, tmp_path, kind):
    assert_same_tables(fitted, round_trip(fitted, tmp_path, kind))


def test_tables_follow_reordered_and_dropped_cells_and_genes(fitted):
    part = fitted[::-2, ::-3]
    pd.testing.assert_frame_equal(scs.get.nmf_cells(part, k=4), scs.get.nmf_cells(fitted, k=4).iloc[::-2])
    whole, found = (scs.get.nmf_genes(adata).set_index("gene") for adata in (fitted, part))
    pd.testing.assert_frame_equal(found, whole.loc[found.index])
