"""Comparisons of conditions as tables."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pandas as pd

from .._checks import check_choice
from . import features
from .rows import Test
from .stored import TESTS, StoredConditions, read_conditions

if TYPE_CHECKING:
    from anndata import AnnData

_COMMON = ["comparison", "effect", "low", "high", "pvalue", "padj", "higher"]
_PLACE = {"fate": "fate", "progression": "lineage", "abundance": "branch", "absence": "branch"}


def conditions(adata: AnnData, test: Test | None = None, *, key: str = "conditions") -> pd.DataFrame:
    """Return what a condition does to the cells of a trajectory.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.conditions`.
    test
        `"fate"`, `"progression"`, `"abundance"` or `"absence"`. By default the clearest row of each.
    key
        The `key_added` of the comparison.

    Returns
    -------
    A table whose `attrs["sentence"]` says what was found. Every row has its `comparison`; the `effect`, a difference
    in natural log odds, with its 95% interval from `low` to `high`; `pvalue` and `padj`; and the side that is `higher`.
    `share` and `reference_share` are means over the samples of each side. Three or more conditions add `joint_pvalue`
    and `joint_padj`, for any difference among them. A branch bears the names of the lineages that run through
    it, and its `support` says how firmly resampling keeps it in the tree.

    - `"fate"`: one row a `fork`, for one `fate` `versus` its sister; at a wider fork, one row a fate.
    - `"progression"`: one row a `lineage`. Its `kind` is `"step"` if the effect is that of getting past `time` on
      `branch`, `"overall"` if it is that of the mean progress, and `"absent"` if the branch is missing.
    - `"abundance"`: one row for each window from `start` to `end`, and for each `branch` with all that follows it;
      `extent` tells the two apart.
    - `"absence"`: one row a terminal `branch`. It is `absent` if it is shown to be over five times rarer on one side.

    Examples
    --------
    >>> import sincell_sc as scs
    >>> adata = scs.datasets.simulate("line", n_cells=600, n_genes=20, n_batches=6)
    >>> adata.obs["genotype"] = ["KO" if number < 3 else "WT" for number in adata.obs["batch"].cat.codes]
    >>> scs.tl.conditions(adata, "genotype", sample_key="batch", pseudotime="true_time")
    >>> scs.get.conditions(adata, "progression").attrs["sentence"].split(" (")[0]
    'Samples compared: 3 KO against 3 WT. No difference in how far cells get was found'
    """
    check_choice("test", test, (*TESTS, None))
    stored = read_conditions(adata, key)
    table = _overview(stored) if test is None else stored.table(test)
    table.attrs = stored.record.settings | {"sentence": stored.sentence(*(TESTS if test is None else [test]))}
    return table


def condition_samples(adata: AnnData, *, key: str = "conditions") -> pd.DataFrame:
    """Return each sample's cells on each branch: the numbers behind :func:`~sincell_sc.get.conditions`.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.conditions`.
    key
        The `key_added` of the comparison.

    Returns
    -------
    One row a `branch`, `sample` and `condition`: the `n_cells` on the branch, their `share` of the sample, and the
    `fate_share`: of the cells past the branch's fork, those that took it.

    Examples
    --------
    >>> import sincell_sc as scs
    >>> adata = scs.datasets.simulate("line", n_cells=600, n_genes=20, n_batches=6)
    >>> adata.obs["genotype"] = ["KO" if number < 3 else "WT" for number in adata.obs["batch"].cat.codes]
    >>> scs.tl.conditions(adata, "genotype", sample_key="batch", pseudotime="true_time")
    >>> int(scs.get.condition_samples(adata)["n_cells"].sum())
    600
    """
    stored = read_conditions(adata, key)
    counted = stored.counted
    cells = counted.bins.by_segment(counted.counts)
    table = pd.DataFrame({"branch": counted.names}).merge(stored.samples[["sample", "condition"]], how="cross")
    return table.assign(
        n_cells=cells.ravel(),
        share=(cells / cells.sum(axis=0)).ravel(),
        fate_share=features.fate_shares(counted.bins, counted.counts).ravel(),
    )


def _overview(stored: StoredConditions) -> pd.DataFrame:
    rows = []
    for test in TESTS:
        table = stored.table(test)
        order = table.assign(size=-table["effect"].abs()).sort_values(["pvalue", "size"], kind="stable")
        rows += [{"test": test, "branch": row[_PLACE[test]], **row[_COMMON]} for _, row in order[:1].iterrows()]
    return pd.DataFrame(rows)
