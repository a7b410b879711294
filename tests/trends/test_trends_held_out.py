"""Trends on trajectories that the package inferred, which must not invent genes."""

import numpy as np
import pandas as pd
import pytest
from helpers import refused, round_trip, simulated
from trends_helpers import infer_lineages, infer_pseudotime, noise, run_test

import sincell_sc as scs


@pytest.fixture(scope="module")
def _fork():
    return infer_lineages(simulated("fork", n_cells=400, n_genes=200, mean_count=1))


@pytest.fixture
def fork(_fork):
    return _fork.copy()


def called(adata, **options):
    scs.tl.trends(adata, **options)
    return run_test(adata)["pvalue"] < 0.05


@pytest.mark.filterwarnings("ignore:(?s).*pseudotime:UserWarning")
def test_noise_of_uneven_depth_has_no_trends():
    sets = [infer_lineages(noise(400, seed=seed)) for seed in range(4)]
    assert np.mean([called(adata, hold_out=False, offset="tmm") for adata in sets]) > 0.15
    assert np.mean([called(adata) for adata in sets]) <= 0.06


def test_a_stored_pseudotime_is_the_default_without_lineages_and_is_held_out_too():
    sets = [infer_pseudotime(noise(600, 500, seed=seed)) for seed in range(4)]
    assert np.mean([called(adata, hold_out=False, offset="tmm") for adata in sets]) > 0.15
    assert np.mean([called(adata) for adata in sets]) <= 0.06
    adata = infer_pseudotime(simulated("fork", n_cells=400, n_genes=200))
    for pseudotime, lineages in (None, ["1", "2"]), ("hierarchy_pseudotime", ["1"]):
        assert called(adata, pseudotime=pseudotime, n_folds=5)[adata.var["program"] != "none"].mean() > 0.85
        attrs = scs.get.trend_fits(adata).attrs
        assert (attrs["trajectory"], attrs["lineages"]) == ("held out", lineages)


def test_real_trends_are_kept(fork):
    changes = fork.var["program"] != "none"
    naive, held_out = (called(fork, hold_out=hold_out)[changes].mean() for hold_out in (False, None))
    assert held_out >= 0.9 * naive > 0.6
    fits = scs.get.trend_fits(fork)
    assert fits.attrs["trajectory"] == scs.get.trend_test(fork).attrs["trajectory"] == "held out"
    assert fits["fold"].value_counts().tolist() == [20] * 10
    assert min(fits.attrs["fold_agreement"]) > 0.9


@pytest.mark.filterwarnings("ignore:(?s).*pseudotime:UserWarning")
def test_a_fold_has_not_seen_its_genes(fork):
    options = {"start": fork.obs["cluster"][fork.uns["root_cell"]], "extend": "n", "stretch": 0, "n_iter": 0}
    scs.tl.lineages(fork, "cluster", **options)
    scs.tl.trends(fork, n_folds=4)
    before, genes = fork.obsm["trends_held_out_time"], (scs.get.trend_fits(fork)["fold"] == 1).to_numpy()
    for members in fork.obs.groupby("cluster").indices.values():  # within clusters, so that the tree stays
        fork.X[np.ix_(members, genes)] = fork.X[np.ix_(members[::-1], genes)]
    fork.obsm["X_pca"] = (fork.X - fork.X.mean(axis=0)) @ fork.varm["PCs"]
    scs.tl.lineages(fork, "cluster", **options)
    scs.tl.trends(fork, n_folds=4)
    same_order = pd.DataFrame(before).corrwith(pd.DataFrame(fork.obsm["trends_held_out_time"]), method="spearman")
    assert same_order[0] > 0.9999
    assert same_order[1:].max() < 0.999


def test_genes_outside_the_pca_use_the_stored_trajectory(fork):
    inside = infer_lineages(fork[:, :150].copy())
    fork.obs, fork.obsm["X_pca"] = inside.obs[["cluster"]], inside.obsm["X_pca"]
    fork.varm["PCs"] = np.pad(inside.varm["PCs"], ((0, 50), (0, 0)))
    scs.tl.lineages(fork, "cluster", start=fork.obs["cluster"][fork.uns["root_cell"]], n_iter=0)
    scs.tl.trends(fork, n_folds=3)
    assert (scs.get.trend_fits(fork)["fold"] == 0).tolist() == [False] * 150 + [True] * 50


def test_naming_the_stored_entries_and_the_threads_change_nothing(fork, tmp_path):
    scs.tl.trends(fork, n_folds=3, n_jobs=1)
    expected = run_test(fork)
    scs.tl.trends(fork, pseudotime="lineages_pseudotime", weights="lineages_weights", n_folds=3, n_jobs=2)
    np.testing.assert_array_equal(run_test(round_trip(fork, tmp_path))["pvalue"], expected["pvalue"])


def test_the_pca_of_this_package_is_replayed_too(fork):
    scs.pp.reduce(fork, "pca", n_comps=4)
    scs.tl.lineages(fork, "cluster", start=fork.obs["cluster"][fork.uns["root_cell"]], use_rep="sincell_pca", n_iter=0)
    scs.tl.trends(fork, hold_out=True, n_folds=3)
    assert min(scs.get.trend_fits(fork).attrs["fold_agreement"]) > 0.8


@pytest.mark.parametrize("change", ["scaled", "embedding"])
def test_what_cannot_be_replayed_is_said_and_recorded(fork, change):
    if change == "scaled":
        fork.X = fork.X / fork.X.std(axis=0)
    else:
        del fork.varm["PCs"]
    with refused(fork, "cannot be held out"):
        scs.tl.trends(fork, hold_out=True)
    with pytest.warns(UserWarning, match="taken as given"):
        scs.tl.trends(fork)
    assert scs.get.trend_fits(fork).attrs["trajectory"] == "as given"


def test_new_lineages_make_the_trends_stale(fork):
    scs.tl.trends(fork, hold_out=False)
    scs.tl.lineages(fork, "cluster", start=fork.obs["cluster"][fork.uns["root_cell"]], n_pcs=5, n_iter=0)
    with refused(fork, "rebuilt"):
        scs.tl.trend_test(fork)


def test_enrichment_reads_a_test(fork):
    called(fork, n_folds=3)
    sets = {name: list(genes.index) for name, genes in fork.var.groupby(fork.var["program"] != "none")}
    scs.tl.enrichment(fork, {"changing": sets[True], "flat": sets[False]}, key="trends_association")
    table = scs.get.enrichment(fork, key="trends_association")
    assert table["padj"].min() < 1e-6
