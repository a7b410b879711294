"""What the page holds, for whole, partial, stale and subset results."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from helpers import refused, round_trip, simulated
from report_helpers import MARKUP, analysed, unpack, unpack_json, written
from scipy import sparse

import sincell_sc as scs
from sincell_sc.report import _write
from sincell_sc.report._packing import pack

pytest.importorskip("jinja2")
pytest.importorskip("plotly")


def titles(data, kind="genes"):
    return [table["title"] for table in unpack_json(data["tables"])[kind]]


def colors(data):
    return {color["column"]: color for color in data["cells"]["colors"]}


@pytest.mark.parametrize("bits", [7, 12, 23])
def test_packed_numbers_keep_their_digits(bits):
    values = np.random.default_rng(0).normal(size=500) * np.logspace(-20, 20, 500)
    np.testing.assert_allclose(unpack(pack(values, bits)), values, rtol=2.0**-bits)
    np.testing.assert_array_equal(unpack(pack([0, np.nan, np.inf, 1e300, -1], bits)), [0, np.nan, np.nan, np.nan, -1])


def test_the_page_holds_the_stored_numbers(tmp_path):
    adata = analysed()
    markup, data = written(adata, tmp_path)
    assert "These cells form a trajectory." in markup and "Left out" not in markup and "<img" not in markup
    assert [view["name"] for view in data["cells"]["views"]] == ["Branches", "Tree of cells", "3-D", "Lineages", "UMAP"]
    cells = adata[unpack_json(data["cells"]["names"])]
    branch = colors(data)["hierarchy_branch"]
    assert [branch["groups"][int(code)] for code in unpack(branch["values"])] == list(cells.obs["hierarchy_branch"])
    gene = data["cells"]["genes"][0]
    np.testing.assert_allclose(unpack(gene["values"]), cells[:, gene["name"]].X.ravel(), rtol=0.005)
    ends = cells.obs_names.to_numpy()[unpack(data["cells"]["views"][1]["edges"]).astype(int).reshape(2, -1)]
    tree = scs.get.hierarchy(adata, tree=True)
    assert set(map(frozenset, ends.T)) == {frozenset(adata.obs_names[list(edge)]) for edge in tree.get_edgelist()}

    support = [unpack(series["values"]) for series in data["charts"][1]["series"]]
    np.testing.assert_allclose(np.transpose(support), scs.get.support(adata)[["similarity", "null_similarity"]], 1e-6)
    trends = data["profiles"]["trends:trends"]
    curves = scs.get.trends(adata, unpack_json(trends["genes"]), n_points=30)
    np.testing.assert_allclose(unpack(trends["values"][0]), curves["mean"], rtol=0.003)
    groups = data["profiles"]["groups:<u>kind"]
    means = adata.to_df()[unpack_json(groups["genes"])].groupby(adata.obs["<u>kind"], observed=True).mean()
    np.testing.assert_allclose(unpack(groups["values"][0]), means.loc[groups["names"]].to_numpy().T.ravel(), rtol=0.003)
    for cited in ("Juliá", "Street", "Van den Berge", "Finak", "Brunet", "Benjamini"):
        assert f"<li>{cited}" in markup


def test_a_file_a_backed_file_and_sparse_values_give_the_same_page(tmp_path):
    adata = analysed()
    markup, data = written(adata, tmp_path)
    thin = analysed()
    thin.X = sparse.csc_matrix(thin.X)
    for other in (round_trip(adata, tmp_path), ad.read_h5ad(tmp_path / "saved.h5ad", backed="r"), thin):
        other_markup, other_data = written(other, tmp_path)
        assert "Left out" not in other_markup and other_data["tables"] == data["tables"]
        assert other_data["cells"]["genes"] == data["cells"]["genes"]
        assert other_markup.split('id="cells"')[0] == markup.split('id="cells"')[0]


def test_a_subset_is_drawn_but_shows_no_statistic(tmp_path):
    markup, data = written(analysed()[:100], tmp_path)
    assert "is untested" in markup and "picture only" in markup and "computed on 240 cells" in markup
    assert data["cells"]["n"] == 100 and not data["charts"] and not titles(data) and not titles(data, "sets")
    assert not {"hierarchy_branch", "hierarchy_pseudotime", "nmf"} & set(colors(data))


def test_results_of_a_rebuilt_hierarchy_are_left_out(tmp_path):
    adata = analysed()
    scs.tl.hierarchy(adata, method="mst")
    scs.tl.support(adata, n_iter=3)
    markup, data = written(adata, tmp_path)
    assert "is untested" in markup and "No null was computed" in markup and "<b>trends_association</b>" in markup
    assert titles(data) == ["Markers of <u>kind", "Genes of the NMF groups"] and not titles(data, "sets")
    assert [view["name"] for view in data["cells"]["views"]] == ["Tree of cells", "3-D", "UMAP"]


def test_results_of_changed_values_are_left_out(tmp_path):
    adata = analysed()
    adata.X = adata.X * 2
    markup, data = written(adata, tmp_path)
    assert "is untested" in markup and not data["charts"] and not titles(data)


@pytest.mark.parametrize("slot", ["obs", "var", "obsm", "obsp", "varm", "layers"])
def test_a_removed_slot_does_not_break_the_page(tmp_path, slot):
    adata = analysed()
    for name in [name for name in getattr(adata, slot) if name is not None]:
        del getattr(adata, slot)[name]
    assert "Left out" in written(adata, tmp_path)[0]


def test_data_without_results_and_with_odd_columns(tmp_path):
    obs = pd.DataFrame(
        {"lists": [[1]] * 3, "empty": np.nan, "gaps": pd.array([1, None, 3]), "flag": [True, False, True]}, list("abc")
    )
    adata = ad.AnnData(obs=obs)
    markup, data = written(adata, tmp_path)
    assert "no current result" in markup and data["cells"] is None
    adata.obsm["X_umap"] = np.eye(3)
    assert set(colors(written(adata, tmp_path)[1])) == {"empty", "gaps", "flag"}


def test_repeated_gene_names_get_no_figure_of_another_gene(tmp_path):
    adata = analysed()
    adata.var_names = ["twin", "twin", *adata.var_names[2:]]
    data = written(adata, tmp_path)[1]
    assert "twin" not in unpack_json(data["profiles"]["trends:trends"]["genes"])
    assert len(data["cells"]["genes"]) == adata.n_vars - 2


@pytest.mark.parametrize(("topology", "words"), [("cloud", "No trajectory was found"), ("clusters", "distinct groups")])
def test_other_verdicts_under_another_key(tmp_path, topology, words):
    adata = simulated(topology, n_cells=200, n_genes=200)
    scs.tl.hierarchy(adata, key_added="mine")
    scs.tl.structure(adata, key="mine", n_iter=39)
    assert words in written(adata, tmp_path)[0]
    scs.tl.hierarchy(adata, method="mst")
    markup = written(adata, tmp_path)[0]
    assert "is untested" in markup and "not shown here: mine, mine_structure" in markup
    assert words in written(adata, tmp_path, key="mine")[0]


def test_the_data_keep_to_their_room_and_asked_genes_come_first(tmp_path, monkeypatch):
    monkeypatch.setattr(_write, "_DATA_BYTES", 120_000)
    adata = analysed()
    markup, data = written(adata, tmp_path, genes=["g119"], color=MARKUP, max_cells=200)
    genes = [gene["name"] for gene in data["cells"]["genes"]]
    assert genes[:2] == [MARKUP, "g119"] and len(genes) < adata.n_vars
    assert "A random 200 of the 240 cells" in markup


@pytest.mark.parametrize(
    ("name", "options", "match"),
    [
        ("data.h5ad", {}, "End the name in '.html'"),
        ("page.html", {"color": "G7"}, "Did you mean 'g7'"),
        ("page.html", {"key": "other"}, "pass one of the keys 'hierarchy'"),
        ("page.html", {"max_cells": 0}, "out of range"),
    ],
)
def test_a_refused_page_keeps_the_old_file(tmp_path, name, options, match):
    adata, path = analysed(), tmp_path / name
    path.write_text("old")
    with refused(adata, match):
        scs.report.write(adata, path, **options)
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]


def test_renamed_groups_keep_their_markers_and_sets_of_trend_clusters_are_named(tmp_path):
    adata = analysed()
    adata.obs["<u>kind"] = adata.obs["<u>kind"].cat.rename_categories({"b0": "stem"})
    scs.tl.trend_clusters(adata)
    scs.tl.enrichment(adata, {"some": list(adata.var_names[:40])}, key="trends_clusters")
    markup, data = written(adata, tmp_path)
    assert "Left out" not in markup and "trends_clusters_enrichment" in markup and "Wu and Smyth" in markup
    assert "stem" in data["profiles"]["groups:<u>kind"]["names"]
