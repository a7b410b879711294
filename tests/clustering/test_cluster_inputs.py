"""Clusters and figures take what scanpy takes, and leave the user's entries alone."""

import numpy as np
import pytest
from helpers import refused, simulated

import sincell_sc as scs
from sincell_sc._plotting.cells import cell_values, group_colors


@pytest.fixture
def adata():
    return simulated("clusters", n_cells=300, n_genes=200, n_clusters=3, n_batches=2)


@pytest.mark.parametrize("neighbors_key", [None, "snn"])
def test_clusters_follow_a_batch_correction(adata, neighbors_key):
    scs.pp.reduce(adata, n_comps=10, scale=False, key_added="pca")
    scs.pp.integrate(adata, "batch")
    scs.pp.snn(adata)
    scs.tl.cluster(adata, n_iter=0, neighbors_key=neighbors_key)
    assert (adata.obs.groupby("cluster", observed=True)["batch"].nunique() == 2).all()
    scs.pp.integrate(adata, "batch", key_added="second")
    with refused(adata, "several batch corrections.*use_rep"):
        scs.tl.cluster(adata, n_iter=0)


def test_named_clusters_are_not_replaced(adata):
    scs.tl.cluster(adata, method="kmeans", k=2, n_iter=0)
    adata.obs["cluster"] = adata.obs["cluster"].cat.rename_categories(["T", "B"])
    with refused(adata, "key_added"):
        scs.tl.cluster(adata, n_iter=0)


def test_a_graph_need_not_name_its_matrix(adata):
    scs.pp.snn(adata)
    adata.obsp["connectivities"] = adata.obsp["snn_connectivities"]
    adata.uns["neighbors"] = {"params": {"n_pcs": np.array([30])}}
    for key in ("snn", "neighbors"):
        scs.tl.cluster(adata, neighbors_key=key, n_iter=0, key_added=f"by_{key}")
    assert adata.obs["by_snn"].equals(adata.obs["by_neighbors"])


@pytest.mark.parametrize("colors", [[(1, 0, 0), (0, 0, 1)], np.array([[1.0, 0, 0, 1], [0, 0, 1, 1]])])
def test_stored_colors_may_be_numbers(adata, colors):
    adata.uns["batch_colors"] = colors
    assert group_colors(adata, "batch", adata.obs["batch"].array) == ["#ff0000", "#0000ff"]


def test_cells_are_colored_by_a_symbol(adata):
    adata.var["feature_name"] = ["CD34", "twice", "twice", *adata.var_names[3:]]
    np.testing.assert_allclose(cell_values(adata, "CD34"), adata.X[:, 0])
    with refused(adata, "symbol of 2 genes"):
        cell_values(adata, "twice")
