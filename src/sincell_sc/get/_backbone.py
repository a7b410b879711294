from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from .. import _store
from .._hierarchy.drawing import draw_backbone
from .._space.axes import leading_axes
from .._store.backbone import read_backbone
from ._branches import branches

if TYPE_CHECKING:
    from anndata import AnnData


def backbone(adata: AnnData, *, basis: str | None = None, key: str = "hierarchy") -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return plane coordinates for drawing the backbone over its cells.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.branches`, or a subset of it.
    basis
        An embedding to lay the backbone over. By default the backbone is spread out with its true lengths, and each
        cell stands beside its place on it, as far off as its noise puts it.
    key
        The `key_added` of the hierarchy.

    Returns
    -------
    The cells' `x` and `y`; and the points of every branch in order, rejected ones too, with `branch`, `x` and `y`.
    """
    names, embedding = branches(adata, rejected=True, key=key).index, None
    if basis is not None:
        embedding = leading_axes(_store.read_embedding(adata, basis, argument="basis"), 2)
    drawing = draw_backbone(read_backbone(adata, key).backbone, embedding)
    lines = pd.DataFrame(np.concatenate(drawing.lines), columns=["x", "y"])
    lines.insert(0, "branch", names.repeat([len(line) for line in drawing.lines]))
    return pd.DataFrame(drawing.cells, index=adata.obs_names, columns=["x", "y"]), lines
