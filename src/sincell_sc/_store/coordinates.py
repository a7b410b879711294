"""The coordinates that graphs, clusters and batch corrections start from."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .._checks import check_count, listing
from .._space import Expression, Representation, pca
from .inputs import HIGHLY_VARIABLE, MaskVar
from .keys import Keys
from .records import read, read_header, result_behind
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


def corrected_embedding(adata: AnnData) -> str | None:
    """Return the entry of `obsm` that `pp.integrate` wrote, which takes the place of the PCA; None if there is none."""
    headers = {key: read_header(adata, key) or {} for key in adata.uns if Keys(key).embedding in adata.obsm}
    keys = [key for key, header in headers.items() if header.get("call") == "pp.integrate"]
    if len(keys) > 1:
        names = listing(Keys(key).embedding for key in keys)
        raise ValueError(f"`adata` has several batch corrections. Pass one of {names} as `use_rep`, or the PCA.")
    return Keys(read(adata, keys[0], "pp.integrate").key).embedding if keys else None


def read_coordinates(
    adata: AnnData,
    use_rep: str | None,
    n_pcs: int | None,
    layer: str | None = None,
    mask_var: MaskVar = HIGHLY_VARIABLE,
    *,
    corrected: bool = False,
) -> Coordinates:
    """Return `use_rep`; else scanpy's PCA, unless genes are asked for or there is none; else a new PCA.

    With `corrected`, a batch correction comes before the PCA.
    """
    if adata.n_obs < 2:
        raise ValueError(f"At least 2 cells are needed; `adata` has {adata.n_obs}.")
    if use_rep is None and layer is None and mask_var is HIGHLY_VARIABLE:
        use_rep = corrected_embedding(adata) if corrected else None
        use_rep = use_rep or next((name for name in ("X_pca", "pca") if name in adata.obsm), None)
    result_behind(adata, use_rep, "obsm")
    source = Source.resolve(adata, layer=layer, mask_var=mask_var, use_rep=use_rep, n_pcs=n_pcs)
    if source.genes is None:
        return Coordinates(np.asarray(source.matrix), source)
    n_pcs = None if n_pcs is None else check_count("n_pcs", n_pcs)
    data = Expression(source.matrix)
    Representation("pca").check_size(data.n_cells, data.n_genes)
    return Coordinates(pca(data, n_pcs or DEFAULT_PCS, tolerance=_TOLERANCE).scores, source)
