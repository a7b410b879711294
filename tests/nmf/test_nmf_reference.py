"""Consensus, scores and summaries against R's NMF 0.25, SAKE's stored result and slow oracles."""

import json

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from helpers import DATA, shared
from scipy import sparse
from scipy.cluster.hierarchy import cophenet, linkage
from scipy.spatial.distance import pdist

import sincell_sc as scs
from sincell_sc._cluster.overlap import adjusted_rand_index
from sincell_sc._nmf import consensus as consensus_module
from sincell_sc._nmf.consensus import _cut_tree, consensus, silhouette
from sincell_sc._nmf.factors import MarkerRule, fit_measures, gene_scores, shares
from sincell_sc._nmf.prediction import Prediction
from sincell_sc._nmf.summaries import Summarizer

FOLDER = DATA / "nmf"
COUNTS = pd.read_csv(FOLDER / "small_counts.csv.gz", index_col=0)
X = np.ascontiguousarray(np.log2(COUNTS.div(COUNTS.sum(axis=1), axis=0) * COUNTS.sum(axis=1).median() + 1))
TRUTH = pd.read_csv(FOLDER / "small_truth.csv")["group"].to_numpy() - 1
SURVEY = pd.read_csv(FOLDER / "small_survey.csv", index_col="k")


def rand_index(first, second):
    return adjusted_rand_index(pd.crosstab(np.asarray(first), np.asarray(second)).to_numpy())


@pytest.mark.parametrize("k", SURVEY.index)
def test_consensus_of_given_labels(k):
    labels = pd.read_csv(FOLDER / "small_labelings.csv.gz").query("k == @k").iloc[:, 2:].to_numpy(np.int8).T - 1
    cells = pd.read_csv(FOLDER / "small_consensus_cells.csv.gz").query("k == @k")
    found = consensus(labels, k, np.random.default_rng(0))
    assert found.exact and rand_index(found.groups, cells["group"]) == 1
    np.testing.assert_allclose(found.silhouette, cells["silhouette"], atol=1e-8)
    assert found.dispersion == pytest.approx(SURVEY["dispersion"][k], abs=1e-10)
    assert found.cophenetic == pytest.approx(SURVEY["cophenetic"][k], abs=1e-3)


@pytest.mark.parametrize("seed", range(5))
def test_weighted_tree_is_that_of_the_repeated_points(seed):
    from scipy.cluster.hierarchy import fcluster
    from scipy.spatial.distance import squareform

    rng = np.random.default_rng(seed)
    points, weights = rng.normal(size=(30, 3)), rng.integers(1, 6, 30)
    distances = pdist(np.repeat(points, weights, axis=0))
    tree = linkage(distances, "average")
    groups, cophenetic = _cut_tree(squareform(pdist(points)), weights.astype(float), 4)
    assert cophenetic == pytest.approx(cophenet(tree, distances)[0], abs=1e-10)
    assert rand_index(np.repeat(groups, weights), fcluster(tree, 4, "maxclust")) == 1


def test_many_patterns_give_an_estimate_that_says_so(monkeypatch):
    rng = np.random.default_rng(0)
    truth = rng.integers(3, size=(900, 1))
    labels = np.where(rng.random((900, 20)) < 0.15, rng.integers(3, size=(900, 20)), truth).astype(np.int8)
    exact = consensus(labels, 3, rng)
    monkeypatch.setattr(consensus_module, "MAX_PATTERNS", 200)
    estimate = consensus(labels, 3, rng)
    assert exact.exact and not estimate.exact
    assert rand_index(estimate.groups, truth[:, 0]) == 1
    assert estimate.dispersion == exact.dispersion
    assert estimate.cophenetic == pytest.approx(exact.cophenetic, abs=0.01)


def test_silhouette_is_that_of_scikit_learn():
    from sklearn.metrics import silhouette_samples

    rng = np.random.default_rng(0)
    points, groups = rng.normal(size=(40, 5)), np.append(rng.integers(3, size=39), 7)
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    np.testing.assert_allclose(silhouette(points, groups), silhouette_samples(points, groups, metric="cosine"))


def test_shares_scores_markers_and_measures_of_given_factors():
    expected = json.loads((FOLDER / "small_fixed_start.json").read_text())
    loadings, usage = np.array(expected["W200"]), np.array(expected["H200"])
    np.testing.assert_allclose(shares(usage).max(axis=1), expected["prob"], atol=1e-8)
    np.testing.assert_allclose(gene_scores(loadings), expected["feature_score"], atol=1e-8)
    rule = MarkerRule.of(loadings)
    assert rule.score == pytest.approx(expected["score_threshold"], abs=1e-8)
    for group, markers in enumerate(expected["markers"]):
        assert set(COUNTS.columns[rule.selects(loadings) & (loadings.argmax(axis=1) == group)]) == set(markers)
    names = {"rss": "rss", "explained_variance": "evar", "usage_silhouette": "silhouette.coef"}
    names |= {"usage_sparseness": "sparseness.coef", "loading_sparseness": "sparseness.basis"}
    wanted = {ours: expected["fit"][theirs] for ours, theirs in names.items()}
    assert fit_measures(X, usage, loadings) == pytest.approx(wanted, rel=1e-8)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_group_summaries(form):
    expected = pd.DataFrame(json.loads((FOLDER / "small_network_groups.json").read_text())["groups"])
    summarize = Summarizer(form(X), (COUNTS > 0).sum(axis=1).to_numpy())
    found = summarize(TRUTH, np.ones(len(X)), 3, np.random.default_rng(0))
    np.testing.assert_allclose(np.column_stack([found.quantiles[:, :2, 50], found.mean_correlation]), expected, 1e-8)
    pairs = 1 - pdist(X[TRUTH == 0], "correlation")
    np.testing.assert_allclose(found.quantiles[0, 2, [0, 25, 100]], np.quantile(pairs, [0, 0.25, 1]))


def test_own_restarts_reach_the_divergence_of_r():
    adata = ad.AnnData(X)
    scs.tl.nmf(adata, k=range(2, 5))
    table = scs.get.nmf(adata).set_index("k")
    assert (table["divergence"] <= 1.001 * SURVEY["best_kl"][:3]).all()
    assert table["chosen"][3] and table["cophenetic"][3] == pytest.approx(1)
    assert rand_index(adata.obs["nmf"], TRUTH) == 1


def test_markers_and_tree_of_the_stored_ting_fit():
    fit = np.load(shared("reference/nmf/ting_k5_fit.npz"))
    loadings, cells = fit["W"].astype(float), pd.read_csv(shared("reference/nmf/ting_k5_cells.csv"))
    np.testing.assert_allclose(gene_scores(loadings), fit["feature_score"], atol=1e-5)
    np.testing.assert_array_equal(MarkerRule.of(loadings).selects(loadings), fit["marker_of"] > 0)
    np.testing.assert_allclose(shares(fit["H"]).max(axis=1), cells["prob"], atol=1e-6)
    groups, cophenetic = _cut_tree(1 - fit["consensus"].astype(float), np.ones(len(cells)), 5)
    assert rand_index(groups, cells["consensus_group"]) == 1
    assert cophenetic == pytest.approx(0.99716, abs=1e-3)


def test_ting_gives_the_groups_of_sake():
    adata = ad.read_h5ad(shared("data/ting_ctc.h5ad"))
    scs.tl.nmf(adata, k=5, mask_var="sake_top5000")
    assert scs.get.nmf(adata)["divergence"][0] <= 212_400
    assert rand_index(adata.obs["nmf"], adata.obs["sake_group"]) >= 0.9


def test_a_few_huge_read_counts_do_not_hide_tings_fifth_group():
    adata = ad.read_h5ad(shared("data/ting_ctc.h5ad"))
    values = adata[:, adata.var["sake_top5000"]].X.astype(float)
    assert Prediction(values, 10, 0, 1).best([4, 5, 6]) == 5
