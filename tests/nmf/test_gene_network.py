"""The gene correlation network against R and NumPy."""

import json

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from helpers import DATA, refused, round_trip
from scipy import sparse

import sincell_sc as scs
from sincell_sc._nmf import network

EXPECTED = json.loads((DATA / "nmf/small_network_groups.json").read_text())


@pytest.fixture
def adata():
    counts = pd.read_csv(DATA / "nmf/small_counts.csv.gz", index_col=0)
    return ad.AnnData(np.log2(counts.div(counts.sum(axis=1), axis=0) * counts.sum(axis=1).median() + 1))


@pytest.mark.parametrize("tile", [2048, 13])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_hard_and_soft_networks_are_those_of_r(adata, form, tile, monkeypatch):
    monkeypatch.setattr(network, "_TILE", tile)
    adata.X = form(adata.X)
    scs.tl.gene_network(adata)
    assert adata.var["gene_network_connectivity"].tolist() == EXPECTED["degree_above_0.8"]
    scs.tl.gene_network(adata, method="soft", key_added="soft")
    table = scs.get.gene_network(adata, key="soft").query("degree > 0").set_index("gene")
    assert set(table.index) == set(EXPECTED["soft_kept"])
    np.testing.assert_allclose(table["connectivity"][EXPECTED["soft_kept"]], EXPECTED["soft_connectivity"], 1e-8)
    assert table.index[0] == "g40" and table["hub_score"].iloc[0] == 1 and table["component"].iloc[0] == 0


def test_edges_keep_their_sign_and_constant_genes_have_none(adata):
    adata.X[:, 1], adata.X[:, 2], adata.X[:, 3], adata.X[:, 4] = 0, 0.1, 0.1, adata.X[:, 5]
    adata.var["highly_variable"] = np.arange(200) != 40
    scs.tl.gene_network(adata, threshold=0.6)
    expected = adata.to_df().corr().fillna(0).to_numpy() * (1 - np.eye(200))
    expected[[1, 2, 3, 40]] = expected[:, [1, 2, 3, 40]] = 0
    expected[np.abs(expected) <= 0.6] = 0
    np.testing.assert_allclose(adata.varp["gene_network_correlations"].toarray(), expected, atol=1e-10)
    edges = scs.get.gene_network_edges(adata)
    assert edges.loc[0, ["source", "target"]].tolist() == ["g4", "g5"] and edges["correlation"].min() < -0.6
    assert "g40" not in set(scs.get.gene_network(adata)["gene"])


@pytest.mark.parametrize("kind", ["h5ad", "zarr"])
@pytest.mark.filterwarnings("ignore:.*zarr:UserWarning")
def test_round_trip_and_reordered_genes(adata, tmp_path, kind):
    def edges(data):
        return {(*sorted(row[:2]), *row[2:]) for row in scs.get.gene_network_edges(data).itertuples(index=False)}

    scs.tl.gene_network(adata, method="soft")
    assert edges(round_trip(adata, tmp_path, kind)[:, ::-1]) == edges(adata) != set()


def test_figure_draws_hubs_larger_and_names_them(adata):
    scs.tl.gene_network(adata)
    ax = scs.pl.gene_network(adata, n_labels=1)
    assert [text.get_text() for text in ax.texts] == ["g40"]
    sizes = ax.collections[0].get_sizes()
    assert len(sizes) == np.count_nonzero(EXPECTED["degree_above_0.8"]) and sizes[0] == sizes.max() > sizes.min()
    adata.var["kind"] = ["a", "b"] * 100
    assert len(scs.pl.gene_network(adata, max_genes=6, color="kind").collections[0].get_sizes()) <= 6


@pytest.mark.parametrize("method", ["hard", "soft"])
def test_a_network_without_edges(adata, method):
    scs.tl.gene_network(adata, method=method, threshold=0.99)
    assert scs.get.gene_network_edges(adata).empty and not scs.get.gene_network(adata)["hub_score"].any()
    assert "No edge" in scs.pl.gene_network(adata).texts[0].get_text()


def test_bad_input_is_refused(adata, monkeypatch):
    monkeypatch.setattr(network, "MAX_EDGES", 100)
    for options, message in [
        ({"method": "firm"}, "method='firm'"),
        ({"threshold": 80}, "threshold=80"),
        ({"power": 6}, "`power` belongs"),
        ({"threshold": 0.01}, "more than 100 edges"),
    ]:
        with refused(adata, message):
            scs.tl.gene_network(adata, **options)
    with refused(adata, "at least 3 cells"):
        scs.tl.gene_network(adata[:2])
