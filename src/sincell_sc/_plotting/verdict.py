"""The verdict on a hierarchy as the title of a figure, so that a saved picture carries it."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from .. import _store
from .._store.keys import Keys

if TYPE_CHECKING:
    from anndata import AnnData
    from matplotlib.axes import Axes


def stored_verdict(adata: AnnData, key: str) -> str | None:
    """Return the verdict on all the cells of the hierarchy `key`, if there is one."""
    record = _record(adata, key)
    return None if record is None else str(record.data["verdict"])


def stored_parts(adata: AnnData, key: str) -> tuple[np.ndarray, np.ndarray]:
    """Return each cell's part, from 0, and which parts have no trajectory. Without a verdict, all are one part."""
    keys = Keys(key)
    if keys.named("parts") not in _store.stored_keys(adata, "tl.structure"):
        return np.zeros(adata.n_obs, np.int64), np.array([stored_verdict(adata, key) == "none"])
    record = _store.read(adata, keys.named("parts"), "tl.structure")
    # A cell cycle is a ring of phases, which the tree of cells does not follow.
    shapeless = np.asarray(record.data["table"]["verdict"] == "none") | is_cell_cycle(adata, key)
    return record.numbers(adata, keys.named("part")) - 1, shapeless


def is_cell_cycle(adata: AnnData, key: str) -> bool:
    """Say whether the verdict is that the cells differ in nothing but their phase."""
    record = _record(adata, key)
    return record is not None and bool(record.settings.get("cell_cycle"))


def state_verdict(ax: Axes, adata: AnnData, key: str, remark: str = "") -> None:
    """Write the verdict, if there is one, and a `remark` over the axes."""
    lines = [remark] if remark else []
    if (record := _record(adata, key)) is not None:
        words = {
            "continuum": "the cell cycle, and nothing else" if is_cell_cycle(adata, key) else "a continuum",
            "discrete": f"{record.data['n_parts']} discrete groups, not one trajectory",
            "none": "no trajectory, one cloud of cells",
        }
        whose = "Verdict on the reference" if key in _store.stored_keys(adata, "tl.place") else "Verdict"
        lines.insert(0, f"{whose}: {words[str(record.data['verdict'])]}")
    ax.set_title("\n".join(lines), loc="left", fontsize="medium")


def hierarchy_of(adata: AnnData, key: str) -> str:
    """Return the hierarchy that the pseudotime `key` is a rooting of, or else `key` itself."""
    name = Keys(key).pseudotime
    is_rooting = name in _store.stored_keys(adata, "tl.pseudotime")
    return _store.read(adata, name, "tl.pseudotime").settings["key"] if is_rooting else key


def _record(adata: AnnData, key: str) -> _store.Record | None:
    name = Keys(hierarchy_of(adata, key)).structure
    return _store.read(adata, name, "tl.structure") if name in _store.stored_keys(adata, "tl.structure") else None
