"""From a user's options to the samples of a study, and to the trajectory that their cells lie on."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .. import _store
from .._checks import listing
from .._graph.rooted import Rooted
from .._graph.sharing import tree_from_weights
from .._lineages.stored.lineages import lineage_names
from .._lineages.stored.replay import cells_in_a_cloud
from .._lineages.stored.rooted import read_rooted
from .._stats.between_samples import MAX_SAMPLES, Study
from .._store.design import read_covariates
from .._store.inputs import read_numbers
from .._store.records import Record, read_header
from .._trajectory.stored.pseudotime import read_tree_lineages
from .._trajectory.stored.structure import cells_without_trajectory
from .questions import Contrast

if TYPE_CHECKING:
    from anndata import AnnData

_CONTROL = re.compile(r"control|ctrl|ctl|wt|wild.?type|untreated|unstim(ulated)?|vehicle|dmso|mock|sham|healthy|normal")
_MOST_LEVELS = 50
_MOST_LINEAGES = 100


@dataclass(frozen=True)
class Trajectory:
    """A `tree`, and the results that it rests on.

    A stored one has a `key`, a `support` for each lineage, and perhaps a verdict that some cells are `unordered`.
    """

    tree: Rooted
    parents: tuple[Record, ...]
    support: np.ndarray
    key: str | None = None
    unordered: np.ndarray | None = None

    @classmethod
    def resolve(cls, adata: AnnData, key: str | None, pseudotime: str | None, weights: str | None) -> Trajectory:
        """Read the stored trajectory `key`, or the user's own `pseudotime` and `weights`."""
        if pseudotime is None:
            if weights is not None:
                raise ValueError("`weights` belong to a pseudotime of your own. Name that with `pseudotime`.")
            stored = read_rooted(adata, key)
            if stored.hierarchy is None:
                table, unordered = stored.record.data["lineages"], cells_in_a_cloud(adata, stored.key)
            else:
                table = read_tree_lineages(adata, stored.record)
                unordered = cells_without_trajectory(adata, stored.hierarchy)
            return cls(stored.tree, (stored.record,), table["support"].to_numpy(np.float64), stored.key, unordered)
        if key is not None:
            raise ValueError("`pseudotime` takes the place of a stored trajectory. Leave out either it or `key`.")
        behind = [_store.result_behind(adata, name, "obsm", "obs") for name in (pseudotime, weights)]
        tree = _own_tree(adata, pseudotime, weights)
        return cls(tree, tuple(filter(None, behind)), np.full(len(tree.names), np.nan))

    @property
    def segment_support(self) -> np.ndarray:
        """The support of each segment: that of its firmest lineage."""
        return np.array([np.fmax.reduce(self.support[list(each.lineages)]) for each in self.tree.segments])

    def batch_keys(self, adata: AnnData) -> set[str]:
        """Return the columns of `obs` by which batches were merged on the way to this trajectory."""
        return {name for each in self._steps(adata) if (name := each["settings"].get("batch_key")) in adata.obs}

    def is_unmerged(self, adata: AnnData) -> bool:
        """Say whether the tree was built from genes without batches. An embedding may have been merged elsewhere."""
        settings = [each["settings"] for each in self._steps(adata) if each["call"] == "tl.hierarchy"]
        return any(each["use_rep"] is None and each["batch_key"] is None for each in settings)

    def _steps(self, adata: AnnData) -> Iterator[dict[str, Any]]:
        pending = [parent.key for parent in self.parents]
        while pending:
            if header := read_header(adata, pending.pop()):
                yield header
                pending += header["parents"]


@dataclass(frozen=True)
class Samples:
    """Each cell's `unit` (a sample in a condition; -1 for none), and a `table` and the `study` of the units.

    `levels` are the conditions, with the reference first; a variable of numbers has none. `unplaced` is the share of
    each condition's cells that lie off the trajectory, and `n_unlabelled` cells lack a condition or a sample.
    """

    unit: np.ndarray
    table: pd.DataFrame
    study: Study
    levels: list[str]
    unplaced: dict[str, float]
    n_unlabelled: int

    @property
    def contrasts(self) -> list[Contrast]:
        """Each condition against the reference, or the slope."""
        return [(level, 0) for level in range(1, len(self.levels))] or [(0, None)]


def read_samples(
    adata: AnnData,
    condition: str,
    sample_key: str | None,
    reference: Any,
    covariates: Sequence[str],
    placed: np.ndarray,
) -> Samples:
    """Find the samples among the `placed` cells. Cells without a condition or a sample are left out."""
    labels = _store.read_labels(adata, condition, "condition")
    donors = labels if sample_key is None else _store.read_labels(adata, sample_key, "sample_key")
    labelled = _is_named(labels) & _is_named(donors)
    cells = np.flatnonzero(placed & labelled)
    n_labels = len(labels.categories)
    codes = donors.codes[cells].astype(np.int64) * n_labels + labels.codes[cells]
    _, first, inverse = np.unique(codes, return_index=True, return_inverse=True)
    unit = np.full(adata.n_obs, -1)
    unit[cells] = inverse
    examples = cells[first]
    own = labels[examples].remove_unused_categories()
    if len(own.categories) < 2:
        raise ValueError(
            f"condition={condition!r} has {'only ' + listing(own.categories) if len(own) else 'no value'} among the "
            "cells on the trajectory that have a sample. Name a column with two conditions or more. If the others form "
            "a separate part, build the tree with the samples as `batch_key`."
        )
    if len(examples) > min(MAX_SAMPLES, len(cells) / 2):
        raise ValueError(
            f"condition={condition!r} and sample_key={sample_key!r} divide {len(cells):,} cells into "
            f"{len(examples):,} samples. Name columns that describe whole samples, such as treatment and animal."
        )

    column = _store.read_column(adata, condition, "condition")
    table = pd.DataFrame({"sample": np.asarray(donors[examples], object), "condition": np.asarray(own, object)})
    if column.dtype.kind in "iuf" and len(own.categories) > 2 and reference is None:
        levels = []
        table["condition"] = column.iloc[examples].to_numpy(np.float64)
        tested = table[["condition"]].to_numpy()
        if not np.isfinite(tested).all():
            raise ValueError(f"condition={condition!r} holds infinite values. Replace them, or pass it as categories.")
    else:
        levels = _levels(own, reference, condition)
        tested = np.asarray(own, object)[:, None] == np.array(levels, object)

    nuisance = read_covariates(adata, covariates, cells, sample_key=sample_key)
    varies = (nuisance.values != nuisance.values[first][inverse]).any(axis=0)
    if varies.any():
        raise ValueError(
            f"The covariate {nuisance.sources[varies.argmax()]!r} varies within samples, but whole samples are "
            "compared. Give each sample one value, such as its mean, or leave the covariate out."
        )
    study = Study.of(tested, nuisance.values[first], donors.codes[examples].astype(np.int64))
    _check_separable(study, nuisance.sources, condition, sample_key)
    unplaced = pd.Series(~placed[labelled]).groupby(labels[labelled], observed=True).mean().to_dict()
    return Samples(unit, table.assign(n_cells=np.bincount(inverse)), study, levels, unplaced, int(np.sum(~labelled)))


def check_batches(adata: AnnData, batch_key: str, condition: str, samples: Samples) -> None:
    """Refuse a batch that holds several samples and coincides with the condition: they are no replicates of it."""
    cells = samples.unit >= 0
    batch = _store.read_labels(adata, batch_key, "batch_key").codes[cells]
    pairs = pd.DataFrame({"batch": batch, "unit": samples.unit[cells]}).drop_duplicates()
    pairs["condition"] = samples.table["condition"].to_numpy()[pairs["unit"]]
    sizes = pairs.groupby("batch").nunique()
    if batch_key != condition and (sizes["condition"] == 1).all() and (sizes["unit"] > 1).any():
        raise ValueError(
            f"The batch {batch_key!r}, by which the cells were merged, coincides with the condition {condition!r}: no "
            f"batch holds two conditions, so their effects cannot be told apart. Pass sample_key={batch_key!r} to take "
            "the batches as the replicates. If they are no technical batches, merge the cells by sample instead."
        )


def _is_named(labels: pd.Categorical) -> np.ndarray:
    return np.append(labels.categories.str.strip() != "", False)[labels.codes]


def _levels(labels: pd.Categorical, reference: Any, condition: str) -> list[str]:
    names = list(labels.categories)
    if len(names) > _MOST_LEVELS:
        raise ValueError(
            f"condition={condition!r} has {len(names):,} levels, and the limit is {_MOST_LEVELS}. If it holds numbers, "
            "convert it with `pandas.to_numeric` and leave out `reference`; else compare a few levels at a time."
        )
    if reference is None:
        controls = [code for code, name in enumerate(names) if _CONTROL.fullmatch(name.lower())]
        first = controls[0] if controls and not labels.ordered else 0
    elif (found := _store.find_group(labels, reference)) is None:
        raise ValueError(
            f"reference={reference!r} is not one of the conditions in {condition!r}: {listing(names, 30)}."
        )
    else:
        first = found
    return [names.pop(first), *names]


def _check_separable(study: Study, sources: list[str], condition: str, sample_key: str | None) -> None:
    def hides(names: Sequence[str]) -> bool:
        own = replace(study, covariates=study.covariates[:, np.isin(sources, names)])
        return own.ranks()[0] < max(study.tested.shape[1] - 1, 1)

    if hides([]):
        raise ValueError(
            f"The samples of sample_key={sample_key!r} do not link all levels of the condition {condition!r}: some "
            "levels occur only in donors of their own. Compare those apart, or name a column with one value a library."
        )
    if hides(sources):
        names = list(dict.fromkeys(sources))
        raise ValueError(
            f"The covariate {listing([name for name in names if hides([name])] or names)} coincides with the condition "
            f"{condition!r}, so their effects cannot be told apart. If it names the samples, pass it as `sample_key`; "
            "if it is a batch, only samples of both conditions in one batch can separate the two."
        )


def _own_tree(adata: AnnData, pseudotime: str, weights: str | None) -> Rooted:
    times, names = read_numbers(adata, pseudotime, "pseudotime")
    if weights is None:
        shares = np.isfinite(times) * 1.0
    elif (
        isinstance(weights, str)
        and weights in adata.obs
        and weights not in adata.obsm
        and adata.obs[weights].dtype.kind not in "bf"
    ):
        labels = _store.read_labels(adata, weights, "weights")
        shares, names = (labels.codes[:, None] == np.arange(len(labels.categories))) * 1.0, list(labels.categories)
    else:
        shares, own_names = read_numbers(adata, weights, "weights")
        if names and own_names and set(names) == set(own_names):
            times = times[:, [names.index(name) for name in own_names]]
        names = own_names or names
    if times.shape[1] not in {1, shares.shape[1]} or shares.shape[1] > _MOST_LINEAGES:
        raise ValueError(
            f"pseudotime={pseudotime!r} has {times.shape[1]} columns and weights={weights!r} has {shares.shape[1]}. "
            f"Pass one column for each lineage, and at most {_MOST_LINEAGES}."
        )
    if (shares < 0).any() or np.isinf(shares).any():
        raise ValueError(
            f"weights={weights!r} holds negative or infinite values. Pass each cell's share in each lineage."
        )
    shares = np.nan_to_num(shares) * np.isfinite(times)
    times = np.broadcast_to(times, shares.shape)
    if len(np.unique(times[shares > 0])) < 2:
        raise ValueError(f"pseudotime={pseudotime!r} takes fewer than two values. Pass one that orders the cells.")
    if names is None or len(names) != shares.shape[1]:
        names = lineage_names(shares.shape[1])
    used = np.flatnonzero(shares.any(axis=0))
    return tree_from_weights([names[each] for each in used], times[:, used], shares[:, used])
