"""Where the raw counts lie."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from .._checks import warn
from .._matrix import Matrix, is_counts, stored_values
from .inputs import layer_name, read_matrix
from .values import DECLARE, find_counts, read_kind

if TYPE_CHECKING:
    from anndata import AnnData


@dataclass(frozen=True)
class Counts:
    """Counts, and the layer that they came from (None for `X`, `RAW` for `adata.raw`)."""

    matrix: Matrix
    layer: str | None

    @property
    def totals(self) -> np.ndarray:
        """Each cell's sum over the genes that were read. For its depth, see `read_depth`."""
        return np.asarray(self.matrix.sum(axis=1)).ravel()


def read_counts(
    adata: AnnData, layer: str | None = None, genes: np.ndarray | None = None, *, whole: bool = True
) -> Counts:
    """Return `layer` if given; else `X` if it holds counts; else those of a layer such as "counts", or of `.raw`.

    Negative values are refused, and so is all but whole numbers unless `whole` is False. Then fractional counts pass,
    and values that are no counts get a warning.
    """
    if layer is None and (adata.X is None or read_kind(adata).kind != "counts"):
        layer = find_counts(adata) or ("counts" if "counts" in adata.layers else None)
    matrix = read_matrix(adata, layer, genes)
    stored = read_kind(adata, layer)
    remedy = "Name the `layer` that holds the raw counts."
    if stored_values(matrix).min(initial=0) < 0:
        raise ValueError(
            f"{layer_name(layer)} holds negative values, as scaled data do, but counts are needed. {remedy}"
        )
    if stored.kind == "counts" and (not whole or is_counts(matrix)):
        return Counts(matrix, layer)
    if stored.kind == "counts":
        if layer is None and (other := find_counts(adata)) is not None:
            return read_counts(adata, other, genes)
        raise ValueError(
            f"{layer_name(layer)} holds values that are not whole numbers, but the model needs whole counts. "
            f"{remedy} Round estimated counts first."
        )
    problem = f"The model is one of counts, but the values are not whole numbers: {stored.describe(layer)}. {remedy}"
    if whole:
        raise ValueError(f"{problem} {DECLARE}")
    warn(f"{problem} {DECLARE}")
    return Counts(matrix, layer)
