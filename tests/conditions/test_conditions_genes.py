"""Genes that differ between conditions in level or in shape."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from helpers import log_normalize, refused, shared
from scipy import sparse
from simulate_conditions import simulate
from trends_helpers import GIVEN, cells, counts

import sincell_sc as scs

TRUE = {"pseudotime": "true_lineage_time", "weights": "true_lineage_weights", "condition": "condition"}


def compare(adata, sample_key="sample", **options):
    scs.tl.trend_test(adata, "condition", sample_key=sample_key, **options)
    return scs.get.trend_test(adata, "condition").set_index("gene").reindex(adata.var_names)


@pytest.fixture(scope="module")
def fitted():
    adata = simulate("genes", n_genes=600, strength=1.5)[0]
    scs.tl.trends(adata, **TRUE)
    return adata


def test_level_and_shape_are_found_and_told_apart(fitted):
    table = compare(fitted)
    truth = fitted.var["true_change"]
    assert 0.025 < (table["pvalue"][truth == "none"] < 0.05).mean() < 0.07
    assert table["change"][truth == "none"].notna().sum() <= 3
    assert (table["change"][truth == "level"] == "level").mean() > 0.7
    assert (table["change"][truth == "shape"] == "shape").mean() > 0.4
    assert table["level_log2fc"][truth == "level"].abs().median() == pytest.approx(1.5, rel=0.15)


def test_sparse_counts_give_the_same_and_a_threshold_less(fitted):
    expected = compare(fitted)
    adata = fitted.copy()
    adata.X = sparse.csr_matrix(adata.X)
    np.testing.assert_allclose(compare(adata)["pvalue"], expected["pvalue"])
    assert (compare(adata, min_log2fc=1)["pvalue"] >= expected["pvalue"]).all()


@pytest.mark.parametrize("effect", ["fate", "block"])
def test_cells_that_lie_elsewhere_change_no_gene(effect):
    adata = simulate(effect, n_genes=300, strength=1.5)[0]
    scs.tl.trends(adata, **TRUE)
    assert (compare(adata)["pvalue"] < 0.05).mean() < 0.08


def test_a_shape_names_the_side_that_is_higher_where_they_differ():
    obs = cells(1200, n_lineages=1)
    early = (obs["condition"] == "treated") * np.maximum(1 - 4 * obs["time"], 0)
    scs.tl.trends(adata := counts(obs, 2 + np.outer(early, [1.5, -1.5, *[0] * 40])), **GIVEN, condition="condition")
    table = compare(adata)[:2]
    assert list(table["change"]) == ["shape", "shape"]
    assert list(table["higher"]) == ["1: treated", "1: control"]
    assert compare(adata, knots=(3, 6))["padj"].min() > 0.05


def test_a_covariate_of_cells_is_adjusted_for():
    obs = cells(1200, n_lineages=1)
    obs["stress"] = np.random.default_rng(0).normal(obs["condition"] == "treated", 1)
    adata = counts(obs, 1 + np.outer(obs["stress"], np.arange(60) < 10) / 2)
    found = []
    for covariates in None, "stress":
        scs.tl.trends(adata, **GIVEN, condition="condition", covariates=covariates)
        found.append((compare(adata)["padj"][:10] < 0.05).sum())
    assert found[0] == 10
    assert found[1] <= 1


def test_logarithms_hold_the_size():
    adata = log_normalize(simulate("genes", n_cells=1500, n_genes=300, strength=2)[0])
    adata = ad.AnnData(
        adata.X * np.random.default_rng(0).uniform(0.9, 1.1, adata.shape), adata.obs, adata.var, obsm=adata.obsm
    )
    scs.pp.declare(adata, "log")
    with pytest.warns(UserWarning, match="counts"):
        scs.tl.trends(adata, **TRUE)
    table = compare(adata)
    assert (table["pvalue"][adata.var["true_change"] == "none"] < 0.05).mean() < 0.08
    assert table["pvalue"][adata.var["true_change"] == "level"].max() < 0.05


def test_curves_have_the_colour_of_their_lineage_and_the_dashes_of_their_condition(fitted):
    ax = scs.pl.trends(fitted, "gene_0")
    for lines in ax.get_legend().get_lines(), [line for line in ax.lines if line.get_color() != "white"]:
        assert list(pd.factorize(pd.Series([line.get_color() for line in lines]))[0]) == [0, 0, 1, 1, 2, 2]
        assert [line.is_dashed() for line in lines] == [False, True] * 3


def test_the_tree_must_still_be_there(fitted):
    adata = fitted.copy()
    del adata.obsm["true_lineage_weights"]
    with refused(adata, r"true_lineage_weights.*Run `scs\.tl\.trends`"):
        compare(adata)


def test_real_donors_split_at_random():
    adata = ad.read_h5ad(shared("data/real/fucci_ipsc.h5ad"))
    donors = adata.obs["sample"].cat.codes
    pvalues = []
    for others in [(1, 2), (1, 3), (2, 4), (3, 5), (4, 5)]:
        adata.obs["half"] = donors.isin([0, *others])
        scs.tl.trends(adata, pseudotime="angle", condition="half", layer="counts", mask_var=None)
        pvalues.append(compare(adata)["pvalue"])
    assert (pd.concat(pvalues) < 0.05).mean() < 0.09
