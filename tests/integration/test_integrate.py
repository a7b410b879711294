"""Batch correction against Seurat's anchors and simulated truth, and the measures that score it."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from helpers import DATA, refused, round_trip, simulated
from scipy import sparse
from scipy.spatial.distance import cdist, pdist

import sincell_sc as scs
from sincell_sc._integration import mixing
from sincell_sc._integration.anchors import Standardized, canonical_vectors, find_anchors
from sincell_sc._space import Expression, Points, pca
from sincell_sc._space.mnn import correct_batches, merge_order, mutual_pairs


def table(name):
    return pd.read_csv(DATA / "workflow" / name, index_col=0)


@pytest.fixture
def batches():
    """Two batches with three shared types and one that only B has."""
    counts = table("batches_counts.csv.gz")
    return ad.AnnData(np.log1p(counts.div(counts.sum(axis=1), axis=0) * 1e4), obs=table("batches_obs.csv"))


def components(adata, n_comps=10, scale=False):
    return pca(Expression(adata.X.astype(float)), n_comps, scale=scale).scores


def blobs(types, shift=2.0, seed=0):
    """Return 80 cells of each type in each batch; `types` lists the types of each batch."""
    rng = np.random.default_rng(seed)
    obs = pd.DataFrame(
        [(b, t) for b, own in enumerate(types) for t in own for _ in range(80)], columns=["batch", "type"]
    )
    points = 4 * rng.normal(size=(8, 15))[obs["type"]] + shift * rng.normal(size=(len(types), 15))[obs["batch"]]
    return ad.AnnData(obs=obs.rename(index=str), obsm={"X_pca": points + rng.normal(size=points.shape)})


@pytest.mark.parametrize("start", ["genes", "scaled PCA"])
def test_the_default_mixes_and_keeps_a_private_type(batches, start):
    if start == "scaled PCA":
        batches.obsm["X_pca"] = components(batches, 20, scale=True)
    scs.pp.integrate(batches, "batch", label_key="label")
    found = scs.get.integrate(batches)
    assert min(found.attrs[name] for name in ("mixing", "purity_shared", "purity_private")) >= 0.95
    assert found["n_cells"].to_dict() == batches.obs["batch"].value_counts().to_dict()
    assert found["preservation"].min() > 0.7
    scored = scs.get.integration_quality(batches, "batch", label_key="label").iloc[0].to_dict()
    assert scored == pytest.approx({name: found.attrs[name] for name in scored})


def test_anchors_are_seurats(batches):
    parts = [batches[batches.obs["batch"] == name] for name in "AB"]
    a, b = (Standardized.of(np.array(part.X)) for part in parts)
    vectors = canonical_vectors([a], b, a.scatter(), b.scatter(), 20)
    left, _, right = np.linalg.svd(a.block(slice(0, len(parts[0]))) @ b.block(slice(0, len(parts[1]))).T)
    plain = [side[:, :20] / np.linalg.norm(side[:, :20], axis=1, keepdims=True) for side in (left, right.T)]
    np.testing.assert_allclose(cdist(*vectors), cdist(*plain), atol=2e-3)

    anchors = find_anchors(*vectors, 5)
    pairs = [parts[0].obs_names[anchors.first], parts[1].obs_names[anchors.second]]
    expected = table("cca_anchors.csv.gz").set_index("cell_b", append=True)["score"]
    found = pd.Series(anchors.score, pairs).reindex(expected.index)
    assert found.notna().mean() >= 0.95
    assert found.corr(expected) > 0.99


def test_cca_meets_seurats_quality_dense_or_sparse(batches):
    scs.pp.integrate(batches, "batch", method="cca", n_pcs=20, label_key="label")
    found = scs.get.integrate(batches).attrs
    assert found["mixing"] >= 0.92
    assert found["purity_shared"] >= 0.90
    batches.X = sparse.csr_matrix(batches.X)
    scs.pp.integrate(batches, "batch", method="cca", n_pcs=20, key_added="X_again")
    np.testing.assert_allclose(batches.obsm["X_again"], batches.obsm["X_integrated"], atol=1e-3)


def test_the_measures_equal_the_reference(batches):
    batches.obsm["seurat"], batches.obsm["X_pca"] = table("cca_pcs.csv.gz"), components(batches, 20, scale=True)
    found = scs.get.integration_quality(batches, "batch", ["seurat", "X_pca"], label_key="label")
    expected = table("integration_quality.csv").loc[["seurat_cca", "uncorrected"]]
    np.testing.assert_allclose(found[["mixing", "purity_shared", "purity_private"]], expected, atol=0.002)
    assert found.loc["X_pca", "preservation"] == 1


def test_scrambling_mixes_and_preserves_nothing_and_a_sample_agrees(monkeypatch):
    adata = blobs([range(6), range(4)])
    adata.obsm["scrambled"] = np.random.default_rng(0).permutation(adata.obsm["X_pca"])
    exact = scs.get.integration_quality(adata, "batch", "scrambled")
    assert exact.iloc[0].tolist() == pytest.approx([1, 20 / 400], abs=0.03)
    monkeypatch.setattr(mixing, "_MAX_SCORED", 100)
    np.testing.assert_allclose(scs.get.integration_quality(adata, "batch", "scrambled"), exact, atol=0.03)


def test_mutual_pairs_equal_those_of_the_distance_matrix():
    a, b = np.split(np.random.default_rng(0).normal(size=(150, 4)), [90])
    distances = cdist(a, b)
    expected = (distances.argsort(axis=0).argsort(axis=0) < 6) & (distances.argsort(axis=1).argsort(axis=1) < 6)
    assert sorted(zip(*mutual_pairs(Points(a), Points(b), 6), strict=True)) == list(
        zip(*expected.nonzero(), strict=True)
    )


@pytest.mark.parametrize("topology", ["line", "fork"])
@pytest.mark.parametrize("effect", [0, 0.4])
def test_a_trajectory_keeps_its_shape(topology, effect):
    adata = simulated(topology, n_cells=500, n_batches=2, batch_effect=effect)
    points, codes = components(adata, 5), adata.obs["batch"].cat.codes.to_numpy()
    ideal = points - pd.DataFrame(points).groupby(codes).transform("mean")  # batches hold the same states
    assert np.corrcoef(pdist(correct_batches(points, codes)), pdist(ideal))[0, 1] > 0.98


@pytest.mark.parametrize("method", ["mnn", "cca"])
def test_four_batches_and_any_order_of_cells(method):
    adata = simulated("clusters", n_cells=600, n_genes=300, n_batches=4)
    order = np.random.default_rng(0).permutation(600)
    shuffled = adata[order].copy()
    scs.pp.integrate(adata, "batch", method=method, label_key="true_cluster")
    scs.pp.integrate(shuffled, "batch", method=method, n_jobs=1)
    found = scs.get.integrate(adata)
    assert found["mixing"].min() > 0.9
    assert found["purity_shared"].min() > 0.9
    np.testing.assert_allclose(pdist(shuffled.obsm["X_integrated"]), pdist(adata.obsm["X_integrated"][order]), atol=0.1)


@pytest.mark.parametrize("seed", range(3))
def test_two_private_types_stay_apart(seed):
    adata = blobs([(0, 1, 2, 3), (0, 1, 2, 4)], seed=seed)
    scs.pp.integrate(adata, "batch", label_key="type")
    assert min(scs.get.integrate(adata).attrs[name] for name in ("mixing", "purity_private")) > 0.95


def test_the_batch_that_moves_keeps_its_spread():
    adata = blobs([range(5), range(5)])
    scs.pp.integrate(adata, "batch")
    before, after = (
        pd.DataFrame(adata.obsm[name], adata.obs_names).groupby([adata.obs["batch"], adata.obs["type"]]).var()
        for name in ("X_pca", "X_integrated")
    )
    np.testing.assert_allclose(after.sum(axis=1), before.sum(axis=1), rtol=0.12)


def test_a_chain_of_batches_is_merged_link_by_link():
    codes = np.repeat([0, 1, 2, 3], [9, 8, 2, 5])
    order = merge_order(np.array([0.0, 3, 1, 2])[codes, None], codes)
    assert [codes[cells[0]] for cells in order] == [0, 2, 3, 1]


@pytest.mark.parametrize("codes", [[0] * 30, [0] * 29 + [4], [1, 3] * 15, range(30)])
@pytest.mark.parametrize("spread", [0, 1])
def test_a_replay_may_bring_any_batches(codes, spread):
    points = spread * np.random.default_rng(0).normal(size=(30, 2))
    corrected = correct_batches(points, np.array(codes))
    assert np.isfinite(corrected).all()
    np.testing.assert_array_equal(corrected[0], points[0])


def test_a_batch_with_fewer_cells_than_k():
    adata = simulated("clusters", n_cells=500, n_genes=300, n_batches=2)
    first = (adata.obs["batch"] == "0").to_numpy()
    for method, size in [("mnn", 1), ("mnn", 8), ("cca", 15)]:
        part = adata[first | (np.cumsum(~first) <= size)].copy()
        scs.pp.integrate(part, "batch", method=method, label_key="true_cluster")
        assert scs.get.integrate(part).loc["1", "mixing"] > 0.8
    with refused(part := adata[first | (np.cumsum(~first) <= 8)].copy(), "needs 10 cells in each batch, and '1'"):
        scs.pp.integrate(part, "batch", method="cca")


@pytest.mark.parametrize("seed", range(3))
def test_batches_without_a_shared_type(seed):
    adata = blobs([(0, 1, 2), (3, 4, 5)], seed=seed)
    with refused(adata, "share no type"):
        scs.pp.integrate(adata, "batch", label_key="type")
    with pytest.warns(UserWarning, match="mix poorly"):
        scs.pp.integrate(adata, "batch")


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (["A"] * 600, "one batch only"),
        ([None] + ["A"] * 299 + ["B"] * 300, "no batch for 1 cells: 'c0'"),
        (["A", "B", " "] * 200, "no batch for 200 cells"),
        (np.linspace(0, 1, 600), "600 values for 600 cells"),
    ],
)
def test_bad_batch_labels_are_refused(batches, column, message):
    batches.obs["batch"] = column
    with refused(batches, message):
        scs.pp.integrate(batches, "batch")


@pytest.mark.parametrize("options", [{"method": "harmony"}, {"k": 0}, {"label_key": "?"}, {"use_rep": "X_scvi"}])
def test_bad_options_are_named(batches, options):
    with refused(batches, next(iter(options))):
        scs.pp.integrate(batches, "batch", **options)


def test_a_pca_for_each_batch_is_refused_and_counts_are_normalised(batches):
    batches.obsm["X_pca"] = np.vstack([components(batches[batches.obs["batch"] == name]) for name in "AB"])
    with refused(batches, "batch by batch"):
        scs.pp.integrate(batches, "batch")
    batches.X = table("batches_counts.csv.gz").to_numpy()
    scs.pp.integrate(batches, "batch", use_rep="X", label_key="label")
    assert scs.get.integrate(batches).attrs["mixing"] > 0.9


@pytest.mark.parametrize("kind", ["h5ad", "zarr"])
@pytest.mark.filterwarnings("ignore::UserWarning:anndata", "ignore::UserWarning:zarr")
def test_the_result_survives_a_file_but_no_change(batches, tmp_path, kind):
    scs.pp.integrate(batches, "batch", label_key="label")
    saved = round_trip(batches, tmp_path, kind)[::-1].copy()
    pd.testing.assert_frame_equal(scs.get.integrate(saved), scs.get.integrate(batches), check_index_type=False)
    with pytest.raises(ValueError, match="computed on 600 cells"):
        scs.get.integrate(saved[:50])
    saved.obsm["X_integrated"][0] = 0
    with pytest.raises(ValueError, match="have changed"):
        scs.get.integrate(saved)
