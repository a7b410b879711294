"""Where the raw counts lie."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from .._checks import warn
from .._matrix import Matrix, is_counts, stored_values
from .inputs import read_matrix

if TYPE_CHECKING:
    from anndata import AnnData


@dataclass(frozen=True)
class Counts:
    """Counts, and the layer that they came from (None for `X`)."""

    matrix: Matrix
    layer: str | None

    @property
    def totals(self) -> np.ndarray:
        """Each cell's sum over the genes that were read."""
        return np.asarray(self.matrix.sum(axis=1)).ravel()


def layer_name(layer: str | None) -> str:
    """Return how a message names `X` or a layer."""
    return "`adata.X`" if layer is None else f"`adata.layers[{layer!r}]`"


def read_counts(
    adata: AnnData, layer: str | None = None, genes: np.ndarray | None = None, *, whole: bool = True
) -> Counts:
    """Return `layer` if given; else `X` if it holds counts; else the layer "counts" if there is one.

    Negative values are refused. So are fractions, unless `whole` is False: then they get a warning.
    """
    has_fallback = layer is None and "counts" in adata.layers
    if not (has_fallback and adata.X is None):
        matrix = read_matrix(adata, layer, genes)
        if is_counts(matrix):
            return Counts(matrix, layer)
    if has_fallback:
        matrix = np.empty(0)  # frees the memory first
        return read_counts(adata, "counts", genes, whole=whole)

    remedy = "Name the `layer` that holds the raw counts."
    if stored_values(matrix).min() < 0:
        raise ValueError(
            f"{layer_name(layer)} holds negative values, as scaled data do, but counts are needed. {remedy}"
        )
    problem = f"{layer_name(layer)} holds values that are not whole numbers, but the model is one of counts. {remedy}"
    if whole:
        raise ValueError(f"{problem} Round estimated counts first.")
    warn(f"{problem} Estimated counts are fine.")
    return Counts(matrix, layer)
