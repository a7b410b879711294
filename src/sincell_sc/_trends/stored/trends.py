"""The stored form of fitted trends.

The fits lie in `uns`, one row a fitted gene, and `var[f"{key}_row"]` says which, so genes may be reordered or renamed.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..._checks import listing
from ..._matrix import Matrix, take_columns
from ..._store.counts import Counts, read_counts
from ..._store.inputs import gene_position, read_labels, read_matrix
from ..._store.keys import Keys
from ..._store.records import Record, fingerprint, read, read_header, write
from .. import Assignment, Design, Fit, Frame, Model, Observations, fit_trends
from ..inputs.counts import read_observation_weights, read_offsets, standard_covariates
from ..model import taking_part
from ..patterns import standardise

if TYPE_CHECKING:
    from anndata import AnnData

SCORES_CALL = "tl.trends(scores=...)"


def scores_key(key: str) -> str:
    """Return where the trends of scores lie, so that they replace none of genes."""
    return Keys(key).named("scores")


def write_trends(
    adata: AnnData,
    key: str,
    settings: dict[str, Any],
    genes: np.ndarray,
    model: Model,
    frames: Sequence[Frame],
    fit: Fit,
    parents: tuple[Record, ...],
) -> None:
    """Store the fits, and each cell's lineage, time and offset."""
    stored, *held_out = model.assignments
    obs = {
        Keys(key).lineage: pd.Categorical.from_codes(stored.lineage, settings["lineages"]),
        Keys(key).time: stored.time,
    }
    if model.data.offsets.ndim == 1:
        obs[Keys(key).offset] = model.data.offsets
    obsm = {
        Keys(key).named(f"held_out_{name}"): np.column_stack([getattr(assignment, name) for assignment in held_out])
        for name in (("lineage", "time") if held_out else ())
    }
    data = {
        "fit": {field.name: getattr(fit, field.name) for field in fields(fit)},
        "fold": model.fold,
        "knots": np.array([frame.knots for frame in frames]),
        "extents": np.array([frame.extents for frame in frames]),
    }
    var = {Keys(key).row: np.where(genes, np.cumsum(genes) - 1, -1)}
    digest = _fingerprint(adata, settings, model)
    write(
        adata, key, call="tl.trends", settings=settings, data=data, fingerprint=digest, parents=parents, obs=obs,
        obsm=obsm, var=var,
    )  # fmt: skip


@dataclass(frozen=True)
class StoredTrends:
    """Fitted trends in `adata`, which may be a subset."""

    adata: AnnData
    record: Record
    added: np.ndarray | None = None  # the positions in `var` of genes that were fitted later, in the last rows

    @classmethod
    def read(cls, adata: AnnData, key: str) -> StoredTrends:
        """Find the result."""
        if (read_header(adata, key) or read_header(adata, scores_key(key)) or {}).get("call") == SCORES_CALL:
            raise ValueError(
                f"The trends {key!r} are those of scores, which are neither tested nor clustered: `scs.get.trend_fits` "
                "ranks them. For the trends of genes, run `scs.tl.trends` without `scores`."
            )
        return cls(adata, read(adata, key, "tl.trends"))

    @property
    def names(self) -> pd.Index:
        """What `rows` and `locate` refer to: the genes of `adata`."""
        return self.adata.var_names

    @cached_property
    def fit(self) -> Fit:
        """The fits of all genes that were chosen."""
        return Fit(**{name: np.asarray(values) for name, values in self.record.data["fit"].items()})

    @cached_property
    def frames(self) -> list[Frame]:
        """The frame of the trajectory as given, then those of its folds."""
        knots, extents = (np.asarray(self.record.data[name]) for name in ("knots", "extents"))
        return [Frame(*arrays) for arrays in zip(knots, extents, strict=True)]

    @property
    def fold(self) -> np.ndarray:
        """The frame of each fit."""
        return np.asarray(self.record.data["fold"])

    @property
    def rows(self) -> np.ndarray:
        """The fit of each gene of `adata`, or -1."""
        rows = self._slot("var", "row").to_numpy(np.int64, copy=True)
        if self.added is not None:
            rows[self.added] = np.arange(len(self.fold) - len(self.added), len(self.fold))
        return rows

    def covering(self, genes: str | Sequence[str] | None, argument: str = "genes") -> StoredTrends:
        """Return the trends with fits for the named genes too, made on the trajectory as given. Nothing is stored."""
        wanted = np.zeros(self.adata.n_vars, bool)
        wanted[self._positions(() if genes is None else genes, argument)] = True
        wanted &= self.rows < 0
        if not wanted.any():
            return self
        data = self.observations(wanted)
        fold = np.zeros(wanted.sum(), np.int64)
        fit = fit_trends(data, [self.design_as_given(data)], fold, n_jobs=1)
        joined = {name: np.concatenate([values, getattr(fit, name)]) for name, values in vars(self.fit).items()}
        record = replace(self.record, data={**self.record.data, "fit": joined, "fold": np.r_[self.fold, fold]})
        return StoredTrends(self.adata, record, np.flatnonzero(wanted))

    def design_as_given(self, data: Observations) -> Design:
        """Return the design of the stored trajectory itself, for `data` that were not fitted with the others."""
        self.record.check_whole(self.adata)
        model = self._as_fitted(self._model(data, np.zeros(data.counts.shape[1], np.int64)))
        return replace(model, assignments=model.assignments[:1]).designs(self.record.settings["n_knots"])[0]

    def locate(self, genes: str | Sequence[str] | None, argument: str = "genes") -> np.ndarray:
        """Return the positions in `var` of named genes, or of all that were chosen."""
        rows = self.rows
        names = self.names
        if genes is None:
            return np.flatnonzero(rows >= 0)
        positions = self._positions(genes, argument)
        if (rows[positions] < 0).any():
            raise ValueError(
                f"The genes {listing(names[positions][rows[positions] < 0])} were not fitted. "
                "Run `scs.tl.trends` with `mask_var=None`, or with a mask that selects them."
            )
        return positions

    def curves(self, rows: np.ndarray, smoother: int, time: np.ndarray) -> np.ndarray:
        """Return the log means and their standard errors, each fits x times."""
        values = np.empty((2, len(rows), len(time)))
        fold = self.fold[rows]
        for index in np.unique(fold):
            values[:, fold == index] = self.fit[rows[fold == index]].curve(self.frames[index], smoother, time)
        return values

    def reach(self, row: int) -> np.ndarray:
        """Return the first and last time of the cells of one fit, for each smoother that has `grids`."""
        frame = self.frames[self.fold[row]]
        return np.array([frame.span(*smoother) for smoother in np.argwhere(self.frames[0].present)])

    def grids(self, n_points: int) -> dict[int, np.ndarray]:
        """Return even times along each smoother that has cells."""
        frame = self.frames[0]
        return {
            int(smoother): np.linspace(*frame.span(*divmod(smoother, frame.present.shape[1])), n_points)
            for smoother in np.flatnonzero(frame.present)
        }

    def patterns(self, rows: np.ndarray, n_points: int) -> np.ndarray:
        """Return each fit's log means on all the `grids`, joined and standardised."""
        return standardise(np.hstack([self.curves(rows, *grid)[0] for grid in self.grids(n_points).items()]))

    def assignment(self, fold: int) -> Assignment:
        """Return the cells' lineages and times in one frame."""
        if fold:
            lineage, time = (np.asarray(self._slot("obsm", f"held_out_{name}")) for name in ("lineage", "time"))
            return Assignment(lineage[:, fold - 1], time[:, fold - 1])
        codes = pd.Index(self.record.settings["lineages"]).get_indexer(self._slot("obs", "lineage").astype(object))
        return Assignment(codes.astype(np.int64), self._slot("obs", "time").to_numpy(np.float64))

    def conditions(self) -> np.ndarray:
        """Return each cell's condition; -1 if it has none that was fitted."""
        settings = self.record.settings
        if settings["condition"] is None:
            return np.zeros(self.adata.n_obs, np.int64)
        self.record.slot(self.adata, "obs", settings["condition"])
        labels = read_labels(self.adata, settings["condition"], "condition")
        return np.append(pd.Index(settings["conditions"]).get_indexer(labels.categories), -1)[labels.codes]

    def labels(self, lineage: np.ndarray, condition: np.ndarray) -> dict[str, pd.Categorical]:
        """Return the columns of a table that name lineages and, if there are any, conditions."""
        settings = self.record.settings
        codes = {"lineage": lineage, "condition": condition}
        return {
            name: pd.Categorical.from_codes(codes[name], settings[f"{name}s"]) for name in codes if settings[f"{name}s"]
        }

    def observations(self, genes: np.ndarray) -> Observations:
        """Read the counts, offsets and weights of the `genes` of a mask."""
        adata = self.adata
        settings = self.record.settings
        try:
            if settings["whole_counts"]:  # they may have moved from `X` to a layer since
                counts = read_counts(adata, settings["layer"], genes, whole=False)
            else:
                counts = Counts(read_matrix(adata, settings["layer"], genes), settings["layer"])
            if settings["offset_by_gene"]:
                offsets = read_offsets(adata, settings["offset"], counts, genes)
            else:
                offsets = self._slot("obs", "offset").to_numpy(np.float64, copy=True)
            weights = read_observation_weights(adata, settings["observation_weights"], genes)
        except ValueError as error:
            raise ValueError(f"The input of {self.record.key!r} cannot be read: {error} {self.record.rerun}") from None
        return Observations(counts.matrix, offsets, weights)

    def model(self) -> Model:
        """Return the model for a new statistic, with the genes in the order of the fits; refuse changed input."""
        self.record.check_whole(self.adata)
        settings = self.record.settings
        rows = self.rows
        if not np.array_equal(np.sort(rows[rows >= 0]), np.arange(len(self.fold))):
            raise ValueError(f"Genes that {self.record.key!r} was fitted to have been removed. {self.record.rerun}")
        data = self.observations(rows >= 0)
        order = np.argsort(rows[rows >= 0])
        data = Observations(*(_reordered(getattr(data, field.name), order) for field in fields(data)))
        model = self._model(data, self.fold)
        if _fingerprint(self.adata, settings, model) != self.record.fingerprint:
            raise ValueError(
                f"The values behind the result {self.record.key!r} have changed since it was made. {self.record.rerun}"
            )
        return self._as_fitted(model)

    def _as_fitted(self, model: Model) -> Model:
        """Drop the aliased covariates, and refuse a design other than that of the stored fits."""
        model = model.without_aliased(self.record.settings["n_knots"])[0]
        if model.covariates.shape[1] != self.fit.effects.shape[1]:
            raise ValueError(
                f"The result {self.record.key!r} was fitted with other terms for its covariates, such as one slope "
                f"for numbered batches. {self.record.rerun}"
            )
        return model

    def _model(self, data: Observations, fold: np.ndarray) -> Model:
        sources = self.record.settings["covariates"]
        assignments = [self.assignment(index) for index in range(len(self.frames))]
        for source in sources:
            self.record.slot(self.adata, "obs", source)
        covariates = standard_covariates(self.adata, sources, taking_part(assignments))
        return Model(data, assignments, fold, self.conditions(), covariates.values, self.frames[0].present.shape)

    def _positions(self, genes: str | Sequence[str], argument: str) -> np.ndarray:
        names = self.adata.var_names
        wanted = [genes] if isinstance(genes, str) else list(genes)
        positions = names.get_indexer(wanted) if names.is_unique else np.full(len(wanted), -1)
        for index in np.flatnonzero(positions < 0):
            positions[index] = gene_position(self.adata, wanted[index], argument)
        return positions

    def _slot(self, slot: str, name: str) -> Any:
        return self.record.slot(self.adata, slot, Keys(self.record.key).named(name))


def _reordered(matrix: Matrix | None, order: np.ndarray) -> Any:
    if matrix is None or matrix.ndim == 1 or (np.diff(order) > 0).all():
        return matrix
    matrix = take_columns(matrix, order)
    return matrix if isinstance(matrix, np.ndarray) else matrix.sorted_indices()


def _fingerprint(adata: AnnData, settings: dict[str, Any], model: Model) -> str:
    data = model.data
    stored = model.assignments[0]
    columns = [adata.obs[source] for source in settings["covariates"]]
    return fingerprint(
        *(values for values in (data.counts, data.offsets, data.weights) if values is not None),
        stored.lineage,
        np.nan_to_num(stored.time),
        model.condition,
        *(pd.Categorical(column) for column in columns),
    )
