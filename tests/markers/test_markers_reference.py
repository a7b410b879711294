"""Marker tests against the values of MAST, Seurat, survival, MASS, limma, DESeq2 and scde."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from helpers import DATA, shared
from markers_data import load, reference
from numpy.testing import assert_allclose
from scipy import sparse

import sincell_sc as scs
from sincell_sc._markers import scde
from sincell_sc._markers.comparison import Comparison, Options
from sincell_sc._markers.scde_models import ErrorModels


def a_against_b(adata, **options):
    scs.tl.markers(adata, "group", **{"groups": "A", "reference": "B", **options})
    return scs.get.markers(adata).set_index("gene").loc[adata.var_names]


def assert_same_p(table, expected, tolerance, genes=True):
    genes = genes & (expected > 1e-300)
    assert genes.sum() > 50
    assert_allclose(table["log10_pvalue"][genes], np.log10(expected[genes]), atol=tolerance, rtol=0)


def well_detected(adata):
    counts = [(adata[adata.obs["group"] == group].to_df() > 0).sum() for group in "AB"]
    return np.minimum(*counts) >= 5


def assert_matches_mast(table, expected):
    assert table["df"].tolist() == expected["df"].tolist()
    assert_same_p(table, expected["p"], 1e-3)
    assert_allclose(table["chi2_detection"], expected["chi2_d"], atol=1e-5)
    assert_allclose(table["chi2_level"], expected["chi2_c"], atol=1e-3)
    if "coef_d" in expected:
        assert_allclose(table["coef_detection"], expected["coef_d"], atol=1e-5)
        assert_allclose(table["se_detection"], expected["se_d"], rtol=1e-3)
        assert np.isfinite(table["effect"]).all()
        table, expected = table[table["df"] == 2], expected[expected["df"] == 2]
        assert_allclose(table[["coef_level", "effect"]], expected[["coef_c", "logfc"]], atol=1e-5)
        assert_allclose(table["se_level"], expected["se_c"], rtol=1e-3)
        assert_allclose(table["se_effect"] ** 2, expected["logfc_var"], rtol=1e-3)


@pytest.mark.parametrize(("name", "options"), [("sim_mast", {"cdr": False}), ("sim_mast_cov", {"covariates": "batch"})])
def test_hurdle_matches_mast(name, options):
    assert_matches_mast(a_against_b(load("sim"), **options), reference(name))


def test_joint_hurdle_matches_mast():
    table = a_against_b(load("sim"), groups=["B", "C", "A"], reference="rest", joint=True, covariates="batch")
    assert_matches_mast(table, reference("sim_mast_anova"))


@pytest.mark.parametrize(("method", "column"), [("wilcoxon", "wilcox"), ("t", "t"), ("bimod", "bimod")])
def test_plain_tests_match_seurat(method, column):
    table, expected = a_against_b(load("sim"), method=method), reference("sim_seurat")
    assert_same_p(table, expected[column], 1e-5)
    assert_allclose(table["log2fc"], expected["avg_log2fc"], atol=1e-5)
    assert_allclose(table[["pct_group", "pct_reference"]], expected[["pct_1", "pct_2"]], atol=6e-4)


def test_rest_area_and_filters_match_seurat():
    adata, expected = load("sim"), reference("sim_seurat")
    assert_same_p(a_against_b(adata, method="wilcoxon", reference="rest"), expected["wilcox_A_vs_rest"], 1e-5)
    assert_allclose(a_against_b(adata, method="roc")["statistic"], expected["auc"], atol=6e-4)
    strict = {"min_pct": 0.25, "min_diff_pct": 0.1, "min_log2fc": 0.5, "only_positive": True}
    for name, filters in (("default", {"min_pct": 0.1, "min_log2fc": 0.25}), ("strict", strict)):
        assert set(scs.get.markers(adata, **filters)["gene"]) == set(
            expected.query(f"passes_{name}_filters == 1").index
        )


@pytest.mark.parametrize(("suffix", "options"), [("", {"cdr": False}), ("_cov", {"covariates": "batch"})])
def test_logistic_and_tobit_match_seurat_and_survreg(suffix, options):
    adata, expected = load("sim"), reference("sim_seurat")
    genes = well_detected(adata)
    assert_same_p(a_against_b(adata, method="logreg_lrt", **options), expected[f"lr{suffix}"], 1e-4, genes)
    table = a_against_b(adata, method="tobit", **options)
    assert_allclose(table["statistic"][genes], expected[f"tobit_chi2{suffix}"][genes], atol=1e-3)
    assert table["converged"].all()


def test_negbinom_matches_glm_nb():
    expected = reference("sim_nb_lrt").query("converged == 1")
    table = a_against_b(load("sim"), method="negbinom").loc[expected.index]
    assert_allclose(table["statistic"], expected["chi2"], atol=0.01)


@pytest.mark.parametrize(("method", "peer", "tolerance"), [("t", "limma", 0.05), ("deseq2", "deseq2", 0.01)])
def test_samples_match_limma_and_deseq2(method, peer, tolerance):
    if method == "deseq2":
        pytest.importorskip("pydeseq2")
    size_factors = "total" if method == "t" else "robust"
    table = a_against_b(load("donors"), method=method, sample_key="donor", size_factors=size_factors)
    expected = reference("donors_pseudobulk")
    table, expected = table[table["tested"]], expected[table["tested"]]
    assert (table["log10_pvalue"] - np.log10(expected[f"{peer}_p"])).abs().median() < tolerance
    assert (table["log2fc"] - expected[f"{peer}_log2fc"]).abs().quantile(1 if method == "t" else 0.5) < 1e-3


def test_scde_matches_with_the_true_error_models():
    adata, expected = load("scde_sim"), reference("scde_sim_result")
    counts = sparse.csr_array(adata.layers["counts"], dtype=float)
    models = ErrorModels(*adata.obs[["conc.b", "conc.a", "corr.b", "corr.a", "corr.theta"]].to_numpy().T)
    prior, expected_prior = scde.Prior.of(counts, models, 0.999), pd.read_csv(DATA / "markers/scde_sim_prior.csv.gz")
    assert_allclose(prior.grid, expected_prior["x"], atol=1e-8)
    assert_allclose(prior.mass, expected_prior["y"], rtol=5e-3)

    comparison = Comparison(np.arange(20), (adata.obs["group"] == "B").to_numpy(int), np.array([0]), np.empty((20, 0)))
    plain, drawn = (scde.scde(counts, comparison, models, prior, Options(n_iter=n_iter)) for n_iter in (0, 150))
    unsaturated = expected["noboot.Z"].abs().to_numpy() < 6.3
    assert_allclose(plain["statistic"][unsaturated, 0], expected["noboot.Z"][unsaturated], atol=0.01)
    assert (np.abs(plain["statistic"][~unsaturated]) > 6.3).all()
    for ours, theirs in (("_low", "lb"), ("", "mle"), ("_high", "ub")):
        step = prior.grid[1] / np.log10(2)
        assert_allclose(plain[f"model_log2fc{ours}"][:, 0], expected[f"noboot.{theirs}"], atol=1.001 * step)
    assert np.sqrt(np.mean((drawn["statistic"][:, 0].clip(-7.16, 7.16) - expected["boot.Z"]) ** 2)) < 0.1


@pytest.mark.filterwarnings("ignore:.*in depth")
def test_mait_cells_match_mast_and_seurat():
    adata = ad.read_h5ad(shared("data/maits.h5ad"))
    adata.uns["log1p"] = {"base": 2}
    expected = {
        name: pd.read_csv(shared(f"reference/markers/maits_{name}.csv.gz"), index_col=0).set_axis(adata.var_names)
        for name in ("mast", "mast_cov", "seurat")
    }
    assert_matches_mast(a_against_b(adata, cdr=False), expected["mast"])
    assert_matches_mast(a_against_b(adata, cdr=False, covariates="cdr"), expected["mast_cov"])
    seurat, genes = expected["seurat"], well_detected(adata)
    for method, column in (("wilcoxon", "wilcox"), ("t", "t")):
        table = a_against_b(adata, method=method)
        assert_same_p(table, seurat[column], 1e-5)
        assert_allclose(table["log2fc"], seurat["avg_log2fc"], atol=1e-5)
    assert_same_p(a_against_b(adata, method="logreg_lrt", cdr=False, covariates="cdr"), seurat["lr_cov"], 0.01, genes)
    table, genes = a_against_b(adata, method="tobit", cdr=False, covariates="cdr"), seurat["tobit_chi2_cov"].notna()
    assert_allclose(table["statistic"][genes], seurat["tobit_chi2_cov"][genes], atol=1e-3)
    adata.X = adata.X.astype(float) * np.log(2)
    assert_same_p(a_against_b(adata, method="bimod"), seurat["bimod"], 1e-5)
