"""Figures of the default tree: what they mark, what they refuse to suggest, and that they can be read."""

from itertools import combinations

import numpy as np
import pytest
from helpers import refused
from matplotlib.legend import Legend
from matplotlib.text import Text
from scipy.spatial import KDTree

import sincell_sc as scs
from sincell_sc._graph.tracing import is_astray, trace


def fitted(topology, **options):
    adata = scs.datasets.simulate(topology, n_cells=300, n_genes=200)
    scs.tl.hierarchy(adata, n_jobs=1)
    scs.tl.branches(adata, n_iter=10, n_jobs=1, **options)
    return adata


@pytest.fixture(scope="module")
def fork():
    adata = fitted("fork", groupby="true_branch")
    scs.tl.pseudotime(adata, adata.uns["root_cell"], n_jobs=1)
    # Like a UMAP: a hairpin, from which one arm is torn off.
    time = adata.obs["true_time"].to_numpy() / adata.obs["true_time"].max()
    hairpin = np.column_stack([np.cos(5 * time), np.sin(5 * time)])
    torn = (adata.obs["true_branch"] == "b2").to_numpy()[:, None] * [3, 0]
    adata.obsm["X_umap"] = hairpin + torn + np.random.default_rng(0).normal(0, 0.04, hairpin.shape)
    return adata


def cells(ax):
    return np.asarray(ax.collections[0].get_offsets())


def marks(ax, marker):
    return np.vstack([line.get_xydata() for line in ax.lines if line.get_marker() == marker])


def key_of(ax):
    return [text.get_text() for key in ax.artists if isinstance(key, Legend) for text in key.get_texts()]


@pytest.mark.parametrize("options", [{}, {"basis": "umap"}, {"layout": "dendrogram"}])
def test_branches_are_named_and_rooted_under_the_verdict(fork, options):
    ax = scs.pl.branches(fork, color="hierarchy_pseudotime", rejected=False, **options)
    assert sorted(text.get_text() for text in ax.texts) == ["b0\n100%", "b1\n100%", "b2\n100%"]
    assert ax.get_title(loc="left") == "Verdict: a continuum"
    time = ax.collections[0].get_array()
    assert time[KDTree(cells(ax)).query(marks(ax, "*")[0])[1]] < 0.15 * time.max()


@pytest.mark.parametrize("options", [{}, {"basis": "umap"}, {"layout": "dendrogram"}])
def test_a_subset_is_drawn(fork, options):
    part = fork[fork.obs["true_branch"] == "b1"]
    assert len(cells(scs.pl.branches(part, **options))) == part.n_obs
    assert len(cells(scs.pl.pseudotime(part, basis=options.get("basis")))) == part.n_obs


def test_arrows_point_away_from_the_root(fork):
    ax = scs.pl.branches(fork)
    root = marks(ax, "*")[0]
    arrows = np.array([patch._posA_posB for patch in ax.patches])
    assert len(arrows) == 3
    assert (np.diff(np.linalg.norm(arrows - root, axis=2)) > 0).all()


def test_the_dendrogram_has_pseudotime_and_a_row_for_each_fate(fork):
    ax = scs.pl.branches(fork, layout="dendrogram", color="true_time")
    np.testing.assert_allclose(np.sort(cells(ax)[:, 0]), np.sort(fork.obs["hierarchy_pseudotime"]))
    late = ax.collections[0].get_array() > fork.obs["true_time"].quantile(0.7)
    assert set(np.rint(cells(ax)[late, 1])) == {0, -1}


def test_cells_lie_in_bands_not_in_stripes(fork):
    positions = scs.get.backbone(fork)[0].to_numpy()
    near = positions[KDTree(positions).query(positions, 6)[1]]
    spread = np.linalg.svd(near - near.mean(axis=1, keepdims=True), compute_uv=False)
    assert np.median(spread[:, 1] / spread[:, 0]) > 0.5
    np.testing.assert_allclose(scs.get.backbone(fork[::3])[0], positions[::3])


def test_curves_stay_among_their_cells_and_a_tear_is_shown(fork):
    adata = fork.copy()
    stage = np.minimum(adata.obs["true_time"].rank(pct=True) * 4, 3).astype(int).astype(str)
    adata.obs["cluster"] = np.where(stage < "1", "start", adata.obs["true_branch"].astype(str))
    scs.tl.lineages(adata, "cluster", start="start", use_rep="X_hierarchy", n_iter=0, n_jobs=1)
    for ax in (scs.pl.branches(adata, basis="umap", rejected=False), scs.pl.lineages(adata, basis="umap")):
        bold = np.vstack([line.get_xydata() for line in ax.lines if line.get_linewidth() > 1])
        bold = bold[np.isfinite(bold[:, 0])]
        assert KDTree(adata.obsm["X_umap"]).query(bold)[0].max() < 0.15
        assert KDTree(bold).query(adata.obsm["X_umap"])[0].mean() < 0.1
        assert any(line.get_linewidth() < 1 for line in ax.lines)


def test_a_curve_keeps_to_the_main_clump_of_its_cells():
    rng = np.random.default_rng(0)
    own = np.repeat(np.arange(40), 20)
    points = np.column_stack([own, 30 * (rng.random(len(own)) < 0.25)]) + rng.normal(0, 0.4, (len(own), 2))
    nodes = trace(np.column_stack([np.arange(39), np.arange(1, 40)]), 40, own, points)
    assert np.abs(nodes[:, 1]).max() < 0.5
    assert not is_astray(nodes, points).any()


@pytest.mark.parametrize(("topology", "words"), [("cloud", "no trajectory"), ("clusters", "discrete groups")])
def test_without_a_trajectory_no_line_is_drawn(topology, words):
    adata = fitted(topology)
    for ax in (scs.pl.branches(adata), scs.pl.branches(adata, basis="hierarchy"), scs.pl.hierarchy(adata)):
        assert words in ax.get_title(loc="left")
        assert not ax.lines
        assert not key_of(ax)
        assert not any("%" in text.get_text() for text in ax.texts)
    assert scs.pl.hierarchy(adata, edges="tree").lines
    assert scs.get.structure(adata).verdict in scs.pl.structure(adata).get_title(loc="left")


def test_doubts_are_written_on_the_branch(fork):
    adata = fork.copy()
    table = adata.uns["hierarchy_branches"]["table"].set_index("branch")
    table.loc["b1", ["support", "uncertain", "caveat"]] = 0.65, True, "depth"
    table.loc["b2", "support"] = 0.2
    adata.uns["hierarchy_branches"]["table"] = table.reset_index()
    ax = scs.pl.branches(adata, rejected=False)
    assert "b1\n65%, uncertain\ncaveat: depth" in [text.get_text() for text in ax.texts]
    assert {"root", "supported", "uncertain", "not supported"} <= set(key_of(ax))
    assert sum(line.get_linestyle() == "--" for line in ax.lines) == 1


@pytest.mark.parametrize("inches", [(4, 3), (9, 4)])
def test_labels_stay_apart_and_inside_at_any_size(fork, inches):
    adata = fork.copy()
    adata.obsm["X_crowded"] = np.random.default_rng(0).normal(size=(adata.n_obs, 2))
    ax = scs.pl.branches(adata, basis="crowded")
    ax.figure.set_size_inches(inches)
    ax.figure.canvas.draw()
    boxes = [Text.get_window_extent(text) for text in ax.texts]
    assert len(boxes) >= 3
    assert not any(first.overlaps(second) for first, second in combinations(boxes, 2))
    assert all(ax.bbox.contains(*box.min) and ax.bbox.contains(*box.max) for box in boxes)


def test_a_dendrogram_needs_a_root_and_no_basis(fork):
    with refused(fork, "Pass one of them"):
        scs.pl.branches(fork, layout="dendrogram", basis="umap")
    adata = fork.copy()
    del adata.uns["hierarchy_pseudotime"]
    with refused(adata, "tl.pseudotime"):
        scs.pl.branches(adata, layout="dendrogram")
