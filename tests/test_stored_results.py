"""Every result survives a file, and the files of every release still open."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from every_tool import call, with_every_result
from helpers import DATA, refused, round_trip
from matplotlib import pyplot as plt
from released import as_plain, assert_holds, released_tables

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


def outline(backbone, kept):
    """Return what is stored of a backbone. Its plane and the strokes of rejected arms are drawn afresh at each call."""
    cells, lines = backbone.values()
    assert np.isfinite([*cells["x"], *cells["y"], *lines["x"], *lines["y"]]).all()
    return cells["(index)"], list(dict.fromkeys(lines["branch"])), [name for name in lines["branch"] if name in kept]


def test_every_tool_has_left_a_result(fresh):
    calls = [f"{module}.{name}" for module in ("pp", "tl") for name in getattr(scs, module).__all__]
    through_others = {"tl.trajectory", "tl.drop_branches", "tl.rename_branches"}
    missing = [name for name in calls if not stored_keys(fresh, name) and name not in through_others]
    assert missing == ["pp.replicates", "tl.place", "tl.place_on_lineages"]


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
def test_a_released_file_reads_draws_and_reports(path, tmp_path):
    adata = ad.read_h5ad(path)
    for name in released_tables(path):
        assert comparable(call(scs.get, name, adata))
        if name in scs.pl.__all__:
            call(scs.pl, name, adata)
            plt.close("all")
    assert scs.get.structure(adata).verdict == "continuum"
    scs.report.write(adata, tmp_path / "page.html")
    scs.tl.trend_test(adata, "start_end")


@pytest.mark.parametrize("path", RELEASES, ids=lambda path: path.stem)
def test_a_released_file_gives_the_values_that_its_release_gave(path):
    adata = ad.read_h5ad(path)
    for name, expected in released_tables(path).items():
        found = as_plain(call(scs.get, name, adata))
        if name == "backbone":
            kept = set(scs.get.branches(adata).index)
            assert outline(found, kept) == outline(expected, kept)
        else:
            assert_holds(found, expected, f"get.{name}")


def test_a_replay_of_an_older_algorithm_asks_for_a_rerun():
    adata = ad.read_h5ad(DATA / "releases" / "schema_1.h5ad")
    with refused(adata, "older version.*Run `scs.tl.hierarchy`"):
        scs.tl.support(adata, n_iter=2)
    scs.tl.support(adata, n_iter=2, key="sst")  # Sincell's own methods have not changed
    scs.tl.hierarchy(adata)
    scs.tl.support(adata, n_iter=2)
    assert scs.get.support(adata)["similarity"].min() > 0.7
