"""What the verdict allows the page to show. Every section asks here before it draws a path or an order."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from .. import _store, get
from .._store.keys import Keys
from .._trajectory.stored.backbone import read_backbone

if TYPE_CHECKING:
    from .._trajectory.backbone import Backbone
    from .._trajectory.stored.structure import Structure
    from ._current import Results

_NEAREST_CELLS = 15  # show where a place of the backbone lies in any view, and what type of cell it is


class Claims:
    """The `verdict` ("untested" without one), and what follows from it."""

    def __init__(self, results: Results) -> None:
        self._results = results
        adata = results.adata
        self.structure: Structure | None = get.structure(adata, key=results.key) if results.part("structure") else None
        self.verdict = self.structure.verdict if self.structure else "untested"
        self.is_cell_cycle = bool(self.structure and self.structure.cell_cycle)
        self.parts = self.structure.parts if self.structure else pd.DataFrame(columns=["verdict", "n_joined"])
        #: Whether the cells, as a whole, have been shown to form no trajectory.
        self.is_refuted = self.verdict in {"none", "discrete"}
        #: Whether separate groups were put in a row because the user said so.
        self.is_assumed = self.verdict == "discrete" and bool((self.parts["n_joined"] > 1).any())
        #: Whether any cells may be drawn on a path.
        self.has_order = not self.is_refuted or bool((self.parts["verdict"] == "continuum").any())
        #: The pseudotime that gives the page its start and its fates.
        self.time = results.part("pseudotime") or next(iter(results.of("tl.pseudotime")), None)

    @property
    def warning(self) -> str:
        """What must stand beside any result that orders the cells; empty if nothing need."""
        if self.is_assumed:
            return "The order of these separate groups was assumed in the analysis, not found in the cells."
        return "" if self.has_order else "No trajectory was found in these cells, so any order of them may be noise."

    @property
    def time_unit(self) -> str:
        """The unit of the default tree's pseudotime."""
        return "radians round the cycle" if self.is_cell_cycle else "distance from the start, in SD of the noise"

    @cached_property
    def branches(self) -> pd.DataFrame | None:
        """All branches, points and rejected ones too, if any of them may be shown as a path."""
        results = self._results
        if not (self.has_order and results.part("branches")):
            return None
        return get.branches(results.adata, rejected=True, key=results.key)

    @cached_property
    def backbone(self) -> Backbone:
        """The skeleton behind the `branches`, with the cells around it."""
        return read_backbone(self._results.adata, self._results.key).backbone

    @cached_property
    def lineages(self) -> pd.DataFrame:
        """The lineages of `time`. Where they have only numbers, they bear the names of their last branches."""
        assert self.time is not None
        table = get.lineages(self._results.adata, key=self.time.key.removesuffix(Keys("").pseudotime))
        return table if "names" in self.time.settings else table.set_index(table["end"].rename(None))

    @cached_property
    def left_out(self) -> dict[str, str]:
        """For each branch that is not kept, the commonest type of cell at its tip; empty text if there is none."""
        assert self.branches is not None
        names = self.branches.index[~self.branches["kept"]]
        tips = [self.commonest(self.cells_near(branch.route[0])) for branch in self.backbone.rejected]
        kinds = [branch.kind for branch in self.backbone.rejected]
        return {
            name: str(types.index[0]) if len(types) and kind == "terminal" else ""
            for name, types, kind in zip(names, tips, kinds, strict=True)
        }

    @cached_property
    def dropped(self) -> dict[str, str]:
        """The rows of `branches` that the user cut off, whatever their support, with the names that they had."""
        assert self.branches is not None
        names = self.branches.attrs.get("dropped", [])
        return dict(zip(self.branches.index[len(self.branches) - len(names) :], names, strict=True))

    def cells_near(self, place: np.ndarray) -> np.ndarray:
        """Return the cells nearest to a place in the backbone's space."""
        return np.argsort(np.linalg.norm(self.backbone.placed.points - place, axis=1))[:_NEAREST_CELLS]

    @cached_property
    def label_column(self) -> str | None:
        """The column of `obs` that best names the cells' types."""
        results = self._results
        named = [record.settings.get("groupby") for record in results.of("tl.branches")]
        named += [root.get("column") for record in results.of("tl.pseudotime") for root in record.settings["root"]]
        named += [record.settings["groupby"] for record in (*results.of("tl.lineages"), *results.of("tl.markers"))]
        obs = results.adata.obs
        own = results.written([Keys(results.key).branches, Keys(results.key).named("parts")], "obs")
        named = [column for column in (*named, results.color) if column in obs and column not in own]
        return next((column for column in named if not pd.api.types.is_float_dtype(obs[column])), None)

    @cached_property
    def groups(self) -> pd.Categorical | None:
        """Each cell's separate part by name, if there are several. A part that is one named point bears its name."""
        results = self._results
        if len(self.parts) < 2:
            return None
        names = {part: f"Group {part}" for part in self.parts.index}
        if (record := results.part("branches")) and record.settings["groupby"]:
            table = get.branches(results.adata, key=results.key)
            names |= {row.part: row.Index for row in table[table["kind"] == "point"].itertuples()}
        parts = np.asarray(results.adata.obs[Keys(results.key).named("part")], np.int64)
        return pd.Categorical([names[part] for part in parts], list(dict.fromkeys(names.values())))

    def commonest(self, cells: np.ndarray) -> pd.Series:
        """Return the share of each type among some cells, the commonest first; empty if the cells have no types."""
        if self.label_column is None:
            return pd.Series(dtype=float)
        labels = pd.Series(_store.read_labels(self._results.adata, self.label_column, "groupby")[cells])
        shares = labels.value_counts(normalize=True)
        return shares[shares > 0]
