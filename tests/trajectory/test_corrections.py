"""What a user knows: ends, dropped and renamed branches, and roots by tip or by sampling time."""

import re

import numpy as np
import pandas as pd
import pytest
from helpers import refused, round_trip, simulated

import sincell_sc as scs
from sincell_sc._lineages.stored.rooted import read_rooted
from sincell_sc._trajectory.sampling import time_order

# b0 forks into b1 and b2, and b2 into b3 and b4.
EDGES = [(0, 1, 1.0), (1, 2, 1.5), (1, 3, 1.0), (3, 4, 1.0), (3, 5, 1.0)]
ROOT = {"true_branch": "b0"}


@pytest.fixture(scope="module")
def _tree():
    adata = simulated(EDGES, n_cells=600, n_genes=300)
    scs.tl.hierarchy(adata)
    scs.tl.structure(adata, n_iter=19)
    branches(adata)
    assert sorted(scs.get.branches(adata).index) == ["b0", "b1", "b2", "b3", "b4"]
    return adata


@pytest.fixture
def tree(_tree):
    return _tree.copy()


def branches(adata, groupby="true_branch", **options):
    scs.tl.branches(adata, groupby=groupby, n_iter=10, **options)


def fates(adata, **options):
    return sorted(scs.get.lineages(adata, **options).index)


def on(adata, *names):
    return np.asarray(adata.obs["true_branch"].isin(names) & (adata.obs["true_position"] > 0.4))


def test_a_tip_is_named_by_its_last_cells_and_not_by_the_commonest(tree):
    last = (tree.obs["true_branch"] == "b1") & (tree.obs["true_position"] > 0.85)
    tree.obs["type"] = np.where(last, "Neutrophil", tree.obs["true_branch"].astype(str).replace("b1", "Monocyte"))
    scs.tl.pseudotime(tree, ROOT)
    branches(tree, "type")
    assert fates(tree) == ["Neutrophil", "b3", "b4"]
    assert "Neutrophil" in tree.obs["hierarchy_branch"].cat.categories


def test_an_arm_without_labels_is_not_named_after_its_neighbours(tree):
    branch = tree.obs["true_branch"]
    tree.obs["type"] = branch.where(branch != "b1")
    tree.obs.loc[(branch == "b1") & (tree.obs["true_position"] < 0.3), "type"] = "b0"
    branches(tree, "type")
    assert re.fullmatch(r"B\d b0 b2 b3 b4", " ".join(sorted(scs.get.branches(tree).index)))


def test_parts_that_were_given_names_are_refused_with_a_remedy_that_works(tree):
    tree.rename_categories("hierarchy_part", ["Blood"])
    for call in (scs.get.branches, scs.pl.branches, branches):
        with refused(tree, "hierarchy_part.*Put them back|hierarchy_part.*delete"):
            call(tree)
    del tree.obs["hierarchy_part"]
    branches(tree)
    assert len(scs.get.branches(tree)) == 5


@pytest.mark.parametrize("options", [{"sample_key": "gone"}, {"groupby": "gone", "ends": "b1"}])
def test_a_column_that_the_branches_rest_on_is_missed_by_name(tree, options):
    tree.obs["gone"] = tree.obs["true_branch"]
    branches(tree, **options)
    del tree.obs["gone"]
    with refused(tree, "'gone', which is gone.*tl.branches"):
        scs.tl.pseudotime(tree, ROOT) if "ends" in options else scs.tl.drop_branches(tree, "b1")


def test_lineages_of_unnamed_branches_take_the_roots_column_or_else_the_branch(tree):
    branches(tree, None)
    scs.tl.pseudotime(tree, ROOT)
    assert fates(tree) == ["b1", "b3", "b4"]
    renamed = tree.copy()
    scs.tl.rename_branches(renamed, {"b3": "Mast"})
    assert fates(renamed) == ["Mast", "b1", "b4"]
    assert "Mast" in scs.get.branches(renamed).index
    scs.tl.pseudotime(tree, tree.uns["root_cell"])
    table = scs.get.lineages(tree)
    assert list(table.index) == list(table["end"])
    assert table.index.str.fullmatch(r"B\d").all()


def test_other_tips_are_no_fates_and_their_cells_wait_at_the_fork(tree):
    branches(tree, ends=["b3", "b4"])
    scs.tl.pseudotime(tree, ROOT)
    assert fates(tree) == ["b3", "b4"]
    assert sorted(scs.get.branches(tree).query("end_given").index) == ["b3", "b4"]
    rooted = read_rooted(tree, None).tree
    assert (rooted.segment[on(tree, "b1")] == 0).all()
    assert rooted.time[on(tree, "b1")].max() < np.median(rooted.time[on(tree, "b2")])


def test_two_tips_of_one_end_are_one_fate(tree):
    tree.obs["type"] = tree.obs["true_branch"].astype(str).replace({"b3": "Myeloid", "b4": "Myeloid"})
    branches(tree, "type", ends=["Myeloid", "b1"])
    scs.tl.pseudotime(tree, ROOT)
    rooted = read_rooted(tree, None).tree
    assert np.allclose(rooted.weights[on(tree, "b3", "b4")], np.eye(2)[rooted.find("Myeloid")])
    scs.tl.rename_branches(tree, {"Myeloid": "GM"})
    assert fates(tree) == ["GM", "b1"]
    assert {"GM (1)", "GM (2)"} < set(scs.get.branches(tree).index)


def test_an_end_that_is_no_arm_gets_a_tip_with_low_support(tree):
    tree.obs["type"] = tree.obs["true_branch"].astype(str)
    tree.obs.loc[(tree.obs["type"] == "b1") & tree.obs["true_position"].between(0.4, 0.6), "type"] = "Claimed"
    branches(tree, "type", ends=["Claimed", "b1", "b3"])
    scs.tl.pseudotime(tree, ROOT)
    table = scs.get.lineages(tree)
    assert table.loc["Claimed", "support"] < 0.5 < table.loc[["b1", "b3"], "support"].min()
    own = tree.obsm["hierarchy_lineage_weights"][:, table.loc["Claimed", "number"] - 1]
    assert own[tree.obs["type"] == "Claimed"] == pytest.approx(1)


def test_an_end_beyond_a_gap_is_joined_to_the_root():
    adata = simulated("two_lines", n_cells=300, n_genes=200)
    along = adata.obs["true_edge"].astype(int) % 2 + adata.obs["true_position"]  # each line has two edges
    adata.obs["type"] = adata.obs["true_branch"].where(along > 1.7)
    scs.tl.hierarchy(adata)
    branches(adata, "type", ends=["b0", "b1"])
    assert scs.get.branches(adata)["part"].nunique() == 2
    scs.tl.pseudotime(adata, along[adata.obs["true_branch"] == "b0"].idxmin())
    assert fates(adata) == ["b0", "b1"]
    assert adata.obs["hierarchy_pseudotime"].notna().all()


def test_a_root_at_an_end_is_pointed_out(tree):
    branches(tree, ends=["b0", "b1"])
    with pytest.warns(UserWarning, match="No lineage leads to 'b0'"):
        scs.tl.pseudotime(tree, "b0")
    assert fates(tree) == ["b1"]


def test_a_dropped_branch_is_gone_until_the_branches_are_found_again(tree, tmp_path):
    before = scs.get.branches(tree)
    scs.tl.pseudotime(tree, ROOT)
    scs.tl.drop_branches(tree, "b3")
    tree = round_trip(tree, tmp_path)
    table = scs.get.branches(tree)
    assert table["support"].to_dict() == before["support"][["b0", "b1", "b4"]].to_dict()
    assert scs.get.branches(tree, rejected=True).loc["b3 (dropped)", "source"] == "b4"
    assert tree.obs["hierarchy_dropped"][on(tree, "b3")].all()
    with refused(tree, "Run `scs.tl.pseudotime`"):
        scs.get.lineages(tree)
    scs.tl.pseudotime(tree, "b0")
    time = tree.obs["hierarchy_pseudotime"]
    assert fates(tree) == ["b1", "b4"]
    assert time[on(tree, "b3")].max() < time[on(tree, "b4")].median()

    scs.tl.drop_branches(tree, "b1")
    scs.tl.pseudotime(tree, "b0")
    assert fates(tree) == ["b4"]
    assert tree.obs["hierarchy_dropped"][on(tree, "b1", "b3")].all()
    branches(tree)
    assert scs.get.branches(tree).equals(before)
    assert "hierarchy_dropped" not in tree.obs


def test_dropping_both_arms_of_a_fork_leaves_its_stem_as_a_fate(tree):
    branches(tree, ends=["b1", "b3"])
    scs.tl.drop_branches(tree, ["b3", "b4"])
    scs.tl.pseudotime(tree, ROOT)
    assert scs.get.branches(tree).loc["b2", "kind"] == "terminal"
    assert fates(tree) == ["b1"]
    branches(tree)
    scs.tl.drop_branches(tree, ["b3", "b4"])
    scs.tl.pseudotime(tree, ROOT)
    assert fates(tree) == ["b1", "b2"]


def test_lineages_follow_a_new_name_and_what_bears_the_old_goes_stale(tree):
    scs.tl.pseudotime(tree, ROOT)
    scs.tl.pseudotime(tree, "b1", key_added="back")
    scs.tl.fates(tree)
    time = scs.get.pseudotime(tree)
    scs.tl.rename_branches(tree, {"b0": "Stem", "b2": "Progenitor"})
    assert sorted(scs.get.fates(tree)) == ["b1", "b3", "b4"]
    assert fates(tree, key="back") == ["Stem", "b3", "b4"]
    scs.tl.rename_branches(tree, {"b3": "b4", "b4": "Mast"})
    assert scs.get.lineages(tree).loc["Mast", "path"] == ["Stem", "Progenitor", "Mast"]
    assert scs.get.pseudotime(tree).equals(time)
    with refused(tree, "Run `scs.tl.fates`"):
        scs.get.fates(tree)


@pytest.mark.parametrize(
    ("call", "argument", "match"),
    [
        (scs.tl.drop_branches, "b2", "Drop the branches beyond it"),
        (scs.tl.drop_branches, "b9", "no branch 'b9'. Choose among"),
        (scs.tl.drop_branches, [], "is empty"),
        (scs.tl.rename_branches, {"b9": "x"}, "no branch 'b9'"),
        (scs.tl.rename_branches, {"b3": "b4"}, "Two branches would be named 'b4'"),
        (scs.tl.rename_branches, {"b3": " "}, "a new name for each"),
        (scs.tl.pseudotime, "b2", "is a group.*The tips are 'b0', 'b1'"),
    ],
)
def test_a_wrong_correction_is_refused(tree, call, argument, match):
    with refused(tree, match):
        call(tree, argument)


def test_a_rename_that_cannot_reach_the_lineages_changes_nothing(tree):
    scs.tl.pseudotime(tree, ROOT)
    tree.obs["hierarchy_pseudotime"] /= 2
    with refused(tree, "you have changed since"):
        scs.tl.rename_branches(tree, {"b1": "Erythroid"})
    assert "b1" in tree.obs["hierarchy_branch"].cat.categories


def test_two_rootings_stand_side_by_side(tree):
    scs.tl.pseudotime(tree, "b0")
    scs.tl.pseudotime(tree, scs.get.branches(tree).loc["b3", "target"], key_added="back")
    assert (fates(tree), fates(tree, key="back")) == (["b1", "b3", "b4"], ["b0", "b1", "b4"])
    assert tree.obs["true_branch"][scs.get.pseudotime(tree, key="back")["pseudotime"].idxmin()] == "b3"
    scs.tl.fates(tree, key="back")
    scs.tl.trends(tree, pseudotime="back", hold_out=False, mask_var=np.arange(tree.n_vars) < 3)
    assert sorted(scs.get.fates(tree, key="back")) == sorted(scs.get.trends(tree, "g0").attrs["lineages"])
    with refused(tree, "names another result"):
        scs.tl.pseudotime(tree, "b0", key_added="trends")


def test_sampling_times_choose_the_root_and_report_their_agreement(tree):
    rng = np.random.default_rng(0)
    day = pd.qcut(tree.obs["true_time"].rank() + rng.normal(0, 100, tree.n_obs), 4, labels=False)
    tree.obs["stage"] = np.array(["E8.5", "E9.5", "E10.5", "P0"])[day]
    scs.tl.pseudotime(tree, "stage")
    time = scs.get.pseudotime(tree)
    assert fates(tree) == ["b1", "b3", "b4"]
    assert time.attrs["agreement"] == pytest.approx(time["pseudotime"].corr(day, method="spearman"))
    tree.obs["plate"] = rng.integers(3, size=tree.n_obs)
    with pytest.warns(UserWarning, match="do not tell where the cells start"):
        scs.tl.pseudotime(tree, "plate")
    tree.obs["one"], tree.obs["organ"] = 1.0, rng.choice(["gut", "skin"], tree.n_obs)
    for column, match in ("one", "fewer than two"), ("organ", "ordered categorical"):
        with refused(tree, match):
            scs.tl.pseudotime(tree, column)


@pytest.mark.parametrize(
    "labels",
    [
        ["-2h", "6h", "24 h", "2d", "1wk"],
        ["day 2", "Day_10", "day-11"],
        ["2-cell", "16-cell"],
        ["0.5", "2", "10"],
        pd.Categorical(["zygote", "morula"], ["zygote", "morula"], ordered=True),
        pd.array([1, 2, 10], "Int64"),
    ],
)
def test_labels_of_time_are_put_in_order(labels):
    order = time_order(pd.Series(labels).reindex(range(len(labels) + 1)))
    assert (np.diff(order[:-1]) > 0).all()
    assert np.isnan(order[-1])


def test_labels_in_unrelated_units_have_no_order():
    assert time_order(pd.Series(["donor 1", "24h"])) is None
