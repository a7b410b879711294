"""Agreement with R sincell 1.39.0 on the myoblasts."""

import json

import numpy as np
import pandas as pd
import pytest
from helpers import DATA
from scipy.spatial.distance import pdist, squareform

import sincell_sc as scs
from sincell_sc._hierarchy import PathReference
from sincell_sc._hierarchy.stored import read_replayable
from sincell_sc._space.scaling import nonmetric_mds

REFERENCE = DATA / "hierarchy"
DISTANCES = pd.read_csv(REFERENCE / "distances_72h.csv.gz")
CLUSTERS = pd.read_csv(REFERENCE / "clusters.csv.gz", index_col="cell")
EDGES = pd.concat(pd.read_csv(REFERENCE / name) for name in ("edges.csv.gz", "edges_intended.csv.gz"))
SUBSET_SIMILARITY = pd.read_csv(REFERENCE / "subset_similarity.csv")
REDUCTIONS = json.loads((REFERENCE / "reductions.json").read_text())


def space_options(name):
    reduction, *rest = name.split("-")
    if not rest:
        return {"reduction": None, "metric": name.lower()}
    return {"reduction": reduction, "n_comps": int(rest[0]), "metric": (*rest, "euclidean")[1]}


def cluster_options(name):
    method, value = name.split("-")
    if method in {"cutoff", "percent"}:
        return {"cluster": method, "max_distance" if method == "cutoff" else "percent": float(value)}
    return {"cluster": {"mknn": "mutual_knn"}.get(method, method), "k": int(value)}


def graph_options(name):
    method, _, rest = name.partition("-")
    return {"method": method} | ({} if not rest else {"k": int(rest)} if method == "imc" else cluster_options(rest))


@pytest.mark.parametrize("space", DISTANCES.columns)
def test_distances(late, space):
    options = space_options(space)
    if options["reduction"] is None:
        scs.pp.distances(late, options["metric"], key_added="d")
        found = squareform(late.obsp["d"])
    else:
        scs.pp.reduce(late, **options, key_added="r")
        found = pdist(late.obsm["X_r"])
    np.testing.assert_allclose(found, DISTANCES[space], atol=1e-7 * found.max(), rtol=0)


@pytest.mark.parametrize(("cells", "fixture"), [("all", "myoblasts"), ("72h", "late")])
def test_variance_ratios_and_stress(request, cells, fixture):
    adata, expected = request.getfixturevalue(fixture), REDUCTIONS[cells]
    scs.pp.reduce(adata, "pca", n_comps=10)
    np.testing.assert_allclose(adata.uns["sincell_pca"]["variance_ratio"], expected["pca_variance_ratio"], atol=1e-5)
    scs.pp.distances(adata, "spearman")
    for n_comps in (2, 3):
        stress = expected["nonmetric_mds_stress_percent"][f"dim{n_comps}"]
        scs.pp.reduce(adata, "mds", n_comps=n_comps, metric="spearman")
        start = nonmetric_mds(adata.obsp["spearman_distances"], adata.obsm["X_sincell_mds"], n_steps=0)[1]
        assert start == pytest.approx(stress["start"], abs=1e-4)
        scs.pp.reduce(adata, "nmds", n_comps=n_comps, metric="spearman")
        assert adata.uns["sincell_nmds"]["stress"] <= 1.02 * stress["final"]


@pytest.mark.parametrize("name", CLUSTERS.columns)
def test_clusters(myoblasts, name):
    space, clustering = name.split(":")
    scs.tl.hierarchy(myoblasts, method="sst", **space_options(space), **cluster_options(clustering))
    assert myoblasts.obs["hierarchy_cluster"].cat.codes.tolist() == CLUSTERS[name].tolist()


@pytest.mark.parametrize(("space", "graph"), EDGES[["space", "graph"]].drop_duplicates().values.tolist())
def test_edges(myoblasts, space, graph):
    expected = EDGES[(EDGES["space"] == space) & (EDGES["graph"] == graph)].sort_values(["i", "j"])
    scs.tl.hierarchy(myoblasts, **space_options(space), **graph_options(graph))
    found = scs.get.hierarchy(myoblasts)
    assert found.get_edgelist() == list(zip(expected["i"], expected["j"], strict=True))
    np.testing.assert_allclose(found.es["weight"], expected["weight"], atol=1e-7 * expected["weight"].max(), rtol=0)


def test_distances_between_graphs(myoblasts):
    for space, rows in pd.read_csv(REFERENCE / "graph_comparison.csv").groupby("space"):
        graphs = sorted({*rows["a"], *rows["b"]})
        for graph in graphs:
            scs.tl.hierarchy(myoblasts, **space_options(space), **graph_options(graph), key_added=graph)
        scs.tl.compare_hierarchies(myoblasts, graphs)
        table = scs.get.compare_hierarchies(myoblasts)
        np.testing.assert_allclose([table.loc[row.a, row.b] for row in rows.itertuples()], rows["distance"], atol=1e-6)


@pytest.mark.parametrize(("case", "rows"), list(SUBSET_SIMILARITY.groupby(["cells", "space", "graph"])))
def test_similarity_of_given_gene_subsets(myoblasts, late, case, rows):
    adata = myoblasts if case[0] == "all" else late
    scs.tl.hierarchy(adata, **space_options(case[1]), **graph_options(case[2]))
    stored = read_replayable(adata, "hierarchy")
    reference = PathReference.of(stored.graph)
    found = [
        reference.similarity(stored.recipe.fit(stored.data.with_genes(adata.var_names.get_indexer(genes)), None).graph)
        for _, genes in pd.read_csv(REFERENCE / "gene_subsets.csv.gz").groupby("subset")["gene"]
    ]
    np.testing.assert_allclose(found, rows["similarity"], atol=1e-6)


@pytest.mark.parametrize("hours", [0, 24, 48, 72])
def test_quartiles_of_gene_subsampling(myoblasts, hours):
    expected = pd.read_csv(REFERENCE / "support_quartiles.csv").query("test == 'gene_subsampling' and hours == @hours")
    adata = myoblasts[myoblasts.obs["hours"] == str(hours)].copy()
    scs.tl.hierarchy(adata, method="mst", reduction="ica")
    scs.tl.support(adata, n_iter=1000)
    found = scs.get.support(adata)["similarity"].quantile([0.25, 0.5, 0.75]).to_numpy()
    assert (np.abs(found - expected[["q25", "median", "q75"]].to_numpy()) <= [0.03, 0.02, 0.03]).all()
