"""The stored form of a marker test, which scanpy's `rank_genes_groups` readers accept too."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import sparse

from ..._checks import warn
from ..._stats.columns import Columns
from ..._stats.ranks import stable_order
from ..._store.inputs import RAW, read_column, read_labels
from ..._store.records import Record, fingerprint, read, write
from ..inputs.values import read_log_values

if TYPE_CHECKING:
    from anndata import AnnData

#: The name of the one test of all groups.
JOINT = "any"

#: Most rows of a table, genes times groups.
MAX_ROWS = 50_000_000

_SCANPY_FIELDS = {"scores": "score", "logfoldchanges": "logfoldchanges", "pvals": "pvalue", "pvals_adj": "padj"}

# HDF5 describes the fields of a record array in 64 kB, with each name padded to 8 bytes and 52 more for its type.
_HEADER_BYTES = 64_000
_FIELD_BYTES = 52


def read_markers(adata: AnnData, key: str) -> Record:
    """Return a result under the names that its groups have now; refuse it if the cells are grouped otherwise.

    `settings["renamed"]` then gives the name that each renamed group had in the test.
    """
    record = read(adata, key, "tl.markers")
    if not (names := _new_names(adata, record)):
        return record

    def now(groups: list[str]) -> list[str]:
        return [names.get(group, group) for group in groups]

    settings: dict[str, Any] = record.settings | {"groups": now(record.settings["groups"])}
    settings["renamed"] = {new: old for old, new in names.items()}
    settings["populations"] = [now(groups) for groups in settings["populations"]]
    if settings["reference"] != "rest":
        (settings["reference"],) = now([settings["reference"]])
    table = record.data["table"]
    if not settings["joint"]:
        table = table.assign(group=table["group"].cat.rename_categories(now(list(table["group"].cat.categories))))
    return replace(record, settings=settings, data={**record.data, "table": table})


def _new_names(adata: AnnData, record: Record) -> dict[str, str]:
    """Return the present name of each group whose cells now bear another."""
    groupby = record.settings["groupby"]
    if "cells" not in record.data or groupby not in adata.obs.columns:
        return {}
    stale = ValueError(f"The groups of {groupby!r} have changed since {record.key!r} was made. {record.rerun}")
    labels = read_labels(adata, groupby, "groupby")
    cells = record.data["cells"]
    tested = pd.Categorical(cells["group"])
    stored = pd.Index(cells["name"])
    present = _cell_digests(adata)
    rows = stored.get_indexer(present) if stored.is_unique else np.full(adata.n_obs, -1)
    if (rows < 0).any():  # the cells' names repeat or have changed, which leaves the groups' sizes and the order
        sizes = tested.value_counts().to_dict()
        fit = all(size <= sizes.get(name, 0) for name, size in labels.value_counts().items())
        if fit and not np.array_equal(stored, present):
            return {}
        if adata.n_obs != len(cells):
            raise stale
        rows = np.arange(adata.n_obs)
    pairs = pd.DataFrame({"old": tested[rows], "new": labels}).drop_duplicates().astype(object)
    if pairs["old"].duplicated().any() or (pairs["old"].isna() != pairs["new"].isna()).any():
        raise stale
    names = {name: name for name in tested.categories} | dict(pairs.dropna().to_numpy())
    if len(set(names.values())) < len(names):
        raise stale
    return {old: new for old, new in names.items() if old != new}


def _cell_digests(adata: AnnData) -> np.ndarray:
    return pd.util.hash_array(np.asarray(adata.obs_names, object), categorize=False)


def fingerprint_inputs(values: sparse.csr_array, adata: AnnData, settings: dict[str, Any]) -> str:
    """Digest all that a refit of the hurdle model reads."""
    columns = [settings["groupby"], *settings["covariates"]]
    labels, *covariates = (pd.Categorical(read_column(adata, column, "covariates")) for column in columns)
    return fingerprint(values, labels.rename_categories(settings.get("renamed", {})), *covariates)


def read_tested_values(adata: AnnData, record: Record) -> sparse.csr_array:
    """Return the values of a stored hurdle test for a refit; refuse changed input."""
    values = read_log_values(adata, record.settings["layer"]).tested
    if fingerprint_inputs(values, adata, record.settings) != record.fingerprint:
        raise ValueError(f"The values behind the result {record.key!r} have changed since it was made. {record.rerun}")
    return values


def write_markers(
    adata: AnnData,
    key: str,
    settings: dict[str, Any],
    digest: str,
    genes: np.ndarray,
    groups: list[str],
    columns: Columns,
    obsm: dict[str, pd.DataFrame],
    *,
    pts: bool,
) -> None:
    """Store `columns` (genes x groups) as one long table, and again as scanpy's arrays, best first."""
    own = {name: values for name, values in columns.items() if name != "logfoldchanges"}
    names = np.asarray(adata.var_names[genes], object)
    gene_codes, distinct = pd.factorize(names)
    labels = {
        "group": pd.Categorical.from_codes(np.repeat(np.arange(len(groups)), len(names)), groups),
        "gene": pd.Categorical.from_codes(np.tile(gene_codes, len(groups)), distinct),
    }
    data: dict[str, Any] = {
        "table": pd.DataFrame(labels | {name: values.T.ravel() for name, values in own.items()}, copy=False),
        "cells": pd.DataFrame(
            {"name": _cell_digests(adata), "group": read_labels(adata, settings["groupby"], "groupby")}
        ),
        "params": {
            **{name: settings[name] for name in ("groupby", "reference", "method")},
            **({} if settings["layer"] in {None, RAW} else {"layer": settings["layer"]}),
            "use_raw": settings["layer"] == RAW,
            "corr_method": "benjamini-hochberg",
        },
    }
    if sum(8 * (len(group.encode()) // 8 + 1) + _FIELD_BYTES for group in groups) > _HEADER_BYTES:
        warn(
            f"An h5ad file cannot hold scanpy's arrays for {len(groups):,} groups, so only `scs.get.markers` and "
            "`scs.pl.markers` read this result. For scanpy's plots, test fewer `groups` at a time."
        )
    else:
        data |= _scanpy_arrays(names, groups, columns, pts=pts and len(distinct) == len(names))
    write(adata, key, call="tl.markers", settings=settings, data=data, fingerprint=digest, obsm=obsm)


def _scanpy_arrays(genes: np.ndarray, groups: list[str], columns: Columns, *, pts: bool) -> dict[str, Any]:
    order = stable_order(-columns["score"].T)
    arrays: dict[str, Any] = {"names": np.rec.fromarrays(list(genes[order]), [(group, object) for group in groups])}
    for field, name in _SCANPY_FIELDS.items():
        ranked = np.ascontiguousarray(np.take_along_axis(columns[name], order.T, axis=0))
        arrays[field] = ranked.view([(group, np.float64) for group in groups])[:, 0].view(np.recarray)
    # No file format takes these columns' names.
    if pts and not any("/" in group or group in {"", "_index", ".", ".."} for group in groups):
        arrays["pts"] = pd.DataFrame(columns["pct_group"], genes, groups)
        arrays["pts_rest"] = pd.DataFrame(columns["pct_reference"], genes, groups)
    return arrays
