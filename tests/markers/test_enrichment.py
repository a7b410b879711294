"""Tests of gene sets in stored gene tables."""

import json

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from helpers import DATA, refused, round_trip, shared
from markers_data import annotated, load, umi_cells
from markers_sets import CHANGED_KINDS, cells_with_sets, forked_cells_with_sets
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import sparse, stats

import sincell_sc as scs
from sincell_sc import _store
from sincell_sc._markers import enrichment
from sincell_sc._markers.comparison import Comparison
from sincell_sc._markers.correlated_sets import Chance, Replicates, rank_test


def reference(name):
    case = json.loads((DATA / "markers" / f"{name}.json").read_text(encoding="utf-8"))
    return case, pd.DataFrame(case["result"]).set_index("set").loc[list(case["sets"])]


@pytest.fixture
def marked():
    adata = umi_cells([60, 60, 60], 200, changed=15, level=0)
    scs.tl.markers(adata, "group")
    return adata


SETS = {"changed": [f"g{gene}" for gene in range(3, 18)], "tiny": ["g1", "unknown"]} | {
    f"null/{start}": [f"g{gene}" for gene in range(start, start + 10)] for start in range(20, 200, 10)
}


def test_over_representation_matches_phyper():
    (case, expected), adata = reference("sim_ora"), load("sim")
    pvalue = np.where(adata.var_names.isin(case["universe"]), ~adata.var_names.isin(case["hits"]), np.nan)
    columns = {"group": "A", "gene": adata.var_names, "statistic": 1.0, "pvalue": pvalue, "padj": pvalue, "log2fc": 1.0}
    settings = {"groupby": "group", "joint": False, "layer": None}
    _store.write(adata, "table", call="tl.markers", settings=settings, data={"table": pd.DataFrame(columns)})
    scs.tl.enrichment(adata, case["sets"], method="ora", key="table")
    found = scs.get.enrichment(adata, key="table").set_index("gene_set").loc[expected.index]
    assert_allclose(
        found[["n_genes", "overlap", "pvalue", "padj"]], expected[["size", "overlap", "p", "p_bh"]], rtol=1e-10
    )
    assert set(found.loc["rich", "genes"].split(", ")) == set(case["sets"]["rich"]) & set(case["hits"])


def test_bootstrap_matches_mast_but_for_the_covariance_that_it_omits():
    (case, expected), adata = reference("sim_gsea"), load("sim")
    detected, cells = adata.X.getnnz(axis=1), np.flatnonzero(adata.obs["group"] != "C")
    rate = stats.zscore(detected, ddof=1)[cells, None]
    compared = Comparison(cells, (adata.obs["group"] == "B").to_numpy(int)[cells], np.array([0]), rate)
    parts = [sparse.csc_array(adata[cells, case["genes"]].X)]
    estimate = enrichment.coefficients(parts, compared, None)[..., 0]
    weights = [np.bincount(drawn, minlength=len(cells)).astype(float) for drawn in case["resamples"]]
    drawn = np.array([enrichment.coefficients(parts, compared, each)[..., 0] for each in weights])
    sets = enrichment.membership([pd.Index(case["genes"]).get_indexer(own) for own in case["sets"].values()], 50)
    found = enrichment.competitive_test(sets, estimate, drawn - estimate)

    z, df = np.empty((2, len(expected), 2))
    for index, (ours, theirs) in enumerate([("detection", "disc"), ("level", "cont")]):
        assert_allclose(found[f"effect_{ours}"], expected[f"{theirs}_effect"], atol=1e-6)
        inside, outside = (drawn[:, index] @ (side / side.sum(0)) for side in (sets.T.toarray(), 1 - sets.T.toarray()))
        assert_allclose(found[f"z_{ours}"], found[f"effect_{ours}"] / (inside - outside).std(axis=0))
        variances = np.array([inside.var(axis=0), outside.var(axis=0)])
        z[:, index] = found[f"effect_{ours}"] / np.sqrt(variances.sum(axis=0))
        df[:, index] = 19 * variances.sum(axis=0) ** 2 / (variances**2).sum(axis=0)
    assert_allclose(z, expected[["disc_Z", "cont_Z"]], atol=1e-5)
    total, total_df = enrichment.combine(z, df)
    assert_allclose(total, expected["combined_Z"], atol=1e-5)
    assert_allclose(2 * stats.t.sf(np.abs(total), total_df), expected["combined_P"], rtol=1e-4)


@pytest.mark.parametrize("method", ["correlated", "ora", "bootstrap"])
def test_the_changed_set_is_found_stored_and_drawn(marked, method, tmp_path):
    path = tmp_path / "sets.gmt"
    path.write_text("".join("\t".join([name, "", *genes]) + "\n" for name, genes in SETS.items()), encoding="utf-8")
    scs.tl.enrichment(marked, path, method=method, n_iter=20, n_jobs=2)
    table = scs.get.enrichment(marked)
    assert len(table) == 3 * 19 and table.attrs["skipped"] == ["tiny"]
    assert table.loc[0, ["group", "gene_set"]].tolist() == ["A", "changed"] and table.loc[0, "padj"] < 1e-6
    assert table.loc[0, "statistic"] > 5

    saved = round_trip(marked, tmp_path)
    assert_frame_equal(scs.get.enrichment(saved), table, check_dtype=False, check_categorical=False)
    scs.tl.enrichment(saved, SETS, method=method, n_iter=20, n_jobs=1, key_added="again")
    assert_allclose(scs.get.enrichment(saved, key="again")["pvalue"], table["pvalue"], rtol=0)
    assert len(scs.pl.enrichment(saved, "A", n_sets=4).patches) == 4
    assert scs.pl.enrichment(saved).get_yticklabels()[0].get_text() == "changed"


def test_the_bootstrap_is_calibrated():
    adata, rng = umi_cells([80, 80], 600, level=0), np.random.default_rng(0)
    scs.tl.markers(adata, "group", groups="A")
    scs.tl.enrichment(
        adata, {index: rng.choice(adata.var_names, 8) for index in range(600)}, method="bootstrap", n_iter=40
    )
    assert 0.01 < (scs.get.enrichment(adata)["pvalue"] < 0.05).mean() < 0.075


def test_hits_by_direction_and_by_rank(marked):
    scs.tl.enrichment(marked, SETS, direction="down", max_padj=1, n_genes=15)
    best = scs.get.enrichment(marked, "B").iloc[0]
    assert (best["gene_set"], best["n_hits"]) == ("changed", 15)
    scs.tl.enrichment(marked, SETS, min_log2fc=50)
    assert (scs.get.enrichment(marked)["pvalue"] == 1).all()
    scs.tl.markers(marked, "group", method="roc", layer=None, groups="B", reference="C")
    with refused(marked, "Pass `n_genes`"):
        scs.tl.enrichment(marked, SETS, method="ora")
    with refused(marked, "refits the hurdle test"):
        scs.tl.enrichment(marked, SETS, method="bootstrap")


def test_stale_results_are_refused(marked):
    scs.tl.enrichment(marked, SETS)
    with refused(part := marked[:100].copy(), "computed on 180 cells"):
        scs.tl.enrichment(part, SETS)
    with refused(marked, "would replace the gene table"):
        scs.tl.enrichment(marked, SETS, key_added="markers")
    marked.X = marked.X / 2
    with refused(marked, "have changed"):
        scs.tl.enrichment(marked, SETS, method="bootstrap")
    scs.tl.markers(marked, "group")
    with refused(marked, "has been rebuilt"):
        scs.get.enrichment(marked)


def called(adata, key="markers"):
    table = scs.get.enrichment(adata, key=key)
    return (table["pvalue"] < 0.05).groupby(table["gene_set"].str.split("/").str[0]).mean()


def test_the_default_holds_its_level_where_plain_over_representation_does_not():
    best = {"max_padj": 1, "n_genes": 240}
    shares = {"default": [], "hits": [], "ora": []}
    for seed in range(5):
        adata, sets = cells_with_sets(np.repeat([1.0, 0.0], 60), seed=seed, n_null=30)
        scs.tl.markers(adata, "group", n_jobs=1)
        for name, options in {"default": {}, "hits": best, "ora": best | {"method": "ora"}}.items():
            scs.tl.enrichment(adata, sets, **options)
            shares[name].append(called(adata))
    default, hits, ora = (pd.DataFrame(each).mean() for each in shares.values())
    assert default.max() <= 0.07 and hits.max() <= 0.07 and ora["correlated"] > 0.1


def test_slight_and_strong_changes_are_both_found():
    adata, sets = cells_with_sets(np.repeat([1.0, 0.0], 150), seed=0, n_changed=3, background=0.1)
    scs.tl.markers(adata, "group", groups="A")
    scs.tl.enrichment(adata, sets)
    assert (called(adata)[["all slightly", "a third strongly", "changed and correlated"]] == 1).all()
    scs.tl.enrichment(adata, sets, min_log2fc=1)
    assert called(adata)["all slightly"] == 0 and "pvalue_ranks" not in scs.get.enrichment(adata)


def test_the_inflation_of_ranks_is_that_of_camera():
    rng, size = np.random.default_rng(0), 20
    strata = np.repeat([0, 1], 200)
    values = rng.normal(size=(400, 2000)) + np.outer(strata, rng.normal(0, 3, 2000))
    values[:, :size] += rng.normal(0, 0.7, (400, 1))
    scores = rng.normal(size=2000) + 1.5 * (np.arange(2000) < size)
    chance = Chance.draw(values, np.ones(2000, bool), Replicates(strata), np.arange(400), rng)
    found = rank_test(enrichment.membership([np.arange(size)], 2000), scores, chance)
    residuals = pd.DataFrame(values[:, :size]).groupby(strata).transform(lambda gene: gene - gene.mean())
    inflation = residuals.corr().to_numpy().sum() / size
    plain = stats.ttest_ind(scores[:size], scores[size:]).statistic
    assert inflation > 5 and stats.norm.isf(found[0]) == pytest.approx(plain / np.sqrt(inflation), rel=0.12)


@pytest.mark.parametrize("by", ["group", "donor"])
def test_correlation_counts_where_the_test_has_its_noise(by):
    """A factor of a small group alone; and one of the donors, which few cells of one donor would not show."""
    rng = np.random.default_rng(0)
    inside, donors = np.arange(1000) < 50, np.arange(1000) % 10
    values = rng.normal(size=(1000, 2))
    values += (3 * inside * rng.normal(size=1000) if by == "group" else 0.7 * rng.normal(size=10)[donors])[:, None]
    replicates = Replicates(0 * donors, inside) if by == "group" else Replicates(0 * donors, samples=donors)
    chance = Chance.draw(values, np.ones(2, bool), replicates, np.arange(1000), rng)
    assert np.corrcoef(values.T)[0, 1] < 0.5 and np.corrcoef(chance.scores.T)[0, 1] > 0.75


def test_the_order_of_cells_and_genes_changes_nothing_and_lost_genes_are_named(marked):
    scs.tl.enrichment(marked, SETS)
    scs.tl.enrichment(turned := marked[::-1, ::-1].copy(), SETS)
    assert_frame_equal(scs.get.enrichment(turned), scs.get.enrichment(marked), rtol=1e-4)
    with refused(part := marked[:, 1:].copy(), "'g0'"):
        scs.tl.enrichment(part, SETS)


@pytest.mark.parametrize(("column", "options"), [("feature_name", {}), ("mine", {"gene_symbols": "mine"})])
def test_sets_of_symbols_find_genes_that_are_named_by_ids(column, options):
    adata = umi_cells([60, 60], 200, changed=15, level=0)
    adata.var[column] = adata.var_names
    adata.var_names = [f"ENSG{gene:011d}" for gene in range(200)]
    scs.tl.markers(adata, "group", groups="A")
    scs.tl.enrichment(adata, SETS, **options)
    assert scs.get.enrichment(adata).query("padj < 0.05")["gene_set"].tolist() == ["changed"]


@pytest.fixture(scope="module")
def _forked():
    """Genes 0 to 19 rise on the first lineage, 20 to 39 on the second, and 40 to 59 fall on both."""
    rng = np.random.default_rng(0)
    time, second = rng.random(300), np.arange(300) % 2
    change = np.column_stack([time * (1 - second), time * second, -time, *np.zeros((12, 300))])
    adata = annotated(rng.poisson(4 * np.exp(1.2 * np.repeat(change, 20, axis=1))), {"group": second})
    adata.layers["counts"] = adata.layers["counts"].astype(np.float32)
    adata.obsm["time"], adata.obsm["weights"] = np.column_stack([time, time]), np.eye(2)[second]
    scs.tl.trends(adata, pseudotime="time", weights="weights", n_jobs=1)
    scs.tl.trend_test(adata, n_jobs=1)
    return adata


PROGRAMS = {
    name: [f"g{gene}" for gene in range(20 * index, 20 * index + 20)]
    for index, name in enumerate(["first", "second", "early", "flat", "flat too"])
}


def significant(adata, key):
    table = scs.get.enrichment(adata, key=key).query("padj < 0.001")
    return sorted(zip(table["group"], table["gene_set"], strict=True))


def test_each_lineage_has_its_rising_and_its_falling_sets(_forked, tmp_path):
    adata, key = _forked.copy(), "trends_association"
    scs.tl.enrichment(adata, PROGRAMS, key=key)
    expected = [("1: falling", "early"), ("1: rising", "first"), ("2: falling", "early"), ("2: rising", "second")]
    assert significant(round_trip(adata, tmp_path), key) == expected
    legend = scs.pl.enrichment(adata, "1: falling", key=key).get_legend()
    assert [text.get_text() for text in legend.texts][:2] == ["Up", "Down"]
    scs.tl.enrichment(adata, PROGRAMS, key=key, part=2, direction="up")
    assert significant(adata, key) == [("2: rising", "second")]
    for options in ({"part": "global"}, {"method": "ora"}):
        scs.tl.enrichment(adata, PROGRAMS, key=key, **options)
        assert significant(adata, key) == [(key, "early"), (key, "first"), (key, "second")]
    with refused(adata, "`part` names '3'"):
        scs.tl.enrichment(adata, PROGRAMS, key=key, part=3)


def test_lineages_that_are_compared_name_the_higher_one(_forked):
    adata = _forked.copy()
    scs.tl.trend_test(adata, "diff_end", n_jobs=1)
    scs.tl.enrichment(adata, PROGRAMS, key="trends_diff_end")
    assert significant(adata, "trends_diff_end") == [
        ("1 vs 2: higher in 1", "first"),
        ("1 vs 2: higher in 2", "second"),
    ]


def test_conditions_with_samples_as_replicates():
    adata = umi_cells([160, 160], 200, donors=4, changed=15, level=1)
    adata.obs["time"] = np.random.default_rng(0).random(adata.n_obs)
    scs.tl.trends(adata, pseudotime="time", condition="group", n_jobs=1)
    scs.tl.trend_test(adata, "condition", sample_key="donor", n_jobs=1)
    scs.tl.enrichment(adata, SETS, key="trends_condition")
    best = scs.get.enrichment(adata, key="trends_condition").query("pvalue < 0.01")
    assert best[["group", "gene_set"]].to_numpy().tolist() == [["1: higher in A", "changed"]]


def test_pieces_of_one_population_have_no_sets():
    adata, sets = cells_with_sets(np.zeros(200), seed=0)
    module = np.asarray(adata[:, sets["correlated/15"]].X.sum(axis=1)).ravel()
    adata.obs["leiden"] = pd.Categorical(module > np.median(module))
    with pytest.warns(UserWarning, match="one population"):
        scs.tl.markers(adata, "leiden")
    scs.tl.enrichment(adata, sets)
    assert scs.get.enrichment(adata)["pvalue"].min() > 0.4
    scs.tl.nmf(adata, k=1)
    with refused(adata, "no groups or no tested genes"):
        scs.tl.enrichment(adata, sets, key="nmf")


def test_renamed_groups_are_tested_under_their_new_names(marked):
    marked.obs["group"] = marked.obs["group"].cat.rename_categories({"A": "B", "B": "A"})
    scs.tl.enrichment(marked, SETS)
    assert significant(marked, "markers") == [("B", "changed")]


def test_each_cluster_of_trends_has_its_set(_forked):
    adata = _forked.copy()
    scs.tl.trend_clusters(adata, genes=adata.var_names[:60], n_iter=10, n_jobs=1)
    scs.tl.enrichment(adata, PROGRAMS, key="trends_clusters")
    expected = [(adata.var.loc[PROGRAMS[name], "trends_cluster"].mode()[0], name) for name in list(PROGRAMS)[:3]]
    assert significant(adata, "trends_clusters") == sorted(expected)
    with refused(adata, "lists its hits itself"):
        scs.tl.enrichment(adata, PROGRAMS, key="trends_clusters", n_genes=5)


def test_each_fate_has_the_sets_that_lean_towards_it(tmp_path):
    adata, sets = forked_cells_with_sets(seed=0, n_changed=1, background=0.1)
    scs.tl.enrichment(adata, sets, key="fork_genes")
    table = scs.get.enrichment(round_trip(adata, tmp_path), key="fork_genes")
    assert sorted(table["group"].cat.categories) == ["A", "B"]
    found = table.query("padj < 0.05")
    assert set(found["group"]) == {"A"} and sorted(found["gene_set"].str.split("/").str[0]) == sorted(CHANGED_KINDS)
    scs.tl.enrichment(adata, sets, key="lineages_fork_genes")
    assert_allclose(scs.get.enrichment(adata, key="lineages_fork_genes")["pvalue"], table["pvalue"])


@pytest.mark.parametrize("options", [{}, {"n_genes": 15}, {"n_genes": 15, "method": "ora"}])
def test_the_groups_of_nmf(options):
    adata = umi_cells([60, 60], 200, changed=15, level=3)
    scs.tl.nmf(adata, k=2, n_runs=3)
    scs.tl.enrichment(adata, SETS, key="nmf", **options)
    assert significant(adata, "nmf") == [(adata.obs["nmf"].iloc[0], "changed")]


def test_b_and_nk_cells_have_their_pathways():
    adata = ad.read_h5ad(shared("data/real/b_and_nk.h5ad"))
    scs.tl.markers(adata, "group")
    scs.tl.enrichment(adata, shared("data/reactome.gmt"))
    found = scs.get.enrichment(adata).query("padj < 0.05").groupby("group", observed=True)["gene_set"].agg(" ".join)
    assert "ANTIGEN_ACTIVATES_B_CELL_RECEPTOR" in found["B cell"]
    assert "IMMUNOREGULATORY_INTERACTIONS" in found["NK cell"]
