"""The options that figures share with scanpy's."""

import inspect

import numpy as np
import pytest
from anndata import AnnData
from matplotlib import colormaps
from matplotlib import pyplot as plt
from matplotlib.colors import to_hex

import sincell_sc as scs
from sincell_sc._plotting.colors import color_range, palette


@pytest.fixture(scope="module")
def adata():
    rng = np.random.default_rng(0)
    adata = AnnData(rng.normal(size=(200, 6)))
    adata.obs["kind"] = np.repeat(["a", "b"], 100)
    adata.obs["score"] = np.append(rng.uniform(size=197), [40, 50, 60])
    scs.pp.reduce(adata, "pca")
    yield adata
    plt.close("all")


def drawn_colors(ax):
    return {to_hex(color) for color in ax.collections[0].get_facecolors()}


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (["red", "blue"], {"#ff0000", "#0000ff"}),
        (plt.cycler(color=["red", "blue"]), {"#ff0000", "#0000ff"}),
        ({"b": "red"}, {palette(1)[0].lower(), "#ff0000"}),
        ("Set2", {to_hex(color) for color in colormaps["Set2"].colors[:2]}),
        ("gray", {"#000000", "#ffffff"}),
    ],
)
def test_a_palette_serves_one_call(adata, given, expected):
    assert drawn_colors(scs.pl.reduce(adata, color="kind", palette=given)) == expected
    assert drawn_colors(scs.pl.reduce(adata, color="kind")) == {color.lower() for color in palette(2)}


def test_a_list_of_colours_gives_a_panel_each(adata):
    panels = scs.pl.reduce(adata, color=["kind", "score", "0"], ncols=2)
    assert [ax.get_subplotspec().get_geometry()[:3] for ax in panels] == [(2, 2, 0), (2, 2, 1), (2, 2, 2)]
    assert panels[0].get_legend().get_title().get_text() == "kind"
    assert [ax.collections[0].colorbar.ax.get_ylabel() for ax in panels[1:]] == ["score", "0"]


@pytest.mark.parametrize("name", scs.pl.__all__)
def test_every_figure_has_the_shared_options(name):
    assert {"palette", "show"} <= set(inspect.signature(getattr(scs.pl, name)).parameters)


def test_show_is_scanpys(adata, monkeypatch):
    shown = []
    monkeypatch.setattr(plt, "show", lambda: shown.append(True))
    assert scs.pl.reduce(adata, show=False).collections
    assert not shown
    assert scs.pl.reduce(adata, show=True) is None
    assert shown


def test_a_few_outliers_do_not_take_up_the_scale(adata):
    points = scs.pl.reduce(adata, color="score").collections[0]
    assert points.get_clim()[1] <= 1
    assert points.colorbar.extend == "max"
    assert scs.pl.reduce(adata, color="score", vmin=-1, vmax="p100").collections[0].get_clim() == (-1, 60)


@pytest.mark.parametrize(
    "values",
    [
        np.linspace(0, 1, 500),
        np.append(np.zeros(2000), np.linspace(1, 3, 10)),
        np.append(np.linspace(0, 1, 950), np.full(50, 9.0)),
        np.array([2.0, 2.0]),
    ],
    ids=["even", "rare gene", "small population", "constant"],
)
def test_other_values_keep_their_range(values):
    assert color_range(values) == (values.min(), values.max())


@pytest.mark.parametrize(
    "options", [{"palette": "nope"}, {"palette": []}, {"vmax": "99"}, {"color": []}, {"color": ["kind", "nope"]}]
)
def test_a_bad_option_is_named_and_leaves_no_figure(adata, options):
    before = plt.get_fignums()
    with pytest.raises(ValueError, match=next(iter(options))):
        scs.pl.reduce(adata, **options)
    assert plt.get_fignums() == before
