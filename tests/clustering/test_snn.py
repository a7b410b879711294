"""The graph of shared neighbours against Seurat's and against sets, and the scan that finds the neighbours."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from helpers import DATA, refused, round_trip, simulated
from scipy import sparse

import sincell_sc as scs
from sincell_sc._space import Points, space


@pytest.fixture
def cells():
    return ad.AnnData(
        np.zeros((200, 1)), obsm={"X_pca": pd.read_csv(DATA / "workflow/pcs.csv", index_col=0).to_numpy()}
    )


def test_edges_and_weights_are_seurats(cells):
    scs.pp.snn(cells)
    edges = pd.read_csv(DATA / "workflow/snn_edges.csv.gz").query("i < j")
    expected = sparse.coo_array((edges["weight"], (edges["i"], edges["j"])), (200, 200)).toarray()
    graph = cells.obsp["snn_connectivities"]
    assert graph.nnz == 2 * len(edges)
    np.testing.assert_allclose(graph.toarray(), expected + expected.T, atol=1e-7)


@pytest.mark.parametrize(("k", "prune"), [(2, 0), (8, 1 / 15), (8, 0.3), (30, 1)])
def test_weights_are_the_jaccard_overlaps_of_sets(k, prune):
    points = np.random.default_rng(k).normal(size=(60, 3))
    near = [set(np.argsort(np.linalg.norm(points - point, axis=1))[:k]) for point in points]
    expected = np.array([[len(a & b) / len(a | b) for b in near] for a in near]) * (1 - np.eye(60))
    adata = ad.AnnData(obsm={"mine": points})
    scs.pp.snn(adata, k=k, prune=prune, use_rep="mine")
    np.testing.assert_allclose(adata.obsp["snn_connectivities"].toarray(), expected * (expected >= prune))
    assert (adata.obsp["snn_distances"].getnnz(axis=1) == k - 1).all()


@pytest.mark.parametrize("kind", ["h5ad", "zarr"])
@pytest.mark.filterwarnings("ignore::UserWarning:anndata", "ignore::UserWarning:zarr")
def test_scanpy_takes_the_saved_graph(cells, tmp_path, kind):
    import scanpy as sc

    scs.pp.snn(cells)
    cells = round_trip(cells, tmp_path, kind)
    sc.tl.leiden(cells, neighbors_key="snn", flavor="igraph", n_iterations=2, resolution=0.3)
    sc.tl.paga(cells, "leiden", neighbors_key="snn")
    assert cells.obs["leiden"].nunique() == 3


def test_genes_give_the_same_graph_dense_or_sparse():
    both = [simulated(n_cells=100, n_genes=80, sparse=form) for form in (False, True)]
    for adata in both:
        scs.pp.snn(adata, n_pcs=5)
    np.testing.assert_array_equal(*(adata.obsp["snn_connectivities"].toarray() for adata in both))


def test_fewer_cells_than_k(cells):
    few = cells[:5].copy()
    scs.pp.snn(few)
    np.testing.assert_array_equal(few.obsp["snn_connectivities"].toarray(), 1 - np.eye(5))
    with pytest.warns(UserWarning, match="Using k=5"):
        scs.pp.snn(few, k=9)


@pytest.mark.parametrize("options", [{"k": 1}, {"prune": 2}, {"use_rep": "X_umap"}, {"n_pcs": 11}])
def test_bad_options_are_named(cells, options):
    with refused(cells, next(iter(options))):
        scs.pp.snn(cells, **options)


@pytest.mark.parametrize("k", [1, 7, 13, 40])
@pytest.mark.parametrize("case", ["plain", "ties", "far apart", "offset", "tiny", "flat", "copies"])
def test_the_scan_gives_the_lists_of_the_tree(case, k, monkeypatch):
    rng = np.random.default_rng(0)
    points, groups = rng.normal(size=(2100, 17)), rng.integers(3, size=2100)
    points = {
        "plain": points,
        "ties": (points > 1.2) * 1.0,
        "far apart": points + 1e6 * groups[:, None],
        "offset": points + 1e9,
        "tiny": points * 1e-40,
        "flat": points[:, :2],
        "copies": points[rng.integers(99, size=2100)],
    }[case]
    for options in ({}, {"groups": groups}, {"groups": (np.arange(2100) < 9) * 1}):  # 9 cannot fill every list
        monkeypatch.setattr(space, "_SCAN_FROM", -np.inf)
        found = Points(points).nearest(k, **options)
        monkeypatch.setattr(space, "_SCAN_FROM", np.inf)
        expected = Points(points).nearest(k, **options)
        np.testing.assert_array_equal(found[0], expected[0])
        np.testing.assert_array_equal(found[1], expected[1])
