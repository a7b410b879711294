"""Tests of gene sets in stored gene tables."""

import json

import numpy as np
import pandas as pd
import pytest
from helpers import DATA, refused, round_trip
from markers_data import load, umi_cells
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import sparse, stats

import sincell_sc as scs
from sincell_sc import _store
from sincell_sc._markers import enrichment
from sincell_sc._markers.comparison import Comparison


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
    table = pd.DataFrame({"gene": adata.var_names, "statistic": 1.0, "pvalue": pvalue, "padj": pvalue, "log2fc": -1.0})
    _store.write(adata, "table", call="tl.trend_test", settings={}, data={"table": table})
    scs.tl.enrichment(adata, case["sets"], key="table")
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


@pytest.mark.parametrize("method", ["ora", "bootstrap"])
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
        scs.tl.enrichment(marked, SETS)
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


def test_the_tables_of_trend_tests_and_of_nmf():
    adata = umi_cells([60, 60], 200, changed=15, level=3)
    adata.obs["time"] = (adata.obs["group"] == "A") + np.random.default_rng(0).random(adata.n_obs)
    scs.tl.trends(adata, pseudotime="time")
    scs.tl.trend_test(adata, "association")
    scs.tl.enrichment(adata, SETS, key="trends_association")
    assert scs.get.enrichment(adata, key="trends_association")["gene_set"][0] == "changed"
    scs.tl.nmf(adata, k=2, n_runs=3)
    scs.tl.enrichment(adata, SETS, key="nmf", n_genes=15)
    assert scs.get.enrichment(adata, key="nmf").sort_values("pvalue")["gene_set"].iloc[0] == "changed"
