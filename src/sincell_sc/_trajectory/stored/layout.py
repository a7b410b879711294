"""The layout of a stored backbone, for the figures of other features."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ..drawing import draw_backbone
from .backbone import has_backbone, read_backbone

if TYPE_CHECKING:
    from anndata import AnnData


def read_layout(adata: AnnData, key: str) -> np.ndarray | None:
    """Return the cells along the backbone of the hierarchy `key`, as `pl.branches` draws them; None if it has none."""
    return draw_backbone(read_backbone(adata, key).backbone, None).cells if has_backbone(adata, key) else None
