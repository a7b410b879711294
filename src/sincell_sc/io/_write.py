from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .._checks import check_choice
from ._atomic import replacing
from ._hdf5 import save

if TYPE_CHECKING:
    from anndata import AnnData

_MAPPINGS = ("uns", "obsm", "varm", "obsp", "varp", "layers")


def write(adata: AnnData, path: str | os.PathLike[str], *, compression: str | None = None) -> None:
    """Save an h5ad file that anndata opens from version 0.10 on. If saving fails, an earlier file stays as it was.

    Entries of `uns` that are `None` are left out, and text columns with missing values become categorical. `adata`
    itself is not changed.

    Parameters
    ----------
    adata
        Annotated data. A backed one is read into memory.
    path
        The file to write.
    compression
        `"gzip"` or `"lzf"` for a smaller file that is slower to write.

    Returns
    -------
    Nothing.
    """
    import anndata

    if not isinstance(adata, anndata.AnnData):
        raise TypeError(f"`adata` is a {type(adata).__name__}. Pass an AnnData first, and then the path.")
    check_choice("compression", compression, (None, "gzip", "lzf"))
    if Path(path).suffix.lower() in {".zarr", ".csv", ".tsv", ".txt", ".gz", ".loom"}:
        raise ValueError(f"{path} would hold h5ad, whatever its name says. End the name in '.h5ad'.")
    with replacing(path) as draft:
        try:
            save(_portable_copy(adata), draft, compression)
        except OSError as error:
            cause = error.strerror or error
            raise OSError(error.errno, f"{path} was not written: {cause}. Make room, or choose another disk.") from None
        except MemoryError:
            raise
        except Exception as error:  # anndata raises many types, some private, and names the entry in a note
            cause = " ".join(" ".join([str(error), *getattr(error, "__notes__", ())]).split())
            raise ValueError(f"{path} was not written: {cause}. Remove or convert that entry.") from error


def _portable_copy(adata: AnnData) -> AnnData:
    """Return an AnnData that shares the matrices of `adata`."""
    from anndata import AnnData

    adata = adata.to_memory() if adata.isbacked else adata.copy() if adata.is_view else adata
    slots = {slot: _portable(getattr(adata, slot), slot) for slot in ("obs", "var", *_MAPPINGS)}
    if (raw := adata.raw) is not None:
        slots["raw"] = {"X": raw.X, "var": _portable(raw.var, "raw.var"), "varm": _portable(raw.varm, "raw.varm")}
    return AnnData(adata.X, **slots)


def _portable(value: Any, place: str) -> Any:
    if isinstance(value, pd.DataFrame):
        _check_names(value.columns, place)
        table = value.copy(deep=False)
        table.index = _portable_index(value.index)
        for position, (_, column) in enumerate(value.items()):
            table.isetitem(position, _portable_column(column))
        return table
    if isinstance(value, Mapping):
        # New versions of anndata list `X` among the layers, under None.
        kept = {key: each for key, each in value.items() if each is not None and (key, place) != (None, "layers")}
        _check_names(kept, place)
        return {key: _portable(each, f"{place}[{key!r}]") for key, each in kept.items()}
    if isinstance(value, np.ndarray) and value.dtype.kind == "T":
        return value.astype(object)
    return list(value) if isinstance(value, tuple) else value


def _portable_index(index: pd.Index) -> pd.Index:
    return index.astype(object) if isinstance(index.dtype, pd.StringDtype) else index


def _portable_column(column: pd.Series) -> pd.Series:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.cat.rename_categories(_portable_index(column.cat.categories))
    if isinstance(column.dtype, pd.StringDtype) or column.dtype == object:
        kind = pd.api.types.infer_dtype(column, skipna=True)
        if kind in {"string", "empty"}:
            column = column.astype(object)
            return column.astype("category") if column.isna().any() else column
        if kind in {"boolean", "integer", "floating", "mixed-integer-float"}:
            column = column.convert_dtypes()
    if isinstance(column.dtype, pd.Float64Dtype | pd.Float32Dtype):
        return column.astype(column.dtype.numpy_dtype)
    return column


def _check_names(names: Any, place: str) -> None:
    for name in names:
        if not isinstance(name, str) or "/" in name:
            raise ValueError(f"`adata.{place}` has an entry named {name!r}, but names must be text without '/'")
