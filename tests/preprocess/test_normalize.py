"""Size factors and the VST, and where `pp.normalize` reads and writes."""

import json

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from helpers import DATA, log_normalize, refused, round_trip
from scipy import sparse, stats

import sincell_sc as scs
from sincell_sc._matrix import dense
from sincell_sc._preprocess import normalization, vst

EXPECTED = json.loads((DATA / "normalize/norm_expected.json").read_text())
METHODS = ["rpm", "upper_quartile", "median_ratio", "poscounts", "vst", "sctransform", "poisson", "negbinom"]
FORMS = [np.asarray, sparse.csr_matrix, sparse.csc_array]


def reference(name="norm_counts", form=np.asarray):
    table = pd.read_csv(DATA / f"normalize/{name}.csv.gz", index_col=0)
    return ad.AnnData(form(table.to_numpy()), obs=table[[]], var=table.T[[]])


def settings(adata):
    return json.loads(adata.uns["normalize"]["sincell_sc"])["settings"]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("method", "factors"),
    [
        ("rpm", reference().X.sum(axis=1) / 1e6),
        ("upper_quartile", np.array(EXPECTED["upper_quartile"]) / 100),
        ("median_ratio", np.array(EXPECTED["size_factor"])),
    ],
)
def test_size_factors_match_r(method, factors, form):
    adata = reference(form=form)
    scs.pp.normalize(adata, method)
    np.testing.assert_allclose(adata.obs["normalize_size_factor"], factors, rtol=1e-8)
    np.testing.assert_allclose(dense(adata.X), reference().X / factors[:, None], rtol=1e-8)
    assert sparse.issparse(adata.X) == (form is not np.asarray)
    assert "log1p" not in adata.uns


@pytest.mark.parametrize("form", FORMS)
def test_median_ratio_turns_to_poscounts_when_every_gene_has_a_zero(form):
    adata = reference("norm_zeros_counts", form)
    with pytest.warns(UserWarning, match="Every gene has a zero"):
        scs.pp.normalize(adata, "median_ratio")
    np.testing.assert_allclose(adata.obs["normalize_size_factor"], EXPECTED["zeros_poscounts"], rtol=1e-8)
    assert settings(adata)["size_factors"] == "poscounts"


def test_median_ratio_warns_when_few_genes_carry_it():
    adata = reference("norm_zeros_counts")
    adata.X[:, :4] += 1
    with pytest.warns(UserWarning, match="rest on the 4 genes"):
        scs.pp.normalize(adata, "median_ratio")


@pytest.mark.parametrize("form", FORMS)
def test_vst_matches_deseq2(form):
    adata = reference(form=form)
    scs.pp.normalize(adata, "vst")
    np.testing.assert_allclose(adata.X, reference("norm_vst").X, atol=0.005)
    np.testing.assert_allclose(settings(adata)["trend"], list(EXPECTED["trend"].values()), rtol=0.005)
    assert adata.uns["log1p"] == {"base": 2}


def test_vst_steps_match_deseq2():
    counts, factors = np.array(reference().X, float, order="C"), np.array(EXPECTED["size_factor"])
    np.testing.assert_allclose(vst.gene_dispersions(counts, factors, 1), EXPECTED["gene_dispersion"], rtol=0.02)
    trend, values = vst.Trend(*EXPECTED["trend"].values()), counts / factors[:, None]
    np.testing.assert_allclose(trend.stabilise(values) + trend.zero_level, reference("norm_vst").X, atol=1e-6)


def test_dispersions_maximise_the_cox_reid_likelihood():
    rng = np.random.default_rng(0)
    factors = rng.lognormal(0, 0.4, 30)
    counts = rng.poisson(np.outer(factors, [0.3, 2, 9, 400]) * rng.gamma(1, 1, (30, 4))).astype(float)
    grid = np.geomspace(1e-3, 30, 4000)[:, None]
    for y, found in zip(counts.T, vst.gene_dispersions(counts, factors, 1), strict=True):
        mu = np.maximum(factors * (y / factors).mean(), 0.5)
        likelihood = stats.nbinom.logpmf(y, 1 / grid, 1 / (1 + grid * mu)).sum(axis=1)
        likelihood -= 0.5 * np.log((1 / (1 / mu + grid)).sum(axis=1))
        assert found == pytest.approx(grid[likelihood.argmax(), 0], rel=0.005, abs=1e-3)


@pytest.mark.filterwarnings("ignore:Every gene has a zero", "ignore:The dispersions do not fall")
def test_counts_too_low_for_ratios_do_not_keep_their_depth_in_silence():
    adata = scs.datasets.simulate("none", n_cells=200, n_genes=500, noise="high", mean_count=0.15, sparse=True)
    for method in ("median_ratio", "upper_quartile"):
        with pytest.warns(UserWarning, match="leaves the differences in depth"):
            scs.pp.normalize(adata, method)
    with pytest.warns(UserWarning, match="totals are used"):
        scs.pp.normalize(adata, "vst")
    assert np.ptp(adata.obs["normalize_size_factor"] / np.ravel(adata.layers["counts"].sum(axis=1))) < 1e-9


def test_vst_can_keep_zeros():
    shifted, plain = reference(form=sparse.csr_matrix), reference()
    scs.pp.normalize(shifted, "vst", keep_zeros=True)
    scs.pp.normalize(plain, "vst")
    assert shifted.X.nnz == shifted.layers["counts"].nnz
    np.testing.assert_allclose(shifted.X.toarray() + settings(shifted)["zero_level"], plain.X)


def test_vst_recovers_a_trend_from_thinned_data(monkeypatch):
    rng = np.random.default_rng(1)
    means = rng.lognormal(2.5, 1, 400) + 2
    alpha = 0.2 + 3 / means
    adata = ad.AnnData(rng.poisson(means * rng.gamma(1 / alpha, alpha, (600, 400))))
    monkeypatch.setattr(vst, "_MOST_CELLS", 300)
    monkeypatch.setattr(vst, "_MOST_ENTRIES", 60_000)
    scs.pp.normalize(adata, "vst", size_factors="rpm")
    np.testing.assert_allclose(settings(adata)["trend"], [0.2, 3], rtol=0.1)


def test_vst_takes_the_mean_dispersion_if_the_trend_rises():
    rng = np.random.default_rng(2)
    means = np.geomspace(20, 2000, 100)
    alpha = np.linspace(0.02, 0.5, 100)
    adata = ad.AnnData(rng.poisson(means * rng.gamma(1 / alpha, alpha, (40, 100))))
    with pytest.warns(UserWarning, match="their mean"):
        scs.pp.normalize(adata, "vst")
    assert settings(adata)["trend"] == [pytest.approx(alpha.mean(), rel=0.1), 0]
    assert np.isfinite(adata.X).all()


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("method", METHODS)
def test_counts_survive_and_a_second_call_starts_from_them(method, form, tmp_path):
    adata = reference(form=lambda values: form(values.astype(np.float64)))
    original = adata.X
    scs.pp.normalize(adata, "rpm", log=True)
    adata = round_trip(adata, tmp_path)
    scs.pp.normalize(adata, method)
    fresh = reference()
    scs.pp.normalize(fresh, method)
    np.testing.assert_allclose(dense(adata.X), dense(fresh.X), atol=1e-5)
    assert [name for name in adata.layers if name] == ["counts"]
    np.testing.assert_array_equal(dense(adata.layers["counts"]), reference().X)
    np.testing.assert_array_equal(dense(original), reference().X)
    assert ("log1p" in adata.uns) == (method == "vst")


@pytest.mark.filterwarnings("ignore:.*[Zz]arr")
def test_the_result_survives_zarr(tmp_path):
    adata = reference()
    scs.pp.normalize(adata, "sctransform", n_genes=30)
    again = round_trip(adata, tmp_path, "zarr")
    assert (again.X != adata.X).nnz == 0
    assert settings(again) == settings(adata)


def test_values_that_are_not_ours_are_kept_too():
    adata = log_normalize(reference())
    logged = adata.X.copy()
    scs.pp.normalize(adata, "rpm")
    np.testing.assert_array_equal(adata.layers["before_normalize"], logged)
    np.testing.assert_allclose(adata.X.sum(axis=1), 1e6)
    assert "log1p" not in adata.uns


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_an_edited_result_is_kept_and_an_unedited_one_is_not(form, tmp_path):
    adata = reference(form=form)
    scs.pp.normalize(adata, "rpm")
    adata = round_trip(adata, tmp_path)
    scs.pp.normalize(adata, "rpm", log=True)
    assert "before_normalize" not in adata.layers
    adata.X[5, adata.X[5].argmax()] = 0.5
    edited = adata.to_df().copy()
    scs.pp.normalize(adata, "rpm")
    np.testing.assert_array_equal(adata.to_df("before_normalize"), edited)


def test_the_users_choice_of_genes_is_kept_when_genes_are_ranked_anew():
    adata = reference()
    adata.var["highly_variable"] = chosen = np.arange(adata.n_vars) % 2
    scs.pp.normalize(adata, "sctransform", n_genes=30)
    np.testing.assert_array_equal(adata.var["highly_variable_before_normalize"], chosen)


def test_other_counts_in_the_layer_stay():
    adata = reference()
    adata.layers["counts"] = adata.X + 1
    with pytest.warns(UserWarning, match="differ from"):
        scs.pp.normalize(adata, "rpm")
    scs.pp.normalize(adata, "median_ratio")
    np.testing.assert_array_equal(adata.layers["counts"], reference().X + 1)
    np.testing.assert_array_equal(adata.layers["before_normalize"], reference().X)
    np.testing.assert_allclose(adata.obs["normalize_size_factor"], EXPECTED["size_factor"])


def test_counts_in_x_survive_a_call_on_another_layer():
    adata = reference()
    adata.layers["spliced"] = adata.X // 2
    scs.pp.normalize(adata, "rpm", layer="spliced")
    np.testing.assert_allclose(adata.obs["normalize_size_factor"], adata.layers["spliced"].sum(axis=1) / 1e6)
    np.testing.assert_array_equal(adata.layers["counts"], reference().X)


def test_a_layer_can_take_the_result():
    adata = reference()
    adata.layers["mine"] = adata.X.copy()
    for method in ("vst", "rpm"):
        scs.pp.normalize(adata, method, key_added="scaled")
    np.testing.assert_array_equal(adata.X, reference().X)
    np.testing.assert_allclose(adata.layers["scaled"].sum(axis=1), 1e6)
    for name in ("mine", "counts"):
        with refused(adata, "Pass another name"):
            scs.pp.normalize(adata, "rpm", key_added=name)


def test_a_view_leaves_its_parent_alone():
    parent = reference(form=lambda values: values.astype(np.float32))
    view = parent[:10]
    with pytest.warns(ad.ImplicitModificationWarning):
        scs.pp.normalize(view, "rpm")
    assert view.X.dtype == np.float32
    np.testing.assert_array_equal(parent.X, reference().X)
    np.testing.assert_array_equal(view.layers["counts"], parent.X[:10])


def test_a_file_is_never_changed(tmp_path):
    reference().write_h5ad(tmp_path / "counts.h5ad")
    adata = ad.read_h5ad(tmp_path / "counts.h5ad", backed="r+")
    with refused(adata, "on disk"):
        scs.pp.normalize(adata, "rpm")
    scs.pp.normalize(adata, "rpm", key_added="rpm")
    np.testing.assert_array_equal(adata.X[:], reference().X)
    adata.file.close()


@pytest.mark.parametrize("method", METHODS)
def test_empty_cells_and_genes_change_nothing_else(method):
    clean, padded = reference(), ad.AnnData(sparse.csr_matrix(np.pad(reference().X, (0, 1))))
    scs.pp.normalize(clean, method)
    with pytest.warns(UserWarning, match="1 cells have no counts"):
        scs.pp.normalize(padded, method)
    values = dense(padded.X)
    np.testing.assert_allclose(values[:-1, :-1], dense(clean.X), atol=1e-4)
    floor = settings(padded).get("zero_level", 0)
    assert (values[-1] == floor).all()
    assert (values[:, -1] == floor).all()


def test_size_factors_take_fpkm_and_models_of_counts_do_not():
    adata = reference(form=lambda values: values * 0.37)
    for method in METHODS[4:]:
        with refused(adata, "not whole numbers"):
            scs.pp.normalize(adata, method)
    scs.pp.normalize(adata, "median_ratio")
    np.testing.assert_allclose(adata.obs["normalize_size_factor"], EXPECTED["size_factor"])
    np.testing.assert_array_equal(adata.layers["counts"], reference().X * 0.37)


def test_logarithms_are_not_normalised_in_silence():
    adata = reference(form=np.log1p)
    with refused(adata, "log scale"):
        scs.pp.normalize(adata, "rpm")


@pytest.mark.parametrize(
    ("form", "method", "options", "message"),
    [
        (np.asarray, "tpm", {}, "unknown"),
        (np.asarray, "vst", {"log": True}, "`log` belongs to"),
        (np.asarray, "rpm", {"covariates": ["batch"]}, "`covariates` belongs to"),
        (np.asarray, "rpm", {"mask_var": "chosen"}, "`mask_var` belongs to"),
        (np.asarray, "rpm", {"layer": "raw"}, "not in `adata.layers`"),
        (np.asarray, "poisson", {"covariates": "age"}, "not a column"),
        (np.asarray, "sctransform", {"n_genes": 0}, "out of range"),
        (np.negative, "rpm", {}, "negative"),
        (np.negative, "vst", {}, "negative"),
        (np.zeros_like, "rpm", {}, "Every count is 0"),
        (np.ones_like, "vst", {}, "more than Poisson"),
        (np.ones_like, "sctransform", {}, "fewer than 3"),
        (lambda values: np.where(values, values, np.nan), "rpm", {}, "NaN"),
    ],
)
def test_bad_input_is_refused(form, method, options, message):
    adata = reference(form=form)
    before = adata.X
    with refused(adata, message):
        scs.pp.normalize(adata, method, **options)
    assert adata.X is before


@pytest.mark.parametrize(("method", "remedy"), [("vst", "keep_zeros"), ("poisson", "fewer genes")])
def test_a_dense_result_past_the_limit_is_refused(method, remedy, monkeypatch):
    monkeypatch.setattr(normalization, "MAX_DENSE_ENTRIES", 1000)
    with refused(adata := reference(), remedy):
        scs.pp.normalize(adata, method)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(
    ("method", "options"),
    [("rpm", {"log": True}), ("vst", {"size_factors": "rpm"}), ("sctransform", {"n_genes": 100}), ("negbinom", {})],
)
def test_scanpy_and_the_hierarchy_work_next(method, options):
    import scanpy as sc

    adata = scs.datasets.simulate("line", n_cells=200, n_genes=300, sparse=True)
    scs.pp.normalize(adata, method, **options)
    sc.pp.pca(adata, n_comps=3)
    scs.tl.hierarchy(adata)
    for basis in ("X_pca", "X_hierarchy"):
        assert abs(stats.spearmanr(adata.obsm[basis][:, 0], adata.obs["true_time"]).statistic) > 0.8
