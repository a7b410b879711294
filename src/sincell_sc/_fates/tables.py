"""Fates and the genes of forks as tables."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

import numpy as np
import pandas as pd

from .. import _store
from .._checks import check_choice, check_number
from .._graph.rooted import find_lineage
from .genes import side_name
from .stored import read_fates, read_fork_genes

if TYPE_CHECKING:
    from anndata import AnnData


def fates(
    adata: AnnData, bound: Literal["low", "high"] | None = None, *, groupby: str | None = None, key: str | None = None
) -> pd.DataFrame:
    """Return each cell's probability of each fate.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.fates`, or a subset of it.
    bound
        `"low"` or `"high"` gives that end of the range instead.
    groupby
        A column of `obs`, for the mean of each of its groups.
    key
        The key of the fates, if there are several.

    Returns
    -------
    One row a cell or group, and one column a fate. The probabilities of a row sum to 1, or are NaN if no root reaches
    the cell. `attrs` has the `key` of the trajectory, and which `trajectory` that is: the default tree or Slingshot's.

    Examples
    --------
    >>> import sincell_sc as scs
    >>> adata = scs.datasets.simulate("fork", n_cells=300, n_genes=200)
    >>> scs.tl.hierarchy(adata)
    >>> scs.tl.pseudotime(adata, adata.uns["root_cell"])
    >>> scs.tl.fates(adata)
    >>> scs.get.fates(adata, groupby="true_branch").max(axis=1).gt(0.7).tolist()
    [False, True, True]
    """
    check_choice("bound", bound, (None, "low", "high"))
    stored = read_fates(adata, key)
    values = getattr(stored.fates, bound or "probabilities")
    table = pd.DataFrame(values, adata.obs_names, pd.Index(stored.fates.names, name="fate"))
    if groupby is not None:
        groups = _store.read_labels(adata, groupby, "groupby")
        table = table.groupby(groups, observed=True).mean().rename_axis(groupby)
    table.attrs = {name: stored.record.settings.get(name) for name in ("key", "trajectory")}
    return table


def commitment(adata: AnnData, *, key: str | None = None) -> pd.DataFrame:
    """Return each cell's likeliest fate, and how far it is committed.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.fates`, or a subset of it.
    key
        The key of the fates, if there are several.

    Returns
    -------
    One row a cell:

    - `fate`, the likeliest, and its `probability`.
    - `commitment`, which is 0 if all fates are equally likely and 1 if one is certain: 1 less the entropy of the
      probabilities over its largest value.
    - `decided`: whether the range of the likeliest fate lies above that of every other.

    Examples
    --------
    >>> import sincell_sc as scs
    >>> adata = scs.datasets.simulate("fork", n_cells=300, n_genes=200)
    >>> scs.tl.hierarchy(adata)
    >>> scs.tl.pseudotime(adata, adata.uns["root_cell"])
    >>> scs.tl.fates(adata)
    >>> bool(scs.get.commitment(adata)["commitment"].corr(adata.obs["true_time"]) > 0.7)
    True
    """
    found = read_fates(adata, key).fates
    likeliest = found.likeliest
    is_own = likeliest[:, None] == np.arange(len(found.names))
    columns = {
        "fate": pd.Categorical.from_codes(likeliest, found.names),
        "probability": found.probabilities.max(axis=1),
        "commitment": found.commitment,
        "decided": (found.low * is_own).sum(axis=1) > (found.high * ~is_own).max(axis=1),
    }
    return pd.DataFrame(columns, adata.obs_names)


def fork_genes(
    adata: AnnData,
    fate: str | None = None,
    *,
    fork: str | int | None = None,
    max_padj: float | None = None,
    key: str | None = None,
) -> pd.DataFrame:
    """Return the genes of each fork, those that lean most before it first.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.fork_genes`.
    fate
        Keep the genes that lean towards this fate, at any fork on its way.
    fork
        Keep one fork, by its name or its number from 1.
    max_padj
        Keep the genes up to this adjusted p-value.
    key
        The key of the result, if there are several.

    Returns
    -------
    One row a fork and gene:

    - `fork`, such as `"Alpha vs Beta + Delta"`; `gene`; and `fate`, the side of the fork on which it is highest.
    - `statistic`, the lesser of `z_before` and `z_after`, with its `pvalue`, and `padj` among the genes of the fork.
      A late marker has a high `z_after` alone.
    - `log2_fold_change`: the difference in mean log expression between the young cells of that side and the others.
    - `status`: `"tested"`, or where too few cells express the gene.

    `attrs` has the numbers of cells (`n_before`, `n_after`), the reasons why forks or arms were `skipped`, and which
    `trajectory` was used.

    Examples
    --------
    >>> import sincell_sc as scs
    >>> adata = scs.datasets.simulate("fork", n_cells=300, n_genes=200)
    >>> scs.tl.hierarchy(adata)
    >>> scs.tl.pseudotime(adata, adata.uns["root_cell"])
    >>> scs.tl.fork_genes(adata)
    >>> len(scs.get.fork_genes(adata, fork=1))
    200
    """
    record, table = read_fork_genes(adata, key)
    keep = np.ones(len(table), bool)
    if fork is not None:
        keep &= table["fork"].cat.codes == find_lineage(table["fork"].cat.categories, fork, "fork")
    if fate is not None:
        sides = [side for sides in record.settings["forks"] for side in sides]
        names = list(dict.fromkeys([*(name for side in sides for name in side), *map(side_name, sides)]))
        check_choice("fate", fate, names)
        keep &= table["fate"].isin([fate, *(side_name(side) for side in sides if fate in side)])
    if max_padj is not None:
        keep &= table["padj"] <= check_number("max_padj", max_padj, 0, 1)
    table = table[keep].reset_index(drop=True)
    table.attrs = dict(record.settings)
    return table
