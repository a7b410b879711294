"""The output of Cell Ranger. Only gene expression is kept, under unique gene symbols."""

from __future__ import annotations

import warnings
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from .._checks import listing

if TYPE_CHECKING:
    from anndata import AnnData


def is_matrix(path: Path) -> bool:
    """Say whether `path` is named as a Matrix Market file."""
    return path.name.lower().endswith((".mtx", ".mtx.gz")) and not path.name.startswith(".")


def read_h5(path: Path) -> AnnData:
    """Read a 10x HDF5 file, or an h5ad file under such a name."""
    import anndata
    import h5py

    with h5py.File(path) as file:
        is_anndata = "obs" in file and "var" in file
    if is_anndata:
        return anndata.read_h5ad(path)
    import scanpy

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Variable names are not unique")
        readers = getattr(scanpy, "io", scanpy)  # scanpy 1.13 moved them
        return _genes_only(readers.read_10x_h5(path, gex_only=False))


def read_mtx(path: Path) -> AnnData:
    """Read a matrix with the two lists beside it. Unlike in scanpy, each of the three may or may not be compressed."""
    from anndata import AnnData
    from scipy import io, sparse

    if path.is_dir():
        matrices = sorted(filter(is_matrix, path.iterdir()))
        if len({matrix.name.removesuffix(".gz") for matrix in matrices}) != 1:
            found = listing(matrix.name for matrix in matrices) or "no matrix.mtx"
            raise ValueError(f"the folder holds {found}. Pass the path of one matrix, h5ad file or table.")
        path = matrices[0]
    features = _read_list(path, "features", "genes")
    barcodes = _read_list(path, "barcodes")
    if (shape := io.mminfo(path)[:2]) != (len(features), len(barcodes)):
        raise ValueError(
            f"{path.name} has {shape[0]:,} rows and {shape[1]:,} columns, but {len(features):,} features and "
            f"{len(barcodes):,} barcodes are listed. The three files must be of one run, and the lists have no header."
        )
    names = features.iloc[:, min(1, features.shape[1] - 1)]
    columns = {
        name: features[at].to_numpy() for name, at in {"gene_ids": 0, "feature_types": 2}.items() if at in features
    }
    adata = AnnData(sparse.csr_matrix(io.mmread(path).T, dtype="float32"))
    adata.obs_names = list(barcodes[0])
    adata.var = pd.DataFrame(columns, index=list(names))
    return _genes_only(adata)


def _read_list(matrix: Path, *kinds: str) -> pd.DataFrame:
    prefix = matrix.name[: matrix.name.lower().rindex(".mtx")].removesuffix("matrix")
    candidates = [matrix.with_name(f"{prefix}{kind}.tsv{ending}") for kind in kinds for ending in ("", ".gz")]
    for candidate in candidates:
        if candidate.exists():
            return pd.read_csv(candidate, sep="\t", header=None, dtype=str, keep_default_na=False)
    raise ValueError(f"{candidates[0].name} (or .gz) is missing. Put it beside {matrix.name}.")


def _genes_only(adata: AnnData) -> AnnData:
    adata.var_names_make_unique()
    kinds = adata.var.get("feature_types")
    if kinds is None or kinds.nunique() == 1 or "Gene Expression" not in set(kinds):
        return adata
    return adata[:, (kinds == "Gene Expression").to_numpy()].copy()
