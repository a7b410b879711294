"""What the values, covariates and labels of a marker test mean, also after `adata` has changed."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from helpers import refused, round_trip
from markers_data import annotated, umi_cells
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import sincell_sc as scs
from sincell_sc._store.design import read_covariates


def of_a(adata, **options):
    scs.tl.markers(adata, "group", n_jobs=1, **options)
    return scs.get.markers(adata, "A").set_index("gene").loc[adata.var_names]


@pytest.mark.parametrize("form", ["counts", "normalized", "log2", "log10", "raw", "scaled beside counts"])
def test_every_form_of_the_values_gives_one_result(form):
    adata = umi_cells([80, 80], 200, depth=2, changed=10, level=0.5)
    expected = of_a(adata.copy())
    logs = adata.X
    counts = adata.layers.pop("counts")
    if form == "raw":
        adata.raw = adata.copy()
    elif form == "scaled beside counts":
        adata.layers["counts"] = counts
    forms = {"counts": counts, "normalized": logs.expm1(), "log2": logs / np.log(2), "log10": logs / np.log(10)}
    adata.X = forms.get(form, logs.toarray() - 1)
    columns = ["log2fc", "log10_pvalue", "pct_group"]
    assert_allclose(of_a(adata)[columns], expected[columns], atol=1e-3)
    assert adata.uns["markers"]["params"]["use_raw"] == (form == "raw")


@pytest.mark.parametrize("options", [{}, {"method": "negbinom"}, {"sample_key": "donor"}])
def test_a_few_genes_keep_the_depth_of_all(options):
    adata = umi_cells([200, 200], 600, changed=12, level=0, donors=4, shared_donors=True)
    expected = of_a(adata.copy(), **options)[:12]
    adata.X = adata.layers.pop("counts")
    sc.pp.calculate_qc_metrics(adata, percent_top=None, inplace=True)
    found = of_a(adata[:, :12].copy(), **options)
    assert_allclose(found["log2fc"], expected["log2fc"], atol=0.15)
    assert (found["pvalue"] < 0.05).sum() >= (expected["pvalue"] < 0.05).sum() - 1


@pytest.mark.parametrize("method", ["t", "deseq2"])
@pytest.mark.parametrize(("sizes", "level"), [([240, 240], 0), ([24, 400], -1)])
def test_a_few_dominant_genes_change_no_other_in_samples(method, sizes, level):
    if method == "deseq2":
        pytest.importorskip("pydeseq2")
    adata = umi_cells(sizes, 1000 if method == "t" else 120, level=level, donors=4, shared_donors=True)
    counts = adata.layers["counts"].toarray()
    counts[: sizes[0], :3] += counts[: sizes[0]].sum(axis=1, keepdims=True) // 7
    adata = annotated(counts, adata.obs)
    table = of_a(adata, sample_key="donor", method=method, groups="A")
    assert (table["padj"][:3] < 0.05).all() and (table["padj"][3:] < 0.05).sum() <= 3
    plain = of_a(adata, sample_key="donor", method=method, groups="A", size_factors="total")
    assert plain["log2fc"].median() < -0.35 and abs(table["log2fc"].median()) < 0.15


@pytest.mark.parametrize("numbers", [[1, 2, 3], [0.0, 1.0, 2.0], [20230101, 20230315, 20240101]])
def test_numbered_batches_are_labels(numbers):
    adata = umi_cells([150, 150], 100, donors=3, shared_donors=True)
    adata.obs["batch"] = np.array(numbers)[pd.factorize(adata.obs["donor"])[0]]
    assert_frame_equal(of_a(adata, covariates="batch"), of_a(adata, covariates="donor"))


def test_which_numbers_are_labels():
    rng = np.random.default_rng(0)
    donor = np.arange(2000) % 8
    columns = {
        "plate": 100 + np.arange(2000) % 40,
        "failed": np.append(np.arange(1998) % 2, [2, 3]),
        "n_genes": rng.poisson(100, 2000),
        "dose": donor / 2,
        "age": np.array([21, 34, 34, 40, 52, 58, 63, 77])[donor],
        "run": np.array([1, 1, 2, 2, 3, 3, 4, 5])[donor],
        "site": np.array([10, 20, 50])[donor % 3],
    }
    adata = ad.AnnData(obs=pd.DataFrame(columns | {"donor": donor}).rename(index=str))

    def widths(**options):
        return [len(read_covariates(adata, name, **options).names) for name in columns]

    assert widths() == [39, 3, 1, 1, 6, 4, 2]
    assert widths(sample_key="donor") == [39, 3, 1, 1, 1, 4, 2]


@pytest.mark.parametrize("options", [{}, {"reference": "B"}])
@pytest.mark.parametrize("method", ["wilcoxon", "poisson"])
def test_scanpys_slot_holds_scanpys_fold_change(options, method):
    adata = umi_cells([30, 40, 50], 100, changed=10, level=0)
    scs.tl.markers(adata, "group", method=method, **options)
    sc.tl.rank_genes_groups(adata, "group", **options)
    ours, theirs = (
        sc.get.rank_genes_groups_df(adata, "A", key=key).set_index("names")["logfoldchanges"].sort_index()
        for key in ("markers", "rank_genes_groups")
    )
    assert_allclose(ours, theirs, atol=1e-4)


@pytest.fixture
def marked():
    adata = umi_cells([30, 40, 50], 60, changed=10, level=0)
    scs.tl.markers(adata, "group")
    return adata


@pytest.mark.parametrize("names", [["stem", "left", "right"], ["B", "C", "A"]])
@pytest.mark.parametrize("cells", ["same", "shuffled", "subset", "renamed"])
def test_markers_follow_renamed_groups(marked, names, cells, tmp_path):
    expected = scs.get.markers(marked, "A").drop(columns="group")
    marked.rename_categories("group", names)
    adata = round_trip(marked, tmp_path)
    if cells == "renamed":
        adata.obs_names += "-1"
    adata = adata[{"shuffled": np.random.default_rng(0).permutation(120), "subset": slice(0, 120, 3)}.get(cells, ...)]
    assert_frame_equal(scs.get.markers(adata, names[0]).drop(columns="group"), expected, check_dtype=False)
    assert sc.get.rank_genes_groups_df(adata, names[0], key="markers")["names"][0] == expected["gene"][0]


def test_gene_set_tests_follow_their_markers(marked):
    scs.tl.enrichment(marked, {"changed": list(marked.var_names[:10])})
    expected = scs.get.enrichment(marked, "A")["pvalue"]
    marked.rename_categories("group", ["B", "C", "A"])
    assert_allclose(scs.get.enrichment(marked, "B")["pvalue"], expected)
    marked.obs["group"] = np.arange(120) % 2
    with refused(marked, "groups of 'group' have changed"):
        scs.get.enrichment(marked)


@pytest.mark.parametrize("change", ["shuffle", "merge", "split", "unlabel"])
@pytest.mark.parametrize("repeated_names", [False, True])
@pytest.mark.filterwarnings("ignore:Observation names")
def test_markers_of_other_groups_are_refused(marked, change, repeated_names):
    if repeated_names:
        marked.obs_names = ["cell"] * 120
        scs.tl.markers(marked, "group")
        assert len(scs.get.markers(marked[:50])) == 180
    labels = marked.obs["group"].to_numpy(object)
    marked.obs["group"] = {
        "shuffle": np.random.default_rng(0).permutation(labels),
        "merge": np.where(labels == "C", "B", labels),
        "split": np.where(np.arange(120) < 10, "D", labels),
        "unlabel": np.where(np.arange(120) < 10, None, labels),
    }[change]
    for reader in (scs.get.markers, scs.pl.markers):
        with refused(marked, "groups of 'group' have changed .* Run `scs.tl.markers`"):
            reader(marked)


@pytest.mark.parametrize(("n_groups", "for_scanpy"), [(630, True), (700, False)])
def test_many_groups_can_be_saved(n_groups, for_scanpy, tmp_path, recwarn):
    labels = [f"CD4-positive, alpha-beta memory T cell {cell % n_groups}" for cell in range(3 * n_groups)]
    adata = annotated(np.random.default_rng(0).poisson(30, (len(labels), 3)), {"group": labels})
    scs.tl.markers(adata, "group", method="wilcoxon")
    assert any("cannot hold scanpy's arrays" in str(each.message) for each in recwarn) != for_scanpy
    saved = round_trip(adata, tmp_path)
    assert len(scs.get.markers(saved)) == 3 * n_groups and ("names" in saved.uns["markers"]) == for_scanpy


def test_genes_are_shown_by_symbol(marked):
    marked.var["feature_name"] = marked.var_names.str.upper()
    table = scs.get.markers(marked)
    assert (table["symbol"] == table["gene"].str.upper()).all()
    assert {text.get_text() for text in scs.pl.markers(marked, labels=["G1", "g2"]).texts} == {"G1", "G2"}
