"""Clusterings against R's, their support on data with and without clusters, and their tables and figures."""

from itertools import combinations

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from helpers import DATA, refused, round_trip, simulated
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist, squareform

import sincell_sc as scs
from sincell_sc._cluster.linkage import cut_linkage
from sincell_sc._clustering import partition, support
from sincell_sc._graph import component_labels


def embedded(points, **obs):
    return ad.AnnData(obs=pd.DataFrame(obs, index=np.arange(len(points)).astype(str)), obsm={"X_pca": points})


def blobs(sizes=(100, 80, 60), gap=10):
    truth = np.repeat(np.arange(len(sizes)), sizes)
    points = np.random.default_rng(0).normal(size=(len(truth), 8)) + gap / 2**0.5 * np.eye(8)[truth]
    return embedded(points, truth=truth.astype(str))


def agreement(adata, column="truth"):
    return scs.get.cluster_table(adata, column).attrs["adjusted_rand_index"]


@pytest.mark.parametrize(
    ("column", "options"),
    [("ward_pca_k3", {"k": 3}), ("ward_pca_k8", {"k": 8}), ("ward_snn_k3", {"k": 3, "neighbors_key": "snn"})],
)
def test_ward_equals_r_on_coordinates_and_on_the_graph(column, options):
    points, expected = (pd.read_csv(DATA / "workflow" / name, index_col=0) for name in ("pcs.csv", "hclust_labels.csv"))
    adata = embedded(points.to_numpy(), truth=expected[column].to_numpy())
    scs.pp.snn(adata)
    scs.tl.cluster(adata, method="ward.D2", n_iter=0, **options)
    assert agreement(adata) == 1
    assert scs.get.cluster(adata)["support"].isna().all()


@pytest.mark.parametrize("method", partition.PARTITION_METHODS)
def test_every_method_finds_and_supports_real_clusters(method):
    adata = blobs(gap=20)
    options = {"resolution": 0.3} if method in partition.COMMUNITY_METHODS else {"k": 3}
    scs.tl.cluster(adata, method=method, n_iter=4, **options)
    found = scs.get.cluster(adata)
    assert (adata.obs["cluster"] == adata.obs["truth"]).all()
    assert found["n_cells"].tolist() == [100, 80, 60]
    assert found["support"].min() > 0.9


@pytest.mark.parametrize("topology", ["none", "cloud"])
@pytest.mark.parametrize("options", [{"resolution": "auto"}, {"method": "kmeans"}, {"method": "average", "k": [2, 9]}])
def test_a_sweep_of_noise_answers_no_clusters(topology, options):
    adata = simulated(topology, n_cells=300, n_genes=200, noise="high")
    scs.tl.cluster(adata, n_iter=6, **options)
    sweep = scs.get.cluster_sweep(adata)
    assert not sweep["chosen"].any()
    assert sweep["n_clusters"].max() > 3
    assert sweep["mean_support"].max() < 0.15
    assert scs.get.cluster(adata)[["n_cells", "support"]].to_numpy().tolist() == [[300, 0]]
    assert scs.pl.cluster(adata).get_title("left") == "No clusters"


@pytest.mark.parametrize("shape", ["long", "skewed", "even", "arc"])
def test_a_stable_cut_through_one_population_is_not_supported(shape):
    rng = np.random.default_rng(0)
    points, even = rng.normal(size=(1000, 3)), rng.random(1000)
    points[:, 0] += {"long": 8 * points[:, 0], "skewed": rng.gamma(2, 8, 1000), "even": 40 * even}.get(shape, 0)
    if shape == "arc":
        points[:, :2] += 20 * np.column_stack([np.cos(4 * even), np.sin(4 * even)])
    scs.tl.cluster(adata := embedded(points), method="kmeans", k=2, n_iter=10)
    found = scs.get.cluster(adata)
    assert found["stability"].min() > 0.85
    assert found["support"].max() < 0.25


@pytest.mark.parametrize("options", [{"resolution": "auto"}, {"method": "kmeans"}])
@pytest.mark.parametrize(("sizes", "gap"), [((150, 150, 150), 5), ((300, 150, 25), 10), ((20, 20, 20), 10)])
def test_a_sweep_finds_touching_rare_and_small_clusters(options, sizes, gap):
    adata = blobs(sizes, gap)
    scs.tl.cluster(adata, n_iter=6, **options)
    assert agreement(adata) > 0.9
    assert scs.get.cluster(adata)["supported"].tolist() == [True] * 3


def test_the_halves_of_a_split_type_lose_their_support_and_the_rest_keep_it():
    scs.tl.cluster(adata := blobs((300, 60, 50)), method="kmeans", k=4, n_iter=10)
    assert scs.get.cluster(adata)["supported"].tolist() == [False, False, True, True]


def test_a_single_cluster_has_no_support():
    scs.tl.cluster(adata := blobs((200, 40), gap=6), resolution=1e-4, n_iter=4)
    assert scs.get.cluster(adata)["support"].tolist() == [0]


def test_rings_are_clusters_for_single_linkage_with_or_without_a_matrix(monkeypatch):
    angle, ring = np.linspace(0, 2 * np.pi, 600), np.arange(600) % 2
    adata = embedded((1 + 2 * ring[:, None]) * np.column_stack([np.cos(angle), np.sin(angle)]), truth=ring)
    for most in (10_000, 10):
        monkeypatch.setattr(partition, "_MAX_SINGLE_MATRIX", most)
        scs.tl.cluster(adata, method="single", k=2, n_iter=3)
        assert agreement(adata) == 1
        assert scs.get.cluster(adata)["supported"].all()


@pytest.mark.parametrize(
    ("name", "in_scipy", "power"),
    [
        *((name, name, 1) for name in ("single", "complete", "average")),
        *(("ward.D2", "ward", 1), ("mcquitty", "weighted", 1)),
        *(("ward.D", "ward", 0.5), ("median", "median", 0.5), ("centroid", "centroid", 0.5)),
    ],
)
def test_linkages_merge_as_scipys_do(name, in_scipy, power):
    distances, counts = pdist(np.random.default_rng(0).normal(size=(300, 4))), [1, 2, 7, 60, 300]
    merges = hierarchy.linkage(distances**power, in_scipy)[:, :2].astype(int)
    for k, labels in zip(counts, cut_linkage(distances, name, counts), strict=True):
        done = merges[: 300 - k].ravel()
        expected = component_labels(600, done, 300 + np.arange(len(done)) // 2)[:300]
        np.testing.assert_array_equal(labels, expected)


@pytest.mark.parametrize(("name", "between"), [("single", np.min), ("complete", np.max)])
def test_of_tied_pairs_the_earliest_merges_first(name, between):
    distances = pdist(np.random.default_rng(0).integers(4, size=(30, 3)), "cityblock")
    square = squareform(distances)
    groups = [[cell] for cell in range(30)]
    for labels in cut_linkage(distances, name, list(range(29, 0, -1))):
        first, second = min(combinations(groups, 2), key=lambda pair: between(square[np.ix_(*pair)]))
        groups.remove(second)
        first += second
        assert [np.flatnonzero(labels == labels[group[0]]).tolist() for group in groups] == list(map(sorted, groups))


def test_a_quadratic_method_resamples_a_pool(monkeypatch):
    monkeypatch.setattr(support, "_MAX_PAIRWISE_POOL", 150)
    scs.pp.snn(adata := blobs())
    scs.tl.cluster(adata, method="ward", k=3, neighbors_key="snn", n_iter=3)
    assert scs.get.cluster(adata)["support"].min() > 0.9


def test_a_sweep_repeats_single_runs_for_any_number_of_workers():
    adata = blobs(gap=3)
    scs.tl.cluster(adata, resolution=[1.5, 0.5], n_iter=4, n_jobs=2, key_added="swept")
    scs.tl.cluster(adata, resolution=1.5, n_iter=4, n_jobs=1)
    np.testing.assert_array_equal(adata.obsm["swept_sweep"][:, 1], adata.obs["cluster"].cat.codes)
    pd.testing.assert_frame_equal(scs.get.cluster(adata, value=1.5, key="swept"), scs.get.cluster(adata))


@pytest.mark.filterwarnings("ignore:.*igraph")
@pytest.mark.parametrize("graph", ["snn", "directed"])
@pytest.mark.parametrize(("resolution", "seed"), [(1, 0), (0.6, 7), (2.5, 2**31 - 1)])
def test_the_leidenalg_flavor_gives_scanpys_labels(graph, resolution, seed):
    scs.pp.snn(adata := blobs(gap=1))
    if graph == "directed":
        adata.obsp["snn_connectivities"] = adata.obsp["snn_distances"].astype(np.float32)
    options = {"flavor": "leidenalg", "resolution": resolution, "neighbors_key": "snn"}
    sc.tl.leiden(adata, random_state=seed, **options)
    scs.tl.cluster(adata, rng=seed, n_iter=0, **options)
    assert adata.obs["cluster"].tolist() == adata.obs["leiden"].tolist()


def test_the_leidenalg_flavor_is_swept_and_supported():
    scs.tl.cluster(adata := blobs(), flavor="leidenalg", resolution=[0.3, 3], n_iter=3, rng=2**62)
    assert agreement(adata) == 1
    assert scs.get.cluster(adata)["supported"].all()


def test_kmeans_gives_one_result_for_any_number_of_workers():
    adata = blobs((400, 300), gap=1)
    for n_jobs in (1, 3):
        scs.tl.cluster(adata, method="kmeans", k=7, n_iter=4, n_jobs=n_jobs, key_added=f"by_{n_jobs}")
    assert adata.obs["by_1"].tolist() == adata.obs["by_3"].tolist()
    pd.testing.assert_frame_equal(*(scs.get.cluster(adata, key=key) for key in ("by_1", "by_3")), check_exact=True)


def test_a_graph_brings_its_own_embedding():
    adata = blobs()
    adata.obsm["X_mine"], adata.obsm["X_pca"] = adata.obsm["X_pca"], np.zeros((240, 2))
    scs.pp.snn(adata, use_rep="mine")
    scs.tl.cluster(adata, neighbors_key="snn", resolution=0.3, n_iter=3)
    assert scs.get.cluster(adata)["supported"].all()


@pytest.mark.parametrize("method", ["leiden", "kmeans", "kmedoids", "average"])
@pytest.mark.parametrize("points", [np.eye(2), np.eye(5), np.zeros((40, 3))], ids=["two", "five", "identical"])
def test_tiny_or_identical_cells_have_no_supported_cluster(method, points):
    scs.tl.cluster(adata := embedded(points), method=method, n_iter=2)
    assert not scs.get.cluster(adata)["supported"].any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "dbscan"}, "method='dbscan' is unknown"),
        ({"flavor": "igraph"}, "flavor='igraph' is unknown"),
        ({"flavor": "leidenalg", "method": "louvain"}, 'belongs to method="leiden"'),
        ({"k": 3}, "takes `resolution`, not `k`"),
        ({"method": "kmeans", "resolution": 1}, "pass `k`"),
        ({"method": "kmeans", "k": 241}, "from 1 to 240"),
        ({"method": "kmeans", "k": []}, "from 1 to 100 values"),
        ({"method": "kmeans", "k": 3, "neighbors_key": "snn"}, "works on coordinates"),
        ({"resolution": [1, -1]}, "resolution=-1"),
        ({"resolution": "best"}, "Choose one of 'auto'"),
        ({"resolution": "auto", "n_iter": 0}, "chooses by support"),
        ({"neighbors_key": "neighbors"}, "names no graph"),
    ],
)
def test_bad_options_are_refused(options, message):
    with refused(adata := blobs(), message):
        scs.tl.cluster(adata, **options)


def test_too_many_cells_for_a_linkage_are_refused():
    with refused(adata := embedded(np.zeros((20_001, 1))), "needs every pair"):
        scs.tl.cluster(adata, method="average", k=2)


@pytest.mark.parametrize("kind", ["h5ad", "zarr"])
@pytest.mark.filterwarnings("ignore::UserWarning:anndata", "ignore::UserWarning:zarr")
def test_the_result_survives_a_file_and_new_names_but_no_merge(tmp_path, kind):
    scs.tl.cluster(adata := blobs(), method="kmeans", k=range(1, 5), n_iter=3)
    saved = round_trip(adata, tmp_path, kind)[::-1].copy()
    pd.testing.assert_frame_equal(scs.get.cluster_sweep(saved), scs.get.cluster_sweep(adata))
    saved.obs["cluster"] = saved.obs["cluster"].cat.rename_categories(["T", "B", "NK"])
    assert scs.get.cluster(saved)["n_cells"].to_dict() == {"T": 100, "B": 80, "NK": 60}
    with pytest.raises(ValueError, match="computed on 240 cells"):
        scs.get.cluster(saved[:50])
    saved.obs.loc[saved.obs["cluster"] == "NK", "cluster"] = "T"
    with pytest.raises(ValueError, match="merged"):
        scs.get.cluster(saved)


def test_the_table_against_metadata_is_the_crosstab():
    scs.tl.cluster(adata := blobs(), method="kmeans", k=3, n_iter=0)
    adata.obs["donor"] = np.random.default_rng(0).choice(np.array(["a", "b", None]), 240)
    for ours, theirs in [(None, False), ("clusters", "index"), ("groups", "columns")]:
        found = scs.get.cluster_table(adata, "donor", normalize=ours)
        np.testing.assert_allclose(found, pd.crosstab(adata.obs["cluster"], adata.obs["donor"], normalize=theirs))
    assert found.attrs["n_missing"] == adata.obs["donor"].isna().sum()


def test_figures_show_the_stored_values():
    scs.tl.cluster(adata := blobs(), method="kmeans", k=[2, 3, 5], n_iter=3)
    adata.obs["$x^$"], adata.obs["depth"] = ["$a^$", "_b"] * 120, np.arange(240.0)
    sweep, bars = scs.pl.cluster(adata), scs.pl.cluster(adata, kind="support")
    assert [len(points.get_offsets()) for points in sweep.collections] == [2, 3, 5]
    assert [bar.get_height() for bar in bars.patches] == scs.get.cluster(adata)["support"].tolist()
    shares, boxes = scs.pl.cluster(adata[:180], "$x^$"), scs.pl.cluster(adata, "depth")
    assert [bar.get_height() for bar in shares.patches] == [0.5] * 4
    assert len(boxes.patches) == 3
    shares.figure.canvas.draw()
