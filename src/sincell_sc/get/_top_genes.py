from __future__ import annotations

from typing import TYPE_CHECKING

import pandas as pd

from .. import _store

if TYPE_CHECKING:
    from anndata import AnnData


def top_genes(adata: AnnData, *, key: str = "highly_variable") -> pd.DataFrame:
    """Return the genes in the order in which they were chosen.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.pp.top_genes`.
    key
        The `key_added` that it was run with.

    Returns
    -------
    One row a gene, the chosen ones first: `gene`, `selected`, `rank` and, after a ranking, `score` and `mean`. `attrs`
    holds the settings.
    """
    record = _store.read(adata, key, "pp.top_genes")
    names = ["rank"] if record.settings["by"] == "list" else ["rank", "score", "mean"]
    columns = {name: record.slot(adata, "var", f"{key}_{name}").to_numpy() for name in names}
    selected = record.slot(adata, "var", key).to_numpy()
    if (selected != (columns["rank"] >= 0)).any() or selected.sum() > record.settings["n_genes"]:
        raise ValueError(f"`adata.var[{key!r}]` has changed since the genes were chosen. {record.rerun}")
    table = pd.DataFrame({"gene": adata.var_names, "selected": selected, **columns})
    table = table.sort_values(names[:2], ascending=[True, False][: len(names)], kind="stable", ignore_index=True)
    table.attrs = dict(record.settings)
    return table
