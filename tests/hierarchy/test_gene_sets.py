"""The association of a hierarchy with gene sets."""

import anndata as ad
import joblib
import numpy as np
import pandas as pd
import pytest
from helpers import DATA, refused, round_trip, shared, simulated
from scipy import sparse

import sincell_sc as scs
from sincell_sc._graph import Graph
from sincell_sc._hierarchy import gene_set_recovery
from sincell_sc._hierarchy.gene_set_recovery import Recovery
from sincell_sc._space import Expression

SINCELL = {"method": "mst", "reduction": "ica"}


def associate(adata, sets, **options):
    scs.tl.gene_set_association(adata, sets, **{"min_size": 10, "n_iter": 19, "max_iter": 19} | options)
    return scs.get.gene_set_association(adata)


def random_sets(genes, n_sets):
    rng = np.random.default_rng(0)
    return {f"set/{i}": list(rng.choice(genes, rng.integers(25, 35), replace=False)) for i in range(n_sets)}


@pytest.fixture
def built(late):
    scs.tl.hierarchy(late, **SINCELL)
    return late


def test_similarities_are_those_of_sincell(built):
    table = pd.read_csv(DATA / "hierarchy/gene_subsets.csv.gz").set_axis(["source", "target"], axis=1)
    expected = pd.read_csv(DATA / "hierarchy/subset_similarity.csv").query("cells == '72h' and space == 'ica-2'")
    expected = expected[expected["graph"] == "mst"]
    found = associate(built, table, n_iter=1, max_iter=1).loc[expected["subset"].astype(str)]
    assert found["n_genes"].tolist() == [287] * 20
    np.testing.assert_allclose(found["similarity"], expected["similarity"], atol=1e-6)


def test_reactome_pvalues_are_those_of_sincell(built):
    expected = pd.read_csv(shared("reference/hierarchy/gene_sets_72h.csv"), index_col=0)
    scs.tl.gene_set_association(built, shared("data/reactome.gmt"), min_size=30, null="random")
    found = scs.get.gene_set_association(built)
    assert (len(found), found.attrs["n_skipped"], found.attrs["total_draws"]) == (7, 667, 6000)  # two sizes are equal
    np.testing.assert_allclose(found.loc[expected.index, "similarity"], expected["similarity"], atol=1e-6)
    np.testing.assert_allclose(found.loc[expected.index, "pvalue"], expected["p_value"], atol=0.07)


def test_only_the_matched_null_holds_its_size_on_variable_genes():
    adata = simulated(n_cells=40, n_genes=600)
    scs.tl.hierarchy(adata, **SINCELL)
    variable = random_sets(adata.var_names[np.argsort(-adata.X.var(axis=0))[:120]], 150)
    assert (associate(adata, random_sets(adata.var_names, 150))["pvalue"] <= 0.05).mean() <= 0.09
    assert (associate(adata, variable)["pvalue"] <= 0.05).mean() <= 0.09
    assert (associate(adata, variable, null="random")["pvalue"] <= 0.05).mean() > 0.3


def with_planted_set(n_cells):
    """Return data in which the first 40 genes follow a trajectory, and 120 others vary as much at random."""
    rng = np.random.default_rng(0)
    values = rng.normal(5, 0.5, (n_cells, 400))
    values[:, :160] += np.sin(3 * rng.random((n_cells, 1)) + rng.uniform(0, 6, 160))
    values[:, 40:] = rng.permuted(values[:, 40:], axis=0)
    return ad.AnnData(values)


def test_a_planted_set_reaches_significance_beyond_n_iter():
    adata = with_planted_set(50)
    scs.tl.hierarchy(adata, **SINCELL)
    table = associate(adata, random_sets(adata.var_names, 39) | {"planted": adata.var_names[:30]}, max_iter=None)
    assert table.index[table["padj"] <= 0.05].tolist() == ["planted"]
    assert table.loc["planted", "n_draws"] > 800 > 30 > table["n_draws"].median()


def test_many_cells_are_tested_on_a_sample_and_reported_on_all():
    adata = with_planted_set(400)
    scs.tl.hierarchy(adata)
    sets = {"planted": adata.var_names[:30], "decoys": adata.var_names[40:70]}
    sampled, whole = (associate(adata, sets, statistic="similarity", max_cells=size) for size in (150, None))
    assert (sampled.attrs["n_cells"], whole.attrs["n_cells"]) == (150, 400)
    assert sampled["similarity"].equals(whole["similarity"])
    assert whole["statistic"].equals(whole["similarity"])
    assert sampled.loc["planted", "statistic"] > 0.8
    assert sampled.loc["planted", "pvalue"] == 0.05 < sampled.loc["decoys", "pvalue"]


def test_the_default_hierarchy_is_tested_by_recovery_on_all_cells():
    adata = with_planted_set(400)
    scs.tl.hierarchy(adata)
    sets = {"planted": adata.var_names[:30], "decoys": adata.var_names[40:70]}
    sampled, whole = associate(adata, sets, max_cells=150), associate(adata, sets, max_cells=None)
    assert (sampled.attrs["statistic"], sampled.attrs["n_cells"]) == ("recovery", 400)
    assert sampled.drop(columns="similarity").equals(whole.drop(columns="similarity"))
    assert whole["similarity"].equals(associate(adata, sets, statistic="similarity", n_iter=1)["similarity"])
    assert sampled.loc["planted", ["similarity", "statistic"]].min() > 0.8
    assert sampled.loc["planted", "pvalue"] == 0.05 < sampled.loc["decoys", "pvalue"]


def on_a_line(n_cells, batch_shift=0):
    """Return cells in a row, their graph, and a batch each. Genes 0 to 9 follow them, and 10 to 19 the batch."""
    rng = np.random.default_rng(0)
    place = np.sort(rng.normal(size=n_cells))
    batches = (place + rng.normal(size=n_cells) > 0).astype(np.int64)
    values = rng.normal(size=(n_cells, 30))
    values[:, :10] += np.outer(place, np.linspace(0.1, 0.6, 10))
    values[:, 10:20] += batch_shift * batches[:, None]
    graph = Graph.from_edges(n_cells, (np.arange(n_cells - 1), np.arange(1, n_cells), np.diff(place)))
    return values, place, graph, batches


@pytest.mark.parametrize("most_cells", [4000, 3000])
def test_recovery_is_what_a_regression_on_the_genes_explains(monkeypatch, most_cells):
    monkeypatch.setattr(gene_set_recovery, "_SHARED_NOISE", 0)
    monkeypatch.setattr(gene_set_recovery, "_MOST_CELLS", most_cells)
    values, place, graph, _ = on_a_line(4000)
    recovery = Recovery.of(Expression(values), graph)
    assert recovery.n_cells == most_cells
    for genes in (np.arange(4), np.arange(5, 15), np.arange(30), np.arange(20, 30)):
        unexplained = np.linalg.lstsq(values[:, genes], place - place.mean(), rcond=None)[1][0]
        assert recovery(genes, None).similarity == pytest.approx(1 - unexplained / 4000 / place.var(), abs=0.02)


def test_genes_that_differ_between_batches_recover_nothing():
    values, _, graph, batches = on_a_line(1000, batch_shift=2)
    merged, unmerged = (Recovery.of(Expression(values, batches=each), graph) for each in (batches, None))
    assert merged(np.arange(10, 20), None).similarity < 0.03 < 0.3 < unmerged(np.arange(10, 20), None).similarity


def test_recovery_holds_its_size_on_variable_genes():
    adata = simulated(n_cells=60, n_genes=600)
    scs.tl.hierarchy(adata)
    variable = random_sets(adata.var_names[np.argsort(-adata.X.var(axis=0))[:120]], 150)
    assert (associate(adata, variable)["pvalue"] <= 0.05).mean() <= 0.09


@pytest.mark.parametrize("recipe", [SINCELL, {}])
def test_workers_storage_and_the_order_of_sets_change_nothing(built, recipe):
    scs.tl.hierarchy(built, **recipe)
    sets = random_sets(built.var_names, 40)
    expected = associate(built, sets, n_jobs=1)
    backwards = {name: sets[name][::-1] for name in reversed(sets)}
    pd.testing.assert_frame_equal(associate(built, backwards, n_jobs=3), expected, check_exact=True)
    with joblib.parallel_config(backend="loky"):
        few = dict(list(sets.items())[:1])
        pd.testing.assert_frame_equal(associate(built, few, n_jobs=2), associate(built, few, n_jobs=1))
    built.X = sparse.csc_matrix(built.X)
    pd.testing.assert_frame_equal(associate(built, sets), expected)
    assert not associate(built, sets, rng=1)["pvalue"].equals(expected["pvalue"])


@pytest.mark.parametrize(
    "recipe",
    [{}, {"method": "imc", "reduction": None, "metric": "spearman"}, {"method": "sst", "cluster": "mutual_knn"}],
)
@pytest.mark.parametrize("null", ["matched", "random"])
def test_a_set_of_all_genes_is_the_hierarchy_and_no_discovery(late, recipe, null):
    scs.tl.hierarchy(late, **recipe)
    table = associate(late, late.var_names, null=null, n_iter=3, max_iter=3)
    np.testing.assert_allclose(table[["similarity", "pvalue", "null_overlap"]], [[1, 1, 1]])


def test_only_filtered_genes_count_and_a_repeated_name_takes_all_matches(late):
    late.X[:, 0], late.X[:, 2] = 1, late.X[:, 1]
    late.var["highly_variable"] = np.arange(late.n_vars) != 3
    names = list(late.var_names)
    late.var_names = [*names[:-1], names[4]]
    scs.tl.hierarchy(late, **SINCELL)
    assert associate(late, names[:20])["n_genes"].item() == 20 - 3 + 1


def test_small_sets_are_skipped_and_counted(built):
    table = associate(built, {"fine": built.var_names[:20], "small": built.var_names[:3], "absent": ["x"]})
    assert (table.index.tolist(), table.attrs["skipped"], table.attrs["n_skipped"]) == (
        ["fine"],
        ["small", "absent"],
        2,
    )


def test_a_cell_that_is_constant_over_a_set_gives_one_warning(late):
    late.X[0, :20] = 0
    scs.tl.hierarchy(late, method="mst", reduction=None, metric="pearson")
    with pytest.warns(UserWarning, match="constant over the genes") as caught:
        assert associate(late, late.var_names[:20])["similarity"].notna().all()
    assert len(caught) == 1


def test_equal_path_lengths_give_nan():
    adata = ad.AnnData(np.eye(3) / 2)
    scs.tl.hierarchy(adata, method="sst", reduction=None, cluster="cutoff", max_distance=9)
    with pytest.warns(UserWarning, match="NaN"):
        assert associate(adata, ["0", "1"], min_size=2)[["similarity", "pvalue", "padj"]].isna().all(axis=None)


@pytest.mark.parametrize(
    ("options", "match"),
    [
        ({"min_size": 50}, "has 20 of the 575 genes that the hierarchy was built from"),
        ({"max_size": 12}, "at most max_size=12"),
        ({"n_iter": 0}, "n_iter=0"),
        ({"max_iter": 5}, "max_iter=5"),
        ({"max_cells": 2}, "max_cells=2"),
        ({"null": "uniform"}, "'matched', 'random'"),
        ({"statistic": "mean"}, "'recovery', 'similarity'"),
        ({"key": "other"}, "no result of `scs.tl.hierarchy`"),
        ({"key_added": "hierarchy"}, "would replace the result of `scs.tl.hierarchy`"),
    ],
)
def test_bad_options_are_refused(built, options, match):
    with refused(built, match):
        associate(built, built.var_names[:20], **options)


def test_bad_sets_and_data_are_refused(built):
    with refused(built, "match if letter case is ignored"):
        associate(built, built.var_names[:20].str.title())
    with refused(built, "above the rank of the gene set 'one'"):
        associate(built, {"one": built.var_names[:1]}, min_size=1)
    associate(built, built.var_names[:20])
    with pytest.raises(ValueError, match="computed on 49 cells"):
        scs.get.gene_set_association(built[:9])
    scs.tl.hierarchy(built, use_rep="X_hierarchy", key_added="embedded")
    with refused(built, "use_rep"):
        associate(built, built.var_names[:20], key="embedded")
    scs.tl.hierarchy(built, method="imc")
    with refused(built, "rebuilt"):
        scs.get.gene_set_association(built)
    built.X[0] += 1
    with refused(built, "have changed"):
        associate(built, built.var_names[:20])


@pytest.mark.filterwarnings("ignore:Writing zarr v2")
@pytest.mark.parametrize("kind", ["h5ad", "zarr"])
def test_the_result_survives_a_file(built, tmp_path, kind):
    expected = associate(built, random_sets(built.var_names, 2) | {"too/small": ["x"]})
    found = scs.get.gene_set_association(round_trip(built, tmp_path, kind))
    pd.testing.assert_frame_equal(found, expected)
    assert found.attrs == expected.attrs


def test_the_figure_shows_the_top_sets_against_their_nulls(built):
    table = associate(built, random_sets(built.var_names, 3) | {r"$\bad$" + "x" * 80: built.var_names[:20]})
    ax = scs.pl.gene_set_association(built)
    ax.figure.canvas.draw()
    np.testing.assert_allclose(ax.lines[-1].get_xdata(), table["similarity"])
    np.testing.assert_allclose(np.array(ax.collections[0].get_segments())[:, :, 0], table[["null_low", "null_high"]])
    assert len(scs.pl.gene_set_association(built, n_sets=2).get_yticks()) == 2
    assert scs.pl.gene_set_association(built, sets="set/1").get_yticklabels()[0].get_text().startswith("set/1 (")
    with pytest.raises(ValueError, match="not tested"):
        scs.pl.gene_set_association(built, sets=["absent"])
