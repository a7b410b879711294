"""What counting tools, R and pandas write: the right cells and genes come back, and nothing else passes for one."""

import h5py
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.io import mmwrite

from sincell_sc import io

COUNTS = pd.DataFrame([[1, 3], [0, 4], [2, 0]], ["A", "B", "C"], ["Sox2", "Myc"])
IDS = ["ENSG00000181449", "ENSG00000136997"]
FEATURE_COUNTS = (
    '# Program:featureCounts v2.0.1; Command:"featureCounts" "-a" "genes.gtf" "A" "B" "C"\n'
    "Geneid\tChr\tStart\tEnd\tStrand\tLength\tA\tB\tC\n"
    "Sox2\t3;3;3;3;3;3\t1;5;9;20;30;40\t3;7;11;25;35;45\t+;+;+;+;+;+\t27\t1\t0\t2\n"
    "Myc\t15\t1\t8\t-\t8\t3\t4\t0\n"
)


@pytest.fixture
def read(tmp_path):
    def call(text, **options):
        (tmp_path / "table.txt").write_text(text)
        return io.read(tmp_path / "table.txt", **options)

    return call


def check(adata, expected=COUNTS):
    assert (list(adata.obs_names), list(adata.var_names)) == (list(expected.index), list(expected.columns))
    np.testing.assert_array_equal(adata.to_df(), expected)


@pytest.mark.parametrize(
    "text",
    [
        FEATURE_COUNTS,
        FEATURE_COUNTS.replace("\t", ","),
        "gene\tA\tB\tC\nSox2\t1\t0\t2\nMyc\t3\t4\t0\n__no_feature\t9\t8\t7\nX__ambiguous\t9\t8\t7\n",
        ",A,B,C\nSox2,1,0,2\nMyc,3,4,0\nno_feature,9,8,7\nalignment_not_unique,9,8,7\n",
        ",A,B,C\nN_unmapped,9,8,7\nN_noFeature,5,6,4\nSox2,1,0,2\nMyc,3,4,0\n",
        "gene,effective_length,A,B,C\nSox2,2457.5,1,0,2\nMyc,2399,3,4,0\n",
        "gene,A,Length,B,C,gc_content\nSox2,1,9,0,2,0.4\nMyc,3,9,4,0,0.5\n",
        "gene,exonic_length,NCBI_id,A,B,C\nSox2,9,20674,1,0,2\nMyc,8,17869,3,4,0\n",
        "gene,EntrezID,A,B,C\nSox2,20674,1,0,2\nMyc,NA,3,4,0\n",
        'gene,A,B,C,about\nSox2,1,0,2,"SRY-box 2, a factor"\nMyc,3,4,0,\n',
        "gene,A,B,C\ncluster,1,1,2\nSox2,1,0,2\nMyc,3,4,0\n",
        "symbol,gene_name,A,B,C\nSox2,box,1,0,2\nMyc,oncogene,3,4,0\n",
        '"gene"\t"A"\t"B"\t"C"\n"1"\t"Sox2"\t1\t0\t2\n"7"\t"Myc"\t3\t4\t0\n',
        '"","X","gene","A","B","C"\n"1",1,"Sox2",1,0,2\n"2",2,"Myc",3,4,0\n',
        ",Unnamed: 0,gene,A,B,C\n0,0,Sox2,1,0,2\n1,1,Myc,3,4,0\n",
        "kind,Sox2,Myc,cell\nT,1,3,A\nT,0,4,B\nB,2,0,C\n",
        "Sox2,Myc,cell\n1,3,A\n0,4,B\n2,0,C\n",
        "cell,batch,Sox2,Myc,n_counts,kind\nA,1,1,3,4,T\nB,1,0,4,4,T\nC,2,2,0,2,B\n",
        ",Sox2,Myc,barcode\n0,1,3,A\n1,0,4,B\n2,2,0,C\n",
    ],
)
def test_annotation_and_tallies_are_neither_genes_nor_cells(read, text):
    check(read(text))


def test_annotation_and_tallies_are_kept_and_can_be_saved(read, tmp_path):
    io.write(read(FEATURE_COUNTS + "__no_feature\t\t\t\t\t\t9\t8\t7\n"), tmp_path / "out.h5ad")
    adata = io.read(tmp_path / "out.h5ad")
    assert adata.var["Length"].tolist() == [27, 8]
    assert adata.obs["__no_feature"].tolist() == [9, 8, 7]


@pytest.mark.parametrize("headers", [("gene_id", "gene_name"), ("", "Symbol"), ("Name", "Description"), ("id", "gene")])
@pytest.mark.parametrize("symbol", ["Myc", "", "NA"])
def test_genes_are_named_by_symbol_or_else_by_id(read, headers, symbol):
    table = pd.DataFrame({headers[0]: IDS, headers[1]: ["Sox2", symbol], **COUNTS.T.reset_index(drop=True)})
    adata = read(table.to_csv(index=False))
    check(adata, COUNTS if symbol == "Myc" else COUNTS.rename(columns={"Myc": IDS[1]}))
    assert adata.var["gene_ids"].tolist() == IDS


def test_a_symbol_before_its_id(read):
    adata = read(f"gene_name,gene_id,A,B,C\nSox2,{IDS[0]},1,0,2\n,{IDS[1]},3,4,0\n")
    check(adata, COUNTS.rename(columns={"Myc": IDS[1]}))
    assert adata.var["gene_ids"].tolist() == IDS


def test_entrez_ids_after_row_numbers(read):
    expected = COUNTS.set_axis(["20674", "17869"], axis=1)
    check(read('"","GeneID","A","B","C"\n"1",20674,1,0,2\n"2",17869,3,4,0\n'), expected)
    check(read('"gene" "A" "B" "C"\n"1" 20674 1 0 2\n"2" 17869 3 4 0\n'), expected)


def test_genes_that_look_like_annotation_stay(read):
    genes = ["GC", "ID1", "IDS", "MAX", "Tpm1", "timeless", "Lengsin", "PC", "C3", "N", "NA"]
    table = pd.DataFrame(np.arange(22).reshape(2, 11), ["cell1", "cell2"], genes)
    check(read(table.to_csv()), table)
    check(read(table.T.to_csv()), table)


@pytest.mark.parametrize("cells", [["X1", "X2", "X3"], ["X", "Y", "S"], ["donor", "Unassigned_1", "sample"]])
def test_cells_that_look_like_annotation_stay(read, cells):
    table = COUNTS.set_axis(cells).rename_axis(columns="gene")
    check(read(table.T.to_csv()), table)


def test_htseq_and_star_without_a_header(read):
    expected = COUNTS.set_axis(["0", "1", "2"])
    check(read("Sox2\t1\t0\t2\nMyc\t3\t4\t0\n__no_feature\t9\t8\t7\n"), expected)
    check(read("N_unmapped\t9\t8\t7\nSox2\t1\t0\t2\nMyc\t3\t4\t0\n"), expected)
    named = read("E1\tSox2\t1\nE2\tMyc\t3\n__no_feature\t\t9\n")
    check(named, pd.DataFrame([[1, 3]], ["0"], ["E1", "E2"]))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("N_unmapped\t9\t9\t9\nN_noFeature\t1\t8\t2\nSox2\t5\t0\t5\n", "one sample"),
        ("Name\tLength\tTPM\tNumReads\nSox2\t9\t0.5\t5\n", "one sample"),
        ("E1\tSox2\t1\nE2\tMyc\t3\n", "where the header should be"),
        (",SRR1,SRR2,SRR3\nFBgn0000001,1,0,2\nFBgn0000002,3,4,0\n", "Set `cells`"),
        (",A1,A2,A3\nActb__chr5,1,0,2\nGapdh__chr6,3,4,0\n", "Set `cells`"),
        (COUNTS.to_csv(), "Set `cells`"),
        ("cell,A,B\nActb,1,2\nSox2,3,4\n", "Set `cells`"),
    ],
)
def test_what_names_do_not_settle_is_refused(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


@pytest.mark.parametrize(
    "table", [COUNTS.set_axis(IDS, axis=1), COUNTS.set_axis([f"AAACCTGAGAAG{base}-1" for base in "ACG"])]
)
def test_names_tell_the_axis(read, table):
    check(read(table.to_csv()), table)
    check(read(table.T.to_csv()), table)


def write_folder(folder, values, features, names=("matrix.mtx", "features.tsv", "barcodes.tsv"), cells="ABC"):
    mmwrite(folder / names[0], sparse.coo_matrix(np.asarray(values)))
    (folder / names[1]).write_text("\n".join(features) + "\n", "utf-8")
    (folder / names[2]).write_text("\n".join(cells) + "\n")
    return folder


@pytest.mark.parametrize(
    "line",
    ["{symbol}", "{id}\t{symbol}", "{symbol}\t{id}", "{symbol}\tGene Expression", "{id}\t{symbol}\tGene\tchr1\t1\t9"],
)
@pytest.mark.parametrize("values", [COUNTS, COUNTS.T])
def test_feature_lists_and_either_layout(tmp_path, line, values):
    features = [line.format(id=each, symbol=symbol) for each, symbol in zip(IDS, COUNTS, strict=True)]
    check(io.read(write_folder(tmp_path, values, features)))


def test_an_antibody_does_not_rename_its_gene(tmp_path):
    features = ["Myc\tAntibody Capture", "Sox2\tGene Expression", "Myc\tgene\xa0expression"]
    check(io.read(write_folder(tmp_path, [[9, 9, 9], *COUNTS.T.to_numpy()], features)))


def test_bustools(tmp_path):
    names = ("s.mtx", "s.genes.txt", "s.barcodes.txt")
    check(io.read(write_folder(tmp_path, COUNTS, IDS, names)), COUNTS.set_axis(IDS, axis=1))
    (tmp_path / "s.genes.names.txt").write_text("Sox2\nMyc\n")
    check(io.read(tmp_path))
    with pytest.raises(ValueError, match="Set `cells`"):
        io.read(write_folder(tmp_path, COUNTS[:2], IDS, names, "AB"))
    check(io.read(tmp_path, cells="rows"), COUNTS[:2])


def test_an_old_file_with_two_genomes(tmp_path):
    expected = COUNTS.set_axis(["hg19_SOX2", "mm10_Myc"], axis=1)
    with h5py.File(tmp_path / "old.h5", "w") as file:
        for gene, column in expected.items():
            called = column[column > 0]  # each genome lists its own cells
            matrix = sparse.csc_matrix(called.to_numpy()[None])
            group = file.create_group(gene[:4])
            for name in ("data", "indices", "indptr", "shape"):
                group[name] = np.array(getattr(matrix, name), np.int32)
            group["barcodes"] = np.array(called.index, "S")
            group["genes"] = group["gene_names"] = np.array([gene], "S")
    adata = io.read(tmp_path / "old.h5")
    check(adata[["A", "B", "C"]], expected)
    assert adata.var["genome"].tolist() == ["hg19", "mm10"]
