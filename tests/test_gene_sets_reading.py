"""Reading gene sets and matching them to gene names."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest

from sincell_sc._store import gene_sets
from sincell_sc._store.gene_lists import match_gene_list
from sincell_sc._store.gene_sets import match_gene_sets, read_gene_sets

SETS = {"cell cycle": ["CDK1", "TOP2A", "NA"], "muscle": ["MYOG", "MYH3"]}
CLEAN = "cell cycle\tabout it\tCDK1\tTOP2A\tNA\nmuscle\t\tMYOG\tMYH3\n"


def gmt(folder, content):
    path = folder / "sets.gmt"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.rstrip(),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "\ufeff" + CLEAN,
        "\n" + CLEAN.replace("\n", "\n\n \t\n"),
        CLEAN.replace("\n", "\t\t\n"),
        CLEAN.replace("\n", " \n").replace("\tTOP", "\t\t TOP"),
        CLEAN.replace("MYH3", "MYH3\tMYOG\tMYH3"),
        CLEAN.replace("cell cycle", '"cell cycle"').replace("about it", '"about, it'),
        "My sets\t\t\t\n" + CLEAN,
        "# made by hand\n" + CLEAN + CLEAN,
        CLEAN.replace("about it\t", "").replace("\t\t", "\t"),
        CLEAN.replace("\t\t", "\t"),
        CLEAN.replace("CDK1", "CDK1,1.0").replace("TOP2A", "TOP2A, -2e-3").replace("MYOG", "MYOG:0.5"),
        "cell cycle\tCDK1,1\tTOP2A,0,5\tNA,1\nmuscle\tMYOG;2\tMYH3|.5\n",
        CLEAN.replace("about it", "https://example.org/a").replace("\t\t", "\tna\t"),
    ],
)
def test_gmt_files_as_people_save_them(tmp_path, text):
    assert read_gene_sets(gmt(tmp_path, text)) == read_gene_sets(str(gmt(tmp_path, text))) == SETS


@pytest.mark.parametrize(
    ("content", "match"),
    [
        (CLEAN.replace("\t", ","), "Line 1 of sets.gmt has no tab"),
        (CLEAN + "\tx\tCDK1\n", "Line 3 of sets.gmt starts without a name"),
        (CLEAN + "muscle\t\tDES\n", "Two different gene sets are named 'muscle'"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        ("source\ttarget\na\tCDK1\n", "is a table"),
        ("a\tabout it\n", "lists no genes"),
        ("", "lists no genes"),
    ],
)
def test_unreadable_files_name_the_cause(tmp_path, content, match):
    with pytest.raises(ValueError, match=match):
        read_gene_sets(gmt(tmp_path, content))


def test_a_gene_that_describes_its_set_is_no_member_and_an_id_has_no_weight(tmp_path):
    sets = read_gene_sets(gmt(tmp_path, "MYC_UP\tMYC\tHGNC:5\nSOX2_UP\tSOX2\tMGI:7\n"))
    assert sets == {"MYC_UP": ["HGNC:5"], "SOX2_UP": ["MGI:7"]}


@pytest.mark.parametrize(
    "var",
    [
        pd.DataFrame({"feature_name": ["ACTB", "MYH3", "CDK1", "MYOG"]}, [f"ENSG{n:011d}.2" for n in range(4)]),
        pd.DataFrame({"gene_ids": [f"ENSG{n:011d}" for n in range(4)]}, ["ACTB", "MYH3", "CDK1", "MYOG"]),
        pd.DataFrame(
            {"gene_ids": [f"hg19_ENSG{n:011d}" for n in range(4)]},
            ["mm10___Actb", "hg19_MYH3", "hg19_CDK1", "hg19_MYOG"],
        ),
    ],
)
def test_sets_and_lists_match_by_symbol_and_by_id(var, tmp_path):
    adata = ad.AnnData(var=var)
    genes = ["MYOG", "ENSG00000000001", "MYH3"]
    matched = match_gene_sets({"muscle": genes}, adata.var_names[1:], min_size=2, adata=adata)
    assert matched.members["muscle"].tolist() == [0, 2]
    (path := tmp_path / "genes.csv").write_text("id,symbol\nENSG00000000003,MYOG\nENSG00000000001,MYH3\n")
    for listed in (genes, path):
        np.testing.assert_array_equal(match_gene_list(listed, adata.var_names, adata=adata), [np.nan, 1, np.nan, 0])


def test_missing_and_oversized_files(tmp_path, monkeypatch):
    with pytest.raises(FileNotFoundError, match="no file"):
        read_gene_sets(tmp_path / "absent.gmt")
    monkeypatch.setattr(gene_sets, "MAX_GMT_BYTES", 10)
    with pytest.raises(ValueError, match="over the limit"):
        read_gene_sets(gmt(tmp_path, CLEAN))


def test_dicts_tables_and_lists():
    rows = [(name, gene, 1.0) for name, genes in SETS.items() for gene in genes]
    table = pd.DataFrame([*rows, rows[0], (None, "X", 1), ("muscle", None, 1)], columns=["Source", "Target", "weight"])
    assert read_gene_sets(table) == read_gene_sets(table.astype("category")) == SETS
    assert read_gene_sets({name: np.array(genes) for name, genes in SETS.items()}) == SETS
    assert read_gene_sets(pd.Series(SETS)) == SETS
    assert read_gene_sets(pd.Index(SETS["muscle"])) == {"gene_set": SETS["muscle"]}
    assert read_gene_sets({1: [983, 7153.0, np.nan]}) == {"1": ["983", "7153"]}


@pytest.mark.parametrize(
    ("given", "error", "match"),
    [
        ({"a": "CDK1"}, TypeError, "not a list of gene names"),
        ([["CDK1"], ["MYOG"]], TypeError, "not a list of gene names"),
        (None, TypeError, "NoneType"),
        ({}, ValueError, "no genes"),
        (pd.DataFrame({"set": ["a"], "gene": ["b"]}), ValueError, "`source`"),
    ],
)
def test_other_things_are_refused(given, error, match):
    with pytest.raises(error, match=match):
        read_gene_sets(given)


def test_a_repeated_name_gives_all_its_positions_and_odd_sizes_are_skipped():
    sets = {"a": ["B", "A", "Z"], "small": ["C"], "none": ["Y"], "large": list("ABCD")}
    matched = match_gene_sets(sets, list("ABACD"), min_size=2, max_size=4)
    assert {name: genes.tolist() for name, genes in matched.members.items()} == {"a": [0, 1, 2]}
    assert matched.skipped == ["small", "none", "large"]


def test_letter_case_and_other_identifiers():
    mouse = ["Cdk1", "Top2a", "Myog", "Myh3", "C3", "F2"]
    with pytest.raises(ValueError, match="letter case is ignored: a set has 'CDK1' where the data has 'Cdk1'"):
        match_gene_sets(SETS, mouse, min_size=2)
    with pytest.warns(UserWarning, match="'cell cycle', 'muscle'.*letter case"):
        assert list(match_gene_sets(SETS | {"blood": ["C3", "F2"]}, mouse, min_size=2).members) == ["blood"]
    with pytest.raises(ValueError, match="same kind of identifier"):
        match_gene_sets(SETS, ["ENSG1", "ENSG2"], min_size=1)
