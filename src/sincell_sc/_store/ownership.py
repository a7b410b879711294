"""Which entries of an AnnData are still as a result wrote them, and which it may therefore replace."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .digests import n_shared, name_digests, row_digests

if TYPE_CHECKING:
    from anndata import AnnData

#: For each slot, the axis of its entries' rows, and that of their columns if slicing `adata` cuts those.
_AXES = {
    "obs": ("obs", None),
    "obsm": ("obs", None),
    "obsp": ("obs", "obs"),
    "layers": ("obs", "var"),
    "var": ("var", None),
    "varm": ("var", None),
    "varp": ("var", "var"),
}

#: The settings that name an input, and the slots in which it may lie.
_INPUT_SETTINGS = {
    "use_rep": ("obsm",),
    "layer": ("layers",),
    **dict.fromkeys(("groupby", "pseudotime", "weights", "covariates"), ("obs", "obsm")),
    **dict.fromkeys(("batch_key", "sample_key", "condition_key", "label_key"), ("obs",)),
}

#: Enough evenly spaced cells to meet any added sample, and few enough to look at on every read.
_PROBED_CELLS = 2000


def digest_entries(adata: AnnData, slots: Mapping[str, Mapping[str, Any]]) -> dict[str, np.ndarray]:
    """Return an entries x rows array of digests for each slot, and the digests of the rows' names."""
    digests = {
        slot: np.stack([row_digests(values) for values in entries.values()])
        for slot, entries in slots.items()
        if entries
    }
    return digests | {f"{axis}_names": _names(adata, axis) for axis in {_AXES[slot][0] for slot in digests}}


def named_inputs(settings: Mapping[str, Any]) -> set[tuple[str, str]]:
    """Return the slots and names of the entries that a call with these settings may have read."""
    inputs = set()
    for setting, slots in _INPUT_SETTINGS.items():
        value = settings.get(setting)
        names = [name for name in (value if isinstance(value, list | tuple) else [value]) if isinstance(name, str)]
        inputs |= {(slot, name) for slot in slots for name in names}
    return inputs


def embedding_name(adata: AnnData, name: str) -> str:
    """Return the entry of `obsm` that `name` stands for, with or without "X_"."""
    return next((each for each in (name, f"X_{name}", name.removeprefix("X_")) if each in adata.obsm), name)


@dataclass(frozen=True)
class Written:
    """The entries that a stored result wrote. One without `digests` is taken at its word."""

    adata: AnnData
    names: Mapping[str, list[str]]
    digests: Mapping[str, Any]
    sizes: Mapping[str, int | None]  # of the axes "obs" and "var", at the time

    def entries(self, slots: Iterable[str] = _AXES) -> list[tuple[str, str]]:
        """Return the slots and names of the entries that still exist."""
        return [
            (slot, name) for slot in slots for name in self.names.get(slot, ()) if name in getattr(self.adata, slot)
        ]

    def owns(self, slot: str, name: str) -> bool:
        """Say whether an existing entry holds what the result wrote, for all of its rows or a subset."""
        if name not in self.names.get(slot, ()):
            return False
        axis, across = _AXES[slot]
        if slot not in self.digests or (across and self.sizes[across] != len(getattr(self.adata, across))):
            return True  # rows that have lost columns cannot be compared
        then = self._stored(slot, name)
        now = row_digests(getattr(self.adata, slot)[name])
        names_then = np.asarray(self.digests.get(f"{axis}_names", ()), np.uint32)
        names_now = _names(self.adata, axis)
        if n_shared(names_now, names_then) == len(now):  # not renamed, so each value must be at its own row
            return n_shared(now + names_now, then + names_then) == len(now)
        return n_shared(now, then) == min(len(now), len(then))

    def has_other_cells(self) -> bool:
        """Say whether `adata` has cells that the result never saw, as after `anndata.concat`.

        Names cannot tell, since cells may be renamed. Joined results show in that every entry of real numbers holds
        both rows that were written and others; a user's edit touches one entry, or all of an entry's rows.
        """
        if self.adata.n_obs > (self.sizes["obs"] or 0):
            return True
        probed = slice(None, None, self.adata.n_obs // _PROBED_CELLS + 1)
        mixed = False
        for slot, name in self.entries(slot for slot in ("obs", "obsm") if slot in self.digests):
            values = getattr(self.adata, slot)[name]
            if isinstance(values, np.ndarray | pd.Series) and values.dtype.kind == "f":
                now = row_digests(np.asarray(values)[probed])
                then = self._stored(slot, name)
                if np.array_equal(now, then[probed]) or (known := pd.Index(now).isin(then)).all():
                    return False
                mixed |= bool(known.any())
        return mixed

    def _stored(self, slot: str, name: str) -> np.ndarray:
        return np.asarray(self.digests[slot][self.names[slot].index(name)])


def _names(adata: AnnData, axis: str) -> np.ndarray:
    return name_digests(getattr(adata, f"{axis}_names"))
