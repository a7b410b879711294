import tracemalloc
import warnings

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from helpers import refused, round_trip

import sincell_sc as scs
from sincell_sc._cluster.kmeans import kmeans
from sincell_sc._lineages.stored.lineages import read_replayable

PATHS = [["t0", "t1", "a0", "a1"], ["t0", "t1", "b0", "b1"]]


def cells(points, labels, **columns):
    obs = pd.DataFrame({"cluster": labels, **columns}).rename(index=str)
    return ad.AnnData(obs=obs, obsm={"X_pca": np.asarray(points, float)})


def fork(n_cells=600, n_dims=4, noise=0.6, seed=0, angle=1.6):
    """A trunk t and the arms a and b, each 10 long and cut in two."""
    rng = np.random.default_rng(seed)
    arm, position = rng.integers(3, size=n_cells), rng.random(n_cells)
    angle, points = np.array([0, angle, -angle])[arm], rng.normal(0, noise, (n_cells, n_dims))
    points[:, 0] += 10 * (arm > 0) + 10 * position * np.cos(angle)
    points[:, 1] += 10 * position * np.sin(angle)
    labels = np.array(["t0", "t1", "a0", "a1", "b0", "b1"], object)[2 * arm + (position > 0.5)]
    return cells(points, labels, truth=10 * ((arm > 0) + position))


def line(n_clusters, n_dims, noise=0.3, n_cells=300, seed=0):
    rng = np.random.default_rng(seed)
    truth, points = rng.uniform(0, 20, n_cells), rng.normal(0, noise, (n_cells, n_dims))
    points[:, 0] += truth
    return cells(points, (truth / 20 * n_clusters).astype(int), truth=truth)


def fit(adata, start="t0", n_iter=0, groupby="cluster", **options):
    scs.tl.lineages(adata, groupby, start=start, n_iter=n_iter, **options)
    return adata


def paths(adata):
    return sorted(scs.get.lineages(adata)["path"])


def time(adata):
    return adata.obs["lineages_pseudotime"].to_numpy()


def accuracy(adata):
    return np.corrcoef(time(adata), adata.obs["truth"])[0, 1]


@pytest.fixture(scope="module")
def _fitted():
    return fit(fork(), n_iter=20, end="a1")


@pytest.fixture
def fitted(_fitted):
    return _fitted.copy()


def test_results_agree_with_each_other(fitted):
    masked, weights = fitted.obsm["lineages_pseudotime"], fitted.obsm["lineages_weights"]
    assert paths(fitted) == PATHS
    assert accuracy(fitted) > 0.99
    np.testing.assert_array_equal(np.isnan(masked), weights == 0)
    np.testing.assert_allclose(time(fitted), np.nansum(masked * weights, axis=1) / weights.sum(axis=1))
    table = scs.get.lineages(fitted)
    assert dict(zip(table["end"], table["end_given"], strict=True)) == {"a1": True, "b1": False}
    assert table.attrs["end"] == ["a1"]
    np.testing.assert_allclose(table["length"], np.nanmax(masked, axis=0))
    assert scs.get.lineage_branches(fitted)["children"].to_dict() == {"1,2": ["1", "2"], "1": [], "2": []}
    assert fitted.obs.groupby("cluster")["lineages_branch"].agg(lambda s: s.mode()[0])["t0"] == "1,2"


@pytest.mark.parametrize(
    "options",
    [
        *({"distance": name} for name in ("diagonal", "euclidean", "mnn")),
        {"center": "median"},
        {"extend": "pc1"},
        {"shrink": 0.5, "shrink_kernel": "gaussian", "allow_breaks": False},
        {"df": 8, "n_points": 20, "branch_threshold": 0.9},
        {"n_pcs": 2},
    ],
    ids=str,
)
def test_options(options):
    adata = fit(fork(), n_iter=2, **options)
    assert sorted(scs.get.lineages(adata)["end"]) == ["a1", "b1"]
    assert accuracy(adata) > 0.98
    assert not np.array_equal(scs.get.lineage_edges(adata)["distance"].sum() + time(adata), _plain())


def _plain():
    adata = fit(fork())
    return scs.get.lineage_edges(adata)["distance"].sum() + time(adata)


def test_coordinates_default_to_ten_components_under_either_name():
    adata = fork(n_dims=15)
    expected = time(fit(adata.copy(), use_rep="X_pca", n_pcs=10))
    adata.obsm["pca"] = adata.obsm.pop("X_pca")
    np.testing.assert_array_equal(time(fit(adata)), expected)
    as_x = ad.AnnData(adata.obsm["pca"][:, :10], obs=adata.obs[["cluster"]])
    np.testing.assert_array_equal(time(fit(as_x, use_rep="X")), expected)
    assert scs.pl.lineages(as_x).lines


def test_soft_memberships():
    adata = fork()
    hard = adata.obsm["member"] = pd.get_dummies(adata.obs["cluster"]).assign(unused=False)
    np.testing.assert_allclose(time(fit(adata.copy(), groupby="member")), time(fit(adata.copy())))
    centers = pd.DataFrame(adata.obsm["X_pca"], adata.obs_names).groupby(adata.obs["cluster"]).mean()
    nearness = np.exp(-((adata.obsm["X_pca"][:, None] - centers.to_numpy()) ** 2).sum(axis=2) / 4)
    soft = pd.DataFrame(nearness / nearness.sum(axis=1, keepdims=True), adata.obs_names, centers.index)
    soft.iloc[:5] = np.nan
    adata.obsm["member"] = soft
    fit(adata, groupby="member", n_iter=5)
    assert paths(adata) == PATHS
    assert accuracy(adata) > 0.98
    assert scs.get.lineages(adata)["support"].min() > 0.7
    adata.obsm["member"] = hard * 2
    with refused(adata, "sum to 1"):
        fit(adata, groupby="member")


@pytest.mark.parametrize("size", [1, 2, 5])
def test_a_cluster_with_fewer_cells_than_dimensions(size):
    adata = fork(n_dims=8)
    tip = np.flatnonzero(adata.obs["cluster"] == "a1")
    adata = fit(adata[~np.isin(np.arange(600), tip[size:])].copy(), n_iter=3)
    assert paths(adata) == PATHS
    assert accuracy(adata) > 0.98


def test_constant_and_collinear_dimensions_change_no_distance():
    plain, padded = fit(fork()), fork()
    points = padded.obsm["X_pca"]
    padded.obsm["X_pca"] = np.column_stack([points, np.full(600, 0.1), np.zeros(600), points[:, 0] - points[:, 1]])
    fit(padded, n_iter=3)
    np.testing.assert_allclose(*(scs.get.lineage_edges(adata)["distance"] for adata in (plain, padded)), rtol=1e-6)
    assert accuracy(padded) > 0.95


def test_duplicated_cells_get_equal_values():
    adata = fork(200)
    adata.obsm["X_pca"][adata.obs["cluster"] == "a1"] = adata.obsm["X_pca"][adata.obs["cluster"] == "a1"].mean(axis=0)
    adata = fit(ad.concat([adata, adata], index_unique="-"), n_iter=3)
    assert paths(adata) == PATHS
    np.testing.assert_allclose(*np.split(adata.obsm["lineages_weights"], 2))
    np.testing.assert_allclose(*np.split(time(adata), 2))


def test_unused_categories():
    adata = fork()
    adata.obs["cluster"] = pd.Categorical(adata.obs["cluster"], ["gone", "t1", "t0", "a0", "a1", "b0", "b1"])
    assert paths(fit(adata)) == PATHS
    with refused(adata, "'gone' is not a cluster of 'cluster' that has cells"):
        fit(adata, "gone")


@pytest.mark.parametrize(
    ("dtype", "missing"), [(int, -1), (float, np.nan), ("Int64", pd.NA), (str, "-1"), (object, None)]
)
def test_unlabelled_cells_are_placed_and_change_nothing(dtype, missing):
    adata = fork()
    codes = pd.Series(pd.Categorical(adata.obs["cluster"]).codes, adata.obs_names).astype(dtype)
    codes.iloc[:20] = missing
    adata.obs["cluster"] = codes
    known, new = fit(adata[20:].copy(), 4), adata[:20].copy()
    scs.tl.place_on_lineages(new, known)
    fit(adata, "4", n_iter=2)
    assert paths(adata) == [["4", "5", "0", "1"], ["4", "5", "2", "3"]]
    for name in ("lineages_pseudotime", "lineages_weights"):
        np.testing.assert_allclose(adata.obsm[name], np.vstack([new.obsm[name], known.obsm[name]]))
    assert adata.obs["lineages_pseudotime_low"].notna().all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"start": "T0"}, "start='T0' .* Did you mean 't0'.* 'a0', 'a1', 'b0', 'b1', 't0', 't1'"),
        ({"end": ["a1", "zz"]}, "end='zz' .* Choose among 'a0'"),
        ({"end": ["a0", "a1", "b0", "b1", "t0", "t1"]}, "names every cluster"),
        ({"groupby": "leiden"}, "not a column"),
        ({"groupby": "truth"}, "600 clusters"),
        ({"use_rep": "umap"}, "not in `adata.obsm`"),
        ({"n_pcs": 5}, "n_pcs=5"),
        ({"shrink": 2}, "shrink=2"),
        ({"omega": 0}, "omega=0"),
        ({"distance": "cosine"}, "distance='cosine'"),
        ({"n_iter": -1}, "n_iter=-1"),
        ({"n_jobs": 0}, "n_jobs=0"),
    ],
)
def test_bad_options(fitted, options, message):
    with refused(fitted, message):
        fit(fitted, **options)


@pytest.mark.parametrize(
    ("points", "message"),
    [(None, "no PCA"), (np.full((600, 2), np.nan), "NaN"), (np.ones((600, 2)), "one point"), (np.eye(600), "600 dim")],
)
def test_bad_coordinates(points, message):
    adata = fork()
    adata.obsm = {} if points is None else {"X_pca": points}
    with refused(adata, message):
        fit(adata, use_rep=None if points is None else "pca")


def test_a_guessed_or_unused_root_warns():
    with pytest.warns(UserWarning, match="is a guess"):
        assert paths(fit(fork(), None, end=["a1", "b1"])) == PATHS
    with pytest.warns(UserWarning, match="start='a1' lies in a tree that has its root"):
        fit(fork(), ["t0", "a1"])


@pytest.mark.parametrize(("n_dims", "noise"), [(1, 0.1), (2, 0.3), (10, 1), (30, 1)])
@pytest.mark.parametrize("seed", range(3))
def test_a_root_in_the_middle(n_dims, noise, seed):
    adata = line(5, n_dims, noise, 800, seed)
    adata.obs["truth"] = (adata.obs["truth"] - 10).abs()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*which mended it")
        fit(adata, 2, n_iter=4)
    assert paths(adata) == [["2", "1", "0"], ["2", "3", "4"]]
    assert accuracy(adata) > 0.9
    assert scs.get.lineages(adata)["stability"].min() > 0.7


def test_lineages_that_share_no_stretch_are_not_shrunk():
    adata = line(5, 2)
    root = np.flatnonzero(adata.obs["cluster"] == 2)
    far = (adata.obs["truth"] - 10).abs() > 4
    far.iloc[root[0]] = True
    adata = fit(adata[far].copy(), 2)
    table = scs.get.lineages(adata)
    assert sorted(table.index) == ["cluster 0", "cluster 4"]
    assert table.attrs["convergence"]["broken"] == [list(table.index)]
    np.testing.assert_allclose(time(adata), time(fit(adata.copy(), 2, shrink=0)))


def test_outliers_in_the_root_warn_and_are_mended():
    adata = line(5, 2)
    outliers = np.flatnonzero(adata.obs["cluster"] == 0)[:15]
    adata.obsm["X_pca"][outliers] = [45, 3] + adata.obsm["X_pca"][outliers] / 4
    with pytest.warns(UserWarning, match="does not rise from cluster '0' to '1'.*`extend=\"n\", stretch=0`"):
        fit(adata, 0, extend="y", distance="euclidean", center="median")
    with pytest.warns(UserWarning, match="which mended it"):
        fit(adata, 0, distance="euclidean", center="median")
    assert accuracy(adata[~np.isin(np.arange(300), outliers)]) > 0.98


@pytest.mark.parametrize(("n_clusters", "n_dims"), [(1, 3), (2, 3), (1, 1), (4, 1)])
def test_few_clusters_and_one_dimension(n_clusters, n_dims):
    adata = fit(line(n_clusters, n_dims), 0, n_iter=5, end=list(range(2)) if n_clusters == 2 else None)
    assert paths(adata) == [[str(cluster) for cluster in range(n_clusters)]]
    assert accuracy(adata) > 0.99
    assert scs.get.lineages(adata)["support"].iloc[0] > 0.7
    for kind in ("curves", "tree"):
        assert scs.pl.lineages(adata, kind=kind).lines


@pytest.mark.parametrize("n_cells", [2, 3, 7])
def test_one_cell_a_cluster(n_cells):
    adata = fit(cells(np.arange(n_cells)[:, None] * [3.0, 4], range(n_cells)), 0, n_iter=3)
    np.testing.assert_allclose(time(adata), 5 * np.arange(n_cells), atol=1e-4)
    assert scs.get.lineages(adata)["support"].iloc[0] == 0


@pytest.mark.parametrize("size", [1, 80])
def test_a_forest_with_a_lone_cluster(size):
    lone = cells(np.random.default_rng(0).normal(100, 1, (size, 4)), ["lone"] * size)
    adata = fit(ad.concat([fork(), lone], index_unique="-"), omega=True, n_iter=10)
    table = scs.get.lineages(adata)
    assert list(table["path"]) == [*PATHS, ["lone"]]
    assert list(table["support"] > 0.5) == [True, True, False]
    np.testing.assert_array_equal(adata.obs["lineages_branch"] == "3", adata.obs["cluster"] == "lone")
    assert np.isfinite(time(adata)).all()


@pytest.mark.parametrize("factor", [1e-7, 1e6])
def test_scaling_the_coordinates_scales_pseudotime(fitted, factor):
    adata = fork()
    adata.obsm["X_pca"] *= factor
    fit(adata, end="a1")
    np.testing.assert_allclose(time(adata) / factor, time(fitted), atol=1e-6)


def test_the_order_of_cells_and_the_workers_change_nothing(fitted):
    adata = fit(fork()[np.random.default_rng(1).permutation(600)].copy(), n_iter=20, end="a1", n_jobs=1)[
        fitted.obs_names
    ]
    for name in fitted.obsm:
        np.testing.assert_allclose(adata.obsm[name], fitted.obsm[name], atol=1e-6)
    pd.testing.assert_frame_equal(scs.get.lineage_edges(adata), scs.get.lineage_edges(fitted))


def test_a_new_cell_is_placed_alone_as_in_a_batch(fitted):
    batch = fork(50, seed=1)
    alone, again = batch[7:8].copy(), fitted.copy()
    for adata in (batch, alone, again):
        scs.tl.place_on_lineages(adata, fitted)
    for name in ("lineages_pseudotime", "lineages_weights"):
        np.testing.assert_allclose(alone.obsm[name], batch.obsm[name][7:8], rtol=1e-12)
    assert np.abs(time(again) - time(fitted)).mean() < 0.02
    assert "lineages_pseudotime_low" not in again.obs
    assert scs.pl.lineages(alone).lines
    with refused(fitted, "replace its fit"):
        scs.tl.place_on_lineages(fitted, fitted)
    narrow = fork(n_dims=3)
    with refused(narrow, "need the 4 coordinates"):
        scs.tl.place_on_lineages(narrow, fitted)


def test_memory_is_linear():
    peaks = []
    for n_cells in (25_000, 100_000):
        adata = fork(n_cells)
        tracemalloc.start()
        fit(adata, max_iter=2)
        peaks.append(tracemalloc.get_traced_memory()[1] / n_cells)
        tracemalloc.stop()
        assert accuracy(adata) > 0.99
    assert peaks[1] < min(1.1 * peaks[0], 600)


@pytest.mark.parametrize("kind", ["h5ad", "zarr"])
@pytest.mark.filterwarnings("ignore:.*[Zz]arr")
def test_round_trip(fitted, tmp_path, kind):
    fitted.obs["one"] = "a/b"
    scs.tl.lineages(fitted, "one", n_iter=0, key_added="single")
    saved = round_trip(fitted, tmp_path, kind)
    for key in ("lineages", "single"):
        for get in (scs.get.lineages, scs.get.lineage_edges, scs.get.lineage_curves, scs.get.lineage_branches):
            pd.testing.assert_frame_equal(get(saved, key=key), get(fitted, key=key))
        assert read_replayable(saved, key).fit.tree.paths == read_replayable(fitted, key).fit.tree.paths


def test_a_replay_refuses_a_subset_and_changed_labels(fitted):
    with pytest.raises(ValueError, match="computed on 600 cells"):
        read_replayable(fitted[:50], "lineages")
    fitted.obs["cluster"] = np.roll(fitted.obs["cluster"].to_numpy(), 1)
    with pytest.raises(ValueError, match="have changed"):
        read_replayable(fitted, "lineages")


def cut(points, k, seed):
    """Fit lineages through k-means clusters, from the leftmost."""
    found = kmeans(points, k, np.random.default_rng(seed))
    with warnings.catch_warnings(action="ignore"):
        return fit(cells(points, found.labels), found.centres[:, 0].argmin(), n_iter=15, rng=seed, max_iter=2)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("scales", [[1] * 10, [1, 1], 1 / np.arange(1, 11), [8, 1, 1, 1], None], ids=str)
def test_lineages_through_clouds_have_low_support(scales, seed):
    rng = np.random.default_rng(seed)
    adata = cut(rng.random((600, 2)) if scales is None else rng.normal(size=(600, len(scales))) * scales, 6, seed)
    assert scs.get.lineages(adata)["support"].max() < 0.3
    assert scs.get.lineage_edges(adata)["support"].max() < 0.3


@pytest.mark.parametrize("seed", range(2))
def test_true_lineages_have_high_support(seed):
    for source, k in ((fork(n_dims=10, seed=seed), 7), (fork(n_dims=2, seed=seed), 7), (line(1, 10, 1, 800, seed), 5)):
        adata = cut(source.obsm["X_pca"], k, seed)
        assert scs.get.lineages(adata)["support"].min() > 0.8
        assert scs.get.lineage_edges(adata)["support"].mean() > 0.7


def test_a_twig_cut_from_a_true_lineage_has_low_support():
    adata = line(5, 4, 0.8, 800)
    adata.obs.loc[(adata.obs["cluster"] == 2) & (adata.obsm["X_pca"][:, 1] > 0.5), "cluster"] = 9
    with warnings.catch_warnings(action="ignore"):
        support = scs.get.lineages(fit(adata, 0, end=9, n_iter=20)).set_index("end")["support"]
    assert support["9"] < 0.2 < 0.8 < support["4"]


def test_continuity_shows_a_gap():
    adata = line(5, 3, n_cells=1500)
    adata = fit(adata[adata.obs["cluster"] != 2].copy(), 0)
    assert scs.pl.lineages(adata).texts[0].get_text() == "cluster 4\ncrosses a gap"
    edges = scs.get.lineage_edges(adata).set_index("target")
    assert edges["continuity"]["3"] < 0.05 < 0.6 < edges["continuity"].drop("3").min()
    assert edges["support"].isna().all()


def test_the_interval_covers_the_truth():
    fitted = fit(fork(angle=0.7), n_iter=20)  # a curve cuts a sharp corner, and arc length is then no longer the truth
    low, high = (fitted.obs[f"lineages_pseudotime_{end}"] for end in ("low", "high"))
    truth = fitted.obs["truth"] + np.median(time(fitted) - fitted.obs["truth"])
    assert ((low <= time(fitted)) & (time(fitted) <= high)).all()
    assert 0.88 < ((low <= truth) & (truth <= high)).mean() < 0.99
    assert "lineages_pseudotime_low" not in {*fit(fitted).obs, *fitted.obsm}


def test_figures(fitted):
    fitted.obsm["X_umap"] = fitted.obsm["X_pca"][:, [1, 0]] * 3
    ax = scs.pl.lineages(fitted, basis="umap")
    assert [text.get_text() for text in ax.texts] == ["a1\nsupport 1.00", "b1\nsupport 1.00"]
    tips = {drawn.get_marker(): drawn.get_xydata()[0] for drawn in ax.lines}
    assert tips["*"][1] < 3 < 20 < tips["s"][1]
    assert tips["o"][0] < 0 < tips["s"][0]
    ax = scs.pl.lineages(fitted, kind="tree", min_support=1, projection="3d", color="truth")
    assert len(ax.texts) == 6 + 5
    ax.figure.canvas.draw()
    assert len(scs.pl.lineages(fitted, lineage=2).texts) == 1
    late = fitted[fitted.obs["cluster"] == "a1"]
    assert {drawn.get_marker() for drawn in scs.pl.lineages(late, basis="umap").lines} == {"None", "s"}
    assert [text.get_text() for text in scs.pl.lineages(late, kind="tree").texts] == ["a1"]
    with pytest.raises(ValueError, match="lineage=0 is unknown"):
        scs.pl.lineages(fitted, lineage=0)


def test_weak_lineages_are_dashed():
    ax = scs.pl.lineages(cut(np.random.default_rng(0).normal(size=(300, 5)), 4, 0), labels=False)
    assert {
        drawn.get_linestyle() for drawn in ax.lines if len(drawn.get_xdata()) > 1 and drawn.get_alpha() is None
    } == {"--"}
