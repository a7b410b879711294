"""The groups and comparisons of a marker test."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..._checks import listing, warn
from ..._stats.design import independent_columns
from ..._store.design import read_covariates
from ..._store.inputs import find_group, read_column, read_labels
from ..comparison import Comparison, plan
from ..methods import METHODS
from ..summary import Sums
from ..wilcoxon import MAX_GROUPS
from .values import Values, detected_before_slicing

if TYPE_CHECKING:
    from anndata import AnnData

_UNEQUAL_DETECTION = 1.2  # ratio of the genes a cell detects, from which depth misleads a test without a term for it


@dataclass(frozen=True)
class Groups:
    """The cells' labels, the groups to test and the group to test them against (None for the rest)."""

    names: list[str]
    codes: np.ndarray  # -1 for a cell that is left out
    targets: np.ndarray
    reference: int | None

    @classmethod
    def resolve(
        cls, adata: AnnData, groupby: str, groups: Any, reference: Any, min_cells: int, usable: np.ndarray | None = None
    ) -> Groups:
        """Read a user's options. Groups that are too small get one warning; their cells stay in the rest."""
        labels = read_labels(adata, groupby, "groupby")
        names = list(labels.categories)
        codes = labels.codes.astype(np.int64)
        if usable is not None:
            codes[~usable] = -1
        if len(names) > MAX_GROUPS:
            raise ValueError(
                f"{groupby!r} has {len(names):,} groups; the limit is {MAX_GROUPS:,}. Pass a column of labels."
            )
        column = read_column(adata, groupby, "groupby")
        known = list(column.cat.categories.astype(str).unique()) if column.dtype == "category" else names
        sizes = dict.fromkeys(known, 0) | dict(
            zip(names, np.bincount(codes + 1, minlength=len(names) + 1)[1:], strict=True)
        )
        against = (
            None if reference is None or reference == "rest" else _known([reference], sizes, "reference", groupby)[0]
        )
        every = groups is None or (isinstance(groups, str) and groups == "all" and "all" not in sizes)
        wanted = [name for name in (known if every else _known(groups, sizes, "groups", groupby)) if name != against]
        if against is not None and sizes[against] < min_cells:
            raise ValueError(
                f"reference={against!r} has {sizes[against]} cells, under min_cells={min_cells}. Choose another."
            )
        n_labelled = (codes >= 0).sum()
        small = [name for name in wanted if min(sizes[name], n_labelled - sizes[name]) < min_cells]
        if len(small) == len(wanted):
            raise ValueError(
                f"{groupby!r} leaves nothing to compare: a test needs a group and a different reference, each of at "
                f"least min_cells={min_cells} cells. Check `groupby`, `groups` and `reference`."
            )
        if small:
            warn(f"The groups {listing(small, 30)} are skipped: they, or the rest, have under {min_cells} cells.")
        code_of = {name: code for code, name in enumerate(names)}
        targets = np.array([code_of[name] for name in wanted if name not in small])
        return cls(names, codes, targets, None if against is None else code_of[against])

    def named(self, codes: Sequence[int] | np.ndarray) -> list[str]:
        """Return the names of groups."""
        return [self.names[code] for code in codes]


def _known(given: Any, sizes: dict[str, int], argument: str, groupby: str) -> list[str]:
    labels = pd.Categorical([], list(sizes))
    codes = {str(name): find_group(labels, name) for name in (given if pd.api.types.is_list_like(given) else [given])}
    names = list(dict.fromkeys(name if code is None else labels.categories[code] for name, code in codes.items()))
    if unknown := [name for name in names if name not in sizes]:
        raise ValueError(
            f"`{argument}` names {listing(unknown)}, but the groups of {groupby!r} are {listing(sizes, 30)}."
        )
    return names


def read_comparisons(
    adata: AnnData, groups: Groups, settings: dict[str, Any], n_detected: np.ndarray
) -> list[Comparison]:
    """Return the comparisons that `settings` describe; `n_detected` is each cell's number of genes."""
    planned = plan(
        groups.codes,
        groups.targets,
        groups.reference,
        joint=settings["joint"],
        regression=METHODS[settings["method"]].covariates,
        max_cells=settings["max_cells"],
        seed=settings["rng"],
    )
    rates = detected_before_slicing(adata, n_detected) if settings["cdr"] else None
    return [_add_covariates(adata, comparison, groups, settings, rates) for comparison in planned]


def _add_covariates(
    adata: AnnData, comparison: Comparison, groups: Groups, settings: dict[str, Any], n_detected: np.ndarray | None
) -> Comparison:
    read = read_covariates(adata, settings["covariates"], comparison.cells, sample_key=settings["sample_key"])
    continuous = ~np.isin(read.values, (0, 1)).all(axis=0)
    columns = read.values.copy()
    columns[:, continuous] = (columns[:, continuous] - columns[:, continuous].mean(axis=0)) / columns[
        :, continuous
    ].std(axis=0)
    comparison = replace(comparison, covariates=columns)
    if confounded := comparison.confounded():
        raise ValueError(
            f"The covariates {listing(dict.fromkeys(read.sources))} determine the groups "
            f"{listing(groups.named(confounded))}, so no difference is left to test. If one names the donor or "
            "sample, pass it as `sample_key` instead, for a pseudobulk test."
        )
    if n_detected is None or not np.ptp(n_detected):
        return comparison
    rate = (n_detected[comparison.cells] - n_detected.mean()) / n_detected.std(ddof=1)
    with_rate = replace(comparison, covariates=np.column_stack([columns, rate]))
    if not independent_columns(with_rate.covariates)[-1]:
        return comparison
    if confounded := with_rate.confounded():
        warn(f"The detection rate alone determines the groups {listing(groups.named(confounded))}, so it is left out.")
        return comparison
    return with_rate


def read_sums(values: Values, groups: Groups, n_jobs: int | None) -> tuple[Sums, Sums]:
    """Return the groups' sums of the values that give the fold change, and of those that were tested."""
    members = (
        groups.codes >= 0 if groups.reference is None else np.isin(groups.codes, [*groups.targets, groups.reference])
    )
    everyone = Comparison.among(groups.codes, members, groups.targets)
    shown = Sums.of(values.logs, everyone.cells, everyone.codes, n_jobs, logged=True)
    if values.tested is values.logs:
        return shown, shown
    return shown, Sums.of(values.tested, everyone.cells, everyone.codes, n_jobs)


def warn_about_depth(comparisons: list[Comparison], n_detected: np.ndarray, groups: Groups, method: str) -> None:
    """Name the groups whose cells detect more or fewer genes than the covariates explain."""
    unequal = []
    for comparison in comparisons:
        depth = n_detected[comparison.cells]
        design = comparison.design()
        sizes = comparison.sizes[comparison.targets]
        left = depth - design @ np.linalg.lstsq(design, depth)[0]
        inside = np.bincount(comparison.codes, left)[comparison.targets] / sizes
        outside = -inside * sizes / (len(left) - sizes)
        large = np.abs(inside - outside) > (_UNEQUAL_DETECTION - 1) * (depth.mean() + np.minimum(inside, outside))
        clear = np.abs(inside - outside) > 3 * left.std() * np.sqrt(1 / sizes + 1 / (len(left) - sizes))
        unequal += groups.named(comparison.groups[large & clear])
    if unequal:
        warn(
            f"The groups {listing(unequal)} differ from their reference in depth, by over {_UNEQUAL_DETECTION - 1:.0%} "
            f"of the genes detected, and this {method!r} test has no term for that: it may call genes that do not "
            "differ. The default, method='hurdle' with cdr=True, adjusts for it."
        )
