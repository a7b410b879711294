"""From whatever an AnnData holds to checked float64 arrays."""

from __future__ import annotations

from collections.abc import Sequence
from difflib import get_close_matches
from enum import Enum
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from .._checks import check_count, listing
from .._compute.runner import in_threads
from .._matrix import BLOCK_ENTRIES, SPARSE_SHARE, Matrix, blocks, by_cell, stored_values, take_columns
from .symbols import find_gene, read_symbols

if TYPE_CHECKING:
    from anndata import AnnData


class _Default(Enum):
    HIGHLY_VARIABLE = "highly_variable"

    def __repr__(self) -> str:
        return "<highly_variable, if present>"


HIGHLY_VARIABLE = _Default.HIGHLY_VARIABLE

#: A boolean `var` column, a boolean array, None for all genes, or the default.
MaskVar: TypeAlias = str | np.ndarray | pd.Series | Sequence[bool] | _Default | None

#: In the place of a layer's name: `adata.raw`, on the genes of `adata`.
RAW = ".raw"

_SAMPLE_CELLS = 128
_LARGEST_VALUE = 1e100  # squares and their sums stay finite


def gene_mask(adata: AnnData, mask_var: MaskVar) -> np.ndarray:
    """Return which genes `mask_var` selects."""
    if isinstance(mask_var, _Default):
        mask_var = mask_var.value if mask_var.value in adata.var.columns else None
    if mask_var is None:
        return np.ones(adata.n_vars, bool)
    mask = as_mask(read_column(adata, mask_var, "mask_var", axis="var") if isinstance(mask_var, str) else mask_var)
    if mask is None or mask.shape != (adata.n_vars,):
        raise ValueError(f"`mask_var` must give True or False for each of the {adata.n_vars} genes, or be None.")
    if not mask.any():
        raise ValueError("`mask_var` selects no gene. Pass another mask, or None for all genes.")
    return mask


def as_mask(flags: Any) -> np.ndarray | None:
    """Return True and False, or 1 and 0, of any type as a new boolean array; None if there are other values."""
    values = np.asarray(flags)
    if values.dtype == bool:
        return values.copy()
    return values.astype(bool) if not pd.isna(values).any() and set(values.ravel().tolist()) <= {0, 1} else None


def layer_name(layer: str | None) -> str:
    """Return how a message names `X`, a layer or `RAW`."""
    return {None: "`adata.X`", RAW: "`adata.raw`"}.get(layer, f"`adata.layers[{layer!r}]`")


def has_raw(adata: AnnData) -> bool:
    """Say whether `adata.raw` has every gene of `adata`, so that `RAW` can be read."""
    if adata.raw is None:
        return False
    names = adata.raw.var_names
    return names.equals(adata.var_names) or bool(adata.var_names.isin(names[~names.duplicated(keep=False)]).all())


def stored_matrix(adata: AnnData, layer: str | None) -> Any:
    """Return `X`, a layer or `RAW` as it is stored: perhaps on disk, and with whatever genes `adata.raw` has."""
    if layer == RAW:
        if not has_raw(adata):
            raise ValueError("`adata.raw` is missing, or lacks some genes of `adata`. Name another `layer`.")
        source = adata.raw.X
    elif layer is None or layer in adata.layers:
        source = adata.X if layer is None else adata.layers[layer]
    else:
        layers = [name for name in adata.layers if name is not None]
        raise ValueError(f"layer={layer!r} is not in `adata.layers`, which has {listing(layers) or 'none'}.")
    if source is None or 0 in source.shape:
        raise ValueError(f"{layer_name(layer)} is empty. Pass data with cells and genes, or name a `layer`.")
    return source


def stored_columns(adata: AnnData, layer: str | None) -> np.ndarray:
    """Return where the genes of `adata` lie in the `stored_matrix`."""
    if layer != RAW or adata.raw.var_names.equals(adata.var_names):
        return np.arange(adata.n_vars)
    return adata.raw.var_names.get_indexer_for(adata.var_names)


def sample_cells(n_cells: int) -> np.ndarray:
    """Return the evenly spaced cells by which a matrix is judged."""
    return np.linspace(0, n_cells - 1, min(n_cells, _SAMPLE_CELLS)).astype(np.int64)


def read_cells(source: Any, cells: np.ndarray | slice, columns: np.ndarray | None = None) -> sparse.csr_array:
    """Return some `cells`, in rising order, of a `stored_matrix`. What `read_matrix` would refuse is left out."""
    part = source if isinstance(cells, slice) and cells == slice(None) else _by_rows(source)[cells]
    rows = by_cell(_load(part, np.arange(source.shape[1]) if columns is None else columns)).copy()
    rows.data[~(np.abs(rows.data) < _LARGEST_VALUE)] = 0
    rows.eliminate_zeros()
    return rows


def cell_totals(source: Any) -> np.ndarray:
    """Return each cell's sum over the finite values of a `stored_matrix`."""
    source = _by_rows(source)
    totals = []
    for cells in blocks(source.shape[0], source.shape[1], 2**24):
        part = _computed(source[cells]).astype(np.float64)
        np.nan_to_num(part.data if sparse.issparse(part) else part, copy=False, posinf=0, neginf=0)
        totals.append(np.asarray(part.sum(axis=1)).ravel())
    return np.concatenate(totals)


def read_matrix(adata: AnnData, layer: str | None = None, genes: np.ndarray | None = None) -> Matrix:
    """Return `X`, a layer or `RAW` as it is, finite, on the `genes` of a boolean mask.

    Sparse stays sparse, backed or not. A large array that is mostly zeros becomes sparse too: see `is_dense`.
    """
    source = stored_matrix(adata, layer)
    columns = np.arange(adata.n_vars) if genes is None else np.flatnonzero(genes)
    matrix = _load(source, stored_columns(adata, layer)[columns])
    _check_finite(matrix, layer_name(layer), adata.obs_names, adata.var_names[columns])
    return matrix


def is_dense(adata: AnnData, layer: str | None) -> bool:
    """Say whether the user keeps `X` or a layer dense, and so expects that form of values made from it."""
    source = stored_matrix(adata, layer)
    return not (hasattr(source, "format") or sparse.issparse(_computed(source[:1])))


def read_embedding(adata: AnnData, use_rep: str, n_pcs: int | None = None, argument: str = "use_rep") -> np.ndarray:
    """Return the first `n_pcs` columns of an `obsm` entry, which may be named with or without "X_"."""
    names = [name for name in (use_rep, f"X_{use_rep}", str(use_rep).removeprefix("X_")) if name in adata.obsm]
    if not names:
        raise ValueError(f"{argument}={use_rep!r} is not in `adata.obsm`, which has {listing(adata.obsm) or 'none'}.")
    stored = _computed(adata.obsm[names[0]])
    values = stored.toarray() if sparse.issparse(stored) else np.asarray(stored)
    values = values.reshape(adata.n_obs, -1)
    if n_pcs is not None:
        values = values[:, : check_count("n_pcs", n_pcs, most=values.shape[1])]
    values = np.require(values, np.float64, ["C", "W", "E"])
    _check_finite(values, f"`adata.obsm[{names[0]!r}]`", adata.obs_names, pd.RangeIndex(values.shape[1]))
    return values


def read_column(adata: AnnData, column: str, argument: str, axis: str = "obs") -> pd.Series:
    """Return a column of `obs` or `var`, which the user named in `argument`."""
    table = getattr(adata, axis)
    if not isinstance(column, str) or column not in table.columns:
        known = listing(table.columns, 20) or "none"
        raise ValueError(f"{argument}={column!r} is not a column of `adata.{axis}`, which has {known}.")
    # A table that is read lazily is no DataFrame.
    return table[column] if isinstance(table, pd.DataFrame) else table[[column]].to_memory()[column]


def read_numbers(adata: AnnData, name: str, argument: str) -> tuple[np.ndarray, list[str] | None]:
    """Return an entry of `obsm` or `obs` as a matrix that may hold NaN, and its columns' names if they have any."""
    if not isinstance(name, str):
        raise TypeError(f"`{argument}` names an entry of `adata.obs` or `adata.obsm`. Store the values there.")
    if name not in adata.obsm and name not in adata.obs:
        raise ValueError(
            f"{argument}={name!r} is in neither `adata.obs` ({listing(adata.obs, 20) or 'empty'}) nor `adata.obsm` "
            f"({listing(adata.obsm) or 'empty'})."
        )
    stored = adata.obsm[name] if name in adata.obsm else read_column(adata, name, argument)
    try:
        if isinstance(stored, pd.Series | pd.DataFrame):
            values = stored.astype(np.float64).to_numpy()
        else:
            values = np.asarray(stored.toarray() if sparse.issparse(stored) else stored, np.float64)
    except (TypeError, ValueError):
        raise ValueError(f"{argument}={name!r} does not hold numbers. Convert it with `pandas.to_numeric`.") from None
    names = [str(column) for column in getattr(stored, "columns", ())]
    return values.reshape(adata.n_obs, -1), names if len(set(names)) == len(names) > 0 else None


def read_labels(adata: AnnData, column: str, argument: str) -> pd.Categorical:
    """Return an `obs` column as groups with string names, without unused ones. A missing label has the code -1."""
    labels = pd.Categorical(read_column(adata, column, argument)).remove_unused_categories()
    names, merged = np.unique(labels.categories.astype(str), return_inverse=True)
    if len(names) < len(merged):  # such as 1 and "1"
        return pd.Categorical.from_codes(np.append(merged, -1)[labels.codes], list(names))
    return labels.rename_categories(list(labels.categories.astype(str)))


def find_group(labels: pd.Categorical, group: Any) -> int | None:
    """Return the code of a user's `group` among the categories of `read_labels`, or None. 0 finds "0.0", 1.0 "1"."""
    names = labels.categories
    if str(group) in names:
        return int(names.get_indexer([str(group)])[0])
    numbers = pd.to_numeric(pd.Series([str(group), *names]), errors="coerce").to_numpy(np.float64, na_value=np.nan)
    same = np.flatnonzero(numbers[1:] == numbers[0])
    if not len(same) and numbers[0] % 1:  # the column may be in single precision
        same = np.flatnonzero(np.isclose(numbers[1:], numbers[0], rtol=np.finfo(np.float32).eps, atol=0))
    return int(same[0]) if len(same) == 1 else None


def count_detected(adata: AnnData, layer: str | None) -> np.ndarray:
    """Return each cell's number of values above zero, over all genes."""
    values = _by_rows(stored_matrix(adata, layer))
    counts = ((_computed(values[cells]) > 0).sum(axis=1) for cells in blocks(adata.n_obs, adata.n_vars, 2**26))
    return np.concatenate([np.asarray(part).ravel() for part in counts])


def cell_positions(adata: AnnData, names: Sequence[str], argument: str) -> np.ndarray:
    """Return the positions of named cells."""
    return np.array([_position(adata.obs_names, name, argument, "obs") for name in names], np.int64)


def unique_positions(names: pd.Index, wanted: Any) -> np.ndarray:
    """Return where each of the `wanted` is among `names`; -1 if it is missing or occurs more than once."""
    single = np.flatnonzero(~names.duplicated(keep=False))
    return np.append(single, -1)[names[single].get_indexer(pd.Index(np.asarray(wanted, object)))]


def gene_position(adata: AnnData, name: str, argument: str, gene_symbols: str | None = None) -> int:
    """Return the position of a gene, given by its name or its symbol."""
    if name in adata.var_names:
        return _position(adata.var_names, name, argument, "var")
    found = find_gene(adata, name, gene_symbols)
    if len(found) > 1:
        raise ValueError(
            f"{argument}={name!r} is the symbol of {len(found)} genes. Pass one of {listing(adata.var_names[found])}."
        )
    if len(found):
        return int(found[0])
    return _position(read_symbols(adata, gene_symbols).append(adata.var_names).unique(), name, argument, "var")


def _position(names: pd.Index, name: str, argument: str, axis: str) -> int:
    found = np.flatnonzero(names == name)
    if len(found) > 1:
        raise ValueError(
            f"{argument}={name!r} occurs {len(found)} times in `adata.{axis}_names`. "
            f"Call `adata.{axis}_names_make_unique()` first."
        )
    if not len(found):
        close = list(names[names.str.lower() == str(name).lower()]) or get_close_matches(str(name), names[:50_000])
        hint = f"Did you mean {listing(close)}?" if close else "Check the spelling."
        raise ValueError(f"{argument}={name!r} is not in `adata.{axis}_names`. {hint}")
    return int(found[0])


def _computed(values: Any) -> Any:
    return values.compute() if hasattr(values, "compute") else values


def _by_rows(source: Any) -> Any:
    """Return a matrix whose rows can be taken."""
    if getattr(source, "format", "csr") == "csr":
        return source
    return source.to_memory() if hasattr(source, "to_memory") else source if source.format == "csc" else source.tocsr()


def _load(source: Any, columns: np.ndarray) -> Matrix:
    if getattr(source, "format", None) == "csc" and hasattr(source, "to_memory"):
        source, columns = source[:, columns], np.arange(len(columns))  # on disk by gene: rows cannot be read in turn
    if isinstance(source, np.ndarray) or sparse.issparse(source):
        return _convert(source, columns)
    parts = [_convert(_computed(source[rows]), columns) for rows in blocks(source.shape[0], source.shape[1], 2**26)]
    if all(isinstance(part, np.ndarray) for part in parts):
        return np.concatenate(parts)
    return sparse.vstack([by_cell(part) for part in parts], format="csr")


def _convert(values: Any, columns: np.ndarray) -> Matrix:
    values = sparse.csr_array(values) if sparse.issparse(values) else np.asarray(values)
    if not np.array_equal(columns, np.arange(values.shape[1])):
        values = take_columns(values, columns)
    if isinstance(values, np.ndarray):
        is_sparse = values.size > BLOCK_ENTRIES and np.mean(values[:: len(values) // 100 + 1] != 0) < SPARSE_SHARE
        return by_cell(values) if is_sparse else np.require(values, np.float64, ["C", "W"])
    matrix = sparse.csr_array((_as_float64(values.data), values.indices, values.indptr), values.shape)
    if not (matrix.has_canonical_format and matrix.data.all()):
        matrix = matrix.copy()  # the arrays may still be the user's
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
    return matrix


def _as_float64(values: np.ndarray) -> np.ndarray:
    if values.dtype == np.float64:
        return values
    wide = np.empty(len(values))
    in_threads(lambda part: np.copyto(wide[part], values[part], "unsafe"), blocks(len(values), 1))
    return wide


def _check_finite(matrix: Matrix, name: str, cells: pd.Index, genes: pd.Index) -> None:
    values = stored_values(matrix)
    if values.min(initial=0) > -_LARGEST_VALUE and values.max(initial=0) < _LARGEST_VALUE:
        return
    bad = np.flatnonzero(~(np.abs(values) < _LARGEST_VALUE))
    if isinstance(matrix, np.ndarray):
        rows, columns = np.divmod(bad, matrix.shape[1])
    else:
        rows = np.searchsorted(matrix.indptr, bad, side="right") - 1
        columns = matrix.indices[bad]
    raise ValueError(
        f"{name} holds {len(bad):,} values that are NaN, infinite or beyond {_LARGEST_VALUE:g}: in the cells "
        f"{listing(cells[np.unique(rows)], 5)} and the columns {listing(genes[np.unique(columns)], 5)}. "
        "Remove those cells or genes, or fill in the values."
    )
