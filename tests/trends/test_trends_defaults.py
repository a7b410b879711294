"""Defaults that decide whether a trend is right: the ends, the sign, the verdict, the values and the depth."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from helpers import log_normalize, refused, round_trip, simulated
from trends_helpers import GIVEN, cells, counts, infer_lineages, infer_pseudotime, run_test

import sincell_sc as scs
from sincell_sc._trends import Assignment

RISE = 2 / np.log(2)


def rising(n_cells=600, n_genes=100, n_rising=10):
    obs = cells(n_cells, n_lineages=1)
    return counts(obs, 2 + 2 * np.outer(obs["time"], np.arange(n_genes) < n_rising), theta=20)


def rise(adata, **options):
    scs.tl.trends(adata, **{"pseudotime": "time"} | options)
    return run_test(adata, "start_end")["log2fc"][:10].median()


@pytest.fixture(scope="module")
def _fork():
    return infer_pseudotime(simulated("fork", n_cells=300, n_genes=150, mean_count=8))


@pytest.fixture
def fork(_fork):
    return _fork.copy()


@pytest.mark.parametrize("strays", [[2.0], [1.7, 1.8, 1.9], [-1, -0.9, 3], [3, 3.1, 5, 8, 9, 9.1, 20], [1e6]])
def test_stray_cells_do_not_end_a_lineage(strays):
    adata = rising()
    adata.obs.iloc[: len(strays), adata.obs.columns.get_loc("time")] = strays
    assert rise(adata, offset="offset") == pytest.approx(RISE, abs=0.15)
    table = scs.get.trends(adata, "g0")
    assert table.attrs["n_cells_left_out"] == len(strays)
    assert 0 <= min(*table["time"], *table.attrs["knots"]) < max(*table["time"], *table.attrs["knots"]) <= 1


@pytest.mark.parametrize(
    "time",
    [
        np.linspace(0, 1, 25),
        np.r_[np.linspace(0, 1, 500), np.linspace(1.5, 1.6, 8)],  # a rare fate
        np.r_[np.linspace(0, 0.1, 900), np.linspace(0.1, 1, 100)],  # most cells at the root
        np.repeat([0.0, 1, 2, 7], 50),  # days
    ],
)
def test_thin_stretches_and_rare_fates_are_no_strays(time):
    codes = np.zeros(len(time), np.int64)
    np.testing.assert_array_equal(Assignment(codes, time).without_strays(codes).time, time)


def test_a_condition_ends_with_its_own_cells():
    time = np.r_[np.linspace(0, 1, 200), np.linspace(0, 0.4, 198), 0.9, 1]
    kept = Assignment(np.zeros(400, np.int64), time).without_strays(np.repeat([0, 1], 200))
    assert kept.cells.tolist() == list(range(398))


def test_each_row_names_its_comparison_and_the_higher_side(tmp_path):
    obs = cells(900, n_lineages=3)
    own = obs[["lineage"]].to_numpy() == [1, 2, 3]
    adata = counts(obs, 1 + np.where(own, 3, -6) * obs[["time"]].to_numpy())  # each gene marks one fate
    scs.tl.trends(adata, **GIVEN)
    for test, side in ("association", "later"), ("start_end", "end"):
        table = run_test(adata, test)
        assert list(table["higher"]) == [f"{lineage}: {side}" for lineage in "123"]
        assert list(table["comparison"]) == [f"{lineage}: {side} vs start" for lineage in "123"]
        assert table.loc["g1", "log2fc"] == run_test(adata, test, 2).loc["g1", "log2fc"] > 0
        assert run_test(adata, test, 1).loc["g1", "higher"] == "1: start"
    for test in "diff_end", "pattern", "early":
        table = run_test(adata, test)
        assert list(table["higher"]) == ["1", "2", "3"]
        first = table["comparison"].astype(str).str[0]
        assert ((table["log2fc"] > 0) == (first == table["higher"].astype(str))).all()
    assert list(scs.get.trend_test(round_trip(adata, tmp_path), "early")["higher"].sort_values()) == ["1", "2", "3"]
    legend = [text.get_text() for text in scs.pl.trend_test(adata, "pattern").get_legend().get_texts()]
    assert legend[:3] == ["1 (1)", "2 (1)", "3 (1)"]


def test_a_fall_to_nothing_has_a_fold_change_that_the_cells_can_show():
    obs = cells(n_lineages=1)
    scs.tl.trends(adata := counts(obs, 3 - 40 * obs[["time"]].to_numpy()), **GIVEN)
    row = run_test(adata, "start_end").iloc[0]
    assert row["log2fc"] == pytest.approx(-np.log2(400 * np.exp(3)), abs=0.5)
    assert row["overall_log2fc"] > 30


@pytest.mark.parametrize("sample_key", [None, "sample"])
def test_a_condition_is_named_with_its_lineage(sample_key):
    obs = cells()
    changed = (obs["lineage"] == 2) & (obs["condition"] == "treated")
    scs.tl.trends(adata := counts(obs, 2 + np.outer(changed, [2, -2])), **GIVEN, condition="condition")
    table = run_test(adata, "condition", sample_key=sample_key)
    assert set(table["comparison"]) == {"2: treated vs control"}
    assert list(table["higher"]) == ["2: treated", "2: control"]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("tool", ["pseudotime", "lineages"])
def test_one_cloud_has_no_trends_unless_the_user_insists(tool):
    adata = simulated("cloud", n_cells=400, n_genes=200)
    adata.uns["root_cell"] = adata.obs_names[0]
    if tool == "pseudotime":
        scs.tl.structure(infer_pseudotime(adata), n_iter=19)
    else:
        scs.tl.lineages(infer_lineages(adata), "cluster", start="0", n_iter=10)
    with refused(adata, "require_trajectory=False"):
        scs.tl.trends(adata)
    scs.tl.trends(adata, require_trajectory=False, hold_out=False)
    assert run_test(adata)["pvalue"].notna().all()


def test_supported_lineages_have_trends():
    adata = infer_lineages(simulated("fork", n_cells=300, n_genes=150))
    scs.tl.lineages(adata, "cluster", start=adata.obs["cluster"][adata.uns["root_cell"]], n_iter=5)
    scs.tl.trends(adata, hold_out=False)
    assert scs.get.trend_fits(adata).attrs["n_cells_left_out"] < 10


def test_a_part_without_a_trajectory_is_left_out(fork, monkeypatch):
    unordered = (fork.obs["true_branch"] == "b1").to_numpy()
    monkeypatch.setattr("sincell_sc._trends.inputs.replays.cells_without_trajectory", lambda adata, key: unordered)
    scs.tl.trends(fork, n_folds=2)
    assert fork.obs["trends_time"][unordered].isna().all()
    assert (fork.obsm["trends_held_out_lineage"][unordered] == -1).all()
    assert fork.obs["trends_time"][~unordered].notna().mean() > 0.95


@pytest.mark.parametrize("name", ["hierarchy_pseudotime", "hierarchy_lineage_pseudotime"])
def test_a_stale_pseudotime_is_refused_by_name(fork, name):
    scs.tl.hierarchy(fork, n_comps=3)
    with refused(fork, "out of date"):
        scs.tl.trends(fork, pseudotime=name)


def test_a_subset_can_take_the_trajectory_as_given(fork):
    subset = fork[fork.obs["true_branch"] != "b1"].copy()
    with refused(subset, "hold_out=False"):
        scs.tl.trends(subset, pseudotime="hierarchy_pseudotime")
    scs.tl.trends(subset, pseudotime="hierarchy_pseudotime", hold_out=False)
    assert (run_test(subset)["padj"] < 0.05).sum() > 20


def test_own_labels_stay_when_genes_are_held_out(fork):
    fork.obs["genotype"] = np.where(np.arange(fork.n_obs) % 2, "wild", "mutant")
    scs.tl.trends(fork, pseudotime="hierarchy_pseudotime", weights="genotype", n_folds=2)
    assert scs.get.trend_fits(fork).attrs["trajectory"] == "held out"
    found = scs.get.trend_cells(fork, "g0")["lineage"].astype(str)
    assert (found == fork.obs["genotype"][found.index]).all()


def test_counts_are_found_in_raw():
    adata = rising()
    expected = rise(adata)
    scaled = ad.AnnData((adata.X - adata.X.mean(axis=0)) / adata.X.std(axis=0), obs=cells(600, 1), var=adata.var[[]])
    scaled.raw = adata
    assert rise(scaled) == expected


@pytest.mark.parametrize("place", ["total_counts", "raw"])
def test_a_selection_of_genes_keeps_the_depth_of_all(place):
    adata = rising(n_genes=500)
    if place == "raw":
        adata.raw = adata
    else:
        adata.obs[place] = adata.X.sum(axis=1)
    assert rise(adata[:, :10].copy()) == pytest.approx(RISE, abs=0.3)


@pytest.mark.parametrize("base", [np.e, 2])
def test_logarithms_give_fold_changes_of_expression(base):
    adata = log_normalize(rising(n_genes=500))
    del adata.layers["counts"]
    adata.X = adata.X / np.log(base)
    with pytest.warns(UserWarning, match="raw counts"):
        assert rise(adata) == pytest.approx(RISE, abs=0.5)
    with refused(adata, "needs trends of counts"):
        scs.tl.trend_test(adata, min_log2fc=1)


def test_any_gene_is_drawn_by_its_symbol():
    adata = rising(n_genes=20)
    adata.var["feature_name"] = adata.var_names.str.upper()
    adata.var["alias"] = "x" + adata.var_names
    scs.tl.trends(adata, **GIVEN, covariates="batch", key_added="all")
    scs.tl.trends(adata, **GIVEN, covariates="batch", mask_var=np.arange(20) >= 5)
    drawn = scs.pl.trends(adata, ["G0", "g7"])
    assert [ax.get_title() for ax in drawn] == ["G0", "G7"]
    np.testing.assert_allclose(drawn[0].lines[1].get_ydata(), scs.get.trends(adata, "g0", key="all")["mean"])
    pd.testing.assert_frame_equal(scs.get.trend_cells(adata, "G0"), scs.get.trend_cells(adata, "g0", key="all"))
    assert scs.pl.trends(adata, "xg1", gene_symbols="alias").get_title() == "xg1"
    assert run_test(adata).loc["g7", "symbol"] == "G7"
    assert {text.get_text() for text in scs.pl.trend_heatmap(adata, genes=["g0", "G7"]).get_yticklabels()} == {
        "G0",
        "G7",
    }


def test_trends_with_a_slope_for_numbered_batches_are_not_refitted_with_labels(monkeypatch):
    adata = rising(n_cells=200, n_genes=20)
    adata.obs["batch"] = np.arange(200) % 3 + 1
    with monkeypatch.context() as patch:
        patch.setattr("sincell_sc._store.design._are_labels", lambda *_: False)
        scs.tl.trends(adata, pseudotime="time", offset="offset", covariates="batch", mask_var=np.arange(20) < 15)
    assert len(scs.get.trends(adata, "g0"))
    with refused(adata, "other terms for its covariates"):
        scs.tl.trend_test(adata)
    with refused(adata, "other terms for its covariates"):
        scs.get.trends(adata, "g19")
