"""Reading gene sets and matching them to gene names."""

import numpy as np
import pandas as pd
import pytest

from sincell_sc._store import gene_sets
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
        ("a\tCDK1\n", "lists no genes"),
        ("", "lists no genes"),
    ],
)
def test_unreadable_files_name_the_cause(tmp_path, content, match):
    with pytest.raises(ValueError, match=match):
        read_gene_sets(gmt(tmp_path, content))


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
