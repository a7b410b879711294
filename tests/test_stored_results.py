"""Every result survives a file, and the files of every release still open."""

import anndata as ad
import pandas as pd
import pytest
from every_tool import call, with_every_result
from helpers import DATA, round_trip
from matplotlib import pyplot as plt

import sincell_sc as scs
from sincell_sc._store import stored_keys

RELEASES = sorted((DATA / "releases").glob("*.h5ad"))


@pytest.fixture(scope="module")
def fresh():
    return with_every_result()


@pytest.fixture(scope="module")
def saved(fresh, tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    scs.io.write(fresh, folder / "results.h5ad")
    return ad.read_h5ad(folder / "results.h5ad"), round_trip(fresh, folder, "zarr")


def comparable(result):
    if isinstance(result, tuple):
        return [comparable(part) for part in result]
    if isinstance(result, pd.DataFrame | pd.Series):
        return result.to_csv()
    return (result.get_edgelist(), result.es["weight"]) if hasattr(result, "es") else repr(result)


def test_every_tool_has_left_a_result(fresh):
    calls = [f"{module}.{name}" for module in ("pp", "tl") for name in getattr(scs, module).__all__]
    assert [name for name in calls if not stored_keys(fresh, name)] == ["pp.replicates", "tl.place_on_lineages"]


@pytest.mark.parametrize("name", scs.get.__all__)
def test_tables_are_the_same_after_a_file(fresh, saved, name):
    expected = comparable(call(scs.get, name, fresh))
    assert [comparable(call(scs.get, name, adata)) for adata in saved] == [expected] * 2


@pytest.mark.parametrize("name", scs.pl.__all__)
def test_figures_are_drawn_after_a_file(saved, name):
    call(scs.pl, name, saved[0])
    plt.gcf().canvas.draw()
    assert any(ax.has_data() for ax in plt.gcf().axes)


@pytest.mark.parametrize("path", RELEASES, ids=lambda path: path.stem)
def test_a_released_file_opens_whole_and_can_be_worked_on(path, tmp_path):
    adata = ad.read_h5ad(path)
    for name in scs.get.__all__:
        assert comparable(call(scs.get, name, adata))
    assert scs.get.structure(adata).verdict == "continuum"
    assert len(scs.get.branches(adata)) == 3
    scs.report.write(adata, tmp_path / "page.html")
    scs.tl.support(adata, n_iter=2)
    scs.tl.trend_test(adata, "start_end")
    scs.tl.pseudotime(adata, "c0")
    assert scs.get.support(adata)["similarity"].min() > 0.7


def test_there_is_a_released_file():
    assert RELEASES
