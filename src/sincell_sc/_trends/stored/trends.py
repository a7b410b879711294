"""The stored form of fitted trends.

The fits lie in `uns`, one row a fitted gene, and `var[f"{key}_row"]` says which, so genes may be reordered or renamed.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..._checks import listing
from ..._matrix import Matrix, take_columns
from ..._store.counts import Counts, read_counts
from ..._store.inputs import gene_position, read_labels, read_matrix
from ..._store.keys import Keys
from ..._store.records import Record, fingerprint, read, write
from .. import Assignment, Fit, Frame, Model, Observations
from ..inputs.counts import read_observation_weights, read_offsets, standard_covariates
from ..model import taking_part
from ..patterns import standardise

if TYPE_CHECKING:
    from anndata import AnnData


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

    @classmethod
    def read(cls, adata: AnnData, key: str) -> StoredTrends:
        """Find the result."""
        return cls(adata, read(adata, key, "tl.trends"))

    @cached_property
    def fit(self) -> Fit:
        """The fits of all genes that were chosen."""
        return Fit(**{name: np.asarray(values) for name, values in self.record.data["fit"].items()})

    @cached_property
    def frames(self) -> list[Frame]:
        """The frame of the trajectory as given, then those of its replays."""
        knots, extents = (np.asarray(self.record.data[name]) for name in ("knots", "extents"))
        return [Frame(*arrays) for arrays in zip(knots, extents, strict=True)]

    @property
    def fold(self) -> np.ndarray:
        """The frame of each fit."""
        return np.asarray(self.record.data["fold"])

    @property
    def rows(self) -> np.ndarray:
        """The fit of each gene of `adata`, or -1."""
        return self._slot("var", "row").to_numpy(np.int64)

    def locate(self, genes: str | Sequence[str] | None, argument: str = "genes") -> np.ndarray:
        """Return the positions in `var` of named genes, or of all that were chosen."""
        rows = self.rows
        names = self.adata.var_names
        if genes is None:
            return np.flatnonzero(rows >= 0)
        wanted = [genes] if isinstance(genes, str) else list(genes)
        positions = names.get_indexer(wanted) if names.is_unique else np.full(len(wanted), -1)
        for index in np.flatnonzero(positions < 0):
            positions[index] = gene_position(self.adata, wanted[index], argument)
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
                counts = read_counts(adata, settings["layer"], genes)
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
        assignments = [self.assignment(fold) for fold in range(len(self.frames))]
        for source in settings["covariates"]:
            self.record.slot(self.adata, "obs", source)
        covariates = standard_covariates(self.adata, settings["covariates"], taking_part(assignments))
        model = Model(data, assignments, self.fold, self.conditions(), covariates.values, self.frames[0].present.shape)
        if _fingerprint(self.adata, settings, model) != self.record.fingerprint:
            raise ValueError(
                f"The values behind the result {self.record.key!r} have changed since it was made. {self.record.rerun}"
            )
        return model.without_aliased(settings["n_knots"])[0]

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
