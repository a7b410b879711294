"""What the options name in the data, checked before any work."""

from __future__ import annotations

from argparse import Namespace
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .. import _store
from .._analysis.tools import check_root, is_tip_name
from .._checks import check_count, listing, resolve_seed
from .._compute.runner import count_workers
from .._conditions.inputs import check_batches, read_samples
from .._store.gene_sets import match_gene_sets, read_gene_sets
from .._store.symbols import find_gene
from .._trajectory.inputs import find_ends
from ._earlier import hierarchy_columns

if TYPE_CHECKING:
    from anndata import AnnData

    from ._values import Values

BRANCH = "hierarchy_branch"
#: The columns that a root adds, if a trajectory starts there.
ORDER_COLUMNS = ("hierarchy_pseudotime", "hierarchy_fate", "hierarchy_commitment")

_TREE_COLUMNS = (BRANCH, "hierarchy_part")
#: Options that mean nothing without another, and why.
_NEEDS = {
    ("ends", "groupby"): "the column that holds these groups",
    ("condition", "root"): "since conditions are compared from where the cells start",
    ("reference", "condition"): "the column that holds this group",
}


@dataclass(frozen=True)
class Request:
    """The options as the tools take them. `groupby` names the branches; it is None if they are the groups."""

    roots: list[str | dict[str, str]]
    groupby: str | None
    ends: list[str]
    sets: Any


def check_combination(options: Namespace) -> None:
    """Refuse what is wrong whatever the data hold."""
    resolve_seed(options.seed)
    count_workers(options.jobs)
    check_count("min_size", options.min_set_size)
    for (option, needed), reason in _NEEDS.items():
        if getattr(options, option) is not None and getattr(options, needed) is None:
            raise ValueError(f"--{option} needs --{needed}, {reason}.")
    if options.support and options.use_rep is not None:
        raise ValueError("--support draws genes, which --use-rep takes the place of. Leave out one of them.")


def check_request(values: Values, options: Namespace) -> Request:
    """Find every column, group, gene and gene set that the options name."""
    adata = values.adata
    earlier = hierarchy_columns(adata)
    made = [*_TREE_COLUMNS, *ORDER_COLUMNS * bool(options.root)]
    remade = {"color": made, "groupby": [BRANCH], "batch_key": [], "sample_key": [], "condition": []}
    for option, columns in remade.items():
        if (column := getattr(options, option)) in earlier and column not in columns:
            raise ValueError(
                f"--{option.replace('_', '-')} {column} is left from an earlier run, whose hierarchy this one "
                "replaces. Name another column, or pass the options that made it."
            )
    # The branches of this run take the place of those that an earlier one left.
    by_branch = options.groupby == BRANCH and (BRANCH in earlier or BRANCH not in adata.obs)
    if by_branch and options.ends:
        raise ValueError(f"--ends names groups of your own, not of {BRANCH}. Pass your cell types as --groupby.")
    groupby = None if by_branch else options.groupby
    labels = None if groupby is None else _store.read_labels(adata, groupby, "groupby")
    ends = find_ends(labels, _split(options.ends or [], labels), groupby)

    roots = [_root(adata, text, labels, earlier) for text in options.root or ()]
    if roots:
        check_root(adata, roots, groupby)
    _check_samples(adata, options)
    if options.color is not None and options.color not in [*adata.obs, *made]:
        _store.gene_position(adata, options.color, "color")
    return Request(roots, groupby, ends, None if options.gene_sets is None else _gene_sets(values, options))


def _split(names: list[str], labels: pd.Categorical | None) -> list[str]:
    """Read "Alpha,Beta" as two groups, unless one has that name."""
    known = () if labels is None else labels.categories
    return [part for name in names for part in ([name] if name in known else map(str.strip, name.split(",")))]


def _root(adata: AnnData, text: str, labels: pd.Categorical | None, earlier: set[str]) -> str | dict[str, str]:
    """Return what the library takes. Beside its own kinds of root, a group that only one column has is one."""
    if (labels is not None and text in labels.categories) or text in adata.obs_names or text in adata.var_names:
        return text
    if "=" in text:
        column, group = text.split("=", 1)
        return {column: group}
    named = adata.obs.select_dtypes(exclude="number")
    columns = [column for column in named if (named[column].astype(str) == text).any()]
    own = [column for column in columns if column not in earlier]  # branches are named after groups
    if not own and text in earlier:
        raise ValueError(
            f"--root {text} is left from an earlier run, and holds no sampling times. Name a group or gene."
        )
    if not own and (is_tip_name(text) or text in adata.obs or (not columns and len(find_gene(adata, text)))):
        return text
    if len(columns := own or columns) == 1:
        return {columns[0]: text}
    names = np.concatenate([_store.read_symbols(adata).union(adata.var_names), adata.obs_names, adata.obs.columns])
    names = np.concatenate([names, [] if labels is None else labels.categories])
    near = [f"{column}={text}" for column in columns] or [name for name in names if name.lower() == text.lower()]
    hint = "Pass a cell, a gene, COLUMN=GROUP, a tip, or a column of sampling times."
    raise ValueError(
        f"--root {text!r} names no single cell, gene or group. {f'Did you mean {listing(near)}?' if near else hint}"
    )


def _check_samples(adata: AnnData, options: Namespace) -> None:
    if options.batch_key is not None:  # batches numbered 1, 2, 3 are no amounts
        adata.obs[options.batch_key] = pd.Categorical(_store.read_column(adata, options.batch_key, "batch_key"))
    if options.sample_key is not None:
        _store.read_labels(adata, options.sample_key, "sample_key")
    if options.condition is None:
        return
    if len(_store.read_labels(adata, options.condition, "condition").categories) < 2:
        raise ValueError(f"--condition {options.condition} has fewer than two values. Name a column with two or more.")
    every_cell = np.ones(adata.n_obs, bool)
    samples = read_samples(adata, options.condition, options.sample_key, options.reference, [], every_cell)
    if options.batch_key is not None:
        check_batches(adata, options.batch_key, options.condition, samples)


def _gene_sets(values: Values, options: Namespace) -> Any:
    adata = values.adata
    if not values.has_genes:
        raise ValueError("--gene-sets needs genes, and the input has only an embedding. Leave it out.")
    sets = read_gene_sets(options.gene_sets)
    used = adata.var_names[_store.gene_mask(adata, _store.HIGHLY_VARIABLE)]
    match_gene_sets(sets, used, min_size=options.min_set_size, among=f"the {len(used):,} genes in use", adata=adata)
    return sets
