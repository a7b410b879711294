"""Trends on trajectories that the package inferred, which must not invent genes."""

from dataclasses import replace

import anndata as ad
import numpy as np
import pytest
from helpers import log_normalize, refused, round_trip, shared, simulated
from trends_helpers import infer_lineages, infer_pseudotime, noise, run_test

import sincell_sc as scs
from sincell_sc._space import Expression
from sincell_sc._trends.held_out import Placer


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
    with pytest.warns(UserWarning, match="cannot be told from one cloud"):
        sets = [infer_pseudotime(noise(600, 500, seed=seed)) for seed in range(4)]
    assert np.mean([called(adata, hold_out=False, offset="tmm", require_trajectory=False) for adata in sets]) > 0.15
    assert np.mean([called(adata, require_trajectory=False) for adata in sets]) <= 0.06
    adata = infer_pseudotime(simulated("fork", n_cells=400, n_genes=200))
    for pseudotime, lineages in (None, list(scs.get.lineages(adata).index)), ("hierarchy_pseudotime", ["1"]):
        assert called(adata, pseudotime=pseudotime, n_folds=5)[adata.var["program"] != "none"].mean() > 0.85
        attrs = scs.get.trend_fits(adata).attrs
        assert (attrs["trajectory"], attrs["lineages"]) == ("held out", lineages)
        assert scs.get.trend_test(adata, part=1).equals(scs.get.trend_test(adata, part=lineages[0]))


def test_real_trends_are_kept(fork):
    changes = fork.var["program"] != "none"
    naive, held_out = (called(fork, hold_out=hold_out)[changes].mean() for hold_out in (False, None))
    assert held_out >= 0.9 * naive > 0.6
    fits = scs.get.trend_fits(fork)
    assert fits.attrs["trajectory"] == scs.get.trend_test(fork).attrs["trajectory"] == "held out"
    assert fits["fold"].value_counts().tolist() == [20] * 10
    assert min(fits.attrs["fold_agreement"]) > 0.9


def test_a_cell_is_placed_without_its_held_out_genes(fork):
    stored = fork.obsm["lineages_pseudotime"], fork.obsm["lineages_weights"]
    held_out = np.arange(fork.n_vars) % 4 == 0
    values = fork.X.astype(np.float64)
    placer = Placer.of(Expression(values.copy()), *stored)
    values[:, held_out] = values[::-1, held_out]
    shuffled = replace(placer, data=Expression(values))
    np.testing.assert_allclose(shuffled.without(held_out), placer.without(held_out), atol=1e-6)
    assert not np.allclose(shuffled.without(np.roll(held_out, 1))[1], placer.without(np.roll(held_out, 1))[1])


def test_a_cell_has_no_vote_on_its_own_place(fork):
    placer = Placer.of(
        Expression(fork.X.astype(np.float64)), fork.obsm["lineages_pseudotime"], fork.obsm["lineages_weights"]
    )
    moved = replace(placer, time=placer.time + 100 * (np.arange(fork.n_obs) == 7)[:, None])
    before, after = (each.without(np.arange(fork.n_vars) < 20)[0] for each in (placer, moved))
    np.testing.assert_array_equal(after[7], before[7])
    assert np.nanmax(after - before) > 1


@pytest.mark.parametrize("n_factors", [0, 3])
def test_cells_are_placed_on_the_components_above_the_noise(n_factors):
    rng = np.random.default_rng(0)
    loadings = rng.choice([-0.4, 0.4], (n_factors, 200))  # of one size, so that standardised genes are equally noisy
    values = rng.normal(size=(400, 200)) + rng.normal(size=(400, n_factors)) @ loadings
    placer = Placer.of(Expression(values), rng.random((400, 1)), np.ones((400, 1)))
    assert placer.n_comps == max(n_factors, 1)


def test_every_fold_keeps_the_branches_of_the_bone_marrow():
    adata = log_normalize(ad.read_h5ad(shared("data/bone_marrow.h5ad")))
    scs.tl.hierarchy(adata)
    scs.tl.pseudotime(adata, {"cell_type": "Multipotent progenitors"}, n_iter=0)
    given, held_out = (
        scs.tl.trends(adata, hold_out=hold_out) or run_test(adata, "diff_end")["padj"] for hold_out in (False, None)
    )
    assert (given < 1e-20).sum() > 40
    assert held_out[given < 1e-20].max() < 1e-3
    assert min(scs.get.trend_fits(adata).attrs["fold_agreement"]) > 0.95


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
