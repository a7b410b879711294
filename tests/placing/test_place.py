"""New cells on a stored tree, from their genes."""

import os
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from helpers import log_normalize, refused

import sincell_sc as scs
from sincell_sc._placing.matching import _ridge

pytestmark = pytest.mark.filterwarnings("ignore:Of .* cells")

PANCREAS = Path(os.environ.get("SINCELL_SC_DATA", "missing")) / "data" / "real" / "pancreas.h5ad"


def fit(adata, root, groupby="true_branch"):
    scs.tl.hierarchy(adata, n_jobs=1)
    scs.tl.branches(adata, groupby=groupby, n_iter=10, n_jobs=1)
    scs.tl.pseudotime(adata, {groupby: root}, n_jobs=1)
    return adata


@pytest.fixture(scope="module")
def cells():
    return scs.datasets.simulate("fork", n_cells=800, n_genes=500)


@pytest.fixture(scope="module")
def reference(cells, tmp_path_factory):
    adata = cells[:550].copy()
    log_normalize(adata)
    scs.tl.fates(fit(adata, "b0"), n_jobs=1)
    scs.io.write(adata, path := tmp_path_factory.mktemp("place") / "reference.h5ad")
    return ad.read_h5ad(path)


@pytest.fixture
def new(cells):
    """Counts, with a fifth of the genes missing and the rest in another order."""
    return cells[550:, np.random.default_rng(0).permutation(500)[:400]].copy()


def error(new, reference):
    """Return how far the cells lie from the pseudotime that the reference has at their true time, as a share of all."""
    line = np.polyfit(reference.obs["true_time"], reference.obs["hierarchy_pseudotime"], 3)
    off = scs.get.pseudotime(new)["pseudotime"] - np.polyval(line, new.obs["true_time"])
    return off / reference.obs["hierarchy_pseudotime"].max()


def sequenced_elsewhere(adata, depth, bias=0.0):
    rng = np.random.default_rng(1)
    adata.X = rng.poisson(adata.X * depth * np.exp(rng.normal(0, bias, adata.n_vars))).astype(np.float32)


def test_left_out_predictions_are_those_of_a_fit_without_the_cell():
    rng = np.random.default_rng(0)
    profiles = rng.normal(size=(30, 50))
    targets = profiles[:, :2] * 3 + rng.normal(size=(30, 2))
    profiles, targets = profiles - profiles.mean(axis=0), targets - targets.mean(axis=0)
    slopes, left_out = _ridge(profiles, targets)
    penalty = np.median(profiles.T @ (targets - profiles @ slopes) / slopes)
    for cell in range(30):
        x, y = np.delete(profiles, cell, 0), np.delete(targets, cell, 0)
        centred = x - x.mean(axis=0)
        own = np.linalg.solve(centred.T @ centred + penalty * np.eye(50), centred.T @ y)
        np.testing.assert_allclose(left_out[cell], (profiles[cell] - x.mean(axis=0)) @ own + y.mean(axis=0), atol=0.02)


@pytest.mark.parametrize("form", ["counts", "logs", "shallow", "biased", "late", "ids"])
def test_members_get_their_branch_time_and_fate(new, reference, form):
    if form == "logs":
        new.X = np.log2(1 + 1e6 * new.X / new.X.sum(axis=1, keepdims=True))
    elif form in {"shallow", "biased"}:
        sequenced_elsewhere(new, *((0.3,) if form == "shallow" else (1, 0.9)))
    elif form == "late":
        new = new[new.obs["true_time"] > new.obs["true_time"].quantile(0.7)].copy()
    elif form == "ids":
        new.var["feature_name"] = new.var_names.str.upper()
        new.var_names = [f"ENSG{gene:011d}" for gene in range(new.n_vars)]
    scs.tl.place(new, reference)
    assert new.obs["hierarchy_placed"].mean() > 0.97
    assert error(new, reference).abs().mean() < 0.06
    late = new.obs["hierarchy_placed"] & (new.obs["true_time"] > reference.obs["true_time"].quantile(0.7))
    truth = new.obs["true_branch"][late].astype(str)
    assert (new.obs["hierarchy_branch"][late].astype(str) == truth).mean() > 0.95
    assert (scs.get.fates(new)[late].idxmax(axis=1) == truth).mean() > 0.95


def test_ids_in_a_column_meet_ids_with_versions(new, reference):
    reference = reference.copy()
    ids = pd.Series([f"ENSG{gene:011d}" for gene in range(reference.n_vars)], reference.var_names)
    reference.var["gene_ids"] = ids
    expected = new.copy()
    new.var_names = (ids[new.var_names] + ".7").to_numpy()
    for each in (new, expected):
        scs.tl.place(each, reference)
    pd.testing.assert_frame_equal(scs.get.fates(new), scs.get.fates(expected))


@pytest.mark.parametrize("with_members", [True, False])
def test_a_foreign_type_is_marked_and_the_rest_can_be_read_and_drawn(new, reference, with_members, tmp_path):
    foreign = np.arange(new.n_obs) < 30
    new.X[foreign] = new.X[foreign][:, np.random.default_rng(0).permutation(new.n_vars)]
    new.X[-1] = 0
    new = new if with_members else new[foreign].copy()
    with pytest.warns(UserWarning, match="30 are of a type that the reference lacks"):
        scs.tl.place(new, reference)
    scs.io.write(new, tmp_path / "new.h5ad")
    new = ad.read_h5ad(tmp_path / "new.h5ad")
    missing = np.isin(np.arange(new.n_obs), [*range(30), new.n_obs - 1])
    for table in (scs.get.pseudotime(new), scs.get.fates(new), new.obs[["hierarchy_branch"]]):
        np.testing.assert_array_equal(table.isna().all(axis=1), missing)
    np.testing.assert_array_equal(new.obs["hierarchy_placed"], ~missing)
    if with_members:
        np.testing.assert_allclose(scs.get.fates(new)[~missing].sum(axis=1), 1)
        pd.testing.assert_frame_equal(scs.get.lineages(new), scs.get.lineages(reference))
        for layout in ("spread", "dendrogram"):
            ax = scs.pl.branches(new, layout=layout)
            assert len(ax.collections[0].get_offsets()) == (~missing).sum()
            assert "31 of 250 cells are not on this tree" in ax.get_title(loc="left")
        assert scs.pl.pseudotime(new).has_data()
    scs.tl.place(new, reference, max_novelty=1)
    assert new.obs["hierarchy_placed"][:30].all()


def test_a_slice_of_the_reference_gets_its_own_times_within_the_interval(reference):
    some = reference[::3].copy()
    scs.tl.place(some, reference)
    table = scs.get.pseudotime(some)
    assert reference.obs["hierarchy_pseudotime"][::3].between(table["low"], table["high"]).mean() > 0.9


def test_results_of_the_new_cells_own_are_kept(new, reference):
    scs.tl.hierarchy(new)
    with refused(new, "another `key_added`"):
        scs.tl.place(new, reference)
    scs.tl.place(new, reference, key_added="atlas")
    assert scs.get.fates(new, key="atlas").notna().all(axis=None)
    assert all(ax.has_data() for ax in np.ravel(scs.pl.fates(new, key="atlas")))
    assert "reference" in scs.pl.branches(new, key="atlas").get_title(loc="left")
    assert scs.get.hierarchy(new).vcount() == new.n_obs


def test_genes_and_conditions_are_followed_along_placed_cells(new, reference):
    new.obs["mouse"] = np.arange(new.n_obs) % 6
    new.obs["treated"] = new.obs["mouse"] < 3
    scs.tl.place(new, reference)
    names = set(scs.get.lineages(reference).index)
    scs.tl.fork_genes(new)
    assert set(scs.get.fork_genes(new, max_padj=1)["fate"]) == names
    scs.tl.switches(new, n_iter=0)
    assert set(scs.get.switches(new)["lineage"]) == names
    scs.tl.conditions(new, "treated", sample_key="mouse")
    assert set(scs.get.conditions(new, "progression")["lineage"]) == names
    for cells in (new, new[::2].copy()):
        with pytest.warns(UserWarning, match="cells were placed.*tl.trajectory"):
            scs.tl.trends(cells, mask_var=np.arange(new.n_vars) < 20)
        assert len(scs.get.trend_fits(cells)) == 20


def test_a_reference_whose_column_of_branches_was_relabelled_gives_the_same_places(new, reference):
    edited, other = reference.copy(), new.copy()
    edited.rename_categories("hierarchy_branch", list("xyz"))
    scs.tl.place(new, reference)
    scs.tl.place(other, edited)
    pd.testing.assert_frame_equal(other.obs, new.obs)


def test_what_cannot_be_placed_is_refused(new, reference):
    with refused(new, "second argument"):
        scs.tl.place(new, new.copy())
    new.var_names = "x" + new.var_names
    with refused(new, "none of the genes"):
        scs.tl.place(new, reference)
    new.var_names = [*reference.var_names[:2], *new.var_names[2:]]
    with refused(new, "have 2 of the 500 genes"):
        scs.tl.place(new, reference)


@pytest.mark.skipif(not PANCREAS.exists(), reason="needs SINCELL_SC_DATA")
def test_held_out_cells_of_the_pancreas():
    adata = ad.read_h5ad(PANCREAS)
    rng = np.random.default_rng(0)
    held = rng.random(adata.n_obs) < 0.25
    new = ad.AnnData(adata.layers["counts"], var=adata.var[[]])[held][:, rng.random(adata.n_vars) < 0.8].copy()
    scs.tl.place(new, fit(adata[~held].copy(), "Ductal", "group"))
    joint = fit(adata, "Ductal", "group").obs["hierarchy_pseudotime"][held]
    assert new.obs["hierarchy_placed"].all()
    assert np.corrcoef(new.obs["hierarchy_pseudotime"], joint)[0, 1] > 0.95
