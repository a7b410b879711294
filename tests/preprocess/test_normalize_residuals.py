"""sctransform and the residuals of count regressions."""

import tracemalloc

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from helpers import DATA
from scipy import sparse, stats

import sincell_sc as scs
from sincell_sc._preprocess import sctransform
from sincell_sc._preprocess.bandwidth import sheather_jones
from sincell_sc._preprocess.residuals import regression_design

BANDWIDTH = 0.196405  # R's for the reference counts


def table(name):
    return pd.read_csv(DATA / "normalize" / name, index_col=0)


@pytest.fixture
def umi():
    return ad.AnnData(table("umi_counts.csv.gz"), obs=table("umi_obs.csv"))


def null_counts(n_cells=600, n_genes=300, seed=0):
    rng = np.random.default_rng(seed)
    means = np.outer(rng.lognormal(0, 0.5, n_cells), rng.lognormal(0, 1.2, n_genes))
    return ad.AnnData(sparse.csr_matrix(rng.poisson(means * rng.gamma(5, 1 / 5, means.shape))))


def test_sctransform_steps_match_r(umi):
    counts, expected = np.array(umi.X, float, order="C"), table("sct_genes.csv")
    design = regression_design(np.log10(counts.sum(axis=1, keepdims=True)), np.ones(umi.n_obs, bool))
    fit = sctransform.fit_sctransform(counts, design, 1, BANDWIDTH)
    np.testing.assert_allclose(fit.log_mean, expected["log10_gmean"], atol=1e-7)
    for model, prefix in ((fit.raw, "raw_"), (fit.model, "")):
        np.testing.assert_allclose(model.coefficients, expected[[f"{prefix}b0", f"{prefix}b1"]], atol=1e-5)
        np.testing.assert_allclose(model.theta, expected[f"{prefix}theta"], rtol=1e-5)
    assert sheather_jones(fit.log_mean) == pytest.approx(BANDWIDTH, rel=0.01)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize(("bandwidth", "tolerance"), [(BANDWIDTH, 1e-3), (None, 0.1)])
def test_sctransform_matches_r(umi, form, bandwidth, tolerance):
    umi.X = form(umi.X)
    scs.pp.normalize(umi, "sctransform", bandwidth=bandwidth)
    np.testing.assert_allclose(umi.X[:, :40], table("sct_residuals.csv.gz"), atol=tolerance)
    variance = umi.var["normalize_residual_variance"]
    np.testing.assert_allclose(variance, table("sct_genes.csv")["residual_variance"], rtol=tolerance / 5)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize(("family", "tolerance"), [("poisson", 1e-5), ("negbinom", 1e-3)])
@pytest.mark.parametrize("covariates", [["log_umi", "percent_mito"], "percent_mito"])
def test_regression_residuals_match_seurat(umi, form, family, tolerance, covariates):
    umi.X = form(umi.X)
    scs.pp.normalize(umi, family, covariates=covariates, log=True, mask_var=np.arange(umi.n_vars) < 20)
    np.testing.assert_allclose(umi.X[:, :20].toarray(), table(f"regress_{family}.csv.gz"), atol=tolerance)
    assert umi.X.nnz == 20 * umi.n_obs
    assert umi.var["highly_variable"].sum() == 20


@pytest.mark.parametrize("name", ["total_counts", "my_depth"])
def test_a_raw_total_enters_as_its_logarithm(umi, name):
    umi.obs[name] = umi.X.sum(axis=1)
    scs.pp.normalize(umi, "poisson", key_added="plain")
    with pytest.warns(UserWarning, match="its logarithm is used"):
        scs.pp.normalize(umi, "poisson", covariates=name)
    np.testing.assert_allclose(umi.X, umi.layers["plain"], atol=1e-5)


@pytest.mark.parametrize("method", ["sctransform", "negbinom"])
def test_null_residuals_are_standard_and_free_of_depth(method):
    adata = null_counts()
    depth = np.asarray(adata.X.sum(axis=1)).ravel()
    scs.pp.normalize(adata, method)
    assert np.median(adata.X.var(axis=0)) == pytest.approx(1, abs=0.05)
    assert method == "sctransform" or abs(adata.X.mean()) < 0.02  # smoothed intercepts do not centre a gene
    assert np.abs(np.corrcoef(np.log(depth), adata.X.T)[0, 1:]).mean() < 0.04
    assert adata.var["normalize_theta"].median() == pytest.approx(5, rel=0.2)


@pytest.mark.parametrize("shape", [(600, 300), (12, 200)])
def test_residual_variance_is_that_of_the_dense_residuals(shape):
    adata = null_counts(*shape)
    scs.pp.normalize(adata, "sctransform")
    variance, modelled = adata.var["normalize_residual_variance"], adata.var["normalize_genes"].to_numpy()
    direct = sparse.csr_array(adata.X).toarray().var(axis=0, ddof=1, dtype=float)
    np.testing.assert_allclose(variance[modelled], direct[modelled], rtol=1e-3)
    assert (modelled == (adata.layers["counts"].getnnz(axis=0) >= 5)).all()


def test_sctransform_ranks_planted_genes_first_and_ranks_anew_on_a_subset():
    adata = null_counts()
    counts = adata.X.toarray()
    counts[:40, :10] += 10 + 8 * counts[:40, :10]
    adata.X = sparse.csr_matrix(counts)
    scs.pp.normalize(adata, "sctransform", n_genes=10)
    assert adata.var["highly_variable"].iloc[:10].all()
    assert adata.X.nnz == 10 * adata.n_obs
    rest = adata[40:].copy()
    scs.pp.normalize(rest, "sctransform")
    assert rest.var["highly_variable"].sum() > 250


def test_the_users_variable_genes_get_the_residuals(umi):
    scs.pp.normalize(umi, "sctransform", key_added="all")
    umi.var["highly_variable"] = chosen = np.arange(umi.n_vars) % 7 == 0
    scs.pp.normalize(umi, "sctransform", clip=2)
    np.testing.assert_allclose(umi.X.toarray(), umi.layers["all"].clip(-2, 2) * chosen, atol=1e-6)
    scs.pp.normalize(umi, "poisson", mask_var=None)
    assert (umi.var["highly_variable"] == chosen).all()


@pytest.mark.parametrize("method", ["sctransform", "poisson", "negbinom"])
def test_a_categorical_covariate_is_removed(method):
    adata = scs.datasets.simulate("none", n_cells=400, n_genes=100, n_batches=2, batch_effect=0.8)
    adata.X[(adata.obs["batch"] == adata.obs["batch"].iloc[0]).to_numpy(), 0] = 0  # a gene that one batch lacks
    scs.pp.normalize(adata, method, covariates="batch")
    means = adata.to_df().groupby(adata.obs["batch"], observed=True).mean()
    assert np.isfinite(adata.X).all()
    assert means.abs().to_numpy().max() < 0.1


def test_an_outlying_gene_does_not_bend_the_smooth_fit():
    rng = np.random.default_rng(0)
    position, parameters = rng.normal(size=500), rng.normal(size=(500, 3))
    parameters[np.abs(position).argmin(), 1] = 50
    assert np.flatnonzero(sctransform._outliers(position, parameters) & (np.abs(position) < 1.5)).tolist() == [
        np.abs(position).argmin()
    ]


def test_smoothing_on_a_grid_equals_the_direct_mean():
    rng = np.random.default_rng(0)
    position = rng.normal(size=3000)
    values = np.sin(position)[:, None] + rng.normal(0, 0.1, (3000, 1))
    weights = stats.norm.pdf(position[:200, None], position, 0.2)
    smooth = sctransform._smooth(position, values, position, 0.2)[:200]
    np.testing.assert_allclose(smooth, weights @ values / weights.sum(axis=1, keepdims=True), atol=1e-3)


@pytest.mark.parametrize("method", ["sctransform", "poisson", "negbinom"])
def test_cells_of_equal_depth_work(method):
    rng = np.random.default_rng(0)
    adata = ad.AnnData(rng.multinomial(1000, rng.dirichlet(np.full(100, 2)), 200))
    scs.pp.normalize(adata, method)
    assert np.median(adata.X.var(axis=0)) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("method", ["vst", "sctransform", "negbinom"])
def test_workers_and_order_change_nothing(method):
    first = null_counts(300, 300)
    cells, genes = (np.random.default_rng(1).permutation(n) for n in first.shape)
    second, third = first.copy(), first[cells][:, genes].copy()
    options = {"size_factors": "rpm"} if method == "vst" else {}
    for adata, n_jobs in ((first, 1), (second, 2), (third, 1)):
        scs.pp.normalize(adata, method, n_jobs=n_jobs, **options)
    np.testing.assert_array_equal(first.X, second.X)
    np.testing.assert_allclose(first.X[cells][:, genes], third.X, atol=1e-4)


@pytest.mark.parametrize("method", ["sctransform", "poisson"])
def test_the_other_genes_are_never_dense(method):
    rng = np.random.default_rng(0)
    adata = ad.AnnData(sparse.random(10_000, 4_000, 0.005, "csr", np.float32, rng, lambda n: 1 + rng.poisson(0.2, n)))
    mask = np.arange(adata.n_vars) < 20
    scs.pp.normalize(null_counts(), method)  # compiles
    tracemalloc.start()
    scs.pp.normalize(adata, method, mask_var=mask, n_jobs=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < adata.n_obs * adata.n_vars  # a quarter of a float32 copy
