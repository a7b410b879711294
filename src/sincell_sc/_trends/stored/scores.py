"""The stored form of the trends of scores. They lie beside those of genes, under a key of their own."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..._checks import listing
from ..._store.keys import Keys
from ..._store.records import Record, read, read_header, write
from ..._store.symbols import find_gene
from .. import Assignment, Fit, Frame, Observations
from ..inputs.scores import is_only_in_raw, read_raw_genes, read_scores
from ..smoothing import smooth_scores
from .trends import SCORES_CALL, StoredTrends, scores_key

if TYPE_CHECKING:
    from anndata import AnnData


def write_scores(
    adata: AnnData,
    key: str,
    settings: dict[str, Any],
    assignment: Assignment,
    frame: Frame,
    fit: Fit,
    explained: np.ndarray,
    parents: tuple[Record, ...],
) -> None:
    """Store the fits, and each cell's lineage and time."""
    obs = {
        Keys(key).lineage: pd.Categorical.from_codes(assignment.lineage, settings["lineages"]),
        Keys(key).time: assignment.time,
    }
    data = {
        "fit": dict(vars(fit)),
        "fold": np.zeros(len(explained), np.int64),
        "knots": frame.knots[None],
        "extents": frame.extents[None],
        "explained": explained,
    }
    write(adata, key, call=SCORES_CALL, settings=settings, data=data, parents=parents, obs=obs)


@dataclass(frozen=True)
class StoredScores(StoredTrends):
    """Fitted scores, which take the place of the genes. Their curves are on the scores' own scale."""

    @property
    def names(self) -> pd.Index:
        """The scores."""
        return pd.Index(self.record.settings["scores"])

    @property
    def rows(self) -> np.ndarray:
        """The fit of each score."""
        return np.arange(len(self.names))

    def covering(self, genes: str | Sequence[str] | None, argument: str = "genes") -> StoredScores:
        """Return the trends as they are: no score is fitted later."""
        return self

    def values(self, name: str) -> np.ndarray:
        """Return one score of each cell."""
        try:
            return np.asarray(read_scores(self.adata, self.record.settings["score_sources"])[name])
        except (KeyError, ValueError):
            raise ValueError(f"The score {name!r} is no longer in `adata`. {self.record.rerun}") from None

    def _positions(self, genes: str | Sequence[str], argument: str) -> np.ndarray:
        wanted = pd.Index([genes] if isinstance(genes, str) else list(genes))
        if len(unknown := wanted.difference(self.names)):
            raise ValueError(
                f"`{argument}` names {listing(unknown)}, but the fitted scores are {listing(self.names, 30)}. For the "
                "trends of genes, run `scs.tl.trends` without `scores`."
            )
        return np.asarray(self.names.get_indexer(wanted))


@dataclass(frozen=True)
class RawGenes(StoredScores):
    """Genes of `adata.raw`, fitted as scores are: it seldom holds counts. Nothing is stored."""

    @classmethod
    def beside(cls, trends: StoredTrends, genes: list[str]) -> RawGenes:
        """Fit the genes on the cells and knots of stored trends."""
        adata, record = trends.adata, trends.record
        values = read_raw_genes(adata, genes)
        fit, _ = smooth_scores(values, trends.design_as_given(Observations(values, np.zeros(adata.n_obs))))
        data = {**record.data, "fit": vars(fit), "fold": np.zeros(len(genes), np.int64)}
        return cls(adata, replace(record, settings=record.settings | {"scores": genes, "from_raw": True}, data=data))

    def values(self, name: str) -> np.ndarray:
        """Return one gene's value in each cell."""
        return read_raw_genes(self.adata, [name])[:, 0]


def read_curves(adata: AnnData, key: str, names: str | Sequence[str] | None) -> StoredTrends:
    """Return the trends under `key` that the `names` are to be looked for in: those of genes, or those of scores."""
    if names_scores(adata, key, names):
        return StoredScores(adata, read(adata, _own_key(adata, key), SCORES_CALL))
    trends = StoredTrends.read(adata, key)
    wanted = _listed(names)
    return RawGenes.beside(trends, wanted) if any(is_only_in_raw(adata, name) for name in wanted) else trends


def names_scores(adata: AnnData, key: str, names: str | Sequence[str] | None) -> bool:
    """Say whether the user means scores. Where genes were fitted too, a name that both have means the gene."""
    header = read_header(adata, _own_key(adata, key)) or {}
    if header.get("call") != SCORES_CALL:
        return False
    if _call(adata, key) != "tl.trends":
        return True
    return any(name in header["settings"]["scores"] and not len(find_gene(adata, name)) for name in _listed(names))


def _listed(names: str | Sequence[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else list(dict.fromkeys(() if names is None else names))


def _own_key(adata: AnnData, key: str) -> str:
    return key if _call(adata, key) == SCORES_CALL else scores_key(key)


def _call(adata: AnnData, key: str) -> str | None:
    return (read_header(adata, key) or {}).get("call")
