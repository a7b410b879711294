"""The layout of a stored backbone, for its own figures and those of other features."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ..._store.keys import Keys
from ..._store.records import read, stored_keys
from ..drawing import Drawing, draw_backbone, draw_cell_cycle
from ..pseudotime import phase_times
from .backbone import has_backbone, read_backbone

if TYPE_CHECKING:
    from anndata import AnnData


def read_layout(adata: AnnData, key: str) -> np.ndarray | None:
    """Return the cells along the backbone of the hierarchy `key`, as `pl.branches` draws them; None if it has none."""
    return read_drawing(adata, key, None).cells if has_backbone(adata, key) else None


def read_drawing(adata: AnnData, key: str, embedding: np.ndarray | None, rooting: str | None = None) -> Drawing:
    """Return the backbone of the hierarchy `key` in the plane. A cell cycle starts at its root, if it has one."""
    backbone = read_backbone(adata, key).backbone
    structure = Keys(key).structure
    if not (
        structure in stored_keys(adata, "tl.structure")
        and read(adata, structure, "tl.structure").settings.get("cell_cycle")
    ):
        return draw_backbone(backbone, embedding)
    if (name := Keys(rooting or key).pseudotime) in stored_keys(adata, "tl.pseudotime"):
        phase = np.asarray(read(adata, name, "tl.pseudotime").slot(adata, "obs", name), np.float64)
    else:
        phase = phase_times(read_backbone(adata, key, sketches=True).sketches, np.arange(adata.n_obs)).mean
    return draw_cell_cycle(phase, backbone.placed.points, embedding)
