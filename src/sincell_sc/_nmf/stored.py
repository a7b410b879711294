"""The input and the stored forms of a factorisation and of a gene network."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import sparse

from .._checks import listing
from .._matrix import LARGEST_LOG_VALUE, Matrix, stored_values, take_columns
from .._store.inputs import RAW, MaskVar, gene_mask, has_raw, layer_name, read_matrix
from .._store.keys import Keys
from .._store.records import Record, fingerprint, read, write
from .._store.values import read_kind
from .factors import shares
from .network import Network
from .summaries import contrasts, log2_ratios
from .survey import Solution

if TYPE_CHECKING:
    from anndata import AnnData


@dataclass(frozen=True)
class Input:
    """The chosen genes, without the cells and genes that are all zero."""

    matrix: Matrix
    cells: np.ndarray  # a mask over `obs`
    genes: np.ndarray  # a mask over `var`: the columns of `matrix`
    chosen_genes: np.ndarray  # the same, with the all-zero ones


def unscaled_layer(adata: AnnData, layer: str | None) -> str | None:
    """Return the layer to factorise: a scaled `X` gives way to `.raw`, as in scanpy."""
    return RAW if layer is None and has_raw(adata) and read_kind(adata).kind == "scaled" else layer


def read_input(adata: AnnData, layer: str | None, mask_var: MaskVar) -> Input:
    """Return the values to factorise; refuse negative ones."""
    chosen = gene_mask(adata, mask_var)
    matrix = read_matrix(adata, layer, chosen)
    if (lowest := stored_values(matrix).min(initial=0)) < 0:
        raise ValueError(
            f"{layer_name(layer)} holds negative values (down to {lowest:g}), as scaled or integrated data do, and NMF "
            "takes none. Name a `layer` of counts or of log-normalised values; for a VST, pass `keep_zeros=True` to "
            "`scs.pp.normalize`."
        )
    cells = matrix.sum(axis=1) > 0
    expressed = matrix.sum(axis=0) > 0
    if not cells.any():
        raise ValueError(f"{layer_name(layer)} is all zero on the chosen genes. Pass another `layer` or `mask_var`.")
    if not cells.all():
        matrix = matrix[np.flatnonzero(cells)]
    if not expressed.all():
        matrix = take_columns(matrix, np.flatnonzero(expressed))
    genes = chosen.copy()
    genes[chosen] = expressed
    return Input(matrix, cells, genes, chosen)


def base_of_values(adata: AnnData, layer: str | None, matrix: Matrix, logged: bool | None) -> float | None:
    """Return the base of the values of a layer if they are log(1 + x), or None. `logged` overrules the reading."""
    if logged and (largest := stored_values(matrix).max(initial=0)) > LARGEST_LOG_VALUE:
        raise ValueError(f"logged=True, but the values reach {largest:g}, too high for logarithms. Leave `logged` out.")
    base = read_kind(adata, layer).base
    if logged is None:
        return base
    return base or math.e if logged else None


def write_nmf(
    adata: AnnData,
    key: str,
    source: Input,
    solutions: Sequence[Solution],
    table: pd.DataFrame,
    settings: dict[str, Any],
) -> None:
    """Store the chosen K where scanpy looks, and every K side by side in the `_survey_` entries."""

    def gather(mask: np.ndarray, part: Callable[[Solution], np.ndarray], fill: float, dtype: type) -> np.ndarray:
        values: np.ndarray = np.column_stack([part(each).astype(dtype) for each in solutions])
        whole: np.ndarray = np.full((len(mask), values.shape[1]), fill, dtype)
        whole[mask] = values
        return whole

    cells = source.cells
    genes = source.genes
    n_runs = settings["n_runs"]
    obsm = {
        "usage": gather(cells, lambda each: each.usage, 0, np.float64),
        "labels": gather(cells, lambda each: np.broadcast_to(each.labels, (len(each.labels), n_runs)), -1, np.int8),
        "groups": gather(cells, lambda each: each.groups, -1, np.int8),
        "support": gather(cells, lambda each: each.support, np.nan, np.float64),
        "silhouette": gather(cells, lambda each: each.silhouette, np.nan, np.float64),
    }
    varm = {
        "loadings": gather(genes, lambda each: each.loadings, 0, np.float64),
        "means": gather(genes, lambda each: each.summaries.means, 0, np.float32),
        "detected": gather(genes, lambda each: each.summaries.detected, 0, np.float32),
    }
    data = {
        name: np.concatenate([getattr(each.summaries, name) for each in solutions])
        for name in ("sizes", "support", "mean_correlation", "quantiles")
    }
    place = _Place.of(table, settings["chosen_k"])
    usage = obsm["usage"][:, place.factors].copy()
    write(
        adata,
        key,
        call="tl.nmf",
        settings=settings,
        data={"table": table, "mean_value": float(source.matrix.sum() / np.prod(source.matrix.shape)), **data},
        fingerprint=fingerprint(source.matrix),
        obs={
            key: numbered(obsm["groups"][:, place.row], place.k).remove_unused_categories(),
            Keys(key).share: leading_share(usage),
            Keys(key).support: obsm["support"][:, place.row].copy(),
        },
        obsm={Keys(key).embedding: usage}
        | {Keys(key).named(f"survey_{name}"): values for name, values in obsm.items()},
        var={Keys(key).genes: source.chosen_genes},
        varm={Keys(key).loadings: varm["loadings"][:, place.factors].copy()}
        | {Keys(key).named(f"survey_{name}"): values for name, values in varm.items()},
    )


def numbered(codes: np.ndarray, k: int) -> pd.Categorical:
    """Return codes from 0 to k - 1 as groups; -1 is no group."""
    return pd.Categorical.from_codes(codes, [str(code) for code in range(k)])


def leading_share(usage: np.ndarray) -> np.ndarray:
    """Return the share of each cell's largest factor; NaN for a cell that was not fitted."""
    return np.where(usage.any(axis=1), shares(usage).max(axis=1), np.nan)


@dataclass(frozen=True)
class _Place:
    """Where one K lies among those stored side by side."""

    k: int
    row: int
    factors: slice

    @classmethod
    def of(cls, table: pd.DataFrame, k: int) -> _Place:
        ks = table["k"].tolist()
        row = ks.index(k)
        return cls(k, row, slice(sum(ks[:row]), sum(ks[:row]) + k))


class StoredSolution:
    """One K of a stored survey, by default the chosen one, on the cells and genes that `adata` has now."""

    def __init__(self, adata: AnnData, key: str, k: int | None) -> None:
        self._adata = adata
        self.record = read_survey(adata, key)
        table = self.record.data["table"]
        k = self.record.settings["chosen_k"] if k is None else k
        if not isinstance(k, Integral) or k not in table["k"].tolist():
            raise ValueError(
                f"k={k!r} was not surveyed. Pass one of {listing(table['k'], 30)}, or run `scs.tl.nmf` with that `k`."
            )
        self.k = int(k)
        self._place = _Place.of(table, int(k))
        self.measures = table.iloc[self._place.row]

    def by_cell(self, name: str) -> np.ndarray:
        """Return the cells' "groups", "support", "silhouette", "usage" (x factors) or "labels" (x restarts)."""
        row = self._place.row
        n_runs = self.record.settings["n_runs"]
        wide = {"usage": self._place.factors, "labels": slice(row * n_runs, (row + 1) * n_runs)}
        return self._entry("obsm", name)[:, wide.get(name, row)].copy()

    def by_gene(self, name: str) -> np.ndarray:
        """Return the "loadings", "means" or "detected" shares of the chosen `genes`, as genes x factors."""
        return self._entry("varm", name)[self.genes, self._place.factors].astype(np.float64)

    def by_group(self, name: str) -> np.ndarray:
        """Return the groups' "sizes", "support", "mean_correlation" or "quantiles", as they were in the fit."""
        return np.array(self.record.data[name][self._place.factors])

    def log2_ratios(self) -> np.ndarray:
        """Return, as genes x groups, log2 of a gene's mean in a group over its mean in the other cells."""
        return log2_ratios(self.by_gene("means"), self.by_group("sizes"), float(self.record.data["mean_value"]))

    def contrasts(self) -> np.ndarray:
        """Return, as genes x groups, how clearly a gene is higher in a group than in the other cells."""
        return contrasts(self.by_gene("means"), self.by_group("sizes"))

    @property
    def has_detected(self) -> bool:
        """Whether `by_gene("detected")` is there. Results in older files lack it, and keep SAKE's rankings."""
        return "min_cells" in self.record.settings

    def expression(self) -> pd.DataFrame:
        """Return `group`, `gene`, `mean`, `log2fc` and `contrast`, with each group's genes in the order of `var`."""
        names = self._adata.var_names[self.genes]
        return pd.DataFrame(
            {
                "group": numbered(np.repeat(np.arange(self.k), len(names)), self.k),
                "gene": np.tile(names, self.k),
                "mean": self.by_gene("means").T.ravel(),
                "log2fc": self.log2_ratios().T.ravel(),
                "contrast": self.contrasts().T.ravel(),
            }
        )

    def gene_table(self) -> pd.DataFrame:
        """Return the `expression` as a gene table without p-values, for tests of gene sets."""
        table = self.expression()
        return table.assign(statistic=table["log2fc"], pvalue=np.nan, padj=np.nan, tested=table["log2fc"].notna())

    @property
    def genes(self) -> np.ndarray:
        """The mask of the genes that were chosen."""
        return np.asarray(self.record.slot(self._adata, "var", Keys(self.record.key).genes), bool)

    def _entry(self, slot: str, name: str) -> np.ndarray:
        return np.asarray(self.record.slot(self._adata, slot, Keys(self.record.key).named(f"survey_{name}")))


def read_survey(adata: AnnData, key: str) -> Record:
    """Return the record, whose `data["table"]` has one row a K."""
    return read(adata, key, "tl.nmf")


def write_network(adata: AnnData, key: str, genes: np.ndarray, network: Network, settings: dict[str, Any]) -> None:
    """Store the network of the `genes` of a mask."""
    position = np.flatnonzero(genes)

    def symmetric(values: np.ndarray) -> sparse.csr_matrix:
        upper = sparse.csr_matrix((values, (position[network.first], position[network.second])), (len(genes),) * 2)
        return upper + upper.T

    connectivity = np.full(len(genes), np.nan)
    connectivity[genes] = network.connectivity
    write(
        adata,
        key,
        call="tl.gene_network",
        settings=settings,
        varp={
            Keys(key).correlations: symmetric(network.correlation),
            Keys(key).connectivities: symmetric(network.weight),
        },
        var={Keys(key).connectivity: connectivity, Keys(key).hub_score: connectivity / (np.nanmax(connectivity) or 1)},
    )


def read_network(adata: AnnData, key: str) -> tuple[Record, Network]:
    """Return the network among the genes that `adata` has now, with their connectivity in the whole network."""
    record = read(adata, key, "tl.gene_network")
    correlations, weights = (
        sparse.triu(record.slot(adata, "varp", Keys(key).named(name)), format="csr").sorted_indices().tocoo()
        for name in ("correlations", "connectivities")
    )
    connectivity = np.asarray(record.slot(adata, "var", Keys(key).connectivity))
    return record, Network(correlations.row, correlations.col, correlations.data, weights.data, connectivity)
