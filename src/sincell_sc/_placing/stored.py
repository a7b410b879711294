"""The reference's results as new cells hold them: the same records and entries, so that the same calls read them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from .._fates.stored import StoredFates, fate_keys, read_fates, write_fates
from .._store.keys import Keys
from .._store.records import Record, check_writable, read, read_header, write, write_copy
from .._trajectory.stored.backbone import read_backbone, read_branches, read_cell_branches
from .._trajectory.stored.pseudotime import read_pseudotime
from .._trajectory.stored.undo import all_or_nothing
from .matching import Matches, mean_phase, mean_with_interval

if TYPE_CHECKING:
    from anndata import AnnData

_CALL = "tl.place"


@dataclass(frozen=True)
class Reference:
    """The results in `adata` that new cells take over, and each of its cells' place, part and branch."""

    adata: AnnData
    hierarchy: Record
    structure: Record
    parts: Record
    backbone: Record
    branches: Record
    pseudotime: Record | None
    fates: StoredFates | None
    points: np.ndarray
    part: np.ndarray
    branch: pd.Categorical

    @property
    def has_phases(self) -> bool:
        """Whether the pseudotime is the angle round a cell cycle."""
        return self.pseudotime is not None and bool(self.pseudotime.settings.get("cell_cycle"))

    @property
    def states(self) -> np.ndarray:
        """What tells the cells' places apart."""
        return np.column_stack([np.cos(self.time()), np.sin(self.time())]) if self.has_phases else self.points

    def time(self, suffix: str = "") -> np.ndarray:
        """Return the pseudotime, or one of its bounds."""
        assert self.pseudotime is not None
        return np.asarray(self.pseudotime.slot(self.adata, "obs", self.pseudotime.key + suffix), np.float64)


def read_reference(reference: AnnData, key: str) -> Reference:
    """Return the tree `key`, or the tree that the pseudotime `key` is a rooting of."""
    call = (read_header(reference, key) or {}).get("call")
    if call == "tl.lineages":
        raise ValueError(f"{key!r} holds Slingshot's lineages. Place cells on them with `scs.tl.place_on_lineages`.")
    if call == _CALL:
        raise ValueError("The cells of `reference` were placed themselves. Pass the data that the tree was fitted to.")
    pseudotime = read_pseudotime(reference, key) if Keys(key).pseudotime in reference.uns else None
    tree = key if pseudotime is None else pseudotime.settings["key"]
    keys = Keys(tree)
    if keys.branches not in reference.uns and pseudotime is None:
        raise ValueError(
            f"`reference`, the second argument, has no tree under the key {key!r}. Run `scs.tl.trajectory` on it first."
        )
    fitted = read_backbone(reference, tree)
    placed = fitted.backbone.placed
    if placed.parts is None or fitted.record is None:
        raise ValueError("The tree of `reference` is from an earlier release. Run `scs.tl.trajectory` on it again.")
    branches = read_branches(reference, tree)
    return Reference(
        reference,
        read(reference, tree, "tl.hierarchy"),
        read(reference, keys.structure, "tl.structure"),
        read(reference, keys.named("parts"), "tl.structure"),
        fitted.record,
        branches,
        pseudotime,
        read_fates(reference, key) if key in fate_keys(reference) else None,
        placed.points,
        placed.parts,
        read_cell_branches(reference, tree),
    )


def check_placeable(adata: AnnData, key: str, reference: Reference) -> None:
    """Refuse a key under which the new cells have something of their own. A slice of the reference has not."""
    check_writable(adata, key, _CALL, replaces=reference.hierarchy, obs=_own_columns(key))


def write_placed(
    adata: AnnData, key: str, reference: Reference, matches: Matches, novelty: np.ndarray, settings: dict[str, Any]
) -> None:
    """Store the cells' places. What concerns the tree as a whole, such as its table, stays the reference's."""
    keys = Keys(key)
    parts = pd.Categorical(matches.vote(reference.part) + 1)  # 0 for a cell without a place
    branch = pd.Categorical.from_codes(matches.vote(reference.branch.codes), reference.branch.categories)
    resampled = reference.backbone.slot(reference.adata, "obsm", Keys(reference.backbone.key).resampled)
    nearest = matches.index[np.arange(adata.n_obs), matches.weights.argmax(axis=1)]
    places = {keys.backbone: matches.mean(reference.points), Keys(keys.backbone).resampled: resampled[nearest]}
    settings = settings | {"reference": reference.backbone.token}

    with all_or_nothing(adata):
        own = dict(zip(_own_columns(key), (matches.placed, novelty), strict=True))
        write(adata, key, call=_CALL, settings=settings, replaces=reference.hierarchy, obs=own)
        record = read(adata, key, _CALL)
        write_copy(adata, keys.structure, reference.structure, record)
        record = write_copy(adata, keys.named("parts"), reference.parts, record, obs={keys.named("part"): parts})
        record = write_copy(adata, keys.backbone, reference.backbone, record, obsm=places)
        write_copy(adata, keys.branches, reference.branches, record, obs={keys.branch: branch})
        if reference.pseudotime is not None:
            slots = _times(key, reference, reference.pseudotime, matches)
            record = write_copy(adata, keys.pseudotime, reference.pseudotime, record, {"key": key}, **slots)
        if (fates := reference.fates) is not None:
            call = (read_header(adata, keys.fates) or {}).get("call", _CALL)  # a slice has the reference's
            mixed = fates.fates.mixed(matches.mixture)
            write_fates(
                adata,
                key,
                mixed,
                fates.record.settings | {"key": key, "hierarchy": key, "space": None},
                (record,),
                call,
            )


def _times(key: str, reference: Reference, record: Record, matches: Matches) -> dict[str, Any]:
    keys = Keys(key)
    level = record.settings["level"]
    time = reference.time()
    reach = reference.time("_high") - time if level else np.zeros(len(time))
    average = mean_phase if reference.has_phases else mean_with_interval
    times = average(matches, time, reach, ndtri((1 + (level or 0)) / 2))
    theirs = Keys(record.key.removesuffix("_pseudotime")).lineage_weights
    weights = matches.mixture @ np.asarray(record.slot(reference.adata, "obsm", theirs), np.float64)
    suffixes = ("", "_low", "_high") if level else ("",)
    return {
        "obs": {keys.pseudotime + suffix: values for suffix, values in zip(suffixes, times, strict=False)},
        "obsm": {
            keys.lineage_pseudotime: np.where(weights > 0, times[0][:, None], np.nan),
            keys.lineage_weights: np.minimum(weights, 1),
        },
    }


def _own_columns(key: str) -> list[str]:
    return [Keys(key).named("placed"), Keys(key).named("novelty")]
