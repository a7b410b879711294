"""The stored form of the verdict."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ..._store.keys import Keys
from ..._store.records import Record, read, stored_keys, write
from ..structure import ALPHA, MIN_EFFECT

if TYPE_CHECKING:
    from anndata import AnnData


@dataclass(frozen=True)
class Structure:
    """Whether the cells form a trajectory."""

    #: `"continuum"`, `"discrete"` or `"none"`.
    verdict: str
    #: For the hypothesis that the cells are one cloud at each depth.
    pvalue: float
    #: The statistic less its mean on the surrogates; from 0.15 it counts as structure.
    effect_size: float
    #: The number of separate trajectories, or of discrete groups.
    n_parts: int
    #: The share of the cells that lie in groups which are drawn out.
    continuous_share: float
    #: The shape score of the data.
    statistic: float
    #: That of each surrogate.
    null: np.ndarray
    #: What the surrogates keep of the data.
    held_fixed: list[str]

    @property
    def sentence(self) -> str:
        """The finding, for a methods section."""
        if self.verdict == "continuum":
            finding = "form a continuum" + (f" in {self.n_parts} separate parts" if self.n_parts > 1 else "")
        elif self.verdict == "discrete":
            finding = f"form {self.n_parts} discrete groups and no continuum"
        elif self.pvalue > ALPHA:
            finding = "show neither a trajectory nor discrete groups"
        else:
            weak = "too slightly" if self.effect_size < MIN_EFFECT else "in no way that suffices"
            finding = f"depart from one cloud, but {weak} for a trajectory or discrete groups"
        kept = "sequencing depth and gene co-expression" if "depth" in self.held_fixed else "gene co-expression"
        return (
            f"Compared with {len(self.null)} surrogate data sets that keep {kept}, the cells {finding} "
            f"(p = {self.pvalue:.2g}, effect size {self.effect_size:.2f})."
        )

    def __str__(self) -> str:
        return self.sentence


def write_structure(adata: AnnData, parent: Record, result: Structure, settings: dict[str, Any]) -> None:
    """Store the verdict in fields that plain anndata can read."""
    data = vars(result) | {"sentence": result.sentence}
    write(adata, Keys(parent.key).structure, call="tl.structure", settings=settings, data=data, parents=(parent,))


def read_structure(adata: AnnData, key: str) -> Structure:
    """Return the verdict, which holds for all the cells together and so for no subset."""
    read(adata, key, "tl.hierarchy").check_whole(adata)
    data = read(adata, Keys(key).structure, "tl.structure").data
    kinds = {
        "verdict": str,
        "n_parts": int,
        "null": np.array,
        "held_fixed": lambda names: [str(name) for name in names],
    }
    return Structure(**{name: kinds.get(name, float)(data[name]) for name in Structure.__dataclass_fields__})  # type: ignore[operator]


def cells_without_trajectory(adata: AnnData, key: str) -> np.ndarray | None:
    """Return the cells whose order the stored verdict takes for noise; None if there is no verdict."""
    if Keys(key).structure not in stored_keys(adata, "tl.structure"):
        return None
    return np.full(adata.n_obs, str(read(adata, Keys(key).structure, "tl.structure").data["verdict"]) == "none")
