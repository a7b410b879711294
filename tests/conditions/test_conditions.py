"""`tl.conditions`: its answers, the designs and trees that it takes, and what it refuses."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from helpers import log_normalize, refused, round_trip, simulated
from matplotlib import pyplot as plt
from simulate_conditions import LINEAGES, PATHS, draw_cells, simulate

import sincell_sc as scs

TESTS = ["fate", "progression", "abundance", "absence"]
GIVEN = {"pseudotime": "time", "weights": "weights"}


def study(effect="none", n=3, n_cells=3000, seed=0, **options):
    """Return cells at their true places, without genes."""
    cells = draw_cells(effect, n, n_cells, seed, **options)
    sample = cells["sample"]
    columns = {
        "time": cells["time"],
        "number": sample,
        "mouse": [f"m{donor}" for donor in cells["donor"][sample]],
        "genotype": np.where(cells["treated"][sample], "KO", "WT"),
    }
    adata = ad.AnnData(obs=pd.DataFrame(columns).rename(index=str))
    adata.obsm["weights"] = pd.DataFrame(PATHS.T[cells["branch"]] * 1.0, adata.obs_names, list(LINEAGES))
    return adata


def compared(adata, condition="genotype", **options):
    scs.tl.conditions(adata, condition, **{"sample_key": "mouse", **GIVEN, **options})
    return {test: scs.get.conditions(adata, test) for test in TESTS}


def sentence(adata, test=None):
    return scs.get.conditions(adata, test).attrs["sentence"]


def test_a_shift_in_fate_is_found_at_its_fork_alone():
    tables = compared(adata := study("fate", n=6, n_cells=12_000))
    first, second = tables["fate"].itertuples()
    assert (first.fork, first.fate, first.versus, first.higher) == ("A + B + C", "A", "B + C", "KO")
    assert first.low < 1 < first.high
    assert first.padj < 0.01 < 0.05 < second.padj
    assert tables["progression"]["padj"].min() > 0.05  # shared cells count by each sample's own choices
    whole = tables["abundance"].query("extent == 'branch'").set_index("branch")
    assert list(whole.loc[["A", "B + C"], "higher"]) == ["KO", "WT"]
    assert "In KO against WT, more cells take branch A rather than B + C" in sentence(adata, "fate")
    assert all("relative" in sentence(adata, test) for test in TESTS)

    past = adata.obs[adata.obs["time"] > 1].assign(a=adata.obsm["weights"]["A"])
    shares = past.groupby(["genotype", "mouse"])["a"].mean()
    assert [first.share, first.reference_share] == pytest.approx(list(shares.groupby("genotype").mean()))
    by_sample = scs.get.condition_samples(adata).query("branch == 'A'").set_index("sample")["fate_share"]
    assert by_sample.to_dict() == pytest.approx(shares.droplevel(0).to_dict())


def test_a_block_is_located():
    tables = compared(adata := study("block", n_cells=6000))
    row = tables["progression"].set_index("lineage").loc["A"]
    assert (row["kind"], row["branch"], row["higher"]) == ("step", "A", "WT")
    assert row["time"] == pytest.approx(2, abs=0.27)
    assert row["high"] < 0
    assert tables["fate"]["padj"].min() > 0.05
    assert not tables["absence"]["absent"].any()
    assert "fewer cells of lineage A get past pseudotime" in sentence(adata)


def test_a_gradual_delay_is_found():
    adata = study(variation=0.5)
    delayed = adata.obs["genotype"] == "KO"
    adata.obs.loc[delayed, "time"] = 3 * (adata.obs["time"][delayed] / 3) ** 1.6
    (row,) = compared(adata, weights=None)["progression"].itertuples()
    assert row.padj < 0.05
    assert row.higher == "WT"


def test_a_missing_branch_overrides_the_block_that_its_strays_mimic():
    adata = study("lost_branch")
    strays = (adata.obs["genotype"] == "KO") & adata.obs["time"].between(2, 2.2) & (adata.obsm["weights"]["B"] > 0)
    adata.obsm["weights"].loc[strays[strays].index[::2]] = [0.0, 0, 1]
    tables = compared(adata)
    assert list(tables["absence"]["absent"]) == [False, False, True]
    row = tables["progression"].iloc[2]
    assert row["kind"] == "absent"
    assert np.isnan(row["pvalue"])
    assert "Branch C is all but missing in KO" in sentence(adata)


def test_a_branch_with_half_the_cells_is_not_missing():
    tables = compared(study("lost_branch", n=6, n_cells=20_000, strength=0.5))
    assert tables["fate"]["padj"][1] < 0.05
    assert tables["absence"]["pvalue"].min() > 0.5


def test_the_size_holds_and_intervals_agree_with_p_values():
    found = [compared(study(n_cells=1500, seed=seed)) for seed in range(60)]
    for test in TESTS:
        table = pd.concat([each[test] for each in found]).dropna(subset="pvalue")
        assert (table["pvalue"] < 0.05).mean() < 0.09
        assert (table["padj"] >= table["pvalue"]).all()
        if test in {"fate", "abundance"}:
            assert ((table["pvalue"] < 0.05) == (table["low"] * table["high"] > 0)).all()


def test_the_order_of_cells_changes_nothing_and_the_reference_only_the_sign():
    adata = study("block")
    tables = compared(adata)
    shuffled = compared(adata[np.random.default_rng(0).permutation(adata.n_obs)].copy())
    turned = compared(adata, reference="KO")
    for test in TESTS:
        pd.testing.assert_frame_equal(shuffled[test], tables[test])
        np.testing.assert_allclose(turned[test][["effect", "low"]], -tables[test][["effect", "high"]], atol=1e-8)
        np.testing.assert_allclose(turned[test]["pvalue"], tables[test]["pvalue"])
        assert list(turned[test]["higher"]) == list(tables[test]["higher"])


@pytest.mark.parametrize("sample_key", [None, "genotype"])
def test_one_sample_a_condition_gets_effects_and_no_p_values(sample_key):
    with pytest.warns(UserWarning, match="no replicates"):
        tables = compared(adata := study("fate"), sample_key=sample_key)
    for table in tables.values():
        assert table["effect"].notna().all()
        assert table[["low", "high", "pvalue", "padj"]].isna().all(axis=None)
        assert "no replicates" in table.attrs["sentence"]
    assert len(scs.pl.conditions(adata)) == 3


def test_pairs_are_compared_within_donors_and_may_be_incomplete():
    adata = study("fate", n=5, n_cells=20_000, paired=True, variation=3)
    paired, apart, adjusted = (
        compared(adata, **options)["fate"].iloc[0]
        for options in ({}, {"sample_key": "number"}, {"sample_key": "number", "covariates": "mouse"})
    )
    assert paired["high"] - paired["low"] < 0.8 * (apart["high"] - apart["low"])
    assert adjusted["pvalue"] == pytest.approx(paired["pvalue"])
    incomplete = compared(adata[~adata.obs["number"].isin([0, 9])].copy())["fate"].iloc[0]
    assert incomplete["low"] < paired["effect"] < incomplete["high"]
    assert incomplete["high"] - incomplete["low"] > paired["high"] - paired["low"]


def test_three_levels_get_contrasts_and_a_joint_test():
    adata = study("fate", n=6, n_cells=12_000)
    adata.obs["arm"] = np.array(["a", "vehicle", "drug", "drug"])[adata.obs["number"] // 3]
    table = compared(adata, "arm")["fate"].query("fate == 'A'")
    assert list(table["comparison"]) == ["a vs vehicle", "drug vs vehicle"]
    assert list(table["padj"] < 0.05) == [False, True]
    assert table["joint_padj"].max() < 0.01
    assert "drug vs vehicle" in scs.pl.conditions(adata, "abundance", comparison="drug").get_title()


def test_numbers_get_a_slope_unless_there_is_a_reference():
    adata = study("fate", n=6, n_cells=12_000)
    adata.obs["dose"] = np.array([0, 1, 9, 10])[adata.obs["number"] // 3]
    row = compared(adata, "dose")["fate"].iloc[0]
    assert row["low"] < 1 / 9 < row["high"]
    assert row["higher"] == "high dose"
    assert "As dose rises, more cells take branch A" in sentence(adata)
    assert len(scs.pl.conditions(adata)) == 3
    assert compared(adata, "dose", reference=0)["fate"]["comparison"].nunique() == 3


def test_a_covariate_takes_what_it_explains():
    adata = study("fate", n=6, n_cells=12_000, strength=2)
    adata.obs["sex"] = adata.obs["genotype"].map({"WT": "f", "KO": "m"})
    adata.obs["diet"] = np.where(adata.obs["number"].isin([0, 1, 2, 3, 4, 6]), "control", "fat")
    assert compared(adata, "diet")["fate"]["effect"][0] > 1
    assert abs(compared(adata, "diet", covariates="sex")["fate"]["effect"][0]) < 0.6


def test_a_sample_without_cells_on_a_lineage_counts_for_fate_but_not_for_its_progress():
    adata = study()
    before = compared(adata)
    on_c = (adata.obs["number"] == 5) & (adata.obsm["weights"].sum(axis=1) == 1) & (adata.obsm["weights"]["C"] > 0)
    adata.obsm["weights"].loc[on_c] = [0.0, 1, 0]
    after = compared(adata)
    assert after["fate"]["effect"][1] > before["fate"]["effect"][1] + 0.5
    assert after["absence"]["effect"][2] < before["absence"]["effect"][2] - 0.3
    assert after["progression"]["pvalue"][2] > 0.05


def test_a_tiny_sample_counts_little_and_unlabelled_cells_not_at_all():
    adata = study("fate", n=4, n_cells=60_000)
    rank = adata.obs.groupby("mouse").cumcount()
    adata.obs["mouse"] = adata.obs["mouse"].where((adata.obs["number"] != 0) | (rank < 20))
    with_tiny = compared(adata)["fate"].iloc[0]
    assert f"{adata.obs['mouse'].isna().sum():,} cells without a condition or a sample" in sentence(adata)
    without = compared(adata[adata.obs["number"] != 0].copy())["fate"].iloc[0]
    assert with_tiny["effect"] == pytest.approx(without["effect"], abs=0.15)
    assert with_tiny["padj"] < 0.05


def test_a_wide_fork_has_a_row_for_each_fate():
    adata = study()
    fate = np.random.default_rng(0).integers(3, size=adata.n_obs)
    adata.obsm["weights"] = np.where(adata.obs[["time"]] < 1, 1, np.eye(3)[fate])
    table = compared(adata)["fate"]
    assert list(table["versus"]) == ["2 or 3", "1 or 3", "1 or 2"]
    assert table["share"].sum() == pytest.approx(1)


def test_a_line_has_no_fate_and_no_absence():
    tables = compared(adata := study(), weights=None)
    assert [len(tables[test]) for test in TESTS] == [0, 1, 6, 0]
    assert "no fork" in sentence(adata, "fate")
    assert len(scs.pl.conditions(adata)) == 2
    with pytest.raises(ValueError, match="no fork"):
        scs.pl.conditions(adata, "fate")


def test_cells_off_the_trajectory_are_reported_by_condition():
    adata = study()
    adata.obs.loc[(adata.obs["genotype"] == "KO") & (np.arange(adata.n_obs) % 4 == 0), "time"] = np.nan
    compared(adata)
    assert "left out: 25.0% of KO, 0.0% of WT" in sentence(adata)


def test_a_tree_that_parts_samples_or_conditions_is_pointed_out():
    adata = study()
    adata.obs["part"] = np.where(adata.obs["number"] == 1, "own", "rest")
    adata.obs.loc[::2, "part"] = "rest"
    with pytest.warns(UserWarning, match=r"One sample \('m1'\) all but makes the branch 'own'"):
        compared(adata, weights="part")
    with pytest.warns(UserWarning, match="Each condition has a branch that the other lacks"):
        compared(adata, weights="genotype")
    assert "batch_key" in sentence(adata)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"covariates": "lane"}, "'lane' coincides with the condition 'genotype'"),
        ({"covariates": ["age", "mouse"]}, "'mouse' coincides with the condition 'genotype'"),
        ({"covariates": "time"}, "varies within samples"),
        ({"condition": "species"}, "has only 'mouse'"),
        ({"condition": "time"}, "describe whole samples"),
        ({"condition": "nothing"}, "not a column"),
        ({"reference": "wt"}, "not one of the conditions in 'genotype': 'KO', 'WT'"),
        ({"pseudotime": "species"}, "does not hold numbers"),
        ({"pseudotime": "one", "weights": None}, "fewer than two values"),
        ({"pseudotime": None}, "belong to a pseudotime of your own"),
        ({"pseudotime": None, "weights": None}, "no rooted trajectory"),
        ({"key": "hierarchy"}, "Leave out either"),
        ({"key_added": "mine"}, "no record of writing"),
    ],
)
def test_bad_input_is_refused(options, message):
    adata = study(n_cells=300)
    adata.obs = adata.obs.assign(
        lane=adata.obs["genotype"] + "1", species="mouse", one=1.0, age=adata.obs["number"] % 2
    )
    adata.uns["mine"] = 1
    with refused(adata, message):
        compared(adata, **options)


def test_results_survive_a_file_and_names_stay_text(tmp_path):
    adata = study("lost_branch", paired=True)
    adata.obs["genotype"] = adata.obs["genotype"].map({"WT": "$a/_b^", "KO": r"_$\x$"})
    adata.obsm["X_umap"] = adata.obs[["time", "number"]].to_numpy()
    tables = compared(adata)
    saved = round_trip(adata, tmp_path)
    for test in TESTS:
        pd.testing.assert_frame_equal(scs.get.conditions(saved, test), tables[test])
        assert scs.pl.conditions(saved, test).has_data()
        plt.gcf().canvas.draw()
    assert sentence(saved) == sentence(adata)
    assert len(scs.pl.conditions(saved[:100], "abundance", basis="umap").collections[-1].get_offsets()) == 100


def test_the_figure_shows_each_sample_and_outlines_what_is_significant():
    tables = compared(adata := study("block", n_cells=6000, paired=True))
    tree, shares, densities = scs.pl.conditions(adata)
    assert sum(not bar.get_fill() for bar in tree.patches) == (tables["abundance"]["padj"] <= 0.05).sum() > 0
    dots = shares.collections[0].get_offsets()[:, 1]
    np.testing.assert_allclose(dots, scs.get.condition_samples(adata).query("branch == 'A'")["fate_share"])
    assert sum(len(line.get_xdata()) == 2 for line in shares.lines) == 6  # three pairs at two forks
    assert densities.get_title().endswith("lineage A")
    assert scs.pl.conditions(adata, "progression", lineage=3).get_title().endswith("lineage C")


@pytest.fixture(scope="module")
def inferred():
    adata = log_normalize(simulate("fate", n_cells=1200, n_genes=600, strength=2, variation=0.5)[0])
    adata.obs["lane"] = adata.obs["condition"].cat.rename_categories(["x", "y"])
    scs.tl.hierarchy(adata, batch_key="sample")
    scs.tl.pseudotime(adata, adata.obs["true_time"].idxmin(), n_iter=6)
    return adata


def test_a_shift_survives_merging_the_samples_and_goes_stale_with_the_tree(inferred):
    adata = inferred.copy()
    scs.tl.conditions(adata, "condition", sample_key="sample")
    row = scs.get.conditions(adata, "fate").iloc[0]
    assert row["low"] < 2 * np.sign(row["effect"]) < row["high"]
    assert row["padj"] < 0.01
    assert row["support"] > 0.5
    assert "batch_key" not in sentence(adata)
    scs.tl.pseudotime(adata, adata.obs["true_time"].idxmax())
    with pytest.raises(ValueError, match=r"rebuilt.*Run `scs\.tl\.conditions`"):
        scs.get.conditions(adata)


def test_slingshot_gives_the_same_shift(inferred):
    adata = inferred.copy()
    scs.pp.reduce(adata, n_comps=5)
    scs.tl.lineages(adata, "true_branch", start="trunk", use_rep="X_sincell_pca", n_iter=0)
    scs.tl.conditions(adata, "condition", sample_key="sample", key="lineages")
    row = scs.get.conditions(adata, "fate").iloc[0]
    assert row["padj"] < 0.01
    assert row["higher"] == ("treated" if row["fate"] == "A" else "control")


def test_merged_batches_that_coincide_with_the_condition_are_refused(inferred):
    adata = inferred[::4].copy()
    scs.tl.hierarchy(adata, batch_key="lane")
    scs.tl.pseudotime(adata, adata.obs["true_time"].idxmin(), n_iter=0)
    with refused(adata, "batch 'lane'.*coincides with the condition 'condition'"):
        scs.tl.conditions(adata, "condition", sample_key="sample")


@pytest.mark.filterwarnings("ignore:.*(separate part|one cloud)")
@pytest.mark.parametrize("topology", ["cycle", "line", "two_lines", "cloud"])
def test_other_shapes_and_roots(topology):
    adata = simulated(topology, n_cells=400, n_genes=200)
    adata.obs["mouse"] = np.arange(400) % 6
    adata.obs["genotype"] = np.where(adata.obs["mouse"] < 3, "WT", "KO")
    scs.tl.hierarchy(adata)
    middle = np.argsort(np.asarray(adata.obs.get("true_time", range(400))))[200]
    scs.tl.pseudotime(adata, adata.obs_names[middle], n_iter=4)
    tables = compared(adata, pseudotime=None, weights=None)
    assert len(tables["fate"]) == (topology != "cloud")  # a root inside a branch is a fork
    assert tables["progression"]["padj"].min() > 0.05
    assert "without `batch_key`" in sentence(adata)
    assert ("one cloud" in sentence(adata)) == (topology == "cloud")
    assert ("off the trajectory" in sentence(adata)) == (topology == "two_lines")
    scs.pl.conditions(adata)[0].figure.canvas.draw()
