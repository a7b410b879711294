"""The coordinates that graphs, clusters and batch corrections start from."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .._checks import check_count
from .._space import Expression, Representation, pca
from .inputs import HIGHLY_VARIABLE, MaskVar
from .source import Source

if TYPE_CHECKING:
    from anndata import AnnData

DEFAULT_PCS = 30
_TOLERANCE = 1e-6


class Coordinates(NamedTuple):
    """One row a cell, and the embedding or the genes that they come from."""

    values: np.ndarray
    source: Source

    @property
    def settings(self) -> dict[str, Any]:
        """What a result records of its input."""
        return self.source.settings | {"n_pcs": self.values.shape[1]}


def read_coordinates(
    adata: AnnData,
    use_rep: str | None,
    n_pcs: int | None,
    layer: str | None = None,
    mask_var: MaskVar = HIGHLY_VARIABLE,
) -> Coordinates:
    """Return `use_rep`; else scanpy's PCA, unless genes are asked for or there is none; else a new PCA."""
    if adata.n_obs < 2:
        raise ValueError(f"At least 2 cells are needed; `adata` has {adata.n_obs}.")
    if use_rep is None and layer is None and mask_var is HIGHLY_VARIABLE:
        use_rep = next((name for name in ("X_pca", "pca") if name in adata.obsm), None)
    source = Source.resolve(adata, layer=layer, mask_var=mask_var, use_rep=use_rep, n_pcs=n_pcs)
    if source.genes is None:
        return Coordinates(np.asarray(source.matrix), source)
    n_pcs = None if n_pcs is None else check_count("n_pcs", n_pcs)
    data = Expression(source.matrix)
    Representation("pca").check_size(data.n_cells, data.n_genes)
    return Coordinates(pca(data, n_pcs or DEFAULT_PCS, tolerance=_TOLERANCE).scores, source)
