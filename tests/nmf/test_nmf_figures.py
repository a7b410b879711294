"""The figures of a factorisation, and those that compare cells."""

import anndata as ad
import numpy as np
import pytest
from helpers import simulated
from matplotlib import pyplot as plt
from scipy import sparse
from scipy.stats import spearmanr

import sincell_sc as scs


@pytest.fixture(scope="module")
def adata():
    adata = simulated("clusters", n_clusters=3, n_cells=60, n_genes=150)
    adata.var_names = [f"${name}^$" for name in adata.var_names]  # not valid as mathematics
    scs.tl.nmf(adata, k=range(1, 5))
    return adata


@pytest.mark.parametrize("name", ["nmf_cells", "nmf_consensus", "nmf_genes", "nmf_groups"])
@pytest.mark.parametrize(("k", "cells"), [(1, slice(None)), (2, slice(1)), (4, slice(None, None, 3))])
def test_any_surveyed_k_is_drawn_on_any_subset(adata, name, k, cells):
    ax = plt.figure().add_axes((0.2, 0.2, 0.5, 0.5))
    assert getattr(scs.pl, name)(adata[cells], k=k, ax=ax) is ax
    ax.figure.draw_without_rendering()
    assert ax.has_data()


def test_survey_shows_the_prediction_and_the_scores(adata):
    ax, table = scs.pl.nmf(adata), scs.get.nmf(adata)
    assert ax.get_title() == "Chosen: K = 3"
    np.testing.assert_allclose(ax.lines[-1].get_ydata(), 100 * table["prediction_gain"])
    np.testing.assert_allclose(ax.figure.axes[1].lines[0].get_ydata(), table["cophenetic"])


def test_consensus_is_in_blocks(adata):
    codes = np.sort(adata.obs["nmf"].cat.codes)
    np.testing.assert_allclose(scs.pl.nmf_consensus(adata).images[0].get_array(), codes[:, None] == codes, atol=0.3)


def test_more_certain_cells_are_larger(adata):
    adata = adata.copy()
    cells = scs.get.nmf_cells(adata)
    adata.obsm["X_umap"] = cells[["share", "support"]].to_numpy()
    points = scs.pl.nmf_cells(adata, size_by="share").collections[0]
    assert spearmanr(points.get_offsets()[:, 0], points.get_sizes())[0] == pytest.approx(1)


def test_top_genes_are_highest_in_their_group(adata):
    image = scs.pl.nmf_genes(adata[:, ::-1], n_genes=3).images[0].get_array()
    codes = np.sort(adata.obs["nmf"].cat.codes)
    assert np.argmax([image[:, codes == group].mean(axis=1) for group in range(3)], axis=0).tolist() == [
        *np.repeat(range(3), 3)
    ]


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_cell_correlation(adata, form):
    values = np.column_stack([adata.X, adata.X[:, 0], np.zeros(60)])
    values[0] = 0
    cells = ad.AnnData(form(values), obs=adata.obs)
    pearson, spearman = (scs.get.cell_correlation(cells, method=name).to_numpy() for name in ("pearson", "spearman"))
    np.testing.assert_allclose(pearson[1:, 1:], np.corrcoef(values[1:]), atol=1e-9)
    np.testing.assert_allclose(spearman[1:, 1:], spearmanr(values[1:].T)[0], atol=1e-9)
    assert np.isnan(pearson[0]).all()
    assert scs.pl.cell_correlation(cells, groupby="nmf", max_cells=40).images[0].get_array().shape == (40, 40)


@pytest.mark.parametrize(
    ("transform", "options"), [(np.array, {}), (np.log1p, {}), (lambda x: np.log10(1 + x), {"base": 10})]
)
def test_cell_scatter_is_the_same_on_any_scale(transform, options):
    counts = np.array([[0.0, 3, 7, 100, 15], [0, 7, 31, 90, 1]])
    ax = scs.pl.cell_scatter(ad.AnnData(transform(counts)), "0", "1", **options)
    assert ax.get_title() == f"R² = {np.corrcoef(np.log2(1 + counts))[0, 1] ** 2:.2f}; 2 genes differ over two-fold"
    np.testing.assert_allclose(ax.collections[1].get_offsets(), [[3, 5], [4, 1]])
    assert [text.get_text() for text in ax.texts] == ["4", "2"]


def test_cell_scatter_names_an_unknown_cell(adata):
    with pytest.raises(ValueError, match="second='C1' is not in"):
        scs.pl.cell_scatter(adata, "c0", "C1")
