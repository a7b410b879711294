"""Markers of groups that were found in the tested counts."""

import numpy as np
import pytest
from helpers import refused
from markers_data import annotated, cut, umi_cells
from numpy.testing import assert_array_equal

import sincell_sc as scs
from sincell_sc._markers import populations

ONE_POPULATION = "cannot be told from one population"


def simulated(topology, n_cells=500, **options):
    adata = scs.datasets.simulate(topology, n_cells=n_cells, n_genes=300, **options)
    return annotated(adata.X, adata.obs.assign(group="all"))


def find_populations(states, codes):
    return populations.find_populations(states, codes, np.empty((len(codes), 0)))


def called(adata, groupby="group", **options):
    scs.tl.markers(adata, groupby, n_jobs=1, **options)
    table = scs.get.markers(adata, max_padj=0.05)
    return set(zip(table["group"], table["gene"], strict=True))


@pytest.mark.parametrize("topology", ["none", "cloud"])
@pytest.mark.parametrize("options", [{}, {"reference": "0"}, {"joint": True}, {"method": "negbinom"}])
def test_one_population_has_no_markers_but_keeps_its_ranking(topology, options):
    adata = cut(simulated(topology), 4)
    assert len(called(adata, **options)) > 5
    nominal = scs.get.markers(adata)
    with pytest.warns(UserWarning, match=ONE_POPULATION):
        assert not called(adata, clustered=True, **options)
    table = scs.get.markers(adata)
    assert table.attrs["populations"] == [["0", "1", "2", "3"]]
    assert_array_equal(table[["gene", "score", "nominal_pvalue"]], nominal[["gene", "score", "pvalue"]])


def test_true_types_keep_their_markers():
    adata = simulated("clusters", noise="high")
    assert called(adata, "true_cluster", clustered=True) == called(adata, "true_cluster") != set()


@pytest.mark.parametrize("options", [{}, {"reference": "B"}, {"joint": True}, {"sample_key": "donor"}])
def test_pieces_of_a_type_have_its_markers_and_not_those_of_the_cut(options):
    rng = np.random.default_rng(0)
    is_a = np.arange(600) < 400
    module = rng.normal(size=600)
    mean = np.tile(rng.uniform(1, 4, 400), (600, 1))
    mean[:, :30] *= np.where(is_a[:, None], [2, 0.5] * 15, 1)
    mean[:, 30:70] *= np.exp(np.outer(module, [0.3, -0.3] * 20))
    group = np.where(is_a, np.where(module > 0, "A1", "A2"), "B")
    adata = annotated(rng.poisson(mean), {"group": group, "donor": np.arange(600) % 5})
    true = set(adata.var_names[:30])
    assert len({gene for _, gene in called(adata, **options)} - true) >= 30
    found = {gene for _, gene in called(adata, clustered=True, **options)}
    assert found >= true and len(found - true) <= 6
    assert scs.get.markers(adata).attrs["populations"] == [["A1", "A2"]]


def test_clusterings_are_recognised_under_any_name():
    adata = cut(simulated("cloud", 200), 4)
    adata.obs["sorted"] = np.arange(adata.n_obs) % 2
    pieces = adata.obs["group"]

    def recognised(own, groupby):
        with pytest.warns(UserWarning, match=ONE_POPULATION):
            assert not called(own, groupby)
        called(own, "sorted")
        assert not scs.get.markers(own).attrs["clustered"]

    ours = adata.copy()
    scs.tl.cluster(ours, method="kmeans", k=3, n_iter=0, key_added="types")
    recognised(ours, "types")
    ours.obs["named"] = ours.obs["types"].cat.codes.map({0: "T", 1: "B", 2: "B"})
    recognised(ours, "named")
    scanpys = adata.copy()
    scanpys.uns["group"] = {"params": {"resolution": 1.0}}
    recognised(scanpys, "group")
    adata.obs["leiden_0.5"] = pieces
    recognised(adata, "leiden_0.5")
    assert called(adata, "leiden_0.5", clustered=False)
    with refused(adata, "clustered"):
        scs.tl.markers(adata, "group", clustered="yes")


@pytest.mark.parametrize("seed", range(2))
def test_depth_alone_makes_no_populations(seed):
    adata = cut(umi_cells([1500], 600, depth_sd=0.8, seed=seed), 4)
    with pytest.warns(UserWarning, match=ONE_POPULATION):
        assert not called(adata, clustered=True)


def test_types_that_differ_in_depth_keep_their_markers():
    adata = umi_cells([200, 200], depth=4, depth_sd=0.2, changed=60)
    assert called(adata, clustered=True) == called(adata) != set()


def test_a_batch_that_is_adjusted_for_makes_no_populations():
    states = np.random.default_rng(0).normal(size=(1000, 5))
    batch = np.arange(1000) % 2
    states[:, 0] += 3.5 * batch
    codes = (states[:, 0] > 1.75).astype(int)
    assert find_populations(states, codes).tolist() == [0, 1]
    assert populations.find_populations(states, codes, batch[:, None]).tolist() == [0, 0]


@pytest.mark.parametrize("n_cells", [40, 400, 40_000])
@pytest.mark.parametrize("shape", ["standard_normal", "standard_exponential"])
@pytest.mark.parametrize("shares", [[0.5], [0.95], [0.25, 0.5, 0.75], np.arange(1, 10) / 10])
def test_no_slices_of_a_cloud_are_populations(n_cells, shape, shares):
    rng = np.random.default_rng(0)
    states = rng.normal(size=(n_cells, 10))
    states[:, 0] = 5 * getattr(rng, shape)(n_cells)
    assert not find_populations(states, np.searchsorted(np.quantile(states[:, 0], shares), states[:, 0])).any()


@pytest.mark.parametrize(("n_rare", "gap"), [(500, 3.5), (50, 6), (10, 10)])
def test_a_second_cloud_is_found_and_the_first_stays_whole(n_rare, gap):
    states = np.random.default_rng(0).normal(size=(1000 + n_rare, 10))
    states[1000:, 0] += gap
    codes = np.where(np.arange(len(states)) < 1000, states[:, 1] > 0, 2)
    assert find_populations(states, codes).tolist() == [0, 0, 2]


def test_an_evenly_filled_line_is_no_cloud():
    states = np.random.default_rng(0).uniform(size=(2000, 5)) * [20, 1, 1, 1, 1]
    assert find_populations(states, (states[:, 0] > 10).astype(int)).tolist() == [0, 1]


def test_the_explained_share_is_that_of_the_best_cut():
    position = np.random.default_rng(0).uniform(size=100)
    best = max(np.corrcoef(position, position >= at)[0, 1] ** 2 for at in np.sort(position)[25:76])
    assert populations._excess(position, 50, best) == pytest.approx(0, abs=1e-9)


def test_identical_cells_and_single_cells_are_one_population():
    assert not find_populations(np.zeros((9, 3)), np.array([0, 0, 0, 0, 1, 1, 1, 2, 3])).any()
