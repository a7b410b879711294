"""Choosing genes by a statistic or from a list."""

import gzip
import json

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from helpers import DATA, log_normalize, refused, round_trip, shared
from scipy import sparse, stats

import sincell_sc as scs


def chosen(adata):
    return scs.get.top_genes(adata).query("selected")["gene"].tolist()


def sparse_counts(seed=0):
    """Return 1,000 genes, of which the last 20 mark one cell in thirty."""
    rng = np.random.default_rng(seed)
    means = np.outer(rng.lognormal(0, 0.3, 900), rng.lognormal(-1.5, 1.3, 1000))
    means[:, -20:] = 0.02
    means[:30, -20:] = 5
    return ad.AnnData(sparse.csr_matrix(rng.poisson(means), dtype=np.float32))


@pytest.fixture
def named():
    names = ["Actb", "Gapdh", "NA", "Sox2", "H2-K1", "7157", "abc", "ABC"]
    return ad.AnnData(np.ones((2, len(names))), var=pd.DataFrame(index=names))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize(("by", "name"), [("mean", "mean"), ("median", "median"), ("mad", "mad"), ("variance", "var")])
def test_statistics_match_r(by, name, form):
    counts = pd.read_csv(DATA / "normalize/norm_counts.csv.gz", index_col=0).to_numpy()
    expected = np.array(json.loads((DATA / "normalize/norm_expected.json").read_text())["log2_rpm"][name])
    adata = ad.AnnData(form(np.log2(1 + 1e6 * counts / counts.sum(axis=1, keepdims=True))))
    scs.pp.top_genes(adata, 25, by=by)
    np.testing.assert_allclose(adata.var["highly_variable_score"], expected, rtol=1e-8)
    assert chosen(adata) == list(adata.var_names[np.argsort(-expected)[:25]])


@pytest.mark.parametrize("n_cells", [7, 8])
def test_sparse_medians_equal_dense_ones_with_negative_values(n_cells):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(n_cells, 200)) * (rng.random((n_cells, 200)) < 0.5)
    adata = ad.AnnData(sparse.csr_matrix(values))
    for by, expected in {
        "median": np.median(values, axis=0),
        "mad": 1.4826 * stats.median_abs_deviation(values),
    }.items():
        scs.pp.top_genes(adata, by=by)
        np.testing.assert_allclose(adata.var["highly_variable_score"], expected)


def test_mad_gives_the_genes_of_sake():
    adata = ad.read_h5ad(shared("data/ting_ctc.h5ad"))
    with pytest.warns(UserWarning, match="among 6 genes"):
        scs.pp.top_genes(adata, by="mad")
    differing = adata.var[adata.var["highly_variable"] != adata.var["sake_top5000"]]
    assert len(differing) <= 6
    assert differing["highly_variable_score"].nunique() <= 1


@pytest.mark.parametrize("prepare", [log_normalize, lambda adata: adata])
def test_the_default_finds_the_markers_of_a_small_group_in_sparse_data(prepare):
    adata = prepare(sparse_counts())
    scs.pp.top_genes(adata, 50)
    assert adata.var["highly_variable"].iloc[-20:].all()
    assert adata.var["highly_variable"].sum() == 50


def test_ties_of_the_mad_go_by_variance_and_not_by_file_order():
    adata = log_normalize(sparse_counts())
    backwards = adata[:, ::-1].copy()
    for each in (adata, backwards):
        with pytest.warns(UserWarning, match="genes whose mad is 0"):
            scs.pp.top_genes(each, 500, by="mad")
    assert chosen(adata) == chosen(backwards)
    tied = adata[:, chosen(adata)[-100:]].X.toarray().var(axis=0, dtype=float)
    assert (np.diff(tied) <= 1e-12).all()


def test_constant_and_masked_genes_are_never_chosen():
    adata = ad.AnnData(np.array([[0, 5, 1, 1, 9], [0, 5, 2, 4, 0.5]]))
    scs.pp.top_genes(adata, by="mean", mask_var=np.arange(5) < 4)
    assert chosen(adata) == ["3", "2"]
    scs.pp.top_genes(adata, 1)
    assert chosen(adata) == ["4"]


@pytest.mark.parametrize(
    "text",
    [
        "Sox2\nActb\nNA\n7157",
        "Gene\nSox2\nActb\nNA\n7157\n",
        "\ufeffGene\r\n\r\nSox2\r\n Actb \r\n\r\nNA\r\n7157\r\nSox2\r\n",
        '"Gene"\r"Sox2"\r"Actb"\r"NA"\r"7157"\r',
        "'Sox2'\n'Actb'\n'NA'\n'7157'\n",
        '"","x"\n"1","Sox2"\n"2","Actb"\n"3","NA"\n"4","7157"\n',
        '"x"\n"1" "Sox2"\n"2" "Actb"\n"3" "NA"\n"4" "7157"\n',
        "My markers;\n;\ngene_name;score\nSOX2;1,5\nactb;2\nNA;3\n7157;1\n",
        "# markers\nsymbol\tgene\nSox2\tSox2\nActb\tActb\nNA\tNA\n7157\t7157\n",
        "My markers\nSox2\nActb\nNA\n7157\n",
        "Sox2, Actb, NA, 7157\n",
    ],
)
def test_a_list_reads_the_same_however_it_was_saved(named, text, tmp_path):
    (tmp_path / "genes.csv").write_bytes(text.encode())
    (tmp_path / "genes.txt.gz").write_bytes(gzip.compress(text.encode()))
    for path in (tmp_path / "genes.csv", str(tmp_path / "genes.txt.gz")):
        scs.pp.top_genes(named, genes=path)
        assert chosen(named) == ["Sox2", "Actb", "NA", "7157"]


def test_missing_genes_are_named_even_on_the_first_line(named, tmp_path):
    (tmp_path / "genes.txt").write_text("Gene\nNanog 2\nABC\n1-Mar\nAbc\n")
    with pytest.warns(UserWarning, match="3 of the 4 .*'Nanog 2', '1-Mar', 'Abc'"):
        scs.pp.top_genes(named, genes=tmp_path / "genes.txt")
    assert chosen(named) == ["ABC"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (b"ENSG01\nENSG02\n", "None of the listed genes"),
        (b"Actb,Sox2\nGapdh,NA\n", "columns 1 and 2"),
        ("Actb\n".encode("utf-16"), "not UTF-8"),
    ],
)
def test_an_unusable_file_is_refused(named, content, message, tmp_path):
    (tmp_path / "genes.txt").write_bytes(content)
    with refused(named, message):
        scs.pp.top_genes(named, genes=tmp_path / "genes.txt")


def test_bad_options_are_refused(named):
    with refused(named, "not a file", FileNotFoundError):
        scs.pp.top_genes(named, genes="Actb")
    for options, message in [
        ({"by": "sd"}, "unknown"),
        ({"n_genes": 0}, "out of range"),
        ({"genes": ["Actb"], "by": "mad"}, "Leave out `by`"),
        ({}, "No gene varies"),
    ]:
        with refused(named, message):
            scs.pp.top_genes(named, **options)


def test_the_choice_is_saved_drawn_and_used(tmp_path):
    adata = log_normalize(sparse_counts()[:200].copy())
    scs.pp.top_genes(adata, 40)
    adata = round_trip(adata, tmp_path)
    assert [len(points.get_offsets()) for points in scs.pl.top_genes(adata).collections] == [960, 40]
    scs.pp.reduce(adata)
    scs.pp.top_genes(adata, genes=["5", "3"])
    assert chosen(adata) == ["5", "3"]
    assert "highly_variable_score" not in adata.var
    adata.var["highly_variable"] = True
    with pytest.raises(ValueError, match="has changed"):
        scs.get.top_genes(adata)


def test_an_earlier_choice_of_variable_genes_is_replaced_but_no_other_column():
    adata = scs.datasets.simulate("none", n_cells=50, n_genes=40)
    adata.var["highly_variable"] = True
    adata.var["highly_variable_rank"] = 0.0
    adata.var["mine"] = True
    scs.pp.top_genes(adata, 5)
    assert adata.var["highly_variable"].sum() == adata.var["highly_variable_rank"].count() == 5
    with pytest.raises(ValueError, match="would replace"):
        scs.pp.top_genes(adata, 5, key_added="mine")
