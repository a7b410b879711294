"""Figures of hierarchies, their support and their reductions."""

import numpy as np
import pytest
from helpers import refused
from matplotlib import pyplot as plt

import sincell_sc as scs
from sincell_sc._graph.layout import IGRAPH_LAYOUTS


@pytest.fixture
def adata(late):
    scs.tl.hierarchy(late, method="imc", n_comps=3)
    return late


def texts(ax):
    ax.figure.canvas.draw()
    return [text.get_text() for text in ax.texts]


@pytest.mark.parametrize("options", [{}, {"basis": "hierarchy"}, *({"layout": name} for name in IGRAPH_LAYOUTS)])
def test_every_cell_and_edge_is_drawn(adata, options):
    ax = scs.pl.hierarchy(adata, color=adata.var_names[3], **options)
    assert np.isfinite(ax.collections[0].get_offsets()).all()
    np.testing.assert_array_equal(np.sort(ax.collections[0].get_array()), np.sort(adata.X[:, 3]))
    assert [len(line.get_xdata()) // 3 for line in ax.lines] == [scs.get.hierarchy(adata).ecount(), adata.n_obs - 1]


@pytest.mark.parametrize("options", [{}, {"basis": "X_hierarchy"}])
def test_three_dimensions(adata, options):
    ax = scs.pl.hierarchy(adata, color="monocle_state", projection="3d", labels=list(adata.obs_names[:2]), **options)
    assert ax.name == "3d"
    assert len(texts(ax)) == 2


def test_a_subset_is_drawn_on_given_axes_and_left_a_view(adata):
    view, (_, ax) = adata[::2], plt.subplots()
    assert scs.pl.hierarchy(view, color="media", labels=True, ax=ax) is ax
    assert len(ax.collections[0].get_offsets()) == len(texts(ax)) == 25
    assert view.is_view


def test_names_stay_text(adata):
    adata.obs["$x$"] = np.resize(np.array(["_hidden", r"$\broken{$", None]), adata.n_obs)
    ax = scs.pl.hierarchy(adata, color="$x$", labels="$x$")
    assert len(texts(ax)) == adata.n_obs
    assert [text.get_text() for text in ax.get_legend().get_texts()] == [r"\$\broken{\$", "_hidden"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"color": "nothing"}, "neither a gene nor a column"),
        ({"layout": "spiral"}, "'tree', 'kamada_kawai'"),
        ({"basis": "umap"}, "not in `adata.obsm`"),
        ({"basis": "hierarchy", "layout": "tree"}, "Pass one"),
        ({"labels": ["nobody"]}, "not in `adata.obs_names`"),
    ],
)
def test_bad_options_draw_nothing(adata, options, message):
    with refused(adata, message):
        scs.pl.hierarchy(adata, **options)
    assert not plt.get_fignums()


def test_support_of_several_data_sets_shows_medians_and_the_null(adata):
    other = adata.copy()
    scs.tl.support(adata, n_iter=9)
    scs.tl.support(other, n_iter=9, null=True)
    ax = scs.pl.support({"plain": adata, "with null": other})
    assert [label.get_text() for label in ax.get_yticklabels()] == ["plain", "with null"]
    assert texts(ax) == [f"{value:.2f}" for each in (adata, other) for value in scs.get.support(each).median()]
    assert "no null" in scs.pl.support(adata).get_title(loc="left")


def test_comparison_shows_every_distance(adata):
    for method in ("mst", "auto"):
        scs.tl.hierarchy(adata, method=method, key_added=method)
    scs.tl.compare_hierarchies(adata)
    expected = [f"{value:.2f}" for value in scs.get.compare_hierarchies(adata).to_numpy().ravel()]
    assert sorted(texts(scs.pl.compare_hierarchies(adata))) == sorted(expected)


def test_reduction_shows_the_variance_explained(late):
    scs.pp.reduce(late, n_comps=4)
    assert scs.pl.reduce(late, color="hours").get_xlabel() == "PC 1 (16.3% of variance)"
    assert len(scs.pl.reduce(late, scree=True).patches) == 4
    scs.pp.reduce(late, "nmds", metric="cosine")
    assert "stress" in scs.pl.reduce(late, "nmds").get_xlabel()
    with refused(late, "several reductions"):
        scs.pl.reduce(late)
