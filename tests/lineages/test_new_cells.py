"""New cells are projected on the reference's PCA from their genes."""

import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from helpers import refused

import sincell_sc as scs


def prepared(recipe="plain"):
    """Return a fitted reference, and the counts of its late cells."""
    adata = scs.datasets.simulate("line", n_cells=400, n_genes=300, sparse=recipe == "sparse")
    adata.obs["stage"] = pd.qcut(adata.obs["true_time"], 4, labels=False)
    late = adata[adata.obs["stage"] == 3].copy()
    sc.pp.normalize_total(adata, target_sum=1e3)
    sc.pp.log1p(adata)
    if recipe == "fewer genes":
        adata = adata[:, :200].copy()
    if recipe == "scaled":
        sc.pp.scale(adata, max_value=4)
    sc.pp.pca(adata, n_comps=20, mask_var=np.arange(adata.n_vars) % 10 > 0)
    scs.tl.lineages(adata, "stage", start=0, n_iter=0, n_pcs=5)
    return adata, late


def error(new, reference):
    time = reference.obs["lineages_pseudotime"]
    return (new.obs["lineages_pseudotime"] - time[new.obs_names]) / time.max()


@pytest.mark.parametrize("recipe", ["plain", "sparse", "scaled", "fewer genes"])
@pytest.mark.parametrize("values", ["counts", "logs", "slice"])
def test_late_cells_stay_late(recipe, values):
    reference, new = prepared(recipe)
    if values == "logs":  # on a scale of their own, with a PCA of their own
        sc.pp.normalize_total(new, target_sum=1e4)
        sc.pp.log1p(new)
        sc.pp.pca(new, n_comps=10)
    elif values == "slice":
        new = reference[new.obs_names].copy()
    for _ in range(2):
        scs.tl.place_on_lineages(new, reference)
    assert error(new, reference).abs().mean() < 0.02
    assert scs.pl.lineages(new).lines


def test_the_projection_is_the_stored_pca_for_any_batch():
    reference, new = prepared()
    for cells in (new, new[:1].copy()):
        scs.tl.place_on_lineages(cells, reference)
        np.testing.assert_allclose(cells.obsm["X_lineages"], reference[cells.obs_names].obsm["X_pca"][:, :5], atol=1e-3)


def test_genes_may_be_missing_reordered_and_named_otherwise():
    reference, new = prepared()
    new = new[:, np.random.default_rng(0).permutation(300)[:200]].copy()
    new.var["gene_symbols"] = new.var_names
    new.var_names = "ID_" + new.var_names
    scs.tl.place_on_lineages(new, reference)
    assert abs(error(new, reference).mean()) < 0.02
    with refused(few := new[:, :20].copy(), "of the 270 genes"):
        scs.tl.place_on_lineages(few, reference)


def test_lineages_go_stale_with_their_clusters():
    adata, _ = prepared()
    scs.tl.cluster(adata, method="kmeans", k=3, n_iter=0)
    scs.tl.lineages(adata, "cluster", start=adata.obs.loc[adata.uns["root_cell"], "cluster"], n_iter=0)
    with refused(adata, "own input"):
        scs.tl.lineages(adata, "lineages_branch", n_iter=0)
    scs.tl.cluster(adata, method="kmeans", k=4, n_iter=0)
    with refused(adata, "rests on 'cluster'"):
        scs.pl.lineages(adata)
