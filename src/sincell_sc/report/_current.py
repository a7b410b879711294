"""Which of the stored results still describe the data."""

from __future__ import annotations

from collections.abc import Container
from functools import cached_property
from typing import TYPE_CHECKING

from .. import _store, get
from .._hierarchy import stored as hierarchy
from .._lineages.stored import lineages
from .._markers.stored import markers
from .._nmf import stored as nmf
from .._space import Expression
from .._store import Record
from .._store.keys import Keys
from .._store.records import read_header
from .._trends.stored.trends import SCORES_CALL, StoredTrends
from ._claims import Claims
from ._palette import Palette

if TYPE_CHECKING:
    from anndata import AnnData

#: The call under which the command line records what it did.
RUN = "run"

_ON_A_HIERARCHY = ("tl.structure", "tl.support", "tl.branches", "tl.pseudotime", "tl.gene_set_association", RUN)
#: Results that are shown only with those that they rest on.
_DEPENDENT = (
    *_ON_A_HIERARCHY,
    "tl.enrichment",
    "tl.fates",
    "tl.fork_genes",
    "tl.switches",
    "tl.conditions",
    SCORES_CALL,
)
_SHOWN = (
    *_DEPENDENT,
    "tl.hierarchy",
    "tl.lineages",
    "tl.trends",
    "tl.trend_test",
    "tl.markers",
    "tl.nmf",
    "tl.cluster",
)


class Results:
    """The results in `adata`: those that are `current`, those `left_out` with the reason, and the `others`.

    `key` is the hierarchy that the page is about. It can be drawn on a subset, where it is not current.
    `expression` is what it was built from, and `color` what the user wants the cells coloured by.
    """

    def __init__(self, adata: AnnData, key: str | None, color: str | None = None) -> None:
        self.adata = adata
        self.color = color
        self.palette = Palette()
        self.expression: Expression | None = None
        self._headers = {name: header for name in adata.uns if (header := read_header(adata, name))}
        stored = _store.stored_keys(adata, "tl.hierarchy")
        if key is not None:
            _store.read(adata, key, "tl.hierarchy")
        self.key = key or ("hierarchy" if "hierarchy" in stored or not stored else stored[0])
        self.current: dict[str, Record] = {}
        self.left_out: dict[str, str] = {}
        self.others: dict[str, str] = {}
        for name in self._headers:
            self._sort(name)

    @cached_property
    def claims(self) -> Claims:
        """What the verdict allows."""
        return Claims(self)

    @cached_property
    def set_aside(self) -> dict[str, int]:
        """The number of cells that did not shape the hierarchy, by the reason."""
        column = Keys(self.key).named("set_aside")
        is_known = self.key in self.current and column in self.written([self.key], "obs")
        return self.adata.obs[column].value_counts().to_dict() if is_known else {}

    def of(self, call: str) -> list[Record]:
        """Return the current results of one call."""
        return [record for record in self.current.values() if record.call == call]

    def part(self, suffix: str) -> Record | None:
        """Return a current result of the hierarchy, such as its "branches"."""
        return self.current.get(Keys(self.key).named(suffix))

    def written(self, names: Container[str], slot: str) -> list[str]:
        """Return the entries of `slot` that the results with these `names` wrote."""
        headers = (header for name, header in self._headers.items() if name in names)
        return [entry for header in headers for entry in header["slots"].get(slot, ())]

    def _sort(self, name: str) -> None:
        if name in self.current or name in self.left_out or name in self.others:
            return
        header = self._headers[name]
        call = header["call"]
        parents = [parent for parent in header["parents"] if parent in self._headers]
        try:
            is_markers = call == "tl.markers"  # their groups may have been renamed
            record = markers.read_markers(self.adata, name) if is_markers else _store.read(self.adata, name, call)
            for parent in parents:
                self._sort(parent)
            foreign = call in _DEPENDENT and any(parent in self.others for parent in parents)
            if call not in _SHOWN or foreign or (call == "tl.hierarchy" and name != self.key):
                self.others[name] = call
                return
            if stale := [parent for parent in parents if parent in self.left_out]:
                raise ValueError(f"It rests on {stale[0]!r}, which is left out too.")
            record.check_whole(self.adata)
            self._check(record)
        except ValueError as error:
            self.left_out[name] = str(error).replace("`", "")
        else:
            self.current[name] = record

    def _check(self, record: Record) -> None:
        """Raise what a new statistic on the result would raise."""
        adata = self.adata
        key = record.key
        settings = record.settings
        for slot in ("obs", "obsm", "var", "varm"):
            for entry in self.written([key], slot):
                record.slot(adata, slot, entry)
        if record.call == "tl.hierarchy":
            self.expression = hierarchy.read_unchanged(adata, key).data
        elif record.call == "tl.lineages":
            lineages.read_replayable(adata, key)
        elif record.call == "tl.trends":
            StoredTrends.read(adata, key).model()
        elif record.call == "tl.cluster":
            get.cluster(adata, key=key)
        elif record.call == "tl.nmf":
            record.check_values(nmf.read_input(adata, settings["layer"], Keys(key).genes).matrix)
        elif record.call == "tl.markers":
            labels = _store.read_labels(adata, settings["groupby"], "groupby")
            if not set(settings["groups"]) <= set(labels.categories):
                raise ValueError(f"The groups of {settings['groupby']!r} have changed. {record.rerun}")
            if settings["method"] == "hurdle":  # the only test whose input is on record
                markers.read_tested_values(adata, record)
