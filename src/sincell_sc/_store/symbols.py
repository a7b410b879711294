"""The genes' symbols, wherever a file keeps them, and the genes that are known by theirs."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from .._checks import listing

if TYPE_CHECKING:
    from anndata import AnnData

# As CELLxGENE, scanpy, Bioconductor, Monocle and BioMart name the column, without case and punctuation.
_SYMBOL_COLUMNS = (
    *("featurename", "genesymbols", "genesymbol", "symbol", "symbols", "genename", "genenames", "geneshortname"),
    *("hgncsymbol", "mgisymbol", "externalgenename"),
)

# "MT-CO1", "mt-Co1", the fly's "mt:CoI", and each after a genome's name, as in "GRCh38_MT-CO1".
_MITO_SYMBOL = r"(?i)(?:^|_)mt[-:]"

_DATABASE_ID = r"(ENS[A-Z]*[GT]|FBgn|WBGene)\d{7}"

# Ensembl's numbers of the 13 proteins, 2 rRNAs and 22 tRNAs of the mitochondrial genome.
_HUMAN_MITO = (
    *(198695, 198712, 198727, 198763, 198786, 198804, 198840, 198886, 198888, 198899, 198938, 212907, 228253),
    *(210082, 211459),
    *(209082, 210049, 210077, 210100, 210107, 210112, 210117, 210127, 210135, 210140, 210144),
    *(210151, 210154, 210156, 210164, 210174, 210176, 210184, 210191, 210194, 210195, 210196),
)
_MOUSE_MITO = (*range(64336, 64362), *range(64363, 64373), 65947)
_MITO_IDS = [f"ENSG{number:011d}" for number in _HUMAN_MITO] + [f"ENSMUSG{number:011d}" for number in _MOUSE_MITO]


def symbol_column(adata: AnnData, gene_symbols: str | None = None) -> str | None:
    """Return the column of `var` with the symbols: `gene_symbols`, else one with a usual name, else None.

    `uns["gene_symbols"]` names the column for every tool.
    """
    columns = list(adata.var.columns)
    if gene_symbols is None and isinstance(named := adata.uns.get("gene_symbols"), str) and named in columns:
        return named
    if gene_symbols is not None:
        if gene_symbols not in columns:
            raise ValueError(
                f"gene_symbols={gene_symbols!r} is not a column of `adata.var`, which has "
                f"{listing(columns, 20) or 'none'}."
            )
        return gene_symbols
    plain = {re.sub("[^a-z]", "", str(name).lower()): name for name in reversed(columns)}
    return next((plain[name] for name in _SYMBOL_COLUMNS if name in plain), None)


def read_symbols(adata: AnnData, gene_symbols: str | None = None) -> pd.Index:
    """Return each gene's symbol, from the `symbol_column`; a gene without one keeps its name. Symbols may repeat."""
    names = np.asarray(adata.var_names, object)
    if (column := symbol_column(adata, gene_symbols)) is None:
        return pd.Index(names).astype(str)
    symbols = np.asarray(adata.var[column], object)
    symbols = np.where(pd.isna(symbols), "", symbols)
    # CELLxGENE appends the ID to a symbol that several genes share.
    return pd.Index(
        [str(symbol).removesuffix(f"_{name}") or str(name) for symbol, name in zip(symbols, names, strict=True)]
    )


def find_gene(adata: AnnData, name: str, gene_symbols: str | None = None) -> np.ndarray:
    """Return the positions of the genes with this name or, if there are none, with this symbol.

    Failing both, it is looked for after a genome's name ("GRCh38_CD34") and before an ID's version ("ENSG...059.17").
    """
    symbols = read_symbols(adata, gene_symbols)
    names = pd.Index(adata.var_names).astype(str)
    for labels in (names, symbols):
        if len(found := np.flatnonzero(labels == name)):
            return found
    return np.flatnonzero((without_genome(symbols) == name) | (_ensembl_ids(names) == name))


def without_genome(symbols: pd.Index) -> pd.Index:
    """Return the symbols without the genome's name that Cell Ranger puts before each when it maps to several."""
    parts = symbols.str.extract(r"^([^_]+)_+(.+)$")
    return pd.Index(parts[1]) if 0 < parts[0].nunique() <= 3 and parts[0].notna().all() else symbols


def mitochondrial_genes(adata: AnnData, gene_symbols: str | None = None) -> np.ndarray:
    """Return which genes are mitochondrial, by their symbols or their human or mouse Ensembl IDs. There may be none."""
    names = pd.Index(adata.var_names).astype(str)
    by_symbol = read_symbols(adata, gene_symbols).str.contains(_MITO_SYMBOL) | names.str.contains(_MITO_SYMBOL)
    return np.asarray(by_symbol | _ensembl_ids(names).isin(_MITO_IDS), bool)


def has_only_ids(adata: AnnData, gene_symbols: str | None = None) -> bool:
    """Say whether most genes are known by a database's ID alone, which does not tell what they are."""
    return bool(np.mean(read_symbols(adata, gene_symbols).str.match(_DATABASE_ID)) > 0.5)


def _ensembl_ids(names: pd.Index) -> pd.Index:
    return names.str.extract(r"(ENS[A-Z]*G\d{11})", expand=False).fillna("")
