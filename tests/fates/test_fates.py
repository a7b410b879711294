"""Fates and the genes of forks as users call them: on known truth, real cells, odd inputs and mistakes."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from helpers import refused, round_trip, shared, simulated
from matplotlib import pyplot as plt
from scipy import sparse
from simulate_fates import simulate

import sincell_sc as scs
from sincell_sc._fates.stored import read_fates, write_fates


def rooted(adata, groupby, root, ends=None):
    scs.tl.hierarchy(adata)
    scs.tl.structure(adata, n_iter=19)
    scs.tl.branches(adata, groupby=groupby, ends=ends, n_iter=6)
    scs.tl.pseudotime(adata, {groupby: root})
    return adata


@pytest.fixture(scope="module")
def whole():
    adata = rooted(simulate("two_forks", n_cells=900, n_genes=400, n_runs=50, seed=7), "stage", "root", list("ABC"))
    scs.tl.fates(adata)
    scs.tl.fork_genes(adata)
    return adata


@pytest.fixture
def adata(whole):
    return whole.copy()


def error(adata):
    return np.square(scs.get.fates(adata)[list("ABC")] - adata.obsm["true_fates"]).sum(axis=1)


def test_probabilities_are_near_the_truth_and_the_range_covers_it(adata):
    truth = adata.obsm["true_fates"]
    low, high = (scs.get.fates(adata, bound=bound)[list("ABC")].to_numpy() for bound in ("low", "high"))
    assert error(adata).mean() < 0.09
    assert ((low <= truth) & (truth <= high))[truth.max(axis=1) < 0.9].mean() > 0.75
    assert scs.get.fates(adata).attrs == {"key": "hierarchy", "trajectory": "default tree"}


def test_commitment_rises_from_the_root_to_the_ends(adata):
    table = scs.get.commitment(adata)
    stage = adata.obs["stage"]
    assert table["commitment"][stage == "root"].mean() < 0.2
    assert table["decided"][stage == "root"].mean() < 0.2
    assert table["decided"][stage == "A"].all()
    assert (table["fate"][stage == "A"] == "A").all()
    np.testing.assert_array_equal(table["commitment"], adata.obs["hierarchy_commitment"])


def test_fates_are_merged_excluded_and_given_shares(adata):
    apart = scs.get.fates(adata)
    scs.tl.fates(adata, fates={"late/$x$": ["B", "C"], "early": "A"})
    np.testing.assert_allclose(scs.get.fates(adata)["late/$x$"], apart["B"] + apart["C"])
    scs.tl.fork_genes(adata)
    assert set(scs.get.fork_genes(adata)["fate"].dropna()) == {"late/$x$", "early"}

    scs.tl.fates(adata, fates=["A", "B"], key_added="two")
    means = scs.get.fates(adata, groupby="stage", key="two")
    assert list(means) == ["A", "B"]
    assert means.loc["C", "B"] > means.loc["root", "B"] + 0.1  # these cells have left A behind

    scs.tl.fates(adata, shares={"A": 7, "B": 2, "C": 1})
    np.testing.assert_allclose(
        scs.get.fates(adata, groupby="stage").loc["root", list("ABC")], [0.7, 0.2, 0.1], atol=0.04
    )


def test_workers_and_the_order_of_cells_change_nothing(adata):
    expected, genes = scs.get.fates(adata), scs.get.fork_genes(adata)
    scs.tl.fates(adata, n_jobs=2)
    pd.testing.assert_frame_equal(scs.get.fates(adata), expected, check_exact=True)
    shuffled = adata[np.random.default_rng(0).permutation(adata.n_obs)].copy()
    scs.tl.fates(shuffled)
    scs.tl.fork_genes(shuffled)
    pd.testing.assert_frame_equal(scs.get.fates(shuffled).loc[adata.obs_names], expected, atol=1e-6)
    np.testing.assert_allclose(scs.get.fork_genes(shuffled)["statistic"], genes["statistic"], atol=1e-6)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix, sparse.csc_matrix])
def test_a_backed_file_gives_the_same(adata, tmp_path, form):
    adata.X = form(adata.X)
    adata.write_h5ad(tmp_path / "cells.h5ad")
    backed = ad.read_h5ad(tmp_path / "cells.h5ad", backed="r")
    scs.tl.fates(backed)
    scs.tl.fork_genes(backed)
    np.testing.assert_allclose(scs.get.fates(backed), scs.get.fates(adata), atol=1e-3)
    np.testing.assert_allclose(*(scs.get.fork_genes(each)["statistic"] for each in (backed, adata)), atol=0.02)


def test_results_survive_a_file_and_a_subset_and_go_stale(adata, tmp_path):
    saved = round_trip(adata, tmp_path)
    pd.testing.assert_frame_equal(scs.get.fates(saved[:50], "low"), scs.get.fates(adata, "low")[:50])
    assert scs.get.fork_genes(saved).to_csv() == scs.get.fork_genes(adata).to_csv()
    scs.tl.pseudotime(saved, {"stage": "root"}, level=0.5)
    for name in ("fates", "fork_genes"):
        with refused(saved, f"rebuilt.*scs.tl.{name}"):
            getattr(scs.get, name)(saved)


def test_new_cells_take_the_fates_of_a_reference(adata):
    reference = read_fates(adata)
    new = ad.AnnData(np.zeros((5, 2)))
    write_fates(
        new, "hierarchy", reference.fates.mixed(np.eye(5, adata.n_obs)), reference.record.settings, (), "tl.place"
    )
    np.testing.assert_array_equal(scs.get.fates(new), scs.get.fates(adata)[:5])


def test_slingshots_lineages_and_a_users_embedding_serve_too(adata):
    scs.pp.reduce(adata, n_comps=10, scale=False, key_added="pca")
    scs.tl.fates(adata, use_rep="X_pca")
    assert error(adata).mean() < 0.1
    early = np.where(adata.obs["maturity"] < 0.25, "root", np.where(adata.obs["fate"] == "A", "toA", "toBC"))
    adata.obs["cluster"] = np.where(adata.obs["maturity"] > 0.7, adata.obs["fate"], early)
    scs.tl.lineages(adata, "cluster", start="root", end=list("ABC"), use_rep="X_pca", n_iter=0)
    scs.tl.fates(adata, key="lineages")
    table = scs.get.fates(adata, key="lineages")
    assert table.attrs["trajectory"] == "Slingshot"
    assert np.square(table[list("ABC")] - adata.obsm["true_fates"]).sum(axis=1).mean() < 0.13
    assert len(scs.pl.fates(adata, key="lineages")) == 3


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("topology", ["line", "cycle", "two_lines"])
def test_trajectories_without_a_choice(topology):
    adata = simulated(topology, n_cells=200, n_genes=150)
    scs.tl.hierarchy(adata)
    scs.tl.structure(adata, n_iter=19)
    scs.tl.pseudotime(adata, adata.uns["root_cell"], n_iter=0)
    scs.tl.fates(adata)
    expected = np.where(adata.obs["hierarchy_pseudotime"].isna(), np.nan, 1)
    np.testing.assert_allclose(scs.get.fates(adata).sum(axis=1, skipna=False), expected)
    scs.pl.fates(adata)
    scs.pl.fate_time(adata)
    with refused(adata, "No fork"):
        scs.tl.fork_genes(adata)


def test_deciding_genes_lead_their_fork(adata):
    for number, (_, table) in enumerate(scs.get.fork_genes(adata).groupby("fork", observed=True)):
        genes = adata.var.loc[table["gene"]]
        assert ((genes["kind"] == "decision") & (genes["fork"] == number))[:10].mean() >= 0.8
    called = scs.get.fork_genes(adata, "B", max_padj=0.05)
    assert set(called["fate"].str.contains("B")) == {True}
    assert (adata.var["kind"][called["gene"]] == "decision").mean() > 0.9


def test_dense_and_sparse_values_give_the_same_genes(adata):
    adata.X[:, :40] += 1  # detected in every cell
    tables = []
    for form in (np.asarray, sparse.csr_matrix):
        adata.X = form(adata.X)
        scs.tl.fork_genes(adata)
        tables.append(scs.get.fork_genes(adata).sort_values(["fork", "gene"])["statistic"].to_numpy())
    np.testing.assert_allclose(*tables, atol=1e-4)


def test_counts_scaled_values_and_flat_genes(adata):
    expected = scs.get.fork_genes(adata, fork=1)["gene"][:10]
    adata.layers["counts"][:, -1] = 0
    scs.tl.fork_genes(adata, layer="counts")
    table = scs.get.fork_genes(adata, fork=1)
    assert len(set(table["gene"][:10]) & set(expected)) >= 9
    assert table.set_index("gene").loc[adata.var_names[-1], "status"] == "rare after the fork"
    adata.layers["scaled"] = (adata.X - adata.X.mean(axis=0)) / adata.X.std(axis=0)
    scs.tl.fork_genes(adata, layer="scaled")
    table = scs.get.fork_genes(adata, fork=1)
    assert len(set(table["gene"][:10]) & set(expected)) >= 9
    assert table["log2_fold_change"].isna().all()


@pytest.mark.parametrize(
    ("call", "options", "match"),
    [
        (scs.tl.fates, {"fates": ["A", "Z"]}, "fates='Z' is unknown"),
        (scs.tl.fates, {"fates": []}, "one at least"),
        (scs.tl.fates, {"fates": {"x": "A", "y": ["A", "B"]}}, "'A' twice"),
        (scs.tl.fates, {"shares": {"A": 1, "B": 1}}, "lacks 'C'"),
        (scs.tl.fates, {"shares": {"A": 1, "B": 1, "C": 0}}, r"shares\['C'\]"),
        (scs.tl.fates, {"shares": [1, 2, 3]}, "Pass a dict"),
        (scs.tl.fates, {"n_pcs": 5}, "use_rep"),
        (scs.tl.fates, {"key": "other"}, "no rooted trajectory"),
        (scs.tl.fork_genes, {"fates": "A"}, "No fork parts"),
        (scs.tl.fork_genes, {"batch_key": "none"}, "batch_key"),
        (scs.get.fates, {"bound": "top"}, "bound"),
        (scs.get.fates, {"key": "other"}, "no fates under"),
        (scs.get.fork_genes, {"fate": "Z"}, "fate"),
        (scs.pl.fork_genes, {"fork": 3}, "fork=3"),
    ],
)
def test_mistakes_are_refused(whole, call, options, match):
    with refused(whole, match):
        call(whole, **options)


def test_a_users_column_is_not_replaced(adata):
    adata.obs["mine_fate"] = "x"
    with refused(adata, "mine_fate"):
        scs.tl.fates(adata, key_added="mine")


def test_figures_show_the_stored_values(whole):
    table = scs.get.fates(whole)
    panels = scs.pl.fates(whole)
    assert [panel.get_title("left") for panel in panels] == list(table)
    np.testing.assert_allclose(np.sort(panels[0].collections[0].get_array()), np.sort(table.iloc[:, 0]))
    assert scs.pl.fate_time(whole, "B").lines[0].get_ydata()[-10] > 0.95
    assert {text.get_text() for text in scs.pl.fate_polygon(whole, color="stage").texts} == set("ABC")
    ax = scs.pl.fate_groups(whole, "stage")
    assert ax.get_yticklabels()[0].get_text() == "root"
    assert sum(bar.get_width() for bar in ax.patches) == pytest.approx(5)
    assert scs.get.fork_genes(whole)["gene"][0] in {text.get_text() for text in scs.pl.fork_genes(whole).texts}
    plt.close("all")


def test_real_progenitors_go_where_their_sisters_went():
    adata = rooted(ad.read_h5ad(shared("data/larry_clones.h5ad")), "stage", "root", list("ABC"))
    lineages = scs.get.lineages(adata).index
    scs.tl.fates(adata, fates={fate: [name for name in lineages if name[0] == fate] for fate in "ABC"})
    assert error(adata)[adata.obs["scored"]].mean() < 0.43  # a constant gets 0.53


def test_arx_and_hhex_lead_their_fates_in_the_pancreas():
    ends = ["Alpha", "Beta", "Delta", "Epsilon"]
    adata = ad.read_h5ad(shared("data/real/pancreas.h5ad"))
    scs.tl.hierarchy(adata)
    scs.tl.structure(adata, n_iter=19)
    scs.tl.branches(adata, groupby="group", ends=ends)
    scs.tl.pseudotime(adata, {"group": "Ductal"})
    scs.tl.fork_genes(adata)
    leaders = scs.get.fork_genes(adata).groupby("fate", observed=True).head(10)
    fate = dict(zip(leaders["gene"], leaders["fate"], strict=True))
    assert fate["Hhex"] == "Delta"
    assert fate["Arx"] in {"Alpha", "Epsilon"}  # both express it, and a gene is given one side of a fork
