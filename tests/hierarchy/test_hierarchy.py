"""`tl.hierarchy` and its steps: kinds of input, awkward input, and the stored result."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from helpers import refused, round_trip, simulated
from scipy import sparse
from scipy.spatial.distance import pdist
from truth import count_tips, geodesic_score

import sincell_sc as scs
from sincell_sc._cluster import CLUSTERINGS
from sincell_sc._space import METRICS, REDUCTIONS

RECIPES = [
    {},
    {"reduction": None},
    {"reduction": "ica", "cluster": "knn"},
    {"method": "imc"},
    *({"method": "mst", "reduction": reduction} for reduction in REDUCTIONS),
    *({"method": "imc", "reduction": None, "metric": metric} for metric in METRICS),
    *({"method": "sst", "cluster": name} for name in CLUSTERINGS if name != "cutoff"),
    {"method": "mst", "cluster": "cutoff", "max_distance": 1.0},
]
every_recipe = pytest.mark.parametrize(
    "recipe", RECIPES, ids=lambda recipe: "-".join(map(str, recipe.values())) or "auto"
)


def noise(n_cells=30, n_genes=40, seed=0):
    return ad.AnnData(np.log1p(np.random.default_rng(seed).gamma(1, 3, (n_cells, n_genes))))


def edges(adata):
    graph = scs.get.hierarchy(adata)
    names = graph.vs["name"]
    return {
        frozenset((names[a], names[b])): w for (a, b), w in zip(graph.get_edgelist(), graph.es["weight"], strict=True)
    }


def built(adata, **recipe):
    scs.tl.hierarchy(adata, **recipe)
    return edges(adata)


@every_recipe
def test_every_recipe_is_connected_links_duplicates_at_zero_and_replays(recipe):
    adata = noise()
    adata.X[1:6] = adata.X[0]
    scs.tl.hierarchy(adata, **recipe)
    graph = scs.get.hierarchy(adata)
    assert graph.is_connected()
    assert scs.get.hierarchy(adata, tree=True).is_tree()
    assert graph.distances(0, range(6), weights="weight") == [[0] * 6]
    for method in ("genes", "cells"):
        scs.tl.support(adata, method=method, n_iter=2, null=False)
        assert scs.get.support(adata, method=method)["similarity"].between(-1, 1).all()
    if recipe.get("reduction") != "tsne" and recipe.get("cluster") != "leiden":
        scs.tl.support(adata, fraction=1, n_iter=1, null=False)
        assert scs.get.support(adata)["similarity"][0] == pytest.approx(1)


@pytest.mark.parametrize("recipe", [{}, {"method": "mst"}, {"method": "imc", "reduction": None, "metric": "spearman"}])
@pytest.mark.parametrize(
    "form", [sparse.csr_matrix, sparse.csc_array, np.asfortranarray, pd.DataFrame, "layer", "view", "mask"]
)
def test_forms_of_input_agree(late, recipe, form):
    expected = built(ad.AnnData(late.X.astype(np.float64), obs=late.obs, var=late.var[[]]), **recipe)
    if form == "layer":
        adata, recipe = ad.AnnData(obs=late.obs, var=late.var, layers={"log": late.X}), recipe | {"layer": "log"}
    elif form == "mask":
        adata = ad.AnnData(np.hstack([late.X, late.X[::-1]]), obs=late.obs)
        adata.var_names = [*late.var_names, *(f"other{gene}" for gene in range(late.n_vars))]
        adata.var["highly_variable"] = np.arange(adata.n_vars) < late.n_vars
    elif form == "view":
        with pytest.warns(ad.ImplicitModificationWarning):
            assert built(late[:, :], **recipe) == pytest.approx(expected)
        assert "hierarchy" not in late.uns
        return
    else:
        adata = ad.AnnData(late.to_df() if form is pd.DataFrame else form(late.X), obs=late.obs, var=late.var[[]])
    assert built(adata, **recipe) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix, sparse.csc_matrix])
def test_backed_input(late, form, tmp_path):
    late.X, late.var["highly_variable"] = form(late.X), np.arange(late.n_vars) % 3 > 0
    late.write_h5ad(tmp_path / "late.h5ad")
    backed = ad.read_h5ad(tmp_path / "late.h5ad", backed="r")
    assert built(backed) == pytest.approx(built(late))
    scs.tl.support(backed, n_iter=2)
    with pytest.raises(ValueError, match="to_memory"):
        scs.tl.hierarchy(backed[:30])


def test_small_integers_do_not_overflow():
    counts = np.random.default_rng(0).poisson(300, (30, 20))
    small, wide = (built(ad.AnnData(counts.astype(kind)), method="mst", reduction=None) for kind in ("i2", "f8"))
    assert small == wide


def test_use_rep_takes_the_leading_columns_as_they_are():
    adata = noise()
    adata.obsm["X_harmony"] = adata.X[:, :6]
    scs.tl.hierarchy(adata, method="mst", use_rep="harmony", n_pcs=3)
    np.testing.assert_array_equal(adata.obsm["X_hierarchy"], adata.X[:, :3])
    with refused(adata, 'method="cells"'):
        scs.tl.support(adata)
    scs.tl.support(adata, method="cells", fraction=1, n_iter=1)
    assert scs.get.support(adata, method="cells")["similarity"][0] == pytest.approx(1)


def test_ica_is_rotated_for_display_only(myoblasts):
    scs.tl.hierarchy(myoblasts, method="mst", reduction="ica", n_comps=3)
    points, graph = myoblasts.obsm["X_hierarchy"], scs.get.hierarchy(myoblasts)
    first, second = np.transpose(graph.get_edgelist())
    np.testing.assert_allclose(np.linalg.norm(points[first] - points[second], axis=1), graph.es["weight"])
    sources = np.random.default_rng(0).uniform(size=(500, 2))
    mixed = ad.AnnData(sources @ [[1, 2, 0.5], [2, 1, 1]])
    scs.pp.reduce(mixed, "ica")
    assert np.abs(np.corrcoef(sources.T, mixed.obsm["X_sincell_ica"].T)[:2, 2:]).max(axis=1).min() > 0.99


def test_tsne_keeps_groups_apart_and_repeats():
    adata = simulated("clusters", n_cells=60, n_genes=100, n_clusters=2)
    for key in ("a", "b"):
        scs.pp.reduce(adata, "tsne", key_added=key)
    np.testing.assert_array_equal(adata.obsm["X_a"], adata.obsm["X_b"])
    apart, distance = pdist(adata.obs[["true_cluster"]].astype(int)) > 0, pdist(adata.obsm["X_a"])
    assert distance[apart].min() > np.median(distance[~apart])


@pytest.mark.parametrize(
    ("topology", "noise", "least"), [("line", "low", 0.96), ("cycle", "low", 0.96), ("fork", "high", 0.8)]
)
def test_default_follows_the_true_paths(topology, noise, least):
    adata = simulated(topology, noise=noise, rng=7)
    scs.tl.hierarchy(adata)
    assert geodesic_score(adata) > least


def test_components_follow_the_data():
    simple, rich = simulated("line", n_cells=1500), simulated("tree", n_tips=20, n_cells=2000, n_genes=1500)
    for adata in (simple, rich):
        scs.tl.hierarchy(adata)
    assert rich.obsm["X_hierarchy"].shape[1] >= 20 > simple.obsm["X_hierarchy"].shape[1]
    scs.tl.hierarchy(rich, n_comps=10, key_added="ten")
    assert geodesic_score(rich) > max(0.9, geodesic_score(rich, "ten"))


@pytest.mark.parametrize(("topology", "n_tips"), [("line", 2), ("fork", 3)])
def test_batch_key_gives_one_trajectory_and_is_replayed(topology, n_tips):
    adata = simulated(topology, n_cells=600, n_genes=400, n_batches=2, batch_effect=0.6)
    scs.tl.hierarchy(adata)
    scs.tl.branches(adata, n_iter=0)
    assert count_tips(adata) == 2 * n_tips
    scs.tl.hierarchy(adata, batch_key="batch")
    scs.tl.branches(adata, n_iter=10)
    scs.tl.support(adata, n_iter=4, null=False)
    assert count_tips(adata) == n_tips
    assert geodesic_score(adata) > 0.93
    assert scs.get.support(adata)["similarity"].min() > 0.9
    adata.obs["batch"] = adata.obs["batch"].to_numpy()[::-1]
    with refused(adata, "changed"):
        scs.tl.support(adata)


def test_constant_and_identical_genes_are_dropped_and_counted():
    adata = noise()
    padded = ad.AnnData(np.column_stack([adata.X, np.zeros(30), np.full(30, 0.1), adata.X[:, :3]]))
    assert built(padded, method="mst") == pytest.approx(built(adata, method="mst"))
    assert [padded.uns["hierarchy"][f"n_{kind}genes"] for kind in ("", "constant_", "duplicate_")] == [40, 2, 3]
    assert padded.n_vars == 45


@pytest.mark.parametrize(
    "recipe",
    [
        {},
        {"method": "mst", "n_comps": 1},
        *({"method": "mst", "reduction": None, "metric": m} for m in ("euclidean", "l1")),
    ],
)
def test_one_gene_gives_a_chain(recipe):
    adata = noise(n_genes=1)
    scs.tl.hierarchy(adata, **recipe)
    assert scs.get.hierarchy(adata, tree=True).is_tree()
    if recipe:
        assert scs.get.hierarchy(adata).maxdegree() == 2


def test_scaled_data_builds():
    adata = noise()
    expected = built(adata, method="mst")
    adata.X = (adata.X - adata.X.mean(axis=0)) / adata.X.std(axis=0)
    assert built(adata, method="mst") == pytest.approx(expected)


@pytest.mark.parametrize("method", ["auto", "mst", "sst", "imc"])
def test_two_and_three_cells(method):
    adata = noise(2)
    assert len(built(adata, method=method)) == 1
    with refused(adata, "at least 3 cells"):
        scs.tl.support(adata)
    adata = noise(3)
    assert len(built(adata, method=method)) >= 2
    scs.tl.support(adata, n_iter=3)
    assert len(scs.get.support(adata)) == 3


@pytest.mark.parametrize("recipe", [{"method": "imc"}, {"method": "sst", "cluster": "knn"}])
def test_too_many_neighbours(recipe):
    with pytest.warns(UserWarning, match="Using k=4"):
        assert len(built(noise(5), k=9, **recipe)) == 10


def test_a_percent_too_small_for_one_pair_links_none():
    assert built(noise(), method="mst", cluster="percent", percent=0.01) == built(noise(), method="mst")


@pytest.mark.parametrize("metric", METRICS)
def test_ties_leave_imc_independent_of_the_order(metric):
    rng = np.random.default_rng(0)
    adata = ad.AnnData(np.log1p(np.column_stack([rng.poisson(0.6, (80, 6)), 9 + rng.integers(2, size=80)])))
    recipe = {"method": "imc", "reduction": None, "metric": metric}
    assert built(adata[rng.permutation(80)].copy(), **recipe) == pytest.approx(built(adata, **recipe))


def test_default_is_independent_of_the_order(myoblasts):
    assert built(myoblasts[::-1].copy()) == pytest.approx(built(myoblasts), rel=1e-4)


@pytest.mark.filterwarnings("ignore:.* names are not unique")
def test_repeated_names(late):
    late.obs_names, late.var_names = ["cell"] * late.n_obs, ["gene"] * late.n_vars
    scs.tl.hierarchy(late)
    scs.tl.support(late, n_iter=2)
    assert len(scs.pl.hierarchy(late, color="gene").collections[0].get_array()) == late.n_obs
    with refused(late, "obs_names_make_unique"):
        scs.tl.compare_hierarchies(late, others={"other": late})


def spoiled(row, value, form=np.asarray):
    adata = noise()
    adata.X[row] = value
    adata.X = form(adata.X)
    return adata


@pytest.mark.parametrize(
    ("adata", "options", "message"),
    [
        (spoiled((3, 7), np.nan), {}, "NaN.*cells '3'.*columns '7'"),
        (spoiled((4, 8), np.inf, sparse.csr_matrix), {}, "infinite.*cells '4'.*columns '8'"),
        (spoiled(slice(None), 0.5), {}, "No gene varies"),
        (spoiled(2, 0), {"reduction": None, "metric": "cosine"}, "undefined.*all zero.*'2'"),
        (spoiled(2, 0.3), {"reduction": None, "metric": "pearson"}, "undefined.*constant.*'2'"),
        (spoiled(2, 0.3), {"reduction": "mds", "metric": "spearman"}, "undefined.*constant.*'2'"),
        (noise(1), {}, "At least 2 cells"),
        (noise(), {"method": "tree"}, "'auto', 'mst', 'sst', 'imc'"),
        (noise(), {"reduction": "umap"}, "'pca', 'ica'"),
        (noise(), {"metric": "hamming"}, "'euclidean', 'l1'"),
        (noise(), {"cluster": "dbscan"}, "'mutual_knn', 'knn'"),
        (noise(), {"metric": "pearson"}, "reduction=None"),
        (noise(), {"method": "imc", "k": 0}, "k=0"),
        (noise(), {"k": 5}, "belongs to"),
        (noise(), {"cluster": "cutoff"}, "needs `max_distance`"),
        (noise(), {"cluster": "percent", "percent": 101}, "at most 100"),
        (noise(), {"n_comps": 30}, "above the rank"),
        (ad.AnnData(noise().X[:, :2] @ noise(2).X / 9), {"n_comps": 3}, "rank of the data, which is 2"),
        (noise(), {"layer": "counts"}, "not in `adata.layers`"),
        (noise(), {"use_rep": "X_pca"}, "not in `adata.obsm`"),
        (noise(), {"mask_var": np.zeros(40, bool)}, "selects no gene"),
        (noise(), {"batch_key": "batch"}, "not a column"),
        (noise(), {"key_added": "a/b"}, "without '/'"),
        (noise(20_001, 3), {"reduction": "mds"}, "GB.*limit is 20,000.*pca"),
        (noise(20_001, 3), {"cluster": "average"}, "GB.*limit is 20,000.*leiden"),
        (noise(20_001, 3), {"method": "mst", "cluster": "cutoff", "max_distance": 99}, "pairs of cells"),
    ],
)
def test_bad_input(adata, options, message):
    with refused(adata, message):
        scs.tl.hierarchy(adata, **options)


def test_a_zero_cell_is_fine_where_its_distance_is_defined():
    assert len(built(spoiled(2, 0), method="mst")) == len(built(spoiled(2, 0), method="mst", reduction=None)) == 29


@pytest.mark.parametrize("kind", ["h5ad", "zarr"])
def test_results_survive_a_file_with_their_zero_lengths(late, kind, tmp_path):
    late.X[1] = late.X[0]
    expected = built(late, method="sst", cluster="kmedoids")
    scs.tl.support(late, n_iter=3)
    saved = round_trip(late, tmp_path, kind)
    assert edges(saved) == expected
    assert saved.uns["hierarchy"]["schema_version"] == 1
    pd.testing.assert_frame_equal(scs.get.support(saved), scs.get.support(late))
    scs.tl.support(saved, n_iter=3)
    pd.testing.assert_frame_equal(scs.get.support(saved), scs.get.support(late))
    saved.uns["hierarchy"]["schema_version"] = 99
    with pytest.raises(ValueError, match="Upgrade sincell_sc"):
        scs.get.hierarchy(saved)


def test_a_rebuild_drops_what_the_new_recipe_does_not_write(late):
    scs.tl.hierarchy(late, method="sst", cluster="knn")
    scs.tl.hierarchy(late, method="mst", reduction=None)
    assert "hierarchy_cluster" not in late.obs
    assert "X_hierarchy" not in late.obsm


@pytest.mark.filterwarnings("ignore")
def test_scanpy_takes_the_result_as_neighbors_key(myoblasts):
    import scanpy as sc

    scs.tl.hierarchy(myoblasts)
    myoblasts.uns["iroot"] = 0
    sc.tl.leiden(myoblasts, neighbors_key="hierarchy", flavor="igraph")
    for tool in (sc.tl.diffmap, sc.tl.dpt, sc.tl.paga):
        tool(myoblasts, neighbors_key="hierarchy")
    assert myoblasts.obs["leiden"].nunique() > 1
    assert np.isfinite(myoblasts.obs["dpt_pseudotime"]).all()
