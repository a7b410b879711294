"""The four noise models, through `pp.replicates`."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from helpers import refused, round_trip
from scipy import sparse
from scipy.optimize import minimize

import sincell_sc as scs
from sincell_sc._hierarchy.replicates_noise import MODELS
from sincell_sc._stats.dispersion_trend import fit_dispersion_trend
from sincell_sc._store import read

NB = "negative_binomial"


def draw(adata, model, n_replicates, **options):
    """Return an array of cells x replicates x genes."""
    values = scs.pp.replicates(adata, model, n_replicates=n_replicates, **options).X
    return (values.toarray() if sparse.issparse(values) else values).reshape(adata.n_obs, n_replicates, -1)


def settings(adata, **options):
    return read(scs.pp.replicates(adata, NB, **options), "replicates", "pp.replicates").settings


def counts(n_cells=30, n_genes=8):
    rng = np.random.default_rng(0)
    return rng.poisson(np.geomspace(2, 60, n_genes) * rng.gamma(4, 0.25, (n_cells, n_genes))).astype(np.float64)


@pytest.mark.parametrize("n_genes", [1, 3, 15, 19, 47])
@pytest.mark.parametrize("model", MODELS[:2])
def test_decile_noise_has_the_average_variance_of_the_class(model, n_genes):
    rng = np.random.default_rng(0)
    values = rng.normal(rng.uniform(12, 24, n_genes), rng.uniform(0.2, 1.5, n_genes), (20, n_genes))
    mean, variance = values.mean(axis=0), values.var(axis=0, ddof=1)
    n_classes, order, expected = min(10, max(1, n_genes // 2)), np.argsort(mean), np.empty(n_genes)
    for c in range(n_classes):
        genes = order[c * n_genes // n_classes : (c + 1) * n_genes // n_classes]
        factor = mean[genes] ** 2 if model == "cv2_deciles" else 1
        expected[genes] = np.mean(variance[genes] / factor) * factor
    noise = draw(ad.AnnData(values), model, 1000) - values[:, None]
    np.testing.assert_allclose(noise.var(axis=(0, 1)), expected, rtol=0.06)
    np.testing.assert_allclose(noise.mean(axis=(0, 1)) / np.sqrt(expected), 0, atol=0.03)


def test_lognormal_noise_keeps_detection_and_follows_the_cell():
    rng = np.random.default_rng(0)
    values = np.where(rng.random((40, 3)) < [0.3, 0.8, 0], rng.normal(6, 0.7, (40, 3)), 0.25)
    values[0, 2] = 5  # detected once
    found = draw(ad.AnnData(values), "lognormal", 2000)
    assert (found[:, :, 2] == values[:, 2:]).all()
    for gene in (0, 1):
        was, own = values[:, gene] > 0.5, values[:, gene]
        share, mean, deviation = was.mean(), own[was].mean(), own[was].std(ddof=1)
        kept, gained = found[was, :, gene], found[~was, :, gene]
        assert (found[:, :, gene] > 0.5).mean() == pytest.approx(share, abs=0.01)
        assert (kept == 0).mean() == pytest.approx(0.3 * (1 - share), abs=0.01)
        assert (kept - own[was, None])[kept > 0].std() == pytest.approx(deviation, rel=0.03)
        assert (gained[gained != 0.25].mean(), gained[gained != 0.25].std()) == pytest.approx((mean, deviation), 0.04)


@pytest.mark.parametrize("dispersion", [None, 0, 0.3, np.linspace(0.1, 0.9, 8)])
def test_negative_binomial_moments(dispersion):
    y = counts()
    y[:, 0] = 5 + np.arange(30) % 2  # less variable than Poisson
    mean = y.mean(axis=0)
    cv2 = y.var(axis=0, ddof=1) / mean**2 if dispersion is None else dispersion
    found = np.expm1(draw(ad.AnnData(np.log1p(y)), NB, 2000, dispersion=dispersion))
    np.testing.assert_allclose(found, found.round(), atol=1e-9)
    np.testing.assert_allclose(found.mean(axis=1), y, rtol=0.12)
    expected = y + np.maximum(cv2 - 1 / mean, 0) * y**2
    np.testing.assert_allclose(found.var(axis=1).sum(axis=0), expected.sum(axis=0), rtol=0.06)


def test_every_scale_of_the_same_counts_gives_the_same_counts():
    y = counts()
    expected = draw(ad.AnnData(y.astype(np.int16)), NB, 3)
    assert not np.array_equal(expected[:, 0], y)
    recorded = ad.AnnData(np.log2(y + 1), uns={"log1p": {"base": 2}})
    np.testing.assert_allclose(draw(recorded, NB, 3), np.log2(expected + 1))
    assert scs.pp.replicates(recorded, NB).uns["log1p"] == {"base": 2}
    np.testing.assert_allclose(draw(ad.AnnData(np.log1p(y)), NB, 3), np.log1p(expected))
    shifted = ad.AnnData(sparse.csr_matrix(np.log10(y + 0.5)))
    np.testing.assert_allclose(draw(shifted, NB, 3, base=10, pseudocount=0.5), np.log10(expected + 0.5))


def test_a_cv2_for_each_gene_follows_names_and_the_mask():
    adata = ad.AnnData(np.log1p(counts()))
    adata.var["cv2"], adata.var["highly_variable"] = [np.nan, *np.linspace(0.1, 2, 7)], np.arange(8) > 0
    expected = draw(adata[:, 1:], NB, 2, dispersion=np.linspace(0.1, 2, 7))
    for dispersion in ("cv2", adata.var["cv2"].iloc[:0:-1], list(adata.var["cv2"])):
        np.testing.assert_array_equal(draw(adata, NB, 2, dispersion=dispersion), expected)


@pytest.mark.parametrize("seed", range(5))
def test_the_trend_is_the_maximum_of_the_gamma_likelihood(seed):
    rng = np.random.default_rng(seed)
    mean = rng.lognormal(3, 2, 100)
    y = (0.1 + 2 / mean) * rng.gamma(2, 0.5, 100)

    def loss(logs):
        fitted = np.exp(logs[0]) + np.exp(logs[1]) / mean
        return np.sum(y / fitted + np.log(fitted))

    expected = np.exp(minimize(loss, [0, 0], method="Nelder-Mead", tol=1e-10).x)
    np.testing.assert_allclose(fit_dispersion_trend(mean, y), expected, rtol=1e-5)
    np.testing.assert_allclose(fit_dispersion_trend(mean * 1e6, y, (0.1, 1)), expected * [1, 1e6], rtol=1e-5)


def test_the_fitted_cv2_is_that_of_glm_in_r_and_uses_all_genes(late):
    found = settings(late, dispersion="fitted", mask_var=np.arange(575) < 50)
    assert (found["a0"], found["a1"]) == pytest.approx((-0.05462, 443.05), rel=1e-3)


def test_spike_ins_give_the_technical_noise():
    rng = np.random.default_rng(0)
    spikes = rng.poisson(np.geomspace(1, 3000, 40) * rng.gamma(25, 0.04, (400, 40)))
    adata = ad.AnnData(np.log1p(np.column_stack([counts(400), spikes])))
    adata.var["ercc"], adata.var["highly_variable"] = np.arange(48) >= 8, np.arange(48) < 8
    found = settings(adata, spike_ins="ercc")
    assert (found["a0"], found["a1"]) == pytest.approx((0.04, 1), rel=0.1)
    cv2 = found["a0"] + found["a1"] / np.expm1(adata.X).mean(axis=0)
    np.testing.assert_array_equal(draw(adata, NB, 1, spike_ins="ercc"), draw(adata, NB, 1, dispersion=cv2))


@pytest.mark.parametrize("model", MODELS)
def test_storage_and_workers_change_nothing_and_constant_genes_stay(late, model):
    late.X[:, 0], late.X[:, 1] = 0, 1.5
    before, expected = late.X.copy(), draw(late, model, 12, n_jobs=1)
    assert (expected[:, :, :2] == [0, 1.5]).all()
    assert expected.min() == 0
    for values in (late.X.astype(np.float64), sparse.csr_matrix(late.X), sparse.csc_matrix(late.X), late.to_df()):
        np.testing.assert_allclose(draw(ad.AnnData(values)[:], model, 12, n_jobs=2), expected, atol=1e-9)
    assert not np.array_equal(draw(late, model, 12, rng=1), expected)
    np.testing.assert_array_equal(late.X, before)


@pytest.mark.filterwarnings("ignore:Writing zarr v2")
@pytest.mark.parametrize("kind", ["h5ad", "zarr"])
def test_replicates_carry_their_cells_annotation(late, tmp_path, kind):
    late.layers["log"], late.X = sparse.csr_matrix(late.X), None
    late.obs_names = [late.obs_names[1], *late.obs_names[1:]]
    found = round_trip(scs.pp.replicates(late, n_replicates=2, layer="log"), tmp_path, kind)
    assert sparse.issparse(found.X)
    assert found.obs_names.is_unique
    assert found.obs["replicate"].tolist() == [0, 1] * 49
    assert found.obs["source_cell"].tolist() == late.obs_names.repeat(2).tolist()
    assert found.obs["monocle_state"].tolist() == late.obs["monocle_state"].repeat(2).tolist()
    assert found.var_names.tolist() == late.var_names.tolist()


def test_scaled_data_is_not_clipped_or_else_refused(late):
    late.X -= late.X.mean(axis=0)
    assert abs(draw(late, "variance_deciles", 5).mean()) < 0.02
    for model in MODELS[1:]:
        with refused(late, "not negative"):
            scs.pp.replicates(late, model)


@pytest.mark.parametrize(
    ("options", "match"),
    [
        ({"model": "normal"}, "Choose one of 'variance_deciles'"),
        ({"n_replicates": 0}, "n_replicates=0"),
        ({"n_replicates": 10**6}, "the limit is"),
        ({"dispersion": 0.1}, 'belongs to model="negative_binomial"'),
        ({"model": NB, "no_expr": 1}, 'belongs to model="lognormal"'),
        ({"model": "lognormal", "no_expr": 99}, "Lower `no_expr`"),
        ({"model": "lognormal", "logged": False}, "needs a log scale"),
        ({"model": NB, "dispersion": -1}, "dispersion=-1"),
        ({"model": NB, "dispersion": "fit"}, "'observed', 'fitted'"),
        ({"model": NB, "dispersion": [1, 2]}, "each of the 575 genes"),
        ({"model": NB, "dispersion": "ensembl_id"}, "each of the 575 genes"),
        ({"model": NB, "dispersion": pd.Series({"CYP51A1": 1.0})}, "missing, negative or infinite for the genes 'C1o"),
        ({"model": NB, "spike_ins": "ercc"}, "spike_ins='ercc' is not a column"),
        ({"model": NB, "spike_ins": np.arange(575) < 2}, "needs 3 `spike_ins`"),
        ({"model": NB, "spike_ins": np.zeros(575, bool)}, "`spike_ins` selects no gene"),
        ({"model": NB, "spike_ins": "vignette", "dispersion": 1}, "Leave out `dispersion`"),
        ({"model": NB, "base": 1}, "base=1"),
        ({"model": NB, "base": 1000}, "Check `base`"),
        ({"model": NB, "base": 2, "logged": False}, "describe a logarithm"),
        ({"model": NB, "pseudocount": 2}, "Check `pseudocount`"),
    ],
)
def test_bad_options_are_refused(late, options, match):
    with refused(late, match):
        scs.pp.replicates(late, **options)


def test_bad_data_is_refused(late):
    with refused(late, "No gene varies"):
        scs.pp.replicates(late[:1])
    with pytest.raises(TypeError, match="Pass an AnnData"):
        scs.pp.replicates(late.to_df())
    late.X[3, 1] = np.nan
    with refused(late, "NaN.*CYP51A1"):
        scs.pp.replicates(late)
