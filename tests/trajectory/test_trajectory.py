"""The verdict, the branches and the pseudotime, on simulations whose truth is known."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from helpers import log_normalize, refused, round_trip, simulated
from truth import count_tips, coverage, pseudotime_score

import sincell_sc as scs
from sincell_sc._trajectory import inputs

#: Many cells with some 200 counts each, as in droplet data.
SHALLOW = {"n_cells": 8000, "n_genes": 1000, "mean_count": 0.2, "sparse": True}


def built(topology, **options):
    adata = simulated(topology, **{"n_cells": 600, "n_genes": 400} | options)
    scs.tl.hierarchy(adata)
    return adata


def verdict(adata):
    scs.tl.structure(adata, n_iter=19)
    return scs.get.structure(adata)


@pytest.fixture(scope="module")
def _fork():
    adata = built("fork")
    adata.obs["stage"] = np.where(adata.obs["true_time"] < 0.3, "stem", adata.obs["true_branch"])
    scs.tl.structure(adata, n_iter=19)
    scs.tl.branches(adata, groupby="stage")
    scs.tl.pseudotime(adata, adata.uns["root_cell"])
    return adata


@pytest.fixture
def fork(_fork):
    return _fork.copy()


@pytest.mark.parametrize("noise", ["low", "high"])
@pytest.mark.parametrize(
    ("topology", "expected", "n_parts"),
    [
        ("none", "none", 1),
        ("cloud", "none", 1),
        ("clusters", "discrete", 5),
        ("line", "continuum", 1),
        ("cycle", "continuum", 1),
        ("two_lines", "continuum", 2),
    ],
)
def test_verdict(topology, noise, expected, n_parts):
    found = verdict(built(topology, noise=noise, n_cells=800, n_genes=600))
    assert (found.verdict, found.n_parts) == (expected, n_parts)
    assert f"p = {found.pvalue:.2g}" in found.sentence


def test_p_values_hold_their_size_on_a_gaussian_cloud():
    pvalues = []
    for seed in range(30):
        adata = ad.AnnData(obs=pd.DataFrame(index=list(map(str, range(150)))))
        adata.obsm["X_latent"] = np.random.default_rng(seed).normal(size=(150, 5)) * [5, 3, 2, 1, 1]
        scs.tl.hierarchy(adata, use_rep="X_latent")
        pvalues.append(verdict(adata).pvalue)
    assert np.mean(np.array(pvalues) <= 0.05) <= 0.1
    assert 0.35 < np.mean(pvalues) < 0.7


@pytest.mark.parametrize("mean_count", [0.5, 4])
def test_a_cloud_that_many_genes_resolve_is_still_one_cloud(mean_count):
    assert verdict(built("cloud", n_cells=3000, n_genes=2000, mean_count=mean_count)).verdict == "none"


@pytest.mark.parametrize(
    ("topology", "seed", "kinds"), [("line", 50, {"line": 1}), ("tree", 52, {"terminal": 5, "inner": 2})]
)
def test_uneven_noise_of_shallow_counts_makes_no_branch(topology, seed, kinds):
    adata = built(topology, rng=seed, **SHALLOW)
    scs.tl.branches(adata, n_iter=20)
    assert scs.get.branches(adata)["kind"].value_counts().to_dict() == kinds


def test_no_single_gene_takes_over_among_many_noisy_cells():
    adata = built("tree", n_cells=12_000, n_genes=600, noise="high", rng=4)
    scs.tl.support(adata, n_iter=4, null=False)
    assert scs.get.support(adata)["similarity"].min() > 0.5


def thinned(topology, keep):
    adata = scs.datasets.simulate(topology, n_cells=600, n_genes=400)
    rng = np.random.default_rng(0)
    adata.X = rng.binomial(adata.X.astype(int), np.asarray(keep(adata, rng))[:, None]).astype(np.float32)
    scs.tl.hierarchy(log_normalize(adata))
    return adata


def test_depth_alone_is_no_structure():
    assert verdict(thinned("none", lambda adata, rng: rng.choice([0.05, 0.2, 1], adata.n_obs))).verdict == "none"


def test_depth_that_follows_the_trajectory_does_not_erase_it():
    adata = thinned("line", lambda adata, rng: 0.1 ** (adata.obs["true_time"] / 3))
    assert verdict(adata).verdict == "continuum"
    scs.tl.pseudotime(adata, adata.uns["root_cell"], n_iter=0)
    assert pseudotime_score(adata) > 0.95


def test_myoblasts_are_a_continuum_that_starts_at_hour_zero():
    adata = scs.datasets.myoblasts()
    scs.tl.hierarchy(adata)
    assert verdict(adata).verdict == "continuum"
    scs.tl.pseudotime(adata, {"hours": 0})
    assert adata.obs.groupby("hours", observed=True)["hierarchy_pseudotime"].median().idxmin() == "0"


@pytest.mark.parametrize(
    ("topology", "options", "kinds"),
    [
        ("line", {"noise": "high"}, {"line": 1}),
        ("fork", {"noise": "high", "n_cells": 1000, "n_genes": 600}, {"terminal": 3}),
        ("fork", {"n_tips": 6, "n_cells": 900}, {"terminal": 6}),
        ("tree", {"n_cells": 900}, {"terminal": 5, "inner": 2}),
        ("cycle", {}, {"cycle": 1}),
        ("two_lines", {}, {"line": 2}),
        (
            [(0, 1, 1.5), (1, 2, 1.5), (1, 3, 1)],
            {"shares": [0.49, 0.49, 0.02], "n_cells": 20_000, "n_genes": 150},
            {"terminal": 3},
        ),
    ],
)
def test_shapes(topology, options, kinds):
    adata = built(topology, **options)
    scs.tl.branches(adata)
    table = scs.get.branches(adata)
    assert table["kind"].value_counts().to_dict() == kinds
    assert count_tips(adata) == adata.uns["n_leaves"]
    assert (table["support"] >= 0.7).all()
    assert adata.obs["hierarchy_branch"].value_counts().to_dict() == table["n_cells"].to_dict()
    assert pd.crosstab(adata.obs["hierarchy_branch"], adata.obs["true_branch"]).max(axis=1).sum() > 0.85 * adata.n_obs


@pytest.mark.parametrize("topology", ["none", "cloud"])
def test_noise_has_no_fork_and_no_support(topology):
    adata = built(topology)
    scs.tl.branches(adata)
    assert scs.get.branches(adata)[["kind", "support"]].to_numpy().tolist() == [["point", 0]]
    with pytest.warns(UserWarning, match="cannot be told from one cloud"):
        scs.tl.pseudotime(adata, "c0")


@pytest.mark.parametrize(("shape", "n_tips"), [("straight", 2), ("ring", 0)])
@pytest.mark.parametrize("n_dims", [2, 10])
def test_a_straight_line_and_a_thin_ring_in_an_embedding(shape, n_tips, n_dims):
    rng = np.random.default_rng(0)
    points, angle = rng.normal(0, 0.02, (600, n_dims)), rng.uniform(0, 2 * np.pi, 600)
    points[:, :2] += np.column_stack([angle, angle] if shape == "straight" else [np.cos(angle), np.sin(angle)])
    adata = ad.AnnData(obs=pd.DataFrame(index=list(map(str, range(600)))), obsm={"X_latent": points})
    scs.tl.hierarchy(adata, use_rep="X_latent")
    scs.tl.branches(adata, n_iter=10)
    assert (verdict(adata).verdict, count_tips(adata)) == ("continuum", n_tips)


def test_branches_are_named_after_their_tips(fork):
    assert sorted(scs.get.branches(fork).index) == ["b1", "b2", "stem"]


def test_rejected_branches_stay_inspectable():
    adata = scs.datasets.myoblasts()
    scs.tl.hierarchy(adata)
    scs.tl.branches(adata, min_support=1)
    table = scs.get.branches(adata, rejected=True)
    rejected = table[~table["kept"]]
    assert len(rejected)
    assert (rejected["support"] < 1).all()
    assert rejected["source"].isin(scs.get.branches(adata).index).all()
    dashed = [line for line in scs.pl.branches(adata).lines if line.get_linestyle() == "--"]
    assert len(dashed) >= (rejected["kind"] == "terminal").sum()


@pytest.mark.parametrize(("topology", "noise"), [("line", "low"), ("line", "high"), ("fork", "high")])
def test_order_and_coverage(topology, noise):
    adata = built(topology, noise=noise, n_cells=1000, n_genes=600)
    scs.tl.pseudotime(adata, adata.uns["root_cell"])
    table = scs.get.pseudotime(adata)
    assert pseudotime_score(adata) > 0.9
    assert table["pseudotime"][adata.uns["root_cell"]] == 0
    assert table["pseudotime"].between(table["low"], table["high"]).all()
    assert 0.85 < coverage(adata) < 0.96


def test_roots_by_group_and_by_marker_are_stored_by_name(fork):
    early = fork.to_df().corrwith(fork.obs["stage"] == "stem").idxmax()
    group = {"column": "stage", "group": "stem"}
    for root, options, stored in [
        ({"stage": "stem"}, {}, group),
        ("stem", {"groupby": "stage"}, group),
        (early, {}, {"gene": early}),
    ]:
        scs.tl.pseudotime(fork, root, **options)
        assert pseudotime_score(fork) > 0.97
        assert scs.get.pseudotime(fork).attrs["root"] == [stored]


def test_a_root_in_the_middle_stays_there():
    adata = built("line")
    adata.obs["true_time"] = (adata.obs["true_time"] - 1.5).abs()
    scs.tl.pseudotime(adata, adata.obs["true_time"].idxmin(), n_iter=0)
    assert pseudotime_score(adata) > 0.9
    assert adata.obsm["hierarchy_lineage_weights"].shape[1] == 2
    assert "hierarchy_pseudotime_low" not in adata.obs


def test_lineages_share_the_trunk(fork):
    weights, time = fork.obsm["hierarchy_lineage_weights"], fork.obsm["hierarchy_lineage_pseudotime"]
    np.testing.assert_array_equal(np.isnan(time), weights == 0)
    assert (weights[fork.obs["true_time"] < 0.7] > 0.9).all()
    np.testing.assert_allclose(np.sort(weights[fork.obs["true_time"] > 1.4], axis=1).mean(axis=0), [0, 1], atol=0.01)


def test_separate_parts_need_a_root_each():
    adata = built("two_lines")
    other = adata.obs["true_time"].isna()
    with pytest.warns(UserWarning, match=f"{other.sum()} of 600 cells") as caught:
        scs.tl.pseudotime(adata, adata.uns["root_cell"], n_iter=10)
    assert len(caught) == 1
    np.testing.assert_array_equal(scs.get.pseudotime(adata).isna().all(axis=1), other)
    scs.tl.pseudotime(adata, [adata.uns["root_cell"], adata.obs.query("true_edge == 2")["true_position"].idxmin()])
    assert scs.get.pseudotime(adata).notna().all(axis=None)
    scs.tl.branches(adata, connect=True, n_iter=0)
    assert scs.get.branches(adata)["gap"].any()
    scs.tl.pseudotime(adata, adata.uns["root_cell"], n_iter=0)
    assert adata.obs["hierarchy_pseudotime"].notna().all()


@pytest.mark.parametrize(
    "recipe",
    [
        {"use_rep": "X_sincell_pca"},
        {"method": "mst", "n_comps": 6},
        {"method": "imc", "reduction": None, "metric": "pearson"},
    ],
)
def test_other_recipes(fork, recipe):
    scs.pp.reduce(fork, n_comps=20, scale=False)
    scs.tl.hierarchy(fork, **recipe)
    assert verdict(fork).verdict == "continuum"
    scs.tl.branches(fork, n_iter=10)
    scs.tl.pseudotime(fork, fork.uns["root_cell"])
    assert count_tips(fork) == 3
    assert pseudotime_score(fork) > 0.97
    for held in (
        scs.get.structure(fork).held_fixed,
        *(get(fork).attrs["held_fixed"] for get in (scs.get.branches, scs.get.pseudotime)),
    ):
        assert ("the embedding X_sincell_pca" in held) == ("use_rep" in recipe)


@pytest.mark.parametrize("kind", ["h5ad", "zarr"])
def test_the_resampled_fits_are_shared_even_through_a_file_and_a_reordering(fork, kind, tmp_path, monkeypatch):
    monkeypatch.setattr(inputs, "draw_sketches", None)
    saved = round_trip(fork, tmp_path, kind)[::-1].copy()
    assert scs.get.structure(saved).sentence == scs.get.structure(fork).sentence
    scs.tl.branches(saved)
    pd.testing.assert_frame_equal(scs.get.pseudotime(saved)[::-1], scs.get.pseudotime(fork), check_index_type=False)
    scs.tl.branches(saved, min_support=0.5)
    with pytest.raises(ValueError, match=r"Run `scs\.tl\.pseudotime`"):
        scs.get.pseudotime(saved)
    scs.tl.pseudotime(saved, fork.uns["root_cell"])
    np.testing.assert_allclose(saved.obs["hierarchy_pseudotime"][::-1], fork.obs["hierarchy_pseudotime"], atol=0.5)


def test_the_worker_count_changes_nothing(fork):
    results = []
    for n_jobs in (1, 3):
        adata = fork.copy()
        scs.tl.structure(adata, n_iter=19, n_jobs=n_jobs)
        scs.tl.pseudotime(adata, adata.uns["root_cell"], n_iter=5, n_jobs=n_jobs)
        results.append(np.append(scs.get.pseudotime(adata), scs.get.structure(adata).null))
    np.testing.assert_array_equal(*results)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda adata: scs.tl.pseudotime(adata, "G3"), "Did you mean 'g3'"),
        (lambda adata: scs.tl.pseudotime(adata, "b0"), "root={'true_branch': 'b0'}"),
        (lambda adata: scs.tl.pseudotime(adata, {"stage": "stme"}), "'b0', 'b1', 'b2', 'stem'"),
        (lambda adata: scs.tl.pseudotime(adata, 0), "not a name"),
        (lambda adata: scs.tl.pseudotime(adata, []), "empty"),
        (lambda adata: scs.tl.pseudotime(adata, "c0", level=90), "level=90"),
        (lambda adata: scs.tl.branches(adata, groupby="type"), "not a column"),
        (lambda adata: scs.tl.branches(adata, n_iter=-1), "n_iter=-1"),
        (lambda adata: scs.tl.structure(adata, n_iter=5), "from 19"),
        (lambda adata: scs.tl.branches(adata[1:].copy()), "600 cells"),
        (lambda adata: scs.get.structure(adata[1:]), "600 cells"),
    ],
)
def test_bad_input(fork, call, message):
    with refused(fork, message):
        call(fork)


def test_too_few_cells():
    adata = built("line", n_cells=20)
    for call in (scs.tl.structure, scs.tl.branches, lambda adata: scs.tl.pseudotime(adata, "c0")):
        with refused(adata, "at least 24 cells"):
            call(adata)


def test_cellrank_takes_the_pseudotime(fork):
    cellrank, sc = pytest.importorskip("cellrank"), pytest.importorskip("scanpy")
    sc.pp.neighbors(fork, use_rep="X_hierarchy")
    kernel = cellrank.kernels.PseudotimeKernel(fork, time_key="hierarchy_pseudotime")
    steps = kernel.compute_transition_matrix(show_progress_bar=False).transition_matrix
    assert np.mean(steps @ fork.obs["true_time"] - fork.obs["true_time"]) > 0


def test_the_chance_gaps_among_few_cells_do_not_cut_a_line():
    verdicts = [verdict(built("line", n_cells=60, n_genes=300, rng=seed)).verdict for seed in range(10)]
    assert verdicts.count("continuum") >= 7
    assert verdict(built("clusters", n_cells=60, n_genes=300)).verdict == "discrete"
