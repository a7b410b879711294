from __future__ import annotations

from typing import TYPE_CHECKING

import pandas as pd

from .._store.lineages import lineage_names, read_lineages

if TYPE_CHECKING:
    from anndata import AnnData


def lineages(adata: AnnData, *, key: str = "lineages") -> pd.DataFrame:
    """Return the lineages and their support.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.lineages`. A subset gives the table of the whole fit.
    key
        The `key_added` of the lineages.

    Returns
    -------
    One row a lineage, named `"1"`, `"2"`, ... in the order of the columns in `obsm`:

    - `path`, the list of its clusters, with `start` and `end`; `start_given` and `end_given` say whether those were
      asked for or found.
    - `support`, and `stability`, which is the support before the comparison with a featureless cloud. Both are NaN
      after `n_iter=0`.
    - `continuity`, the least among its edges (see :func:`~sincell_sc.get.lineage_edges`).
    - `n_cells` of positive weight, and `length`, their largest pseudotime.

    `attrs` holds the settings; `attrs["convergence"]` has the `loss`, the rounds used (`n_iter`), `converged`, the
    groups of lineages that were no longer pulled together (`broken`), and whether `extend="auto"` took its second try
    (`unextended`).
    """
    record = read_lineages(adata, key)
    settings, stored = record.settings, record.data["lineages"]
    names, paths = settings["clusters"], settings["paths"]
    index = pd.Index(lineage_names(len(paths)), name="lineage")
    table = pd.DataFrame({"path": [[names[cluster] for cluster in path] for path in paths]}, index)
    for column in ("support", "stability", "continuity", "n_cells", "length"):
        table[column] = stored[column].to_numpy()
    for column, place in (("start", 0), ("end", -1)):
        table[column] = [names[path[place]] for path in paths]
        table[f"{column}_given"] = [path[place] in settings[column] for path in paths]
    convergence = settings["convergence"]
    table.attrs = {name: value for name, value in settings.items() if name != "paths"}
    table.attrs |= {side: [names[cluster] for cluster in settings[side]] for side in ("start", "end")}
    table.attrs["convergence"] = convergence | {"broken": [list(index[group]) for group in convergence["broken"]]}
    return table
