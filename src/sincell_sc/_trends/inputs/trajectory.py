"""From a user's `pseudotime` and `weights` to each cell's lineage and time, with and without held-out genes."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..._checks import listing, warn
from ..._compute.runner import iteration_rng, run
from ..._graph.rooted import find_lineage
from ..._lineages.stored.lineages import lineage_names, stored_names
from ..._store.inputs import read_labels, read_numbers
from ..._store.records import Record, result_behind
from ..._store.replay import NotReplayableError, Origin
from .. import Assignment
from ..held_out import Placer
from .replays import Inferred, inferred_trajectories

if TYPE_CHECKING:
    from anndata import AnnData

_ASSIGNMENT_STREAM = 0
_FOLD_STREAM = 1
_LEAST_FOLD_GENES = 2


@dataclass(frozen=True)
class Trajectory:
    """Pseudotime and weights, cells x lineages, from the entries of `adata` that `source` names."""

    pseudotime: np.ndarray
    weights: np.ndarray
    names: list[str]
    source: dict[str, Any]
    inferred: Inferred | None
    parents: tuple[Record, ...]  # the results that wrote those entries
    has_own_weights: bool  # the user's, such as labels, which the genes need not tell

    @classmethod
    def resolve(cls, adata: AnnData, pseudotime: str | None, weights: str | None) -> Trajectory:
        """Read the entries that the user named, or else the stored lineages or pseudotime."""
        _check_name("pseudotime", pseudotime)
        _check_name("weights", weights)
        timed_by = result_behind(adata, pseudotime, "obsm", "obs")
        weighed_by = result_behind(adata, weights, "obsm", "obs")
        inferred = _find_inferred(adata, pseudotime, weights)
        if inferred is not None:
            pseudotime, weights = inferred.entries(pseudotime, weights)
        if pseudotime is None:
            raise ValueError(
                "`adata` has no trajectory. Run `scs.tl.lineages` or `scs.tl.pseudotime` first, or name your own "
                'with `pseudotime`, such as pseudotime="dpt_pseudotime".'
            )
        time, time_names = read_numbers(adata, pseudotime, "pseudotime")
        shares, names = (np.isfinite(time) * 1.0, None) if weights is None else _read_weights(adata, weights)
        if time.shape[1] not in {1, shares.shape[1]}:
            raise ValueError(
                f"pseudotime={pseudotime!r} has {time.shape[1]} columns and weights={weights!r} has "
                f"{shares.shape[1]}. Pass one column for each lineage in both."
            )
        if (
            inferred is not None
            and names is None
            and (weights == inferred.weights or pseudotime == inferred.pseudotime)
        ):
            known = stored_names(inferred.record, shares.shape[1])
            names = known if len(known) == shares.shape[1] else None
        names, columns = _name_lineages(time_names, names, time.shape[1], shares.shape[1])
        time = time[:, columns]
        time = np.broadcast_to(time, shares.shape)
        if (bad := ((shares > 0) & ~np.isfinite(time)).any(axis=1)).any():
            raise ValueError(
                f"pseudotime={pseudotime!r} is missing or infinite for {bad.sum():,} cells that have weight there "
                f"({listing(adata.obs_names[bad], 5)}). Set those weights to 0."
            )
        source: dict[str, Any] = {"pseudotime": pseudotime, "weights": weights, "all_lineages": names}
        source |= {"method": inferred and inferred.method, "rooted_key": inferred and inferred.key}
        parents = tuple(filter(None, (timed_by, weighed_by, inferred.record if inferred else None)))
        has_own_weights = weighed_by is None and weights not in {None, inferred.weights if inferred else None}
        return cls(time, shares, names, source, inferred, parents, has_own_weights)

    def choose(self, lineages: Any) -> np.ndarray:
        """Return the columns of the named `lineages`, or of all that have cells."""
        if lineages is None:
            return np.flatnonzero(self.weights.any(axis=0) | (not self.weights.any()))
        wanted = list(lineages) if pd.api.types.is_list_like(lineages) else [lineages]
        if not wanted:
            raise ValueError(f"`lineages` is empty. Choose among {listing(self.names, 50)}.")
        return np.unique([find_lineage(self.names, name, "lineages") for name in wanted])

    def origin(self, hold_out: bool | None, n_folds: int) -> Origin | None:
        """Return the genes to hold out from, unless `hold_out` is False or, left open, cannot be met."""
        if hold_out is False or (hold_out is None and self.inferred is None):
            return None
        is_placed = self.inferred is not None and self.inferred.is_placed
        if self.inferred is not None and self.inferred.record.n_cells != len(self.weights) and not is_placed:
            raise ValueError(
                f"The result {self.inferred.record.key!r} was computed on {self.inferred.record.n_cells:,} cells, but "
                f"`adata` has {len(self.weights):,}, so genes cannot be held out of it. {self.inferred.record.rerun} "
                "Or choose `lineages` on the whole data, or take the trajectory as given with `hold_out=False`."
            )
        try:
            if self.inferred is None:
                raise NotReplayableError("it does not come from `scs.tl.lineages` or `scs.tl.pseudotime`")
            if is_placed:
                raise NotReplayableError("the cells were placed on the tree of a reference")
            origin = self.inferred.origin()
            if origin.data.n_genes < _LEAST_FOLD_GENES * n_folds:
                raise NotReplayableError(f"it rests on only {origin.data.n_genes} genes")
        except NotReplayableError as error:
            problem = f"Genes cannot be held out of this trajectory, because {error}."
            remedy = (
                "Run `scs.tl.trajectory` on all cells together"
                if is_placed
                else "Infer it from genes or their current PCA"
            )
            if hold_out:
                raise ValueError(f"{problem} {remedy}, or pass `hold_out=False`.") from None
            warn(
                f"{problem} It is taken as given, so the p-values of the genes that shaped it are too small. "
                f"{remedy}, or accept this with `hold_out=False`."
            )
            return None
        return origin

    def where_ordered(self) -> Trajectory:
        """Take the weight from the cells that a stored verdict takes for one cloud; refuse if those are all."""
        unordered = None if self.inferred is None else self.inferred.unordered_cells()
        if unordered is None or not unordered.any():
            return self
        if not self.weights[~unordered].any():
            raise ValueError(
                f"The cells of pseudotime={self.source['pseudotime']!r} cannot be told from one cloud, so there is no "
                "trajectory for genes to follow: any genes that vary together would seem to. To describe them along "
                "this order all the same, pass `require_trajectory=False`."
            )
        return replace(self, weights=self.weights * ~unordered[:, None])

    def assign(self, chosen: np.ndarray, usable: np.ndarray, condition: np.ndarray, seed: int) -> Assignment:
        """Draw one of the `chosen` lineages for each `usable` cell."""
        assignment = _draw(self.pseudotime, self.weights, chosen, usable, seed).without_strays(condition)
        if not _has_extent(assignment):
            raise ValueError(
                f"pseudotime={self.source['pseudotime']!r} takes fewer than two values among the cells that have "
                "weight and counts. Pass a pseudotime that orders the cells."
            )
        return assignment

    def hold_out(
        self,
        origin: Origin,
        tested: np.ndarray,
        stored: Assignment,
        chosen: np.ndarray,
        usable: np.ndarray,
        condition: np.ndarray,
        *,
        n_folds: int,
        seed: int,
        n_jobs: int | None,
    ) -> tuple[list[Assignment], np.ndarray]:
        """Return the assignments, the `stored` one first, and for each `tested` gene one that has not seen it."""
        fold = np.zeros(len(tested), np.int64)
        fold[origin.genes] = 1 + iteration_rng(seed, 0, _FOLD_STREAM).permutation(origin.genes.sum()) % n_folds
        needed = np.unique(np.r_[0, fold[tested]])
        masks = [fold[origin.genes] == each for each in needed[1:]]
        everything = _draw(self.pseudotime, self.weights, chosen, usable, seed)
        usable = usable & (everything.lineage == stored.lineage)  # a stray cell stays out
        votes = np.isfinite(self.pseudotime) * 1.0 if self.has_own_weights else self.weights
        placer = Placer.of(origin.data, self.pseudotime, votes * usable[:, None])
        assignments = [stored]
        for time, voted in run(placer.without, masks, n_jobs=n_jobs, description="Holding genes out"):
            weights = self.weights * (voted > 0) if self.has_own_weights else voted
            assignment = _draw(time, weights, chosen, usable, seed)
            if not _has_extent(assignment):
                raise ValueError(
                    "The chosen lineages have too few cells to be found without a part of the genes, so their genes "
                    "cannot be tested fairly. Choose other `lineages`, or pass `hold_out=False` to describe them."
                )
            assignments.append(assignment.on_scale_of(stored).without_strays(condition))
        return assignments, np.searchsorted(needed, fold[tested])


def _check_name(argument: str, name: Any) -> None:
    if not isinstance(name, str | None):
        raise TypeError(f"`{argument}` names an entry of `adata.obs` or `adata.obsm`. Store the values there.")


def _read_weights(adata: AnnData, name: str) -> tuple[np.ndarray, list[str] | None]:
    if name in adata.obs and name not in adata.obsm and adata.obs[name].dtype.kind not in "bf":
        labels = read_labels(adata, name, "weights")
        return (labels.codes[:, None] == np.arange(len(labels.categories))) * 1.0, list(labels.categories)
    values, names = read_numbers(adata, name, "weights")
    if (values < 0).any() or np.isinf(values).any():
        raise ValueError(f"weights={name!r} holds negative or infinite values. Pass each cell's share in each lineage.")
    return np.nan_to_num(values), names


def _name_lineages(
    of_time: list[str] | None, of_weights: list[str] | None, n_times: int, n_lineages: int
) -> tuple[list[str], list[int]]:
    """Return the lineages' names, and the column of pseudotime for each. Every table and figure has them from here."""
    columns = of_time or lineage_names(n_times)
    names = of_weights or (columns if n_times == n_lineages else lineage_names(n_lineages))
    return names, [columns.index(name) for name in names] if set(names) == set(columns) else list(range(n_times))


def _find_inferred(adata: AnnData, pseudotime: str | None, weights: str | None) -> Inferred | None:
    for inferred in inferred_trajectories(adata):
        is_named = pseudotime in {inferred.key, inferred.record.key, inferred.pseudotime, inferred.summary}
        if is_named or (pseudotime is None and weights in {None, inferred.weights}):
            return inferred
    return None


def _draw(time: np.ndarray, weights: np.ndarray, chosen: np.ndarray, usable: np.ndarray, seed: int) -> Assignment:
    uniform = iteration_rng(seed, 0, _ASSIGNMENT_STREAM).random(len(time))
    return Assignment.draw(time, weights * usable[:, None], chosen, uniform)


def _has_extent(assignment: Assignment) -> bool:
    return len(assignment.cells) > 1 and bool(np.ptp(assignment.time[assignment.cells]) > 0)
