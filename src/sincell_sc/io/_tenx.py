"""The output of Cell Ranger, STARsolo and bustools. Only gene expression is kept, under unique gene symbols."""

from __future__ import annotations

import re
import warnings
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from .._checks import listing
from ._names import ENSEMBL_ID, is_tally

if TYPE_CHECKING:
    from anndata import AnnData

_GENES = "gene expression"
_FEATURE_TYPES = {_GENES, "antibody capture", "crispr guide capture", "multiplexing capture", "peaks", "custom"}


def is_matrix(path: Path) -> bool:
    """Say whether `path` is named as a Matrix Market file."""
    return path.name.lower().endswith((".mtx", ".mtx.gz")) and not path.name.startswith(".")


def read_h5(path: Path) -> AnnData:
    """Read a 10x HDF5 file, or an h5ad file under such a name."""
    import anndata
    import h5py

    with h5py.File(path) as file:
        is_anndata = "obs" in file and "var" in file
        genomes = [None] if "matrix" in file else list(file)  # Cell Ranger 2 wrote a matrix for each
    if is_anndata:
        return anndata.read_h5ad(path)
    import scanpy

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Variable names are not unique")
        readers = getattr(scanpy, "io", scanpy)  # scanpy 1.13 moved them
        parts = [readers.read_10x_h5(path, genome=genome, gex_only=False) for genome in genomes]
        if len(parts) == 1:
            return _genes_only(parts[0])
        return _genes_only(anndata.concat(parts, axis=1, join="outer", label="genome", keys=genomes))


def read_mtx(path: Path, cells: str | None) -> AnnData:
    """Read a matrix with the two lists beside it. Unlike in scanpy, each of the three may or may not be compressed."""
    from anndata import AnnData
    from scipy import io, sparse

    if path.is_dir():
        matrices = sorted(filter(is_matrix, path.iterdir()))
        if len({matrix.name.removesuffix(".gz") for matrix in matrices}) != 1:
            found = listing(matrix.name for matrix in matrices) or "no matrix.mtx"
            raise ValueError(f"the folder holds {found}. Pass the path of one matrix, h5ad file or table.")
        path = matrices[0]
    var = _read_features(_find_list(path, "features", "genes"))
    barcodes = _read_list(_find_list(path, "barcodes", "cells")).iloc[:, 0]
    shape = io.mminfo(path)[:2]
    if sorted(shape) != sorted([len(var), len(barcodes)]):
        raise ValueError(
            f"{path.name} has {shape[0]:,} rows and {shape[1]:,} columns, but {len(var):,} features and "
            f"{len(barcodes):,} barcodes are listed. The three files must be of one run, and the lists have no header."
        )
    if len(var) != len(barcodes):
        cells = "rows" if shape[0] == len(barcodes) else "columns"
    elif cells is None and "matrix.mtx" not in path.name:  # under 10x's name, the cells are the columns
        raise ValueError(f'{path.name} has as many cells as genes. Set `cells` to "columns" or to "rows".')
    matrix = io.mmread(path)
    adata = AnnData(sparse.csr_matrix(matrix if cells == "rows" else matrix.T, dtype="float32"))
    adata.obs_names = list(barcodes)
    adata.var = var
    return _genes_only(adata)


def _find_list(matrix: Path, *kinds: str) -> Path:
    """Return the list that is named after the matrix: as "s1.genes.txt" after "s1.mtx", or as in 10x's folders."""
    stem = matrix.name[: matrix.name.lower().rindex(".mtx")]
    prefixes = [f"{stem}.", f"{stem}_", re.sub("matrix$|(?<![a-z])(counts?|spliced|unspliced)$", "", stem)]
    endings = (".tsv", ".tsv.gz", ".txt", ".txt.gz")
    for name in map("".join, product(prefixes, kinds, endings)):
        if matrix.with_name(name).exists():
            return matrix.with_name(name)
    prefix = stem.removesuffix("matrix") if stem.endswith("matrix") else f"{stem}."
    raise ValueError(f"{prefix}{kinds[0]}.tsv (or .gz) is missing. Put it beside {matrix.name}.")


def _read_list(path: Path) -> pd.DataFrame:
    """Return the fields of a list, without empty rows and columns."""
    try:
        table = pd.read_csv(path, sep="\t", header=None, dtype=object, na_filter=False).map(str.strip)
    except ValueError as error:
        raise ValueError(f"{path.name} is not UTF-8 text with tabs between its columns ({error}).") from None
    filled = table != ""
    return table.loc[filled.any(axis=1), filled.any()]


def _read_features(path: Path) -> pd.DataFrame:
    """Return `var` from a list with an ID, a symbol and a type, in this order, of which any may be left out."""
    columns = [column for _, column in _read_list(path).items()][:3]
    if len(columns) == 1 and columns[0].str.contains(r"[,;]|^ENS\S+ ").all():
        raise ValueError(f"{path.name} has no tabs between its columns. Save it with tabs.")
    var = pd.DataFrame()
    last = set(_plain(columns[-1]))
    if len(columns) == 3 or (len(columns) == 2 and (last & _FEATURE_TYPES or len(last) == 1 < len(columns[0]))):
        var["feature_types"] = columns.pop()
    ids, symbols = sorted([columns[0], columns[-1]], key=lambda names: not names.str.match(ENSEMBL_ID).any())
    var.insert(0, "gene_ids", ids)
    if (kb := path.with_name(path.name.replace("genes.txt", "genes.names.txt"))) != path and kb.exists():
        symbols = pd.read_csv(kb, sep="\t", header=None, dtype=object, na_filter=False, skip_blank_lines=False)[0]
        if len(symbols) != len(ids):
            raise ValueError(f"{kb.name} and {path.name} differ in length. They must be of one run.")
    return var.set_axis(list(symbols.where(symbols != "", ids)))


def _plain(types: pd.Series) -> pd.Series:
    return types.str.lower().str.replace(r"[\s_]", " ", regex=True)


def _genes_only(adata: AnnData) -> AnnData:
    is_gene = ~adata.var_names.map(is_tally).to_numpy(bool)
    if "feature_types" in adata.var:
        kinds = _plain(adata.var["feature_types"])
        if _GENES in set(kinds):
            is_gene &= kinds.isin([_GENES, ""]).to_numpy()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Variable names are not unique")
        adata = adata if is_gene.all() else adata[:, is_gene].copy()
    adata.var_names_make_unique()
    return adata
