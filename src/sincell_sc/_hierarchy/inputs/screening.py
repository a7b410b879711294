"""What the default method keeps from shaping a hierarchy: artefacts among the cells, and genes that are no state."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np

from ..._checks import listing
from ..._compute.blas import serial_blas
from ..._matrix import Matrix, summarize_columns, take_columns
from ..._states.artefacts import find_artefacts
from ..._states.cycle import FEWEST_GENES, Phases, cycle_genes
from ..._states.cycle_genes import PHASE_GENES
from ..._store.gene_lists import match_gene_list
from ..._store.inputs import count_detected
from ..._store.source import Source
from ..._store.symbols import mitochondrial_genes, read_symbols, without_genome
from ..._store.values import read_as
from ..count_scale import rescaled
from ..recipe import Recipe
from ..stored import read_expression

if TYPE_CHECKING:
    from anndata import AnnData

#: "remove", "keep", or the genes of S and of G2/M.
CellCycle: TypeAlias = Literal["remove", "keep"] | Sequence[Sequence[str]]

_MOST_GENES = 3000  # if the user has chosen none; the others add noise and time
_FEWEST_MITO_GENES = 5


@dataclass(frozen=True)
class Screened:
    """The genes that are left, each cell's code in `artefacts.REASONS`, and the `findings` for the record.

    `quality` has those that could be measured of `n_genes`, `mito`, `S_score` and `G2M_score`.
    """

    source: Source
    reasons: np.ndarray
    findings: dict[str, Any]
    quality: dict[str, np.ndarray] = field(default_factory=dict)


def screen(
    adata: AnnData,
    source: Source,
    recipe: Recipe,
    batch_key: str | None,
    *,
    cell_cycle: CellCycle,
    set_aside: bool,
    gene_symbols: str | None,
    chooses_genes: bool,
) -> Screened:
    """Set cells aside, and leave out the genes of mitochondria and of the cycle. `findings` says what was checked."""
    phase_genes = _phase_genes(adata, cell_cycle, gene_symbols)
    reasons = np.full(adata.n_obs, -1)
    findings: dict[str, Any] = {"cycle": "unchecked", "n_cycle_genes": 0, "checked": []}
    if source.genes is None:
        return Screened(source, reasons, findings)

    def read(genes: np.ndarray) -> Matrix:
        return rescaled(read_as(adata, source.layer, genes, source.stored), 1 / recipe.count_unit)

    mito = mitochondrial_genes(adata, gene_symbols)
    kept = ~mito[source.genes]
    if chooses_genes and "highly_variable" not in adata.var and kept.sum() > _MOST_GENES:
        variance = summarize_columns(source.matrix).variance
        kept &= variance >= np.sort(variance[kept])[-_MOST_GENES]
    source = _with_genes(source, kept)
    data = read_expression(adata, source, recipe, batch_key)
    if data.n_genes < 2:
        return Screened(source, reasons, findings)

    quality = {"n_genes": count_detected(adata, source.layer).astype(np.float64)}
    with serial_blas():
        if source.stored.kind != "scaled":
            if mito.sum() >= _FEWEST_MITO_GENES:
                quality["mito"] = _mito_level(read(mito))
            if set_aside:
                reasons = find_artefacts(data, quality["n_genes"], quality.get("mito"))
                data.set_aside = reasons >= 0
                findings["checked"] = ["depth", "doublets", *["damage"] * ("mito" in quality)]
        if all(genes.sum() >= FEWEST_GENES for genes in phase_genes):
            mean = np.asarray(data.matrix.mean(axis=1)).ravel()
            phases = Phases.of([read(genes) for genes in phase_genes], quality["n_genes"], mean)
            quality["S_score"], quality["G2M_score"] = phases.scores.T
            findings |= {"cycle": "kept", "phase_agreement": phases.agreement}
            if not (isinstance(cell_cycle, str) and cell_cycle == "keep"):
                cyclic, is_all = cycle_genes(data, phases)
                findings |= {"cycle": "only"} if is_all else {"cycle": "removed", "n_cycle_genes": len(cyclic)}
                source = source if is_all else _with_genes(source, ~np.isin(np.arange(data.matrix.shape[1]), cyclic))
    return Screened(source, reasons, findings, quality)


def _phase_genes(adata: AnnData, cell_cycle: CellCycle, gene_symbols: str | None) -> list[np.ndarray]:
    """Return a mask over `var` for each of the two phases."""
    is_pair = isinstance(cell_cycle, list | tuple) and len(cell_cycle) == 2
    if is_pair and not any(isinstance(genes, str) for genes in cell_cycle):
        names = adata.var_names
        masks = [
            ~np.isnan(match_gene_list(list(genes), names, adata=adata, gene_symbols=gene_symbols))
            for genes in cell_cycle
        ]
        if few := [phase for phase, mask in zip(("S", "G2/M"), masks, strict=True) if mask.sum() < FEWEST_GENES]:
            raise ValueError(
                f"`cell_cycle` has fewer than {FEWEST_GENES} genes of `adata` for {listing(few)}. Name more of them."
            )
        return masks
    if not isinstance(cell_cycle, str) or cell_cycle not in {"remove", "keep"}:
        raise ValueError('`cell_cycle` must be "remove", "keep", or two lists: the genes of S and those of G2/M.')
    symbols = without_genome(read_symbols(adata, gene_symbols)).str.upper()
    ids = adata.var_names.astype(str).str.extract(r"(ENS[A-Z]*G\d{11})", expand=False)
    return [np.asarray(symbols.isin(known) | ids.isin(known)) for known in PHASE_GENES]


def _with_genes(source: Source, kept: np.ndarray) -> Source:
    """Return `source` on the columns `kept`, unless those are all or none."""
    if source.genes is None or kept.all() or not kept.any():
        return source
    genes = source.genes.copy()
    genes[genes] = kept
    return replace(source, matrix=take_columns(source.matrix, np.flatnonzero(kept)), genes=genes)


def _mito_level(logs: Matrix) -> np.ndarray:
    """Return the sum of the normalised counts, which is the share of the cell's counts up to one factor."""
    counts = np.expm1(logs) if isinstance(logs, np.ndarray) else logs.expm1()
    return np.asarray(counts.sum(axis=1)).ravel()
