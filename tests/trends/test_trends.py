"""Trends on a pseudotime that the user brings: awkward input, storage, calibration and figures."""

import numpy as np
import pandas as pd
import pytest
from helpers import log_normalize, refused, round_trip
from matplotlib import pyplot as plt
from scipy import sparse
from trends_helpers import GIVEN, cells, counts, run_test

import sincell_sc as scs

TESTS = ["association", "start_end", "diff_end", "pattern", "early", "condition"]


def planted(obs, repeats=1):
    """Return genes that are flat, rise, fall, rise on lineage 1, start higher on lineage 1, and double if treated."""
    time, first, treated = obs["time"], obs["lineage"] == 1, obs["condition"] == "treated"
    shapes = [0 * time, 2 * time, -2 * time, 2 * time * first, 1.5 * first * np.exp(-5 * time), np.log(2) * treated]
    return counts(obs, 2 + np.tile(np.column_stack(shapes), repeats))


@pytest.fixture
def adata():
    return planted(cells())


@pytest.fixture(scope="module")
def _complete():
    adata = planted(cells(), repeats=10)
    adata.var_names = ["$g_0^$", *adata.var_names[1:]]
    scs.tl.trends(adata, **GIVEN, condition="condition", covariates="batch")
    for test in TESTS:
        scs.tl.trend_test(adata, test, replicates="cells")
    scs.tl.trend_knots(adata, n_knots=[3, 4, 6], n_genes=20)
    scs.tl.trend_clusters(adata, n_iter=5, merge=0.85)
    return adata


@pytest.fixture
def complete(_complete):
    return _complete.copy()


def curves(adata, **options):
    scs.tl.trends(adata, **GIVEN | options)
    return scs.get.trends(adata, n_points=5)["mean"].to_numpy()


@pytest.mark.parametrize(
    ("test", "part", "signs"),
    [
        ("association", "global", [0, 1, -1, 1, -1, 0]),
        ("association", 2, [0, 1, -1, 0, 0, 0]),
        ("association", "1: treated", [0, 1, -1, 1, -1, 0]),
        ("start_end", 1, [0, 1, -1, 1, -1, 0]),
        ("diff_end", "global", [0, 0, 0, 1, 0, 0]),
        ("pattern", "1 vs 2", [0, 0, 0, 1, 1, 0]),
        ("early", "global", [0, 0, 0, 1, 1, 0]),
        ("condition", "global", [0, 0, 0, 0, 0, 1]),
    ],
)
def test_each_test_finds_its_genes_with_their_sign(_complete, test, part, signs):
    table = scs.get.trend_test(_complete, test, part=part)
    assert list(table)[:6] == ["gene", "statistic", "df", "pvalue", "padj", "log2fc"]
    assert table["pvalue"].is_monotonic_increasing
    assert table.attrs["trajectory"] == "as given"
    table = table.set_index("gene").loc[_complete.var_names]
    called = (np.sign(table["log2fc"]) * (table["padj"] < 0.01)).to_numpy().reshape(10, 6)
    np.testing.assert_allclose(called.mean(axis=0), signs, atol=0.31)


def test_thresholds_times_and_knots(adata):
    scs.tl.trends(adata, **GIVEN)
    whole, half = (run_test(adata, "start_end", 2, times=times).loc["g1"] for times in (None, (0.25, 0.75)))
    assert (whole["log2fc"], half["log2fc"]) == pytest.approx((2 / np.log(2), 1 / np.log(2)), rel=0.15)
    assert run_test(adata, "start_end", min_log2fc=1).loc["g1", "pvalue"] < 1e-6
    assert run_test(adata, "start_end", min_log2fc=4).loc["g1", "pvalue"] == 1
    assert run_test(adata, "pattern", "1 vs 2", min_log2fc=4).loc["g3", "statistic"] == 0
    first, last = (run_test(adata, "early", knots=knots).loc["g4", "pvalue"] for knots in ((1, 2), (5, 6)))
    assert first < 1e-6 < 1e-3 < last
    for baseline, found in ("start", True), ("end", True), ("previous", False):
        row = run_test(adata, min_log2fc=1, baseline=baseline).loc["g1"]
        assert (row["pvalue"] < 1e-4, row["log2fc"] > 0) == (found, True)


def test_a_truncated_test_with_one_direction_is_a_test():
    obs = cells()
    obs["time"] = np.where(obs["lineage"] == 1, obs["time"], obs["time"] / 50)
    scs.tl.trends(adata := counts(obs, 2 + (obs[["lineage"]].to_numpy() == 1)), **GIVEN)
    row = run_test(adata, "association", 1, min_log2fc=0.01).iloc[0]
    assert row["df"] == 1
    assert 0 < row["pvalue"] <= 1


def test_flat_genes_are_called_at_the_stated_rate_however_sparse():
    obs = cells(500)
    obs["time"] = np.random.default_rng(0).normal(size=500)  # outlying cells, which mislead a plain score test
    adata = counts(obs, np.repeat(np.log([3, 0.03]), 1500))
    scs.tl.trends(adata, **GIVEN)
    for test in TESTS[:5]:
        pvalues = run_test(adata, test)["pvalue"]
        assert 0.02 < (pvalues[:1500] < 0.05).mean() < 0.065
        assert (pvalues[1500:] < 0.05).mean() < 0.06
        assert pvalues.min() > 1e-5


def test_the_score_test_has_more_power_than_the_wald_test():
    obs = cells()
    scs.tl.trends(adata := counts(obs, np.tile(1 + 0.2 * np.sin(6 * obs[["time"]].to_numpy()), 200)), **GIVEN)
    score, wald = ((run_test(adata, method=method)["pvalue"] < 0.05).mean() for method in (None, "wald"))
    assert score > wald + 0.15


@pytest.mark.parametrize("paired", [False, True])
def test_samples_as_replicates_hold_the_size(paired):
    obs, rng = cells(600), np.random.default_rng(0)
    unit = obs["sample"].astype(int).to_numpy()
    log_mean = 1.5 + rng.normal(0, 0.2, (6, 800))[unit] + np.outer(unit >= 3, np.arange(800) >= 700)
    if paired:
        obs["sample"] = unit % 3
        log_mean += rng.normal(0, 1, (3, 800))[unit % 3]
    scs.tl.trends(adata := counts(obs, log_mean), **GIVEN, condition="condition")
    by_cells, by_samples = (run_test(adata, "condition", sample_key=key) for key in (None, "sample"))
    assert by_samples.attrs["replicates"] == "samples"
    assert (by_samples["pvalue"][:700] < 0.05).mean() < 0.06
    assert paired or (by_cells["pvalue"][:700] < 0.05).mean() > 0.15
    assert (by_samples["pvalue"][700:] < 0.05).mean() > 0.8
    assert by_samples["log2fc"][700:].median() == pytest.approx(1 / np.log(2), rel=0.15)


def test_sparse_counts_layers_threads_and_order_change_nothing(adata):
    expected = curves(adata, n_jobs=1)
    other = adata.copy()
    other.X = sparse.csc_matrix(adata.X.astype(np.int32))
    np.testing.assert_array_equal(curves(other, n_jobs=2), expected)
    np.testing.assert_array_equal(curves(log_normalize(adata.copy())), expected)
    np.testing.assert_allclose(curves(adata[::-1].copy()), expected, rtol=1e-6)
    adata.layers["by_gene"] = np.tile(adata.obs[["offset"]], 6)
    np.testing.assert_allclose(curves(adata, offset="by_gene"), expected, rtol=1e-9)
    assert run_test(adata)["pvalue"].notna().all()
    adata.obs["late"], adata.obs["long"] = adata.obs["time"] + 1, 1000 * adata.obs["time"] - 5000
    np.testing.assert_allclose(curves(adata, pseudotime="long"), curves(adata, pseudotime="late"), rtol=1e-6)


def test_offsets_come_from_all_genes(adata):
    scs.tl.trends(adata, **GIVEN | {"offset": None}, key_added="all")
    adata.var["highly_variable"] = np.arange(6) == 3
    scs.tl.trends(adata, **GIVEN | {"offset": None})
    pd.testing.assert_frame_equal(scs.get.trends(adata), scs.get.trends(adata, "g3", key="all"))
    pd.testing.assert_frame_equal(scs.get.trends(adata, ["g1", "g3"]), scs.get.trends(adata, ["g1", "g3"], key="all"))


def test_many_cells_lineages_and_conditions():
    obs = cells(100_000, n_lineages=12)
    adata = counts(obs, np.column_stack([obs["time"] - 3, np.zeros(len(obs))]))
    adata.X = sparse.csr_matrix(adata.X)
    scs.tl.trends(adata, **GIVEN, condition="batch")
    assert run_test(adata)["df"].tolist() == [180, 180]
    assert run_test(adata).loc["g0", "log10_pvalue"] < -20
    assert run_test(adata, "pattern", "3 vs 12")["pvalue"].between(1e-4, 1).all()
    assert run_test(adata, "condition", "12: c vs a")["pvalue"].between(1e-4, 1).all()


def test_genes_with_few_counts_get_a_status(adata):
    adata = counts(adata.obs, np.full(9, 2))
    for gene in range(6):
        adata.X[gene:, gene] = 0
        adata.X[:gene, gene] = 3
    adata.X[adata.obs["lineage"] == 2, 6] = 0
    adata.X[:, 7] = 4
    scs.tl.trends(adata, **GIVEN, condition="condition")
    for test in TESTS:
        table = run_test(adata, test)
        assert list(table["status"]) == ["no counts", *["too few cells"] * 5, "zero on a lineage", "ok", "ok"]
        assert table["pvalue"].isna().tolist() == table["padj"].isna().tolist() == [True] * 6 + [False] * 3
        assert table["padj"].min() <= 3 * table["pvalue"].min() * (1 + 1e-12)
    assert run_test(adata, "pattern").loc["g6", "padj"] < 1e-4
    assert scs.pl.trends(adata, "g0").texts[0].get_text() == "Too few counts to fit"


def test_switches_spikes_and_wild_dispersions_converge():
    rng, obs = np.random.default_rng(0), cells(n_lineages=3)
    time, centre = obs[["time"]].to_numpy(), rng.random(300)
    shape = np.where(np.arange(300) % 2, time > centre, np.exp(-(((time - centre) / 0.05) ** 2))) * rng.normal(
        0, 8, 300
    )
    adata = counts(obs, shape - shape.max(axis=0) + rng.uniform(0, 11, 300), np.exp(rng.uniform(-3, 8, 300)))
    scs.tl.trends(adata, **GIVEN, covariates="batch")
    seen = (adata.X > 0).sum(axis=0) > 5
    assert run_test(adata)["pvalue"][seen].notna().all()
    assert run_test(adata, "pattern")["pvalue"][seen].notna().mean() > 0.99


@pytest.mark.parametrize("n_knots", [3, 4, 9, 30])
@pytest.mark.parametrize("n_lineages", [1, 4])
def test_every_expressed_gene_has_an_association_p_value(n_knots, n_lineages):
    obs = cells(n_lineages=n_lineages)
    obs["time"] /= obs["lineage"] ** 2
    scs.tl.trends(adata := planted(obs), **GIVEN, n_knots=n_knots)
    for method in "score", "wald":
        table = run_test(adata, method=method)
        assert table["pvalue"].between(0, 1).all()
        assert table.loc["g1", "pvalue"] < 1e-3 < table.loc["g0", "pvalue"]


def test_forms_of_pseudotime_and_weights(adata):
    expected, one_hot = curves(adata), adata.obs[["lineage"]].to_numpy() == [1, 2]
    adata.obsm["t"] = np.where(one_hot, adata.obs[["time"]], np.nan)
    adata.obsm["fates"] = pd.DataFrame(one_hot * 0.7, adata.obs_names, ["Ery", "Mono/DC"])
    adata.obsm["named"] = pd.DataFrame(adata.obsm["t"][:, ::-1], adata.obs_names, ["Mono/DC", "Ery"])
    for pseudotime, weights in ("t", None), ("t", "fates"), ("named", "fates"), ("time", "fates"):
        np.testing.assert_array_equal(curves(adata, pseudotime=pseudotime, weights=weights), expected)
    assert run_test(adata, "diff_end").attrs["parts"] == ["global", "Ery vs Mono/DC"]
    scs.tl.trends(adata, **GIVEN | {"weights": "fates"}, lineages="Ery")
    assert scs.get.trend_fits(adata).attrs["n_cells_left_out"] == 200 == adata.obs["trends_lineage"].isna().sum()


def test_labels_pick_their_own_column_of_pseudotime():
    adata = planted(cells(n_lineages=11))
    adata.obsm["t"] = np.where(adata.obs[["lineage"]].to_numpy() == np.arange(1, 12), adata.obs[["time"]], np.nan)
    adata.obs["lineage"] = adata.obs["lineage"].astype(str)  # "10" now sorts before "2"
    np.testing.assert_array_equal(curves(adata, pseudotime="t"), curves(adata))


def test_ties_and_cells_without_pseudotime_counts_or_condition(adata):
    adata.obs["dpt"] = np.r_[np.inf, np.nan, np.maximum(adata.obs["time"][2:] - 0.6, 0)]
    adata.obs.loc["2", "condition"] = None
    adata.X[3] = 0
    scs.tl.trends(adata, pseudotime="dpt", condition="condition")
    assert scs.get.trend_fits(adata).attrs["n_cells_left_out"] == 4
    assert run_test(adata).loc["g2", "pvalue"] < 1e-4
    assert len(scs.get.trend_cells(adata, "g2")) == 396


def test_the_seed_fixes_the_draw_of_lineages(adata):
    adata.obsm["even"] = np.ones((400, 2))
    first, again, other = (curves(adata, weights="even", rng=rng) for rng in (1, 1, 2))
    assert (first == again).all()
    assert (first != other).all()
    assert 150 < (adata.obs["trends_lineage"] == "1").sum() < 250


def test_a_lineage_without_cells_in_one_condition():
    obs = cells()
    adata = planted(obs[(obs["lineage"] == 1) | (obs["condition"] == "control")])
    scs.tl.trends(adata, **GIVEN, condition="condition")
    for sample_key in None, "sample":
        assert run_test(adata, "condition", sample_key=sample_key).loc["g5", "pvalue"] < 0.05
        assert set(scs.get.trend_test(adata, "condition", part=2)["status"]) == {"no cells to compare"}
    assert run_test(adata, "pattern").loc["g5", "pvalue"] > 0.01  # the lineages are compared within the controls
    assert run_test(adata)["df"].eq(15).all()
    assert len(scs.get.trends(adata, "g5", n_points=4)) == 12


def test_an_intercept_and_aliased_covariates_are_dropped(adata):
    expected = curves(adata, covariates="batch")
    adata.obs["one"] = 1
    with pytest.warns(UserWarning, match="'one' are constant"):
        np.testing.assert_array_equal(curves(adata, covariates=["one", "batch"]), expected)
    with pytest.warns(UserWarning, match="'time' follow"):
        np.testing.assert_allclose(curves(adata, covariates=["time", "batch"]), expected)
    assert run_test(adata).loc["g1", "pvalue"] < 1e-6
    with pytest.warns(UserWarning, match="'sample' follow"):
        scs.tl.trends(adata, **GIVEN, condition="condition", covariates="sample")
    with refused(adata, "pass them here as `sample_key`"):
        scs.tl.trend_test(adata, "condition")


def test_negative_values_raise_and_fractional_counts_are_counts(adata):
    expected = curves(adata)
    adata.X = adata.X + 1e-4 * (adata.X > 0)
    np.testing.assert_allclose(curves(adata), expected, rtol=2e-3)
    assert run_test(adata)["pvalue"].notna().all()
    adata.X[0, 0] = -1
    with refused(adata, "negative"):
        curves(adata)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pseudotime": None, "weights": None}, "has no trajectory"),
        ({"pseudotime": "typo"}, "is in neither"),
        ({"pseudotime": "condition"}, "does not hold numbers"),
        ({"pseudotime": "zero"}, "fewer than two values"),
        ({"pseudotime": "holes"}, "Set those weights to 0"),
        ({"pseudotime": "three"}, "has 3 columns"),
        ({"weights": "offset"}, "negative"),
        ({"weights": "zero"}, "fewer than two values"),
        ({"lineages": [3]}, "Choose among '1', '2'"),
        ({"offset": "depths"}, "natural logarithm"),
        ({"offset": "holes"}, "missing or infinite"),
        ({"n_knots": 2}, "from 3 to 30"),
        ({"condition": "time"}, "more than 100 smoothers"),
        ({"weights": "sample", "condition": "sample", "n_knots": 20}, "more than 600 coefficients"),
        ({"condition": "zero"}, "fewer than two groups"),
        ({"observation_weights": "typo"}, "must name one of"),
        ({"hold_out": True}, "cannot be held out"),
    ],
)
def test_bad_fits_are_refused(adata, options, message):
    adata.obs = adata.obs.assign(zero=0.0, depths=1000 * np.exp(adata.obs["offset"]), holes=adata.obs["time"][1:])
    adata.obsm["three"] = np.ones((400, 3))
    with refused(adata, message):
        scs.tl.trends(adata, **GIVEN | options)


@pytest.mark.parametrize(
    ("test", "options", "message"),
    [
        ("typo", {}, "Choose one of"),
        ("pattern", {}, "only one was fitted"),
        ("association", {"method": "score", "min_log2fc": 1}, "no `min_log2fc`"),
        ("association", {"knots": (1, 2)}, "belongs to"),
        ("condition", {"knots": (0, 2), "sample_key": "sample"}, "from 1 to 5"),
        ("condition", {}, "Pass `sample_key`"),
        ("condition", {"sample_key": "sample", "replicates": "cells"}, "ignores the samples"),
        ("start_end", {"times": (2, 3)}, "out of range"),
        ("start_end", {"times": 1}, "not a pair"),
        ("condition", {"sample_key": "condition"}, "leaves no replicates"),
    ],
)
def test_bad_tests_are_refused(adata, test, options, message):
    scs.tl.trends(adata, **GIVEN, lineages=1, condition="condition")
    with refused(adata, message):
        scs.tl.trend_test(adata, test, **options)


def tables(adata):
    tests = [scs.get.trend_test(adata, test) for test in TESTS]
    return [*tests, *(get(adata) for get in (scs.get.trend_fits, scs.get.trend_knots, scs.get.trend_clusters))]


@pytest.mark.parametrize("kind", ["h5ad", "zarr"])
def test_results_survive_a_file(complete, tmp_path, kind):
    expected = tables(complete)
    loaded = round_trip(complete, tmp_path, kind)
    for found, wanted in zip(tables(loaded), expected, strict=True):
        pd.testing.assert_frame_equal(found, wanted, check_dtype=False, check_index_type=False, check_categorical=False)
    np.testing.assert_allclose(run_test(loaded)["statistic"], run_test(complete)["statistic"])


def test_reordering_renaming_and_normalising_are_harmless(complete):
    expected = run_test(complete)["statistic"].to_numpy()
    other = log_normalize(complete[::-1, ::-1].copy())
    other.var_names = other.var_names.str.upper()
    np.testing.assert_allclose(run_test(other)["statistic"][::-1], expected, rtol=1e-6)
    np.testing.assert_array_equal(scs.get.trends(other, "G1")["mean"], scs.get.trends(complete, "g1")["mean"])


def test_stale_results_raise_and_subsets_can_be_drawn(complete):
    for subset in complete[:100].copy(), complete[:, 1:].copy():
        scs.pl.trends(subset, "g1")
        with refused(subset, r"Run `scs\.tl\.trends` on this data again"):
            scs.tl.trend_test(subset)
    complete.X[0, 0] += 1
    with refused(complete, "have changed"):
        scs.tl.trend_test(complete)
    scs.tl.trends(complete, **GIVEN)
    for get in scs.get.trend_test, scs.get.trend_clusters, scs.get.trend_knots:
        with pytest.raises(ValueError, match="rebuilt"):
            get(complete)


def test_clusters_hold_genes_of_one_shape(complete):
    table = scs.get.trend_clusters(complete)
    assert set(table["gene"]) == set(scs.get.trend_test(complete).query("padj <= 0.05")["gene"])
    assert complete.var["trends_cluster"].isna().sum() == 60 - len(table)
    shape = complete.var_names.get_indexer(table["gene"]) % 6
    counted = pd.crosstab(table["cluster"], shape).drop(index="unassigned", errors="ignore")
    assert len(counted) == 4
    assert (counted.max(axis=1) >= 0.8 * counted.sum(axis=1)).all()
    with refused(complete, "clustering needs from 10"):
        scs.tl.trend_clusters(complete, genes=["g1", "g2"])


def test_figures(complete):
    first, second = scs.pl.trends(complete, ["$g_0^$", "g3"], knots=True, lineages=1)
    assert [text.get_text() for text in second.get_legend().get_texts()] == ["1: control", "1: treated"]
    assert len(first.collections[0].get_offsets()) == 200
    np.testing.assert_array_equal(second.lines[1].get_ydata(), scs.get.trends(complete, "g3")["mean"][:100])
    first.figure.canvas.draw()
    heatmap = scs.pl.trend_heatmap(complete, n_genes=12)
    assert {text.get_text() for text in heatmap.get_yticklabels()} == set(scs.get.trend_test(complete)["gene"][:12])
    assert len(scs.pl.trend_clusters(complete).get_yticks()) == 4
    for draw in scs.pl.trend_clusters, scs.pl.trend_knots, scs.pl.trend_test, scs.pl.trend_heatmap:
        ax = plt.subplots()[1]
        assert draw(complete, ax=ax) is ax
        assert ax.has_data()
