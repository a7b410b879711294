"""Reading tables as spreadsheets and R save them, 10x output and AnnData files."""

import bz2
import gzip
import lzma

import anndata as ad
import h5py
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.io import mmwrite

from sincell_sc import io
from sincell_sc._matrix import dense
from sincell_sc.io import _rows, _table

CLEAN = ",g1,NA,g3\nc1,1.5,0,3\nNA,0,2.25,1000\n007,4,0,0.001\n"
EXPECTED = pd.DataFrame([[1.5, 0, 3], [0, 2.25, 1000], [4, 0, 0.001]], ["c1", "NA", "007"], ["g1", "NA", "g3"])
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def read(tmp_path):
    def call(content, name="table.csv", **options):
        options.setdefault("cells", "rows")
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return io.read(tmp_path / name, **options)

    return call


def check(adata, expected=EXPECTED):
    assert (list(adata.obs_names), list(adata.var_names)) == (list(expected.index), list(expected.columns))
    np.testing.assert_array_equal(dense(adata.X), expected)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.strip(),
        "cell" + CLEAN,
        "# cell" + CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", "\xa0,"),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("\n", ',"",""\n'),
        CLEAN.replace("\n", "\n\n,,,\n  \n"),
        "," + CLEAN.replace("\n", "\n,"),
        CLEAN[1:],
        CLEAN[1:].replace(",", "\t").replace(".", ","),
        CLEAN.replace("0.001", "1e-03").replace("1000", "1E+3"),
        "Counts of run 7\n\n" + CLEAN,
        "Counts, run 7\n" + CLEAN,
        "# made by a, b, c\n" + CLEAN,
        EUROPEAN,
        "sep=;\nCounts, 2024;;;\n;;;\n" + EUROPEAN,
        '"","g1","NA","g3"\n"c1","1,5","0","3"\n"NA","0","2,25","1000"\n"007","4","0","0,001"\n',
        '"g1" "NA" "g3"\n"c1" 1.5 0 3\n"NA" 0 2.25 1000\n"007" 4 0 0.001\n',
        '"","cell","g1","NA","g3"\n"1","c1",1.5,0,3\n"2","NA",0,2.25,1000\n"3","007",4,0,0.001\n',
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(read, text):
    check(read(text))


@pytest.mark.parametrize(("ending", "module"), [("gz", gzip), ("bz2", bz2), ("XZ", lzma)])
def test_compressed_tables(read, ending, module):
    check(read(module.compress(("\ufeff" + EUROPEAN).encode()), f"table.csv.{ending}"))


@pytest.mark.parametrize("seed", range(40))
def test_random_tables_come_back_exactly(read, seed, monkeypatch):
    monkeypatch.setattr(_rows, "_BLOCK_FIELDS", 10)
    rng = np.random.default_rng(seed)
    shape = rng.integers(1, 9, 2)
    values = rng.poisson(1, shape) * (rng.normal(size=shape) if seed % 2 else 1)
    table = pd.DataFrame(values, [f'c;{i} "é"' for i in range(shape[0])], [f"g,{i}" for i in range(shape[1])])
    sep, decimal, cells = rng.choice(list(",;\t ")), rng.choice(list(".,")), rng.choice(["rows", "columns"])
    saved = table if cells == "rows" else table.T
    text = saved.to_csv(sep=str(sep), decimal=str(decimal), index_label=[False, "id"][rng.integers(2)])
    check(read(text, cells=cells), table)
    check(read(text, cells=cells, decimal=decimal), table)


@pytest.mark.parametrize("row", ["x,1,2,3", "x,1", "x,,1", '"x,y",1', 'x,1,"2', "x,nan,1", "x,1\0\0,2", "x,1e999,1"])
def test_a_bad_row_is_named_wherever_it_lies_in_a_block(read, row, monkeypatch):
    monkeypatch.setattr(_rows, "_BLOCK_FIELDS", 6)
    for place in range(7):
        lines = [",a,b", *(f"c{i},0,{i}" for i in range(7))]
        lines.insert(place + 1, row)
        with pytest.raises(ValueError, match=f"line {place + 2}\\b"):
            read("\n".join(lines))


def test_numbers_as_names(read):
    check(read(",0,1\n0,5,6\n1,7,8\n"), pd.DataFrame([[5, 6], [7, 8]], ["0", "1"], ["0", "1"]))
    expected = pd.DataFrame([[5, 7], [6, 8]], ["a", "b"], ["7157", "672"])
    check(read("entrez_id,a,b\n7157,5,6\n672,7,8\n", cells="columns"), expected)


def test_a_table_without_row_names_keeps_its_first_column(read):
    check(read("g1,g2\n0,1\n0,2\n3,0\n"), pd.DataFrame([[0, 1], [0, 2], [3, 0]], ["0", "1", "2"], ["g1", "g2"]))


def test_decimal_settles_thousands(read):
    assert read(";a;b\nc;1.234;5\n", decimal=",").X.tolist() == [[1234, 5]]
    assert read(";a;b\nc;1.234;5\n", decimal=".").X.tolist() == [[1.234, 5]]
    assert read(',a,b\nc,"1,234,567.5",5\n', decimal=".").X.tolist() == [[1234567.5, 5]]
    assert read(";a;b\nc;1,234;5\n" + "".join(f"c{i};1;1\n" for i in range(600)) + "d;0,5;1\n").X[0, 0] == 1.234


def test_sparse_counts_stay_sparse_and_repeated_names_are_numbered(read):
    with pytest.warns(UserWarning, match="'1-Mar' are repeated"):
        adata = read(",1-Mar,1-Mar,g\na,0,0,1\nb,0,2,0\n")
    assert sparse.issparse(adata.X)
    assert adata.X.dtype == np.float32
    assert list(adata.var_names) == ["1-Mar", "1-Mar-1", "g"]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "empty"),
        (",g1,g2\n", {}, "no rows"),
        ("Dear colleague,\nsee below.\n", {}, "no rows of a name and numbers"),
        (CLEAN.split("\n", 1)[1], {}, "line 1 holds numbers where the header should be"),
        ("gene,a,b\nx,1,2,3\ny,1,2,3\n", {}, "header in line 1 has 3 fields"),
        (CLEAN.replace("NA,g3", ",g3"), {}, "column 3 has no name"),
        (CLEAN.replace("2.25", "NA"), {}, "line 3 has no value .* column 'NA'"),
        (CLEAN.replace("2.25", ""), {}, "line 3 has no value"),
        (CLEAN.replace("2.25", "inf"), {}, "'inf' in line 3"),
        (CLEAN.replace("2.25", "2_5"), {}, "'2_5' in line 3"),
        (CLEAN.replace("2.25", "TRUE"), {}, "'TRUE' in line 3"),
        (CLEAN.replace("2.25", "2,25"), {}, "line 3, .* has 5 fields"),
        (",a,b\nc,0,TRUE\nd,FALSE,0\ne,0,0\n", {}, "'TRUE' in line 2"),
        (",a,b\nc,1,2,3\nd,1\ne,1,2\nf,1,2\n", {}, "line 2, .* has 4 fields"),
        (";a;b\nc;1.234.567;5\n", {}, "'1.234.567' in line 2.* groups thousands"),
        ("x\n,1\n,2\n", {}, "cannot be read"),
        (CLEAN[:-7], {}, "line 4, .* has 3 fields"),
        (CLEAN.replace("\nNA", '\n"NA'), {}, "quote in line 3"),
        (CLEAN.replace("\nNA", "\n"), {}, "line 3 has nothing in its first column"),
        (CLEAN.replace("\nc1", "\ntype,T,B,T\nc1"), {}, "'T' in line 2"),
        ("cell,a,b\n,1,2\n,1,3\n", {}, "nothing below"),
        (CLEAN + "Total,5.5,2.25,1003\n", {}, "'Total' is a summary"),
        ("id,a,kind,b\nE1,1,coding,2\n", {}, "'coding' in line 2, column 'kind'"),
        ("id,a,b\nE1,1,12%\nE2,1,5%\n", {}, "'12%' in line 2"),
        ("g1,g2\n1,5\n2,6\n", {}, "may be names or values"),
        (";a;b\nc;1.234;5\n", {}, "'1.234' in line 2 may mark decimals or thousands"),
        (',a,b\nc,"1,234",5\n', {}, "decimals or thousands"),
        (";a;b\nc;1.234;5,5\n", {}, "both"),
        (EUROPEAN, {"decimal": "."}, "'1,5' in line 2"),
        (CLEAN.encode("utf-16"), {}, "not UTF-8"),
        pytest.param(gzip.compress(CLEAN.encode(), mtime=0)[:-9], {"name": "table.csv.gz"}, "damaged", id="cut gzip"),
        (CLEAN, {"name": "table.xlsx"}, "Save the sheet"),
        (CLEAN, {"name": "table.h5ad"}, "cannot be read as an h5ad file"),
        (CLEAN, {"name": "table.h5ad", "cells": "columns"}, "not a table"),
        (CLEAN, {"cells": "genes"}, "unknown"),
        (CLEAN, {"sep": ";;"}, "one character"),
    ],
)
def test_what_cannot_be_read_safely_is_refused_in_one_line(read, content, options, message):
    with pytest.raises(ValueError, match=message) as caught:
        read(content, **options)
    assert "\n" not in str(caught.value)


def test_missing_and_huge_files_are_refused(read, tmp_path, monkeypatch):
    with pytest.raises(FileNotFoundError, match="does not exist"):
        io.read(tmp_path / "absent.csv")
    with pytest.raises(ValueError, match="no matrix"):
        io.read(tmp_path)
    monkeypatch.setattr(_table, "MAX_BYTES", 10)
    with pytest.raises(ValueError, match="over the limit"):
        read(CLEAN)


@pytest.mark.filterwarnings("ignore:.*[Zz]arr")
def test_anndata_files(tmp_path):
    adata = ad.AnnData(EXPECTED)
    for name in ("a.h5ad", "a.h5"):
        adata.write_h5ad(tmp_path / name)
    adata.write_zarr(tmp_path / "store")
    for name in ("a.h5ad", "a.h5", "store"):
        check(io.read(str(tmp_path / name)))


COUNTS = sparse.csc_matrix([[1, 0], [0, 2], [3, 4], [90, 80]])
FEATURES = [(f"E{i}", name, "Gene Expression") for i, name in enumerate(["NA", "A", "A"])] + [("P", "CD3", "Antibody")]
TENX = pd.DataFrame(COUNTS.toarray()[:3].T, ["AC-1", "GT-1"], ["NA", "A", "A-1"])


@pytest.mark.parametrize(("prefix", "features", "ending"), [("", "features", ".gz"), ("GSM1_", "genes", "")])
def test_10x_folders(tmp_path, prefix, features, ending):
    matrix = tmp_path / f"{prefix}matrix.mtx{ending}"
    with (gzip.open if ending else open)(matrix, "wb") as file:
        mmwrite(file, COUNTS)
    pd.DataFrame(FEATURES).to_csv(tmp_path / f"{prefix}{features}.tsv.gz", sep="\t", header=False, index=False)
    with pytest.raises(ValueError, match=r"barcodes.tsv \(or .gz\) is missing"):
        io.read(tmp_path)
    (tmp_path / f"{prefix}barcodes.tsv").write_text("barcode\nAC-1\nGT-1\n")
    with pytest.raises(ValueError, match="3 barcodes"):
        io.read(tmp_path)
    (tmp_path / f"{prefix}barcodes.tsv").write_text("AC-1\nGT-1\n")
    for path in (tmp_path, matrix):
        check(adata := io.read(path), TENX)
        assert list(adata.var["gene_ids"]) == ["E0", "E1", "E2"]


def test_10x_hdf5(tmp_path):
    with h5py.File(tmp_path / "filtered.h5", "w") as file:
        for name in ("data", "indices", "indptr", "shape"):
            file[f"matrix/{name}"] = np.array(getattr(COUNTS, name), np.int32)
        file["matrix/barcodes"] = np.array(TENX.index, "S")
        for name, column in zip(("id", "name", "feature_type"), zip(*FEATURES, strict=True), strict=True):
            file[f"matrix/features/{name}"] = np.array(column, "S")
        file["matrix/features/genome"] = np.array(["mm10"] * 4, "S")
    check(io.read(tmp_path / "filtered.h5"), TENX)
