"""Switch times: the fit against a slow oracle, their accuracy, their inputs and their figures."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from helpers import log_normalize, refused, round_trip, shared, simulated
from matplotlib import pyplot as plt
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import sparse, stats
from switches_data import KINDS, against_truth, switching_cells

import sincell_sc as scs
from sincell_sc._switches.profiles import Profile
from sincell_sc._switches.sigmoids import Fitter, sigmoids

STATUS = {"on": "switch", "off": "switch", "pulse": "pulse", "dip": "dip", "flat": "flat"}


def timed(adata, **options):
    scs.tl.switches(adata, **{"pseudotime": "time", "n_jobs": 1} | options)
    return scs.get.switches(adata)


def statuses(adata):
    return scs.get.switches(adata, all_genes=True).drop_duplicates("gene").set_index("gene")["status"].astype(str)


def with_genes(adata, **means):
    rng = np.random.default_rng(0)
    added = pd.DataFrame({name: rng.poisson(mean) for name, mean in means.items()}, adata.obs_names, dtype=np.float32)
    return ad.concat([adata, ad.AnnData(added)], axis=1, merge="first")


@pytest.fixture(scope="module")
def _line():
    adata = switching_cells()
    timed(adata)
    return adata


@pytest.fixture
def line(_line):
    return _line.copy()


@pytest.fixture(scope="module")
def _forked():
    adata = simulated("fork", n_cells=400, n_genes=200)
    scs.tl.hierarchy(adata)
    scs.tl.branches(adata, groupby="true_branch", n_iter=10, n_jobs=1)
    scs.tl.pseudotime(adata, adata.uns["root_cell"], n_jobs=1)
    scs.tl.switches(adata, n_jobs=1)
    return adata


@pytest.fixture
def forked(_forked):
    return _forked.copy()


def test_the_fits_are_those_of_least_squares_shape_by_shape():
    rng = np.random.default_rng(0)
    grid = sigmoids(np.sort(rng.random(30)))
    level, weight = rng.normal(size=(3, 30)).cumsum(axis=1), rng.uniform(0.5, 2, (3, 30))
    fitter = Fitter(grid, level, weight)
    single, pair = fitter.single(), fitter.pair(np.array([90, 160, 230]))

    def best(gene, held):
        designs = [np.column_stack([np.ones(30), *grid[held], shape]) for shape in grid]
        root = np.sqrt(weight[gene])
        fits = [each @ np.linalg.lstsq(each * root[:, None], level[gene] * root)[0] for each in designs]
        return min(fits, key=lambda fit: weight[gene] @ (level[gene] - fit) ** 2)

    for gene in range(3):
        assert_allclose(single.on(grid)[gene], best(gene, []), atol=1e-6)
        assert_allclose(pair.on(grid)[gene], best(gene, pair.shapes[gene, :1]), atol=1e-6)


def test_the_misfit_is_the_negative_binomial_deviance():
    counts, expected = np.array([[4.0, 19, 7, 10]]), np.array([[6.0, 9, 11, 8]])
    profile = Profile(np.arange(4), counts, np.ones((1, 4)), np.full((1, 4), 0.5))
    own, fitted = (stats.nbinom.logpmf(counts + 1, 2, 2 / (3 + mean)).sum() for mean in (counts, expected))
    assert_allclose(profile.deviance(expected), 2 * (own - fitted))  # the background is 1


def test_every_kind_of_gene_is_told_apart_and_timed(line):
    assert (statuses(line)[line.var_names] == line.var["kind"].map(STATUS)).mean() > 0.985
    table = against_truth(line, scs.get.switches(line))
    assert table.groupby("kind")["error"].median().max() < 0.015
    assert table["covered"].mean() > 0.88 and (table["high"] - table["low"]).median() < 0.07
    assert (np.sign(table["log2fc"]) == np.where(table["direction"] == "on", 1, -1)).all()
    assert 2 < table["log2fc"].abs().median() < 3 and table["time"].is_monotonic_increasing


def test_intervals_hold_with_few_cells():
    adata = switching_cells(150, n_each=60, n_flat=300, seed=1)
    table = against_truth(adata, timed(adata))
    assert 0.88 < table["covered"].mean() < 0.98
    narrow = against_truth(adata, timed(adata, level=0.5))
    assert 0.45 < narrow["covered"].mean() < 0.75
    assert timed(adata, n_iter=0)[["low", "high"]].isna().all(axis=None)


@pytest.mark.parametrize("values", ["counts", "log"])
def test_genes_that_burst_in_a_few_cells_do_not_switch(values):
    rng = np.random.default_rng(0)
    counts = rng.poisson(rng.gamma(0.1, 10 * rng.lognormal(0, 1.5, 1500), (250, 1500))).astype(np.float32)
    adata = ad.AnnData(counts if values == "counts" else np.log1p(counts), {"time": rng.beta(2, 2, 250)})
    assert timed(adata, n_iter=0)["gene"].nunique() <= 7


def test_awkward_genes_get_their_status(line):
    time = line.obs["time"].to_numpy()
    adata = with_genes(
        line,
        zero=0 * time,
        once=20.0 * (np.arange(len(time)) == 5),
        late=30 * np.exp(25 * (time - 1)),
        later=30 * np.exp(50 * (time - 1)),
        early=30 * np.exp(-25 * time),
        slight=300 + 60 * (time > 0.5),
        overshoots=np.select([time < 0.3, time < 0.6], [0.1, 40], 22),
        brief=0.3 + 30 * np.exp(-(((time - 0.5) / 0.05) ** 2)),
    )
    timed(adata)
    expected = {"zero": "not expressed", "once": "flat", "late": "at end", "later": "at end", "early": "at start"}
    expected |= {"slight": "flat", "overshoots": "switch", "brief": "pulse"}
    assert statuses(adata)[list(expected)].to_dict() == expected
    table = scs.get.switches(adata, list(expected)).set_index("gene")
    start, end = table.attrs["spans"][0]
    assert table.loc["late", "time"] < table.loc["later", "time"] < table.loc["late", "high"] == pytest.approx(end)
    assert table.loc["early", "low"] == start and np.isnan(table.loc["zero", "time"])
    assert_allclose(table.loc["brief", "time"], [0.458, 0.542], atol=0.015)
    assert "slight" in set(timed(adata, min_fold=1.1)["gene"])


def test_a_gene_that_takes_most_counts_does_not_switch_the_others_off(line):
    adata = with_genes(line, globin=1 + 2000 * (line.obs["time"].to_numpy() > 0.6))
    found = timed(adata, n_iter=0)["gene"]
    assert "globin" in set(found) and found.str.startswith("flat").sum() <= 2


def test_a_panel_of_rising_genes_keeps_its_recorded_depth(line):
    line.obs["total_counts"] = line.X.sum(axis=1)
    panel = line[:, line.var["kind"] == "on"].copy()
    assert timed(panel, n_iter=0, key_added="switches")["direction"].tolist() == ["on"] * panel.n_vars


def test_a_batch_of_late_cells_makes_no_switch(line):
    rng = np.random.default_rng(0)
    line.obs["batch"] = np.where(rng.random(line.n_obs) < 0.1 + 0.8 * (line.obs["time"] > 0.5), "b", "a")
    line.X[np.ix_(line.obs["batch"] == "b", np.arange(line.n_vars - 30, line.n_vars))] *= 4
    assert timed(line, n_iter=0)["gene"].str.startswith("flat").sum() > 20
    table = timed(line, batch_key="batch", n_iter=0)
    assert not table["gene"].str.startswith("flat").any() and table["gene"].nunique() >= 58


@pytest.mark.parametrize("scale", ["log", "scaled"])
def test_values_without_counts(line, scale):
    del log_normalize(line).layers["counts"]
    if scale == "scaled":
        line.X = stats.zscore(line.X)
    table = timed(line)
    assert table.attrs["scale"] == scale and table["log2fc"].isna().all() == (scale == "scaled")
    assert table["gene"].str.startswith("flat").sum() <= 2
    assert table["gene"].nunique() >= 57 and against_truth(line, table)["error"].median() < 0.025


def test_storage_order_workers_and_masks_change_nothing(line, tmp_path):
    expected = scs.get.switches(line)
    assert_frame_equal(scs.get.switches(round_trip(line, tmp_path)[::2, ::-1]), expected, check_dtype=False)
    other = log_normalize(line[::-1, ::-1].copy())
    other.layers["counts"] = sparse.csr_array(other.layers["counts"])
    assert_frame_equal(timed(other, n_jobs=2), expected, atol=1e-6)
    some = timed(line, mask_var=(line.var["kind"] == "pulse").to_numpy())
    assert_frame_equal(some, expected[expected["gene"].str.startswith("pulse")].reset_index(drop=True), atol=1e-6)
    with pytest.raises(ValueError, match="were not timed"):
        scs.get.switches(line, "on0")


def test_stray_empty_and_untimed_cells_do_no_harm(line):
    line.obs.loc["c0", "time"], line.obs.loc["c1", "time"], line.X[2] = 50, np.nan, 0
    assert against_truth(line, timed(line, n_iter=0))["error"].median() < 0.015


def test_a_switch_between_two_stages_may_lie_anywhere_between_them(line):
    staged = line[~line.obs["time"].between(0.35, 0.65)].copy()
    table = against_truth(staged, timed(staged)).query("0.4 < true < 0.6")
    assert len(table) > 15 and table["covered"].mean() > 0.95


def test_the_counts_of_a_few_genes_do_not_tell_the_depth(line):
    few = line[:, :3].copy()
    with refused(few, "too few to tell each cell's depth"):
        timed(few)


def test_a_few_sampling_times_are_a_pseudotime(line):
    line.obs["day"] = (line.obs["time"] * 4).astype(int)
    table = against_truth(line, timed(line, pseudotime="day")).query("kind == 'on'")
    assert len(table) >= 14 and table["time"].corr(table["true"]) > 0.85


@pytest.mark.parametrize("slingshot", [False, True])
def test_each_arm_has_its_own_switches(forked, slingshot):
    if slingshot:
        scs.pp.reduce(forked, n_comps=5, scale=False)
        scs.tl.lineages(forked, "true_branch", start="b0", end=["b1", "b2"], use_rep="X_sincell_pca", n_iter=0)
        scs.tl.switches(forked, n_jobs=1)
    table = scs.get.switches(forked)
    assert table.attrs["method"] == ("Slingshot" if slingshot else "default tree")
    assert sorted(table.attrs["lineages"]) == ["b1", "b2"]
    fork = table.attrs["forks"][0][0]
    shared_by_both = table.duplicated(["gene", "direction"], keep=False)
    assert shared_by_both[table["high"] < fork].mean() > 0.85 and shared_by_both[table["low"] > fork].mean() < 0.5
    second = table.attrs["lineages"][1]
    scs.tl.switches(forked, lineages=2, key_added="second", n_jobs=1)
    assert scs.get.switches(forked, key="second")["time"].equals(scs.get.switches(forked, lineages=second)["time"])
    with pytest.raises(ValueError, match="were not timed"):
        scs.get.switches(forked, lineages=1, key="second")


def test_switches_go_stale_with_their_pseudotime(forked):
    scs.tl.pseudotime(forked, {"true_branch": "b1"}, n_jobs=1)
    with pytest.raises(ValueError, match=r"Run `scs\.tl\.switches`"):
        scs.get.switches(forked)


def test_one_cloud_is_refused():
    adata = log_normalize(switching_cells(150, n_each=0))
    scs.tl.hierarchy(adata)
    with pytest.warns(UserWarning, match="one cloud"):
        scs.tl.pseudotime(adata, "c0", n_iter=3, n_jobs=1)
    with refused(adata, "require_trajectory=False"):
        scs.tl.switches(adata)
    assert len(timed(adata, pseudotime=None, require_trajectory=False)) <= 4


def test_without_any_switch_the_table_is_empty_and_the_figure_says_why(tmp_path):
    adata = switching_cells(100, n_each=0)
    assert timed(adata).empty and scs.get.switches(round_trip(adata, tmp_path)).empty
    with pytest.raises(ValueError, match="No gene switches"):
        scs.pl.switches(adata)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pseudotime": None}, "Run `scs.tl.pseudotime`"),
        ({"key": "hierarchy"}, "not both"),
        ({"pseudotime": "word"}, "does not hold numbers"),
        ({"pseudotime": "same"}, "30 cells whose pseudotime differs"),
        ({"pseudotime": "few"}, "30 cells whose pseudotime differs"),
        ({"lineages": "Beta"}, "is unknown"),
        ({"n_iter": 1}, "no spread"),
        ({"min_fold": 0.5}, "min_fold"),
        ({"level": 90}, "level"),
        ({"batch_key": "donor"}, "donor"),
    ],
)
def test_bad_input_is_refused(line, options, message):
    line.obs = line.obs.assign(word="early", same=1.0, few=line.obs["time"].where(line.obs["time"] < 0.02))
    with refused(line, message):
        timed(line, **options)


def test_the_timeline_and_the_heatmap_run_from_early_to_late(forked, line):
    table = scs.get.switches(forked)
    for kind in ("timeline", "heatmap"):
        panels = scs.pl.switches(forked, kind=kind, n_genes=12)
        for panel, name, forks in zip(panels, table.attrs["lineages"], table.attrs["forks"], strict=True):
            first = table[table["lineage"] == name].groupby("gene")["time"].min()
            shown = first[[label.get_text() for label in panel.get_yticklabels()]]
            assert panel.get_title() == name and len(shown) == 12 and shown.is_monotonic_increasing
            assert [drawn.get_xdata()[0] for drawn in panel.lines] == forks
    ax = plt.subplots()[1]
    assert scs.pl.switches(line, ["on0", "off15", "flat60"], kind="heatmap", ax=ax) is ax
    rows = dict(zip([label.get_text() for label in ax.get_yticklabels()], ax.images[0].get_array(), strict=True))
    assert set(rows) == {"on0", "off15"} and rows["on0"][0] < 0.3 < 0.6 < rows["off15"][0]
    with pytest.raises(ValueError, match="one for each"):
        scs.pl.switches(forked, ax=ax)


def test_gene_sets_of_switches_have_a_direction_and_a_time(line, tmp_path):
    sets = {kind: list(line.var_names[line.var["kind"] == kind][:15]) for kind in (*KINDS, "flat")}
    scs.tl.enrichment(line, sets, key="switches", n_jobs=1)
    table = scs.get.enrichment(round_trip(line, tmp_path), key="switches").query("padj < 0.001")
    found = table.set_index(["group", "gene_set"])["time"]
    assert set(found.index) == {(f"1: {side}", kind) for side in ("on", "off") for kind in (side, "pulse", "dip")}
    assert found["1: on", "pulse"] == pytest.approx(line.var.loc[sets["pulse"], "first"].median(), abs=0.02)
    assert found["1: off", "pulse"] == pytest.approx(line.var.loc[sets["pulse"], "second"].median(), abs=0.02)
    scs.tl.enrichment(line, sets, method="ora", direction="down", part=1, key="switches")
    assert set(scs.get.enrichment(line, key="switches")["group"]) == {"1: off"}
    with refused(line, "lists its hits itself"):
        scs.tl.enrichment(line, sets, n_genes=5, key="switches")


@pytest.mark.parametrize(
    ("name", "root", "events"),
    [
        ("pancreas", "Ductal", ["Neurog3 on", "Neurod1 on", "Fev on", "Neurog3 off", "Iapp on"]),
        ("chu_endoderm", "0h", ["T on", "GATA6 on", "T off", "SOX17 on"]),
    ],
)
def test_real_events_come_in_the_textbook_order(name, root, events):
    adata = ad.read_h5ad(shared(f"data/real/{name}.h5ad"))
    scs.tl.hierarchy(adata)
    scs.tl.pseudotime(adata, {"group": root}, n_iter=10, n_jobs=1)
    genes = adata.var_names.isin([event.split()[0] for event in events])
    table = timed(adata, pseudotime=None, lineages=1, mask_var=genes)
    found = table["gene"] + " " + table["direction"].astype(str)
    assert found[found.isin(events)].tolist() == events
