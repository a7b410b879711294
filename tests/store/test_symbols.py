"""Genes are found by their symbols, however a file names them."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from helpers import refused

import sincell_sc as scs
from sincell_sc._store import gene_position, mitochondrial_genes, read_symbols

IDS = [f"ENSG{number:011d}" for number in range(4)]


def named(names, **columns):
    counts = np.random.default_rng(0).poisson(20, (40, len(names))).astype(float)
    return ad.AnnData(counts, var=pd.DataFrame(columns, index=names))


@pytest.mark.parametrize("column", ["feature_name", "gene_symbols", "Symbol", "gene.name", "gene_short_name"])
def test_the_column_of_symbols_is_found(column):
    adata = named(IDS, **{column: pd.Categorical(["CD34", None, "TBCE", f"TBCE_{IDS[3]}"])})
    assert list(read_symbols(adata)) == ["CD34", IDS[1], "TBCE", "TBCE"]
    assert [gene_position(adata, name, "color") for name in ("CD34", IDS[2])] == [0, 2]
    with refused(adata, f"symbol of 2 genes.*{IDS[2]}"):
        gene_position(adata, "TBCE", "color")
    with refused(adata, "Did you mean 'CD34'"):
        gene_position(adata, "Cd34", "color")


def test_another_column_is_named_in_a_call_or_once_for_all():
    adata = named(IDS, label=list("ABCD"))
    assert gene_position(adata, "C", "root", "label") == 2
    with refused(adata, "gene_symbols='name' is not a column"):
        read_symbols(adata, "name")
    adata.uns["gene_symbols"] = "label"
    assert gene_position(adata, "C", "root") == 2


def test_a_genome_before_a_symbol_and_a_version_after_an_id_may_be_left_out():
    assert gene_position(named(["GRCh38_CD34", "mm10___Cd34"]), "Cd34", "root") == 1
    assert gene_position(named([f"{name}.12" for name in IDS]), IDS[3], "root") == 3


def test_mitochondrial_genes():
    mito = ["MT-CO1", "mt-Nd1", "mt:CoI", "GRCh38_MT-ND1", "mm10___mt-Co1", "ENSG00000198804.2", "ENSMUSG00000064351"]
    others = ["MT1A", "MTOR", "Mt2", "GRCh38_MT2A", "INMT-MINDY4", "ENSG00000198805"]
    assert mitochondrial_genes(named(mito + others)).tolist() == [True] * len(mito) + [False] * len(others)


def test_damaged_cells_are_flagged_by_symbol():
    adata = named(IDS, feature_name=["MT-CO1", "A", "B", "C"], mt=False)
    adata.X[:2, 0] *= 20
    scs.pp.flag_outliers(adata)
    assert (adata.obs["outlier_reason"].iloc[:2] == "high mito").all()
    assert scs.get.flag_outliers(adata).attrs["not_checked"] == []


def test_a_check_that_could_not_be_made_says_so():
    with refused(adata := named(IDS), "no mitochondrial gene is known.*mito=False"):
        scs.pp.flag_outliers(adata)
    with pytest.warns(UserWarning, match="not checked"):
        scs.pp.flag_outliers(named([f"g{number}" for number in range(6000)]))
    scs.pp.flag_outliers(panel := named(list("ABCD")))
    assert scs.get.flag_outliers(panel).attrs["not_checked"] == ["mito"]


def test_listed_genes_are_chosen_by_symbol():
    adata = named(IDS, feature_name=list("ABCD"), label=list("DCBA"))
    scs.pp.top_genes(adata, genes=["B", "D"])
    assert adata.var["highly_variable"].tolist() == [False, True, False, True]
    scs.pp.top_genes(adata, genes=["B", "D"], gene_symbols="label")
    assert adata.var["highly_variable"].tolist() == [True, False, True, False]
