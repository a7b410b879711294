"""The stored form of a marker test, which scanpy's `rank_genes_groups` readers accept too."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import sparse

from ..._stats.columns import Columns
from ..._stats.ranks import stable_order
from ..._store.inputs import read_column
from ..._store.records import Record, fingerprint, write
from ..inputs.groups import read_log_values

if TYPE_CHECKING:
    from anndata import AnnData

#: The name of the one test of all groups.
JOINT = "any"

#: Most rows of a table, genes times groups.
MAX_ROWS = 50_000_000

_SCANPY_FIELDS = {"scores": "score", "logfoldchanges": "log2fc", "pvals": "pvalue", "pvals_adj": "padj"}


def fingerprint_inputs(values: sparse.csr_array, adata: AnnData, settings: dict[str, Any]) -> str:
    """Digest all that a refit of the hurdle model reads."""
    columns = [settings["groupby"], *settings["covariates"]]
    return fingerprint(values, *(pd.Categorical(read_column(adata, column, "covariates")) for column in columns))


def read_tested_values(adata: AnnData, record: Record) -> sparse.csr_array:
    """Return the values of a stored hurdle test for a refit; refuse changed input."""
    values = read_log_values(adata, record.settings["layer"])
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
) -> None:
    """Store `columns` (genes x groups) as one long table, and again as scanpy's arrays, best first."""
    names = np.asarray(adata.var_names[genes], object)
    gene_codes, distinct = pd.factorize(names)
    labels = {
        "group": pd.Categorical.from_codes(np.repeat(np.arange(len(groups)), len(names)), groups),
        "gene": pd.Categorical.from_codes(np.tile(gene_codes, len(groups)), distinct),
    }
    data: dict[str, Any] = {
        "table": pd.DataFrame(labels | {name: values.T.ravel() for name, values in columns.items()}, copy=False),
        "params": {
            **{
                name: settings[name]
                for name in ("groupby", "reference", "method", "layer")
                if settings[name] is not None
            },
            "use_raw": False,
            "corr_method": "benjamini-hochberg",
        },
    }
    order = stable_order(-columns["score"].T)
    data["names"] = np.rec.fromarrays(list(names[order]), [(group, object) for group in groups])
    for field, name in _SCANPY_FIELDS.items():
        ranked = np.ascontiguousarray(np.take_along_axis(columns[name], order.T, axis=0))
        data[field] = ranked.view([(group, np.float64) for group in groups])[:, 0].view(np.recarray)
    # scanpy joins the shares on the genes' names, and no file format takes these columns' names.
    if len(distinct) == len(names) and not any("/" in group or group in {"", "_index", ".", ".."} for group in groups):
        data["pts"], data["pts_rest"] = (
            pd.DataFrame(columns[name], names, groups) for name in ("pct_group", "pct_reference")
        )
    write(adata, key, call="tl.markers", settings=settings, data=data, fingerprint=digest, obsm=obsm)
