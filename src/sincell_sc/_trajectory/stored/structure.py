"""The stored form of the verdict, and of the parts that it and the branches share."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..._states.shape import ALPHA, Shape
from ..._store.keys import Keys
from ..._store.records import Record, read, stored_keys, write
from ..parts import Parts

if TYPE_CHECKING:
    from anndata import AnnData

_CALL = "tl.structure"
_REVISION = 1


@dataclass(frozen=True)
class Structure:
    """Whether the cells form a trajectory."""

    #: `"continuum"`, `"discrete"` or `"none"`.
    verdict: str
    #: For the hypothesis that the cells are one cloud at each depth.
    pvalue: float
    #: The statistic less its mean on the surrogates; from 0.25 it counts as structure.
    effect_size: float
    #: The number of separate trajectories and groups.
    n_parts: int
    #: The share of the cells that lie in parts which are trajectories.
    continuous_share: float
    #: The shape score of the data.
    statistic: float
    #: That of each surrogate.
    null: np.ndarray
    #: What the surrogates keep of the data.
    held_fixed: list[str]
    #: The finding, for a methods section.
    sentence: str
    #: Whether the cell cycle is the only structure. It is found by its genes, so the test of shape need not see it.
    cell_cycle: bool
    #: One row a part, numbered as in `obs`: `n_cells`, `verdict` (`"continuum"` or `"none"`), and `n_joined`, the
    #: number of groups that a root or `connect=True` joined into it.
    parts: pd.DataFrame

    def __str__(self) -> str:
        return self.sentence


def write_structure(
    adata: AnnData, parent: Record, shape: Shape, parts: Parts, share: float, settings: dict[str, Any]
) -> None:
    """Store the verdict in fields that plain anndata can read. `settings` has `held_fixed` and `cell_cycle`."""
    data = {
        "verdict": parts.verdict,
        "pvalue": shape.pvalue,
        "effect_size": shape.effect,
        "n_parts": len(parts.continuous),
        "continuous_share": share,
        "statistic": shape.statistic,
        "null": shape.null,
        "held_fixed": settings["held_fixed"],
        "sentence": _sentence(shape, parts, settings),
    }
    key = Keys(parent.key).structure
    write(adata, key, call=_CALL, settings=settings, data=data, parents=(parent,), revision=_REVISION)


def write_parts(adata: AnnData, parent: Record, parts: Parts, labels: np.ndarray, n_joined: np.ndarray) -> Record:
    """Store every cell's part and the table of parts."""
    numbers = np.arange(1, len(n_joined) + 1)
    table = pd.DataFrame(
        {
            "part": numbers,
            "n_cells": np.bincount(labels, minlength=len(numbers)),
            "verdict": np.where(parts.continuous, "continuum", "none"),
            "n_joined": n_joined,
        }
    )
    keys = Keys(parent.key)
    obs = {keys.named("part"): pd.Categorical.from_codes(labels, numbers)}
    write(adata, keys.named("parts"), call=_CALL, settings={}, data={"table": table}, parents=(parent,), obs=obs)
    return read(adata, keys.named("parts"), _CALL)


def read_structure(adata: AnnData, key: str) -> Structure:
    """Return the verdict, which holds for all the cells together and so for no subset."""
    read(adata, key, "tl.hierarchy").check_whole(adata)
    record = read(adata, Keys(key).structure, _CALL)
    data = record.data
    numbers = {name: float(data[name]) for name in ("pvalue", "effect_size", "continuous_share", "statistic")}
    return Structure(
        verdict=str(data["verdict"]),
        n_parts=int(data["n_parts"]),
        null=np.array(data["null"]),
        held_fixed=[str(name) for name in data["held_fixed"]],
        sentence=str(data["sentence"]),
        cell_cycle=bool(record.settings.get("cell_cycle")),
        parts=_read_parts(adata, record, key),
        **numbers,
    )


def current_verdict(adata: AnnData, key: str) -> str | None:
    """Return the stored verdict if branches can be built on it."""
    keys = Keys(key)
    if not {keys.structure, keys.named("parts")} <= set(stored_keys(adata, _CALL)):
        return None
    record = read(adata, keys.structure, _CALL)
    return str(record.data["verdict"]) if record.revision == _REVISION else None


def cells_without_trajectory(adata: AnnData, key: str) -> np.ndarray | None:
    """Return the cells whose order the stored verdict takes for noise; None if there is no verdict."""
    if Keys(key).structure not in stored_keys(adata, _CALL):
        return None
    record = read(adata, Keys(key).structure, _CALL)
    if not len(parts := _read_parts(adata, record, key)):
        return np.full(adata.n_obs, str(record.data["verdict"]) == "none")
    return np.isin(record.numbers(adata, Keys(key).named("part")), parts.index[parts["verdict"] == "none"])


def _read_parts(adata: AnnData, structure: Record, key: str) -> pd.DataFrame:
    """Return the table of parts. The first revision judged none."""
    if not structure.revision:
        return pd.DataFrame(columns=["part", "n_cells", "verdict", "n_joined"]).set_index("part")
    return read(adata, Keys(key).named("parts"), _CALL).data["table"].set_index("part")


def _sentence(shape: Shape, parts: Parts, settings: dict[str, Any]) -> str:
    if settings["cell_cycle"]:
        return "The cells differ in the phase of their cell cycle, by the genes of S and G2/M, and in nothing else."
    n_trajectories = int(parts.continuous.sum())
    n_groups = len(parts.continuous) - n_trajectories
    if parts.verdict == "continuum":
        finding = "form a continuum" + f" in {n_trajectories} separate parts" * (n_trajectories > 1)
        finding += f", beside {n_groups} discrete group{'s' * (n_groups > 1)}" * (n_groups > 0)
    elif parts.verdict == "discrete":
        finding = f"form {len(parts.continuous)} discrete groups"
        finding += f", with a continuum inside {n_trajectories} of them" if n_trajectories else " and no continuum"
    elif shape.pvalue > ALPHA:
        finding = "show neither a trajectory nor discrete groups"
    else:
        finding = "depart from one cloud, but too slightly for a trajectory or discrete groups"
    kept = "sequencing depth and gene co-expression" if "depth" in settings["held_fixed"] else "gene co-expression"
    return (
        f"Compared with {len(shape.null)} surrogate data sets that keep {kept}, the cells {finding} "
        f"(p = {shape.pvalue:.2g}, effect size {shape.effect:.2f})."
    )
