"""Where a result's input lies, in a form that finds it again for a replay."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from .._matrix import Matrix
from .inputs import HIGHLY_VARIABLE, MaskVar, gene_mask, read_embedding
from .keys import Keys
from .records import Record
from .values import Reading, check_depth_is_known, read_as, read_kind

if TYPE_CHECKING:
    from anndata import AnnData

_AS_IT_IS = Reading("scaled")


@dataclass(frozen=True)
class Source:
    """Genes of `X` or a layer, or the leading columns of an embedding.

    Genes come as natural logarithms of normalised expression, whatever is `stored`; scaled values come as they are.

    A result stores the genes as the boolean column `var[f"{key}_genes"]`, which follows reordering and renaming.
    """

    matrix: Matrix
    genes: np.ndarray | None  # a mask over `var`; None for an embedding
    layer: str | None = None
    use_rep: str | None = None
    n_pcs: int | None = None
    stored: Reading = _AS_IT_IS

    @classmethod
    def resolve(
        cls,
        adata: AnnData,
        *,
        layer: str | None,
        mask_var: MaskVar,
        use_rep: str | None = None,
        n_pcs: int | None = None,
    ) -> Source:
        """Read the log-scale values, or the embedding, that a user's options name."""
        if use_rep not in {None, "X"}:
            if layer is not None or not (mask_var is HIGHLY_VARIABLE or mask_var is None):
                raise ValueError("`use_rep` takes the place of the genes. Leave out `layer` and `mask_var`.")
            return cls(read_embedding(adata, str(use_rep), n_pcs), None, None, use_rep, n_pcs)
        genes = gene_mask(adata, mask_var)
        stored = read_kind(adata, layer)
        check_depth_is_known(adata, layer, stored)
        return cls(read_as(adata, layer, genes, stored), genes, layer, stored=stored)

    @classmethod
    def reread(cls, adata: AnnData, record: Record) -> Source:
        """Read the input of a result whose settings hold `Source.settings`. The caller checks the fingerprint."""
        record.check_whole(adata)
        layer, use_rep, n_pcs = (record.settings[name] for name in ("layer", "use_rep", "n_pcs"))
        try:
            if use_rep is not None:
                return cls(read_embedding(adata, use_rep, n_pcs), None, None, use_rep, n_pcs)
            genes = gene_mask(adata, Keys(record.key).genes)
            # A result without a reading was computed from the values as they are.
            stored = Reading(*record.settings["stored"]) if "stored" in record.settings else _AS_IT_IS
            return cls(read_as(adata, layer, genes, stored), genes, layer, stored=stored)
        except ValueError as error:
            raise ValueError(f"The input of {record.key!r} cannot be read: {error} {record.rerun}") from None

    @property
    def settings(self) -> dict[str, Any]:
        """The entries that `reread` needs in a result's settings."""
        reading = {} if self.genes is None else {"stored": [self.stored.kind, self.stored.base]}
        return {"layer": self.layer, "use_rep": self.use_rep, "n_pcs": self.n_pcs, **reading}

    def var(self, key: str) -> dict[str, np.ndarray]:
        """Return the `var` entries that `reread` needs."""
        return {} if self.genes is None else {Keys(key).genes: self.genes}
