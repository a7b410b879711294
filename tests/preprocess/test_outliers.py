"""Quality flags and the PCA of metadata."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from helpers import log_normalize, refused, round_trip
from scipy import sparse, stats

import sincell_sc as scs


@pytest.fixture
def cells():
    """Two batches a factor 10 apart in depth. Cell 0 is shallow, 1 is dying and 2 is empty."""
    rng = np.random.default_rng(0)
    batch = np.arange(400) >= 300
    means = np.outer(rng.lognormal(0, 0.15, 400) * np.where(batch, 0.3, 3), rng.lognormal(0, 1, 300))
    means[0] /= 10
    means[1, :10] *= 10
    means[2] = 0
    names = [f"mt-{i}" if i < 10 else f"Mtor{i}" for i in range(300)]
    obs = pd.DataFrame({"batch": np.where(batch, "$b$", "a")}, index=map(str, range(400)))
    return ad.AnnData(rng.poisson(means).astype(np.float32), obs=obs, var=pd.DataFrame(index=names))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_flags_equal_the_rule_applied_to_each_batch(cells, form):
    counts = cells.X.astype(float)
    cells.X = form(cells.X)
    scs.pp.flag_outliers(cells, batch_key="batch", n_mads=2)
    expected = counts.sum(axis=1) == 0
    for name in ("a", "$b$"):
        members = np.flatnonzero((cells.obs["batch"] == name) & (counts.sum(axis=1) > 0))
        part = counts[members]
        for values in (-np.log(part.sum(1)), -np.log((part > 0).sum(1)), part[:, :10].sum(1) / part.sum(1)):
            expected[members] |= values > np.median(values) + 2 * 1.4826 * stats.median_abs_deviation(values)
    np.testing.assert_array_equal(cells.obs["outlier"], expected)
    assert cells.n_obs == 400


def test_reasons_are_given_and_a_shallow_batch_is_spared(cells):
    scs.pp.flag_outliers(cells, batch_key="batch")
    assert cells.obs["outlier_reason"].iloc[:4].tolist() == [
        "low counts, low genes",
        "high mito",
        "no counts",
        "passed",
    ]
    assert cells.obs["outlier"].mean() < 0.04
    scs.pp.flag_outliers(cells, key_added="pooled")
    assert cells.obs["pooled"].iloc[300:].all()


def test_a_mad_of_zero_flags_nothing():
    adata = ad.AnnData(np.array([[5, 5]] * 5 + [[1, 0]]))
    scs.pp.flag_outliers(adata)
    assert not adata.obs["outlier"].any()
    assert scs.get.flag_outliers(adata)["threshold"].isna().all()
    assert not scs.pl.flag_outliers(adata).lines


def test_batches_of_one_cell_and_of_empty_cells_work(cells):
    cells.obs["batch"] = ["one", "a", "empty"] + ["a"] * 397
    scs.pp.flag_outliers(cells, batch_key="batch")
    assert cells.obs["outlier_reason"].iloc[[0, 2]].tolist() == ["passed", "no counts"]


def test_mitochondrial_genes_can_be_named_in_several_ways(cells):
    scs.pp.flag_outliers(cells)
    percentage, genes = cells.obs["outlier_mito"].copy(), np.arange(300) < 10
    cells.var_names = [f"ENSG{i}" for i in range(300)]
    scs.pp.flag_outliers(cells)
    assert "outlier_mito" not in cells.obs
    cells.var["chrM"], cells.obs["pct_counts_mt"] = genes, percentage
    for mito in (True, genes, "chrM", "pct_counts_mt"):
        scs.pp.flag_outliers(cells, mito=mito)
        np.testing.assert_allclose(cells.obs["outlier_mito"], percentage)
    scs.pp.flag_outliers(cells, mito=False)
    assert "outlier_mito" not in cells.obs


def test_further_measures_and_counts_in_a_layer(cells):
    cells.obs["doublet"] = [*np.linspace(0, 0.1, 398), np.nan, 0.9]
    scs.pp.flag_outliers(log_normalize(cells), batch_key="batch", high="doublet")
    assert cells.obs["outlier_reason"].iloc[-2:].tolist() == ["passed", "high doublet"]
    np.testing.assert_array_equal(cells.obs["outlier_counts"], cells.layers["counts"].sum(axis=1))


def test_bad_input_is_refused(cells):
    cells.obs["lane"] = [None] + ["x"] * 399
    for options, message in [
        ({"batch_key": "lane"}, "missing for 1 cells"),
        ({"batch_key": "plate"}, "not a column"),
        ({"n_mads": 0}, "out of range"),
        ({"mito": "MT"}, "neither"),
        ({"mito": [True]}, "each of the 300 genes"),
        ({"high": "batch"}, "numeric"),
    ]:
        with refused(cells, message):
            scs.pp.flag_outliers(cells, **options)
    del log_normalize(cells).layers["counts"]
    with refused(cells, "log scale"):
        scs.pp.flag_outliers(cells)


def test_metadata_pca_is_that_of_the_standardised_columns(cells):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(400, 4)) @ rng.normal(size=(4, 4)) * [1, 1e4, 1, 1e-3]
    cells.obs[["a", "b", "c/d", "e"]] = values
    cells.obs["constant"], cells.obs["incomplete"] = 3, [np.nan] + [1.0] * 399
    scs.pp.metadata_pca(cells, n_comps=3)
    loadings = scs.get.metadata_pca(cells)
    variances, vectors = np.linalg.eigh(np.corrcoef(values.T))
    assert list(loadings.index) == ["a", "b", "c/d", "e"]
    np.testing.assert_allclose(loadings.abs(), np.abs(vectors[:, :0:-1]), atol=1e-7)
    np.testing.assert_allclose(loadings.attrs["variance_ratio"], variances[:0:-1] / 4)
    np.testing.assert_allclose(cells.obsm["X_metadata_pca"], stats.zscore(values, ddof=1) @ loadings, atol=1e-6)
    for columns, message in [(["a", "incomplete"], "missing"), (["a", "constant"], "needs 2"), (["batch"], "numeric")]:
        with refused(cells, message):
            scs.pp.metadata_pca(cells, columns)


@pytest.mark.filterwarnings("ignore:.*[Zz]arr")
@pytest.mark.parametrize("kind", ["h5ad", "zarr"])
def test_figures_of_a_saved_subset(cells, kind, tmp_path):
    scs.pp.flag_outliers(cells, batch_key="batch")
    scs.pp.metadata_pca(cells)
    saved = round_trip(cells, tmp_path, kind)
    assert scs.get.flag_outliers(saved).to_dict() == scs.get.flag_outliers(cells).to_dict()
    ax = scs.pl.flag_outliers(saved, batch="a")
    assert sum(len(points.get_offsets()) for points in ax.collections) == 300
    limits = scs.get.flag_outliers(saved).query("batch == 'a'").set_index("measure")["threshold"]
    assert (ax.lines[0].get_xdata()[0], ax.lines[1].get_ydata()[0]) == (limits["counts"], limits["genes"])
    good = saved[~saved.obs["outlier"]]
    for ax in (scs.pl.flag_outliers(good, color="batch"), scs.pl.metadata_pca(good, color="batch")):
        ax.figure.canvas.draw()
        assert len(ax.collections[0].get_offsets()) == good.n_obs
