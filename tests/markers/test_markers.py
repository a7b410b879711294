"""`tl.markers` as users meet it: awkward inputs, calibration, storage, scanpy's readers and the volcano plot."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from helpers import refused, round_trip
from markers_data import annotated, load, read_cells, read_counts_of, umi_cells
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import sparse, stats

import sincell_sc as scs
from sincell_sc._markers import comparison, scde, tails
from sincell_sc._markers.scde_models import ErrorModels, fit_mixtures
from sincell_sc._stats import genes, glm

REGRESSIONS = ["hurdle", "tobit", "logreg_lrt", "poisson", "negbinom"]
METHODS = [*REGRESSIONS, "wilcoxon", "t", "bimod"]


@pytest.fixture
def sim():
    return load("sim")


def tested(adata, **options):
    scs.tl.markers(adata, "group", **options)
    return scs.get.markers(adata).astype({"group": str}).set_index(["group", "gene"]).sort_index()


tested.__test__ = False


def false_positives(adata, **options):
    table = tested(adata, groups="A", **options).loc["A"].loc[adata.var_names]
    return (table["pvalue"][adata.X.getnnz(axis=0) >= 0.1 * adata.n_obs] < 0.05).mean()


@pytest.mark.parametrize(
    ("method", "covariates"), [(method, None) for method in METHODS] + [(method, "batch") for method in REGRESSIONS]
)
def test_absent_separating_empty_and_constant_genes(sim, method, covariates):
    flat = np.column_stack([np.ones(sim.n_obs), 2.0 * (sim.obs["group"] == "A")])
    extra = ad.AnnData(sparse.csr_matrix(flat), sim.obs, pd.DataFrame(index=["constant", "step"]))
    extra.layers["counts"] = extra.X.copy()
    adata = ad.concat([sim, extra], axis=1, merge="same")
    table = tested(adata, method=method, groups="A", reference="B", covariates=covariates).loc["A"]
    assert table["converged"].all() and np.isfinite(table[["statistic", "log2fc", "log10_pvalue"]]).all(axis=None)
    assert (table.loc[["all_zero", "constant"], ["statistic", "score", "log2fc", "pvalue"]] == [0, 0, 0, 1]).all(
        axis=None
    )
    extreme = ["only_A", "only_B", "separated", "step"]
    assert (table.loc[extreme, "pvalue"] < 1e-10).all()
    assert np.sign(table.loc[extreme, ["score", "log2fc"]]).T.to_numpy().tolist() == [[1, -1, 1, 1]] * 2
    assert set(scs.get.markers(adata)["gene"][:2]) & set(extreme)
    if method == "hurdle":
        assert table.loc[extreme, "df"].tolist() == [1] * 4


@pytest.mark.parametrize("method", METHODS)
def test_one_pass_for_all_groups_equals_each_group_against_the_merged_rest(sim, method, monkeypatch):
    options = {"method": method, "covariates": "batch" if method in REGRESSIONS else None}
    together = tested(sim, **options)
    monkeypatch.setattr(genes, "_MOST_GENES", 50)
    assert_frame_equal(tested(sim, n_jobs=2, **options), tested(sim, n_jobs=1, **options), check_exact=True)
    rng = np.random.default_rng(0)
    other = sim[rng.permutation(sim.n_obs), rng.permutation(sim.n_vars)].copy()
    other.obs["group"] = np.where(other.obs["group"] == "C", "C", "others")
    other.X, other.layers["counts"] = other.X.toarray(), other.layers["counts"].tocsc().astype(np.int32)
    columns = ["df", "log10_pvalue", "log2fc", "pct_reference"]
    assert_allclose(
        tested(other, reference="others", **options).loc["C", columns], together.loc["C", columns], atol=1e-3
    )
    assert_allclose(together["log2fc"], tested(sim)["log2fc"])


def test_groups_in_several_passes(sim, monkeypatch):
    whole = tested(sim)
    monkeypatch.setattr(comparison, "blocks", lambda n_groups, width: [slice(0, 2), slice(2, 3)])
    assert_frame_equal(tested(sim), whole, atol=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_wilcoxon_is_scipys_with_many_ties(seed):
    rng = np.random.default_rng(seed)
    values, group = rng.poisson(rng.uniform(0.2, 3, 15), (60, 15)) / 7, rng.choice(list("ABC"), 60)
    adata = ad.AnnData(values, pd.DataFrame({"group": group}).rename(index=str))
    scs.pp.declare(adata, "log")
    expected = stats.mannwhitneyu(values[group == "B"], values[group != "B"], method="asymptotic")
    assert_allclose(tested(adata, method="wilcoxon").loc["B", "pvalue"][adata.var_names], expected.pvalue)


@pytest.mark.parametrize("method", ["hurdle", "tobit", "logreg_lrt", "negbinom"])
@pytest.mark.parametrize("depth", [1, 2.5])
def test_the_quadrature_changes_no_result(method, depth, monkeypatch):
    adata = umi_cells([500, 700], 150, depth=depth, changed=5)
    fast = tested(adata, method=method, groups="A")
    monkeypatch.setattr("sincell_sc._stats.design._NODES", 10**6)
    assert_allclose(fast["statistic"], tested(adata, method=method, groups="A")["statistic"], atol=1e-3)


@pytest.mark.parametrize("case", [{"sizes": [200, 200]}, {"sizes": [200, 200], "depth": 2}, {"sizes": [5, 395]}])
def test_the_default_is_calibrated(case):
    assert 0.02 < false_positives(umi_cells(n_genes=3000, **case)) <= 0.06


def test_depth_misleads_a_rank_test_and_gets_a_warning():
    with pytest.warns(UserWarning, match="'A' differ from their reference in depth"):
        assert false_positives(umi_cells([200, 200], depth=2), method="wilcoxon") > 0.2


def test_samples_are_calibrated_under_donor_effects_and_have_power():
    adata = umi_cells([200, 200], 3000, donors=4)
    assert false_positives(adata) > 0.15
    assert 0.03 < false_positives(adata, sample_key="donor") <= 0.06
    assert 0.03 < false_positives(umi_cells([24, 600], 3000, donors=6, shared_donors=True), sample_key="donor") <= 0.06
    adata = umi_cells([200, 200], donors=4, shared_donors=True, changed=20, level=0)
    for options in ({}, {"sample_key": "donor"}):
        scs.tl.markers(adata, "group", **options)
        assert (
            len(set(scs.get.markers(adata, "A", only_positive=True, n_genes=20)["gene"]) & set(adata.var_names[:20]))
            >= 18
        )


def test_groups_with_too_few_samples():
    adata = umi_cells([40, 40, 40], 50, donors=2)
    adata.obs["donor"] = adata.obs["donor"].where(adata.obs["group"] != "C", "single")
    with pytest.warns(UserWarning, match="'C' have too few samples"):
        assert list(tested(adata, sample_key="donor").index.levels[0]) == ["A", "B"]
    with refused(adata, "two or more on each side"):
        scs.tl.markers(adata, "group", sample_key="donor", groups="C")


def test_small_and_unused_groups_get_one_warning_and_unlabelled_cells_are_left_out(sim):
    labels = sim.obs["group"].cat.add_categories(["pair", "unused"])
    labels.iloc[:2], labels.iloc[2:12] = "pair", None
    sim.obs["group"] = labels
    with pytest.warns(UserWarning, match="'pair', 'unused' are skipped") as caught:
        table = tested(sim, cdr=False)
    assert len(caught) == 1 and list(table.index.levels[0]) == ["A", "B", "C"]
    assert_frame_equal(table, tested(sim[labels.notna()].copy(), cdr=False, groups=["A", "B", "C"]))


def test_covariates_of_any_name_order_and_type(sim):
    rng = np.random.default_rng(0)
    sim.obs["age (y)"], sim.obs["1 flag"] = 1e9 + rng.integers(20, 60, sim.n_obs), rng.random(sim.n_obs) < 0.5
    sim.obs["is C"] = sim.obs["group"] == "C"
    options = {"groups": "A", "reference": "B"}
    first = tested(sim, covariates=["age (y)", "batch", "1 flag"], **options)
    with pytest.warns(UserWarning, match="'is C' are constant"):
        second = tested(sim, covariates=("1 flag", "is C", "batch", "age (y)"), **options)
    assert_allclose(first["log10_pvalue"], second["log10_pvalue"], atol=1e-5)
    assert not np.allclose(first["log10_pvalue"], tested(sim, **options)["log10_pvalue"], atol=0.1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"covariates": "donor"}, "'donor' determine the groups .* `sample_key`"),
        ({"covariates": "gap"}, "'gap' is missing"),
        ({"covariates": "nothing"}, "not a column"),
        ({"covariates": "batch", "method": "wilcoxon"}, "cannot adjust"),
        ({"cdr": True, "method": "scde"}, "cannot adjust"),
        ({"sample_key": "donor", "method": "hurdle"}, "samples are tested"),
        ({"layer": "scaled"}, r"layers\['scaled'\]` holds scaled"),
        ({"layer": "scaled", "method": "poisson"}, r"layers\['scaled'\]` holds negative"),
        ({"layer": "logged", "method": "negbinom"}, r"layers\['logged'\]` holds natural logarithms"),
        ({"layer": "zeros"}, "only zeros"),
        ({"groups": "D"}, "the groups of 'group' are 'A', 'B'"),
        ({"groups": "A", "reference": "A"}, "nothing to compare"),
        ({"reference": "B", "min_cells": 500}, "under min_cells"),
        ({"joint": True, "method": "t"}, "hurdle test of all"),
        ({"size_factors": "total"}, "Pass `sample_key`"),
        ({"method": "mast"}, "Choose one of"),
        ({"method": "scde", "layer": "shallow"}, "deep read counts"),
    ],
)
def test_bad_input_is_refused(options, message):
    adata = load("donors")
    adata.obs["gap"] = [np.nan, *range(1, adata.n_obs)]
    adata.layers.update(scaled=adata.X.toarray() - 1, logged=adata.X, zeros=0 * adata.X, shallow=adata.X.sign())
    with refused(adata, message):
        scs.tl.markers(adata, "group", **options)


def test_the_fold_change_honours_the_log_base_and_needs_no_log_values(sim):
    expected = tested(sim)["log2fc"]
    sim.X, sim.uns["log1p"] = sim.X / np.log(2), {"base": 2}
    assert_allclose(tested(sim)["log2fc"], expected, atol=1e-10)
    sim.X = sim.layers.pop("counts")
    assert_allclose(tested(sim, method="poisson")["log2fc"], expected, atol=1e-10)


def test_filters_and_masks_change_no_p_value_and_a_cap_no_fold_change(sim):
    whole = tested(sim)
    kept = scs.get.markers(sim, ["B"], min_pct=0.3, min_log2fc=0.5, max_padj=0.01).set_index("gene")
    assert 0 < len(kept) < 60 and kept["pvalue"].is_monotonic_increasing
    assert_allclose(kept["padj"], whole.loc["B", "padj"][kept.index])
    masked = tested(sim, mask_var=np.arange(sim.n_vars) < 30)
    assert len(masked) == 90
    assert_frame_equal(masked[["pvalue", "log2fc"]], whole.loc[masked.index, ["pvalue", "log2fc"]])
    capped = tested(sim, max_cells=15)
    assert_allclose(capped["log2fc"], whole["log2fc"])
    assert whole.loc[("A", "separated"), "pvalue"] < 1e-15 < capped.loc[("A", "separated"), "pvalue"] < 1e-5


@pytest.mark.parametrize("method", ["hurdle", "wilcoxon", "t", "bimod"])
def test_p_values_that_underflow_still_rank(method):
    rng, inside = np.random.default_rng(0), np.arange(6000) < 3000
    rates = np.where(inside[:, None], [0.8, 0.99, 0.9, 0.01, 0.01, 0.01], [0.01, 0.01, 0.01, 0.85, 0.87, 0.97])
    values = (rng.random(rates.shape) < rates) * rng.uniform(1, 2, rates.shape)
    adata = ad.AnnData(values, pd.DataFrame({"group": inside}).rename(index=str))
    scs.tl.markers(adata, "group", method=method, cdr=False)
    table = scs.get.markers(adata, True, only_positive=True)
    assert table["gene"].tolist() == ["1", "2", "0"] and (table["pvalue"] == 0).all()
    assert np.isfinite(table["log10_pvalue"]).all() and (np.diff(table["log10_pvalue"]) > 0).all()


def test_the_far_tails_continue_the_exact_ones(monkeypatch):
    monkeypatch.setattr("sincell_sc._stats.tails._TINY", 1e-100)
    statistic, df = np.array([900.0, 1000, 1100]), np.array([3, 8, 60])
    assert_allclose(tails.chi2_test(statistic, df, df)["log_p"], stats.chi2.logsf(statistic, df), rtol=1e-5)
    assert_allclose(
        tails.t_test(statistic / 30, df * 300)["log_p"], stats.t.logsf(statistic / 30, df * 300) + np.log(2), rtol=1e-5
    )


def test_a_failed_fit_is_flagged_and_keeps_its_row(sim, monkeypatch):
    monkeypatch.setattr(glm, "_MAX_EVALUATIONS", 3)
    table = tested(sim, method="poisson")
    assert len(table) == 3 * sim.n_vars and not table.loc[("A", "only_A"), "converged"]


def test_deseq2_when_every_gene_has_a_zero():
    pytest.importorskip("pydeseq2")
    adata = umi_cells([30, 30], 60, changed=3, level=0.5, depth=3)
    counts = adata.layers["counts"].toarray()
    counts[np.arange(60), np.arange(60)] = 0
    table = tested(annotated(counts, adata.obs), method="deseq2", groups="A").loc["A"]
    assert table["pvalue"].notna().all() and table["score"].idxmax() in {"g0", "g1", "g2"}
    assert abs(table["model_log2fc"].median()) < 0.3


def test_the_em_recovers_the_error_models():
    rng = np.random.default_rng(0)
    truth = np.array([[-3.3, 0.92, 1.6, 0.59, 0.93], [-1.5, 0.9, 0, 1, 1.5], [-2, 1.4, -0.5, 1.1, 4]])
    magnitudes = rng.normal(3, 2, (3, 30_000))
    assert_allclose(fit_mixtures(read_counts_of(magnitudes, truth, rng), magnitudes), truth, rtol=0.06, atol=0.06)


def test_scde_leaves_failed_cells_out_and_finds_the_changes(tmp_path):
    adata = read_cells([25, 25], 200, changed=10, depth=2)
    counts = adata.layers["counts"].toarray()
    counts[3], counts[:, -1], counts[25:, 0] = 0, 0, 0
    adata = annotated(counts, adata.obs)
    with pytest.warns(UserWarning, match="failed for 1 cells, which are left out: 'c3'"):
        table = tested(adata, method="scde", groups="A", n_iter=50).loc["A"].loc[adata.var_names]
    assert round_trip(adata, tmp_path).obsm["markers_error_models"]["theta"].isna().sum() == 1
    assert (table["padj"][:10] < 0.05).sum() >= 7 and (table["pvalue"][10:] < 0.05).mean() < 0.06
    assert table["model_log2fc"][1:10].median() == pytest.approx(2, abs=0.4)
    assert (table["model_log2fc_low"] < table["model_log2fc_high"]).all()
    assert table["score"].max() > 7.2 and table["pvalue"].iloc[-1] == 1
    assert_allclose(table["pvalue"], 2 * stats.norm.sf(table["statistic"].abs()))


def test_scde_resolves_posteriors_narrower_than_a_step():
    rng, n_cells = np.random.default_rng(0), 6000
    models, codes = np.tile([0.0, 1, 0, 1, 10], (n_cells, 1)), np.arange(n_cells) % 2
    counts = sparse.csr_array(read_counts_of(np.tile(np.linspace(3, 9, 100), (n_cells, 1)), models, rng), dtype=float)
    cells, models = comparison.Comparison.among(codes, codes >= 0, np.array([0])), ErrorModels(*models.T)
    result = scde.scde(counts, cells, models, scde.Prior.of(counts, models), comparison.Options(n_iter=0))
    assert 0.8 < result["statistic"].std() < 1.15
    width = np.median(result["model_log2fc_high"] - result["model_log2fc_low"])
    assert width == pytest.approx(2 * 1.96 * np.sqrt(2 / 10 / 3000) / np.log(2), rel=0.25)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", ["h5ad", "zarr"])
@pytest.mark.parametrize("names", [["A", "B", "C"], ["CD4/CD8", "$é", ""]])
def test_results_survive_a_file(sim, tmp_path, kind, names):
    sim.obs["group"] = sim.obs["group"].cat.rename_categories(names)
    scs.tl.markers(sim, "group")
    saved = round_trip(sim, tmp_path, kind)
    assert_frame_equal(scs.get.markers(saved[:20]), scs.get.markers(sim), check_dtype=False, check_categorical=False)
    assert saved.uns["markers"]["names"][names[0]][0] == "separated"


@pytest.mark.filterwarnings("ignore")
def test_scanpy_reads_and_plots_the_result(sim, tmp_path):
    import scanpy as sc

    ours = tested(sim, pts=True).loc["B"]
    sim = round_trip(sim, tmp_path)
    theirs = sc.get.rank_genes_groups_df(sim, "B", key="markers").set_index("names")
    assert theirs.index[0] == "only_B" and len(theirs) == sim.n_vars
    columns = {"pvals": "pvalue", "pvals_adj": "padj", "pct_nz_group": "pct_group"}
    assert_allclose(theirs[list(columns)], ours.loc[theirs.index, list(columns.values())])
    options = {"key": "markers", "n_genes": 2, "show": False}
    dots = sc.pl.rank_genes_groups_dotplot(
        sim, values_to_plot="logfoldchanges", dendrogram=False, return_fig=True, **options
    )
    assert dots.dot_color_df.loc["B", "only_B"] == pytest.approx(theirs.loc["only_B", "logfoldchanges"])
    assert sc.pl.rank_genes_groups_heatmap(sim, dendrogram=False, **options)
    assert sc.pl.rank_genes_groups_matrixplot(sim, dendrogram=False, **options)
    assert sc.pl.rank_genes_groups_violin(sim, groups="A", **options)
    sc.tl.filter_rank_genes_groups(sim, key="markers")
    assert sim.uns["rank_genes_groups_filtered"]["names"]["A"][0] == "separated"


@pytest.mark.parametrize("options", [{}, {"method": "roc"}, {"joint": True}])
def test_the_volcano_draws_every_tested_gene_and_names_the_best(sim, options):
    scs.tl.markers(sim, "group", **options)
    ax = scs.pl.markers(sim, n_labels=3)
    assert sum(len(points.get_offsets()) for points in ax.collections) == sim.n_vars - 1
    assert "separated" in [text.get_text() for text in ax.texts]
    with pytest.raises(ValueError, match="not tested"):
        scs.pl.markers(sim, labels=["nothing"])
