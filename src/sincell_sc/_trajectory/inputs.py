"""The steps that the verdict, the branches and the pseudotime share: each is taken from `adata`, or else made."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .. import _store
from .._checks import listing
from .._hierarchy.stored import Replayable, read_quality, read_replayable
from .._states.shape import MIN_CELLS, Shape
from .._states.survey import Survey
from .._store.keys import Keys
from .._store.records import Record
from .backbone import ROUND, Backbone, build_backbone, is_settled
from .caveats import branch_caveats
from .corrections import drop_branches, rename_branches
from .naming import Names, describe_branches, name_branches, tip_nodes
from .parts import Parts, find_parts, merged, shape_of, stages_from
from .places import Placed
from .sketches import Sketch, draw_sketches, phase_sketches
from .stored.backbone import (
    Described,
    Fitted,
    has_backbone,
    read_backbone,
    read_branches,
    read_names,
    write_backbone,
    write_branches,
)
from .stored.pseudotime import follow_names, lineage_ends
from .stored.structure import current_verdict, write_parts, write_structure
from .stored.undo import all_or_nothing
from .tips import tips_of_ends

if TYPE_CHECKING:
    from anndata import AnnData

N_SURROGATES = 99
MIN_SUPPORT = 0.6
MOST_RESAMPLES = 1000

_NAMING = ("groupby", "sample_key")


@dataclass(frozen=True)
class BranchOptions:
    """The options of `tl.branches`. `joined` gives the group of each part, once a root has joined some."""

    groupby: str | None = None
    ends: list[str] = field(default_factory=list)
    sample_key: str | None = None
    n_iter: int | None = None
    min_support: float = MIN_SUPPORT
    connect: bool = False
    rng: int = 0
    joined: list[int] = field(default_factory=list)


class Analysis:
    """The trajectory of one hierarchy. Steps change only this object; `write` then stores what they made."""

    def __init__(self, adata: AnnData, stored: Replayable, n_jobs: int | None) -> None:
        self.adata = adata
        self.stored = stored
        self.key = stored.record.key
        self.n_jobs = n_jobs
        self.verdict = current_verdict(adata, self.key)
        self.fitted = read_backbone(adata, self.key, sketches=True) if has_backbone(adata, self.key) else None
        self._shape: tuple[Shape, dict[str, Any]] | None = None
        self._parts: Parts | None = None  # set if they are to be stored
        self._branches: Described | None = None

    @classmethod
    def of(cls, adata: AnnData, key: str, what: str, n_jobs: int | None) -> Analysis:
        """Start from the hierarchy `key`, refusing data in which states cannot be told from noise."""
        keys = Keys(key)
        _store.check_writable(adata, keys.named("parts"), "tl.structure", obs=[keys.named("part")])
        stored = read_replayable(adata, key)
        if (n_cells := int((~stored.data.set_aside).sum())) < MIN_CELLS:
            raise ValueError(f"{what} needs at least {MIN_CELLS} cells; `adata` has {n_cells}. Use more cells.")
        return cls(adata, stored, n_jobs)

    @property
    def is_cell_cycle(self) -> bool:
        """Whether the hierarchy found no structure but the cell cycle."""
        return self._screening.get("cycle") == "only"

    @property
    def placed(self) -> Placed:
        """The cells around the backbone."""
        return self.backbone.backbone.placed

    @property
    def names(self) -> Names:
        """The names of the branches and tips."""
        if self._branches is not None:
            return self._branches.names
        return name_branches(self.placed, {}, None, {}) if self._named is None else read_names(self._named)

    @property
    def naming(self) -> dict[str, Any]:
        """The columns by which the branches were named and checked."""
        settings = self._branches.settings if self._branches else self._named.settings if self._named else {}
        return {name: settings.get(name) for name in _NAMING}

    @property
    def tips(self) -> dict[str, int]:
        """The nodes that a root can name."""
        return {} if self.fitted is None else tip_nodes(self.placed.skeleton, self.names)

    @property
    def end_cells(self) -> list[np.ndarray]:
        """Which cells belong to each of the user's `ends`."""
        settings = self.backbone.settings
        if not settings["ends"]:
            return []
        if settings["ends_of"] not in self.adata.obs:
            raise ValueError(
                f"The `ends` of the branches are groups of {settings['ends_of']!r}, which is gone from `adata.obs`. "
                "Put it back, or run `scs.tl.branches` again first."
            )
        labels = _store.read_labels(self.adata, settings["ends_of"], "groupby")
        return [np.asarray(labels == end) for end in settings["ends"]]

    def judge(self, n_iter: int = N_SURROGATES, seed: int = 0) -> None:
        """Test for shape and find the parts. Stored branches stay if the verdict does."""
        survey = self._survey
        shape = shape_of(survey, n_iter=n_iter, seed=seed, n_jobs=self.n_jobs)
        use_rep = self.stored.source.use_rep
        held = ["depth"] * bool(np.ptp(survey.depth))
        held += ["covariance", "the components" if use_rep is None else f"the embedding {use_rep}"]
        self._shape = shape, {"n_iter": n_iter, "rng": seed, "held_fixed": held, "cell_cycle": self.is_cell_cycle}
        before = self.verdict
        self.verdict = "continuum" if shape.present or self.is_cell_cycle else "none"
        self.verdict = self._found_parts.verdict
        if self.verdict != before:
            self._parts = self._found_parts
            self.fitted = None

    def branch(self, options: BranchOptions) -> None:
        """Fit the backbone and name its branches, with as much as possible taken from the stored one."""
        adata = self.adata
        _store.check_writable(adata, Keys(self.key).branches, "tl.branches", obs=[Keys(self.key).branch])
        labels = None if options.groupby is None else _store.read_labels(adata, options.groupby, "groupby")
        options = replace(options, ends=find_ends(labels, options.ends, options.groupby))
        naming = {name: getattr(options, name) for name in _NAMING}
        self._samples(options.sample_key)
        if self.verdict is None:
            self.judge()

        known = self.fitted
        if known is not None and not options.joined and known.settings["connect"] == options.connect:
            options = replace(options, joined=known.settings["joined"])
        settings = {name: value for name, value in asdict(options).items() if name not in _NAMING} | self._resampling
        settings["ends_of"] = options.groupby if options.ends else None
        settings["n_iter_asked"] = settings.pop("n_iter")
        if known is None or options.ends or known.dropped is not None or not settings.items() <= known.settings.items():
            self._fit(options, labels, settings)
        tips = {} if labels is None else self.backbone.tip_cells
        self._describe(name_branches(self.placed, tips, labels, self.backbone.ends), naming)

    def drop(self, unwanted: list[str]) -> None:
        """Cut terminal branches off the stored backbone."""
        known = self._correctable()
        pruned = drop_branches(known.backbone, self.names, list(map(self._as_in_tree, unwanted)))
        end_tips = [[pruned.numbers[tip] for tip in tips if tip in pruned.numbers] for tips in known.end_tips]
        settings = known.settings | {"end_tips": end_tips, "dropped": pruned.names.dropped}
        dropped = pruned.cells if known.dropped is None else pruned.cells | known.dropped
        self.fitted = Fitted(pruned.backbone, known.sketches, settings, dropped=dropped)
        self._describe(pruned.names, self.naming | {"corrected": True})

    def rename(self, new: Mapping[str, str]) -> None:
        """Rename some of the stored branches."""
        known = self._correctable()
        new = {self._as_in_tree(old): name for old, name in new.items()}
        self._describe(rename_branches(known.backbone, self.names, new, known.ends), self.naming | {"corrected": True})

    def join_stages(self, roots: list[np.ndarray]) -> bool:
        """Join to the roots' parts those that follow as stages, or hold a known end; say whether there were any.

        A tree that the user has corrected stays as it is.
        """
        is_corrected = self._branches is None and self._named is not None and "corrected" in self._named.settings
        if is_corrected or not self.placed.skeleton.parts.any():
            return False
        options = self._stored_options
        groups = self._groups(options)
        parts = self._joined_parts(groups)
        course = np.arange(len(parts.continuous))
        rooted = self._parts_of(roots)
        for part, cells in zip(rooted, roots, strict=True):
            offsets = self.placed.points[cells] - self.placed.points[cells].mean(axis=0)
            central = self._survey.donors[cells[np.square(offsets).sum(axis=1).argmin()], 0]
            stages = stages_from(self._survey, parts, part, central)
            stages[[other for other in rooted if other != part]] = False
            course[stages] = course[stages].min()
        for part in self._parts_of([cells for cells in self.end_cells if cells.any()]):
            if course[part] not in course[rooted]:
                points = self.placed.points
                centre = points[self.placed.parts == part].mean(axis=0)
                nearest = np.argmin([np.linalg.norm(points[cells].mean(axis=0) - centre) for cells in roots])
                course[part] = course[rooted[nearest]]
        if len(np.unique(course)) == len(course):
            return False
        first_cells = np.unique(self._found_parts.labels, return_index=True)[1]
        self.branch(replace(options, joined=course[parts.labels[first_cells]].tolist()))
        return True

    def is_trajectory(self, roots: list[np.ndarray]) -> bool:
        """Say whether every root lies in a part that is more than a point."""
        return bool((np.bincount(self.placed.skeleton.parts)[self._parts_of(roots)] > 1).all())

    def sketches(self, n_iter: int | None, seed: int) -> list[Sketch]:
        """Return the backbone's sketches, or others of the same parts if another number is asked for."""
        fitted = self.backbone
        if n_iter in {0, fitted.settings["n_iter"]} or (n_iter is None and fitted.settings["n_iter"]):
            return fitted.sketches
        parts = self._joined_parts(self._groups(self._stored_options))
        return self._for_all_cells(self._sketch(parts, n_iter or ROUND, seed), parts)

    def write(self) -> None:
        """Store what is new."""
        with all_or_nothing(self.adata):
            self._write()

    def _write(self) -> None:
        adata = self.adata
        hierarchy = self.stored.record
        if self._shape is not None:
            found = self._found_parts
            share = float(np.mean(found.continuous[self._labels(found)]))
            write_structure(adata, hierarchy, self._shape[0], found, share, self._shape[1])
        if self._parts is not None:
            first_cells = np.unique(self._found_parts.labels, return_index=True)[1]
            n_joined = np.bincount(self._parts.labels[first_cells])
            write_parts(adata, hierarchy, self._parts, self._labels(self._parts), n_joined)
        if self.fitted is not None and self.fitted.record is None:
            parts = _store.read(adata, Keys(self.key).named("parts"), "tl.structure")
            self.fitted = replace(self.fitted, record=write_backbone(adata, parts, self.key, self.fitted))
        record = None if self.fitted is None else self.fitted.record
        if record is not None and self._branches is not None:
            write_branches(adata, record, self.key, self._branches)
            follow_names(adata, self.backbone, self._branches.names, self._branches.settings["groupby"])

    def _as_in_tree(self, name: str) -> str:
        """Return the name of the tip that a lineage ends in, where the two differ; any other name as it is."""
        names = self.names
        node = lineage_ends(self.adata, self.key).get(name)
        is_own = name in names.branches or name in names.tips.values()
        return name if is_own or node is None else names.of_node(self.placed.skeleton, node)

    def _correctable(self) -> Fitted:
        read_branches(self.adata, self.key)  # says what to run
        if self.fitted is None:
            raise ValueError("These branches can be read but no longer corrected. Run `scs.tl.branches` again first.")
        if (column := self.naming["sample_key"]) is not None and column not in self.adata.obs:
            raise ValueError(
                f"The branches were checked against sample_key={column!r}, which is gone from `adata.obs`. Put it "
                "back, or run `scs.tl.branches` again first."
            )
        return self.fitted

    def _describe(self, names: Names, naming: dict[str, Any]) -> None:
        adata = self.adata
        fitted = self.backbone
        table, codes = describe_branches(fitted.backbone, names, fitted.ends, fitted.settings["min_support"])
        reasons = adata.obs[Keys(self.key).named("set_aside")] if self._screening.get("checked") else None
        doublets = None if reasons is None else np.asarray(reasons == "doublet")
        quality = read_quality(adata, self.stored.record)
        caveats = branch_caveats(codes, len(table), quality, doublets, self._samples(naming["sample_key"]))
        self._branches = Described(naming, names, table.join(caveats), codes)

    def _samples(self, sample_key: str | None) -> np.ndarray | None:
        column = sample_key or self.stored.record.settings["batch_key"]
        return None if column is None else _store.read_labels(self.adata, column, "sample_key").codes + 1

    def _fit(self, options: BranchOptions, labels: pd.Categorical | None, settings: dict[str, Any]) -> None:
        survey = self._survey
        self._parts = parts = self._joined_parts(self._groups(options))
        points = survey.smoothed / survey.unit
        ends = [] if labels is None else [np.asarray(labels == end)[survey.fitted] for end in options.ends]
        has_end = np.isin(parts.labels, [np.bincount(parts.labels[end]).argmax() for end in ends if end.any()])
        n_iter = 0 if options.n_iter is None and not parts.continuous.any() else options.n_iter
        known = self.fitted
        if known is not None and all(
            known.settings[name] == settings[name] for name in ("n_iter_asked", "rng", "connect", "joined")
        ):
            sketches = [replace(each, places=each.places[survey.fitted].astype(np.int64)) for each in known.sketches]
        else:
            sketches = self._sketch(parts, ROUND if n_iter is None else n_iter, options.rng)
        while True:
            # A ring has no tip to give to the ends.
            opened = [_opened(sketch, has_end) for sketch in sketches] if ends else sketches
            skeleton, support, rejected = build_backbone(
                points[survey.fitted], parts, opened, options.min_support, ends
            )
            if n_iter is not None or is_settled(support, rejected, options.min_support, len(sketches)):
                break
            sketches += self._sketch(parts, ROUND, options.rng, len(sketches))
        settings["n_iter"] = len(sketches) if n_iter is None else n_iter
        stored = self._for_all_cells(sketches, parts)
        if options.n_iter == 0:
            support, rejected = np.full(len(support), np.nan), []
        self.fitted = Fitted(
            Backbone(Placed(skeleton, points, self._labels(parts)), support, rejected), stored, settings
        )
        if labels is not None and ends:
            settings["end_tips"] = tips_of_ends(self.placed, self.fitted.tip_cells, labels, options.ends)

    def _sketch(self, parts: Parts, n_iter: int, seed: int, n_before: int = 0) -> list[Sketch]:
        if not self.is_cell_cycle:
            return draw_sketches(self._survey, parts, n_iter=n_iter, seed=seed, n_before=n_before, n_jobs=self.n_jobs)
        scores = read_quality(self.adata, self.stored.record)[["S_score", "G2M_score"]].to_numpy()
        agreement = np.array(self._screening["phase_agreement"])
        return phase_sketches(scores[self._survey.fitted], agreement, n_iter=n_iter, seed=seed)

    def _for_all_cells(self, sketches: list[Sketch], parts: Parts) -> list[Sketch]:
        """Give each cell that was not fitted the places of its nearest fitted cells in its own part, in turn."""
        donors = self._survey.donors
        donors = np.where(parts.labels[donors] == parts.labels[donors[:, :1]], donors, donors[:, :1]).T.copy()
        return [
            replace(sketch, places=sketch.places.astype(np.uint16)[donors[turn % len(donors)]])
            for turn, sketch in enumerate(sketches)
        ]

    def _labels(self, parts: Parts) -> np.ndarray:
        return parts.labels[self._survey.donors[:, 0]]

    def _parts_of(self, roots: list[np.ndarray]) -> list[int]:
        return [int(np.bincount(np.asarray(self.placed.parts)[cells]).argmax()) for cells in roots]

    def _groups(self, options: BranchOptions) -> np.ndarray:
        n_parts = len(self._found_parts.continuous)
        return np.zeros(n_parts, np.int64) if options.connect else np.array(options.joined or range(n_parts))

    def _joined_parts(self, groups: np.ndarray) -> Parts:
        """Return the parts with each of the `groups` made into one trajectory."""
        found = self._found_parts
        continuous = found.continuous | (np.bincount(groups)[groups] > 1)
        return merged(replace(found, continuous=continuous), groups, self._survey.weights)

    @property
    def backbone(self) -> Fitted:
        """The backbone, once there is one."""
        assert self.fitted is not None
        return self.fitted

    @property
    def _stored_options(self) -> BranchOptions:
        """The options with which the backbone was fitted and named."""
        columns = {name: column for name, column in self.naming.items() if column in self.adata.obs}
        settings = self.backbone.settings | columns | {"n_iter": self.backbone.settings["n_iter_asked"]}
        return BranchOptions(
            **{name: settings[name] for name in BranchOptions.__dataclass_fields__ if name in settings}
        )

    @cached_property
    def _named(self) -> Record | None:
        """The stored branches."""
        is_stored = Keys(self.key).branches in _store.stored_keys(self.adata, "tl.branches")
        return read_branches(self.adata, self.key) if is_stored else None

    @property
    def _screening(self) -> dict[str, Any]:
        return self.stored.record.settings.get("screening", {})

    @property
    def _resampling(self) -> dict[str, Any]:
        """What a resample draws, and what none draws afresh."""
        if (use_rep := self.stored.source.use_rep) is not None:
            return {"resampling": "cells", "held_fixed": [f"the embedding {use_rep}", "the parts"]}
        if self.stored.recipe.method == "auto" and not self.stored.recipe.weighs_genes:
            return {"resampling": "cells", "held_fixed": ["the components", "the parts"]}
        aside = ["the cells set aside"] * bool(self.stored.data.set_aside.any())
        return {"resampling": "cells and genes", "held_fixed": ["the choice of genes", *aside, "the parts"]}

    @cached_property
    def _survey(self) -> Survey:
        return self.stored.survey(self.adata)

    @cached_property
    def _found_parts(self) -> Parts:
        """The parts as the verdict has them. They depend on no seed, so they are found again rather than read."""
        if self.verdict == "none" or self.is_cell_cycle:
            return Parts.whole(len(self._survey.fitted), str(self.verdict))
        return self.stored.data.remember(
            "parts", self.stored.record.token, lambda: find_parts(self._survey, self.n_jobs)
        )


def as_names(names: Any) -> list[str]:
    """Return none, one or several names as a list."""
    return [] if names is None else list(map(str, names if pd.api.types.is_list_like(names) else [names]))


def find_ends(labels: pd.Categorical | None, ends: list[str], groupby: str | None) -> list[str]:
    """Return the groups that `ends` names, each once."""
    found = []
    for end in ends:
        if labels is None:
            raise ValueError("`ends` names groups of `groupby`. Pass that column too.")
        if (code := _store.find_group(labels, end)) is None:
            raise ValueError(
                f"ends={end!r} is not a group of `adata.obs[{groupby!r}]`: {listing(labels.categories, 30)}."
            )
        found.append(labels.categories[code])
    return list(dict.fromkeys(found))


def _opened(sketch: Sketch, cells: np.ndarray) -> Sketch:
    """Return the sketch with no ring among some cells."""
    on_ring = sketch.on_ring.copy()
    on_ring[sketch.places[cells]] = False
    return replace(sketch, on_ring=on_ring)
