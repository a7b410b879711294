"""What the page holds, for whole, partial, stale and subset results."""

import re
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from helpers import refused, round_trip, simulated
from report_helpers import MARKUP, analysed, table_rows, unpack, unpack_json, words, written
from scipy import sparse

import sincell_sc as scs
from sincell_sc._states import shape, survey
from sincell_sc.report import _listing, _write
from sincell_sc.report._packing import pack
from sincell_sc.report._palette import Palette

pytest.importorskip("jinja2")
pytest.importorskip("plotly")

MARKERS = "Markers of <u>kind"


def titles(data, kind="genes"):
    return [table["title"] for table in unpack_json(data["tables"])[kind]]


def views(data):
    return {view["name"]: view for view in data["cells"]["views"]}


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
    assert [view["name"] for view in data["cells"]["views"]] == ["Branches", "Lineages", "Tree of cells", "3-D", "UMAP"]
    cells = adata[unpack_json(data["cells"]["names"])]
    branch = colors(data)["hierarchy_branch"]
    assert [branch["groups"][int(code)] for code in unpack(branch["values"])] == list(cells.obs["hierarchy_branch"])
    gene = data["cells"]["genes"][0]
    np.testing.assert_allclose(unpack(gene["values"]), cells[:, gene["name"]].X.ravel(), rtol=0.005)
    ends = cells.obs_names.to_numpy()[unpack(data["cells"]["edges"]).astype(int).reshape(2, -1)]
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
    assert titles(data) == [MARKERS, "Markers of cluster (of_clusters)", "Genes of the NMF groups"]
    assert not titles(data, "sets") and 'id="fates"' not in markup and 'id="conditions"' not in markup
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


@pytest.mark.parametrize(
    ("topology", "headline"), [("cloud", "No trajectory was found"), ("clusters", "distinct groups")]
)
def test_other_verdicts_under_another_key(tmp_path, topology, headline):
    adata = simulated(topology, n_cells=200, n_genes=200)
    scs.tl.hierarchy(adata, key_added="mine")
    scs.tl.structure(adata, key="mine", n_iter=39)
    assert headline in written(adata, tmp_path)[0]
    scs.tl.hierarchy(adata, method="mst")
    markup = written(adata, tmp_path)[0]
    assert "is untested" in markup and "not shown here: mine, mine_structure" in markup
    assert headline in written(adata, tmp_path, key="mine")[0]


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


def test_the_first_screen_names_the_start_and_each_fate_with_a_count_of_resamples(tmp_path):
    adata = analysed()
    markup, data = written(adata, tmp_path)
    said = words(markup, "verdict")
    assert f"They start from the cell {adata.obs['true_time'].idxmin()} (among b0 cells) and reach 2 fates" in said
    for name, support in scs.get.lineages(adata, key="hierarchy")["support"].items():
        assert re.search(rf"{re.escape(name)} [a-z ]+ Found again in {round(5 * support)} of 5 resamples", said)
    assert "%" not in said.replace(MARKUP, "") and "null" not in said
    for view in views(data).values():
        assert [mark["label"] for mark in view["marks"] if mark.get("isRoot")] == ["Start"]
    branches = views(data)["Branches"]
    assert {mark["label"] for mark in branches["marks"]} >= {"b0", MARKUP, "b2"}
    assert sum(len(line["arrows"]) for line in branches["lines"]) == 2
    cells = np.column_stack([unpack(axis) for axis in branches["axes"]])
    nearest = np.linalg.norm(cells - branches["marks"][0]["point"], axis=1).argsort()[:5]
    time = adata.obs["true_time"][unpack_json(data["cells"]["names"])].to_numpy()
    assert time[nearest].mean() < np.quantile(time, 0.15)


@pytest.mark.parametrize(("label", "cells"), [("GMP", "GMP cells"), ("T cell", "T cells"), ("24", "cells labelled 24")])
def test_a_fate_whose_branch_holds_another_type_says_so(tmp_path, label, cells):
    adata = analysed()
    time = adata.obs["true_time"].where(adata.obs["hierarchy_branch"] == "b2")
    adata.obs["type"] = adata.obs["true_branch"].astype(str).mask(time < time.median(), label)
    scs.tl.branches(adata, groupby="type", n_iter=5)
    assert words(written(adata, tmp_path)[0], "verdict").count(f"Its branch also holds {cells}.") == 1


def test_branches_that_the_user_named_as_ends_or_cut_off_are_called_so(tmp_path):
    adata = analysed()
    scs.tl.drop_branches(adata, "b2")
    markup = written(adata, tmp_path)[0]
    assert "Cut off in the analysis: b2." in words(markup, "verdict") and "No start was chosen" in markup
    assert "removed by choice" in words(markup, "paragraph")
    scs.tl.branches(adata, groupby="<u>kind", ends="b2", n_iter=5)
    scs.tl.pseudotime(adata, {"<u>kind": "b0"}, key_added="other")
    said = words(written(adata, tmp_path)[0], "verdict")
    assert "from the b0 cells and reach 1 fate: b2" in said and "Named as an end in the analysis" in said


@pytest.mark.filterwarnings("ignore:The root lies among")
@pytest.mark.parametrize("topology", ["cloud", "clusters"])
def test_without_a_trajectory_no_path_or_order_is_offered(tmp_path, topology):
    adata = simulated(topology, n_cells=200, n_genes=200)
    scs.tl.hierarchy(adata)
    scs.tl.structure(adata, n_iter=39)
    scs.tl.branches(adata)
    if topology == "cloud":
        scs.tl.pseudotime(adata, adata.obs_names[0])
    adata.obsm["X_umap"] = adata.X[:, :2].astype(float)
    markup, data = written(adata, tmp_path)
    assert list(views(data)) == ["UMAP", "PCA", "3-D"] and data["cells"]["edges"] is None
    assert not any(view["lines"] or view["edges"] for view in views(data).values())
    assert not {"hierarchy_branch", "hierarchy_pseudotime"} & set(colors(data))
    assert "<h3>Branches" not in markup and "Pseudotime is" not in markup
    assert words(markup, "verdict").startswith(data["caption"].removeprefix("Cell-state hierarchy: "))
    if topology == "clusters":
        sizes = scs.get.structure(adata).parts["n_cells"]
        first = data["cells"]["colors"][0]
        assert np.bincount(unpack(first["values"]).astype(int)).tolist() == sizes.tolist()
        assert [mark["label"] for mark in views(data)["PCA"]["marks"]] == first["groups"]
        assert all(f"Group {part} {size} cells" in words(markup, "verdict") for part, size in sizes.items())


def test_groups_that_were_joined_on_request_are_drawn_as_an_assumption(tmp_path):
    adata = simulated("clusters", n_cells=200, n_genes=200)
    scs.tl.hierarchy(adata)
    scs.tl.branches(adata, connect=True, n_iter=5)
    markup, data = written(adata, tmp_path)
    assert "not a trajectory" in markup and "an assumption, not a finding" in markup and "<h3>Branches" not in markup
    assert list(views(data)) == ["PCA", "3-D", "Assumed order"]
    assert {line["style"] for line in views(data)["Assumed order"]["lines"]} == {"weak"}


@pytest.mark.parametrize("path", sorted((Path(__file__).parents[1] / "data" / "releases").glob("*.h5ad")))
def test_a_released_file_keeps_its_tree_and_is_not_given_the_methods_of_today(tmp_path, path):
    adata = ad.read_h5ad(path)
    markup, data = written(adata, tmp_path)
    assert "Left out" not in markup and "These cells form a trajectory." in markup and "Branches" in views(data)
    text = words(markup, "paragraph")
    assert "earlier default method" in text and "mixture model" not in text and "80% of the cells and" not in text
    adata.X = adata.X * 2
    assert "is untested" in written(adata, tmp_path)[0]


def test_sets_among_switches_and_forks_lead_to_their_tables(tmp_path):
    adata = analysed()
    for key in ("switches", "hierarchy_fork_genes"):
        scs.tl.enrichment(adata, {"some": list(adata.var_names[:60])}, key=key, method="ora")
    data = written(adata, tmp_path)[1]
    sources = {table["source"] for table in unpack_json(data["tables"])["sets"]}
    assert {"Genes that switch on or off", "Genes that lean before a fork"} <= sources & set(titles(data))


def test_markers_lead_with_higher_genes_and_keep_lower_ones_when_cut(tmp_path, monkeypatch):
    monkeypatch.setattr(_listing, "_MAX_ROWS", 30)
    adata = analysed()
    data = written(adata, tmp_path)[1]
    for group in adata.obs["<u>kind"].cat.categories:
        rows = table_rows(data, MARKERS, group)
        stored = scs.get.markers(adata, group)
        higher, lower = stored["gene"][stored["log2fc"] > 0], stored["gene"][stored["log2fc"] < 0]
        n_higher = sum(rows["log2 change"] > 0)
        assert 8 <= n_higher < len(rows) and list(rows["Gene"]) == [*higher[:n_higher], *lower[: len(rows) - n_higher]]
        assert list(rows["Higher in"]) == [group if change > 0 else "other cells" for change in rows["log2 change"]]


def test_tables_of_lineages_forks_and_switches_hold_the_stored_rows(tmp_path):
    adata = analysed()
    data = written(adata, tmp_path)[1]
    for part in scs.get.trend_test(adata).attrs["parts"][1:]:
        rows = table_rows(data, "Genes that change along the trajectory", part)
        stored = scs.get.trend_test(adata, part=part)
        assert list(rows["Gene"]) == list(stored["gene"])
        np.testing.assert_allclose(rows["p"].astype(float), stored["log10_pvalue"], atol=1e-4)
    ends = table_rows(data, "Genes that end at different levels in the lineages")
    assert list(ends["Higher in"][:20]) == list(scs.get.trend_test(adata, "diff_end")["higher"][:20])
    forks = scs.get.fork_genes(adata).query("status == 'tested'")
    rows = table_rows(data, "Genes that lean before a fork")
    assert rows[["Gene", "Higher in"]].to_numpy().tolist() == forks[["gene", "fate"]].to_numpy().tolist()
    switches = scs.get.switches(adata, lineages="b2").sort_values(["gene", "time"])
    rows = table_rows(data, "Genes that switch on or off", "b2").sort_values(["Gene", "Pseudotime"])
    np.testing.assert_allclose(rows[["Pseudotime", "From", "To"]], switches[["time", "low", "high"]], rtol=1e-3)


def test_fates_switches_and_conditions_show_the_stored_numbers(tmp_path):
    adata = analysed()
    markup, data = written(adata, tmp_path)
    fate = colors(data)["hierarchy_fates: b2"]
    names = unpack_json(data["cells"]["names"])
    for packed, bound in zip([fate["values"], *fate["interval"]], (None, "low", "high"), strict=True):
        np.testing.assert_allclose(unpack(packed), scs.get.fates(adata, bound).loc[names, "b2"], atol=0.005)
    for group, means in scs.get.fates(adata, groupby="<u>kind").iterrows():
        n_cells = sum(adata.obs["<u>kind"] == group)
        assert " ".join([group, str(n_cells), *(f"{mean:.0%}" for mean in means)]) in words(markup, "fates")
    timeline = next(chart for chart in data["charts"] if chart["title"] == "On the way to b2")
    stored = scs.get.switches(adata, lineages="b2").query("status == 'switch'").set_index("gene").loc[timeline["names"]]
    np.testing.assert_allclose(timeline["time"], stored["time"], rtol=1e-3)
    assert timeline["on"] == list(stored["direction"] == "on") and timeline["time"] == sorted(timeline["time"])
    assert scs.get.conditions(adata).attrs["sentence"] in words(markup, "conditions")
    assert "By <u>diet, no difference was found" in words(markup, "verdict") and "more in" not in markup
    samples = next(chart for chart in data["charts"] if chart["kind"] == "samples")
    shares = scs.get.condition_samples(adata).query("condition == 'chow'")["share"]
    np.testing.assert_allclose(next(s for s in samples["series"] if s["name"] == "chow")["shares"], shares, rtol=1e-3)
    score = next(chart for chart in data["charts"] if chart["kind"] == "score")
    np.testing.assert_allclose(
        unpack(score["values"][0]), scs.get.trends(adata, "true_time", n_points=30)["mean"], 1e-5
    )


def test_a_difference_between_conditions_names_its_side_only_with_replicates(tmp_path):
    adata = analysed()
    is_late = adata.obs["true_branch"] == "b2"
    adata.obs["mouse"] = [f"m{cell % 3 + 3 * (not late and cell % 2)}" for cell, late in enumerate(is_late)]
    adata.obs["genotype"] = np.where(adata.obs["mouse"] < "m3", "WT", "KO")
    scs.tl.conditions(adata, "genotype", sample_key="mouse", key="hierarchy")
    markup = written(adata, tmp_path)[0]
    assert "the samples differ in the choice of fate" in words(markup, "verdict")
    assert re.search("b2 rather than .{,70} more in WT|rather than b2 more in KO", words(markup, "conditions"))
    with pytest.warns(UserWarning, match="no replicates"):
        scs.tl.conditions(adata, "genotype", key="hierarchy")
    markup = written(adata, tmp_path)[0]
    assert "has no replicates" in words(markup, "verdict") and "more in" not in words(markup, "conditions")


def test_the_methods_state_the_null_the_covariate_the_offsets_and_the_thresholds(tmp_path):
    adata = analysed()
    markup = written(adata, tmp_path)[0]
    text = words(markup, "paragraph")
    for stated in (
        "null hypothesis was that the cells form one elliptical cloud",
        f"p ≤ {shape.ALPHA}",
        f"at least {shape.MIN_EFFECT}",
        f"5 resamples of {survey.CELL_SHARE:.0%} of the cells and {survey.GENE_SHARE:.0%} of the genes",
        f"support of at least {scs.get.branches(adata).attrs['min_support']:.0%}",
        f"reduced to {adata.obsm['X_hierarchy'].shape[1]} dimensions",
        "cellular detection rate",
        "The offsets were log library sizes",
        "at least 1.5-fold",
    ):
        assert stated in text
    sentences = re.split(r"(?<!et al)\. (?=[A-Z])", text)
    assert "Juliá" not in next(sentence for sentence in sentences if "default method" in sentence)
    assert "support" not in next(sentence for sentence in sentences if "Spearman" in sentence)
    body, listed = markup.split('id="paragraph"')[1].split("</ul>")[0].split("<ul")
    cited = re.findall(r"((?:Van den )?[A-Z]\w+)(?: et al\.| and [A-Z]\w+)? ((?:19|20)\d\d)\b", body)
    works = re.findall(r"<li>((?:Van den )?\w+) [^<]*?\((\d{4})\)[^<]* doi:10\.", listed)
    assert set(cited) == set(works) and len(works) > 10

    scs.tl.hierarchy(adata, method="mst")
    assert "minimum spanning tree, as in Sincell (Juliá et al. 2015)" in written(adata, tmp_path)[0]


def test_a_name_has_one_colour_and_a_colour_one_name(tmp_path):
    data = written(analysed(), tmp_path)[1]
    pairs = {
        (name, color)
        for each in data["cells"]["colors"][:5]
        for name, color in zip(each.get("groups", ()), each.get("palette", ()), strict=True)
    }
    for profile in (data["profiles"]["trends:trends"], data["profiles"]["groups:<u>kind"]):
        pairs |= set(zip(profile["names"], profile["palette"], strict=True))
    assert len(pairs) == len({name for name, _ in pairs}) == len({color for _, color in pairs})
    palette = Palette()
    first = palette.of(range(15))
    many = palette.of(range(10, 100))
    assert many[:5] == first[10:] and len(set(many)) == 90


def test_genes_known_by_id_are_shown_by_symbol(tmp_path):
    adata = analysed()
    adata.var["gene_symbols"] = [f"Sym{number}" for number in range(adata.n_vars)]
    data = written(adata, tmp_path)[1]
    rows = table_rows(data, MARKERS)
    assert list(rows["Symbol"]) == list(adata.var.loc[rows["Gene"], "gene_symbols"])
    assert all(gene["symbol"] == adata.var.at[gene["name"], "gene_symbols"] for gene in data["cells"]["genes"])
