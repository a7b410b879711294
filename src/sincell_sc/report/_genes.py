"""Finding the genes that the page names, and their values."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np

from .. import _store
from .._matrix import Matrix
from .._store.inputs import unique_positions
from .._store.symbols import symbol_column, without_genome
from ._current import Results

if TYPE_CHECKING:
    from anndata import AnnData


def asked_genes(adata: AnnData, genes: list[str], color: str | None) -> list[str]:
    """Return the genes that the user asks for, if they exist."""
    first = [] if color is None or color in adata.obs else [color]
    for argument, names in {"color": first, "genes": genes}.items():
        for name in names:
            _store.gene_position(adata, name, argument)
    return first + genes


def locate(adata: AnnData, genes: list[str]) -> tuple[list[str], np.ndarray]:
    """Return those of `genes` that are the name or symbol of exactly one gene, each once, and their positions."""
    wanted = list(dict.fromkeys(genes))
    positions = unique_positions(adata.var_names, wanted)
    if (positions < 0).any():
        symbols = _store.read_symbols(adata)
        for labels in (symbols, without_genome(symbols)):
            positions = np.where(positions < 0, unique_positions(labels, wanted), positions)
    return [gene for gene, at in zip(wanted, positions, strict=True) if at >= 0], positions[positions >= 0]


def shown_names(adata: AnnData, genes: Iterable[str]) -> list[str]:
    """Return the genes' symbols where `var` has them, and else their names."""
    if symbol_column(adata) is None:
        return list(map(str, genes))
    symbols = dict(zip(adata.var_names, _store.read_symbols(adata), strict=True))
    return [str(symbols.get(gene, gene)) for gene in genes]


def gene_unit(results: Results) -> str:
    """Return the unit of the values that `read_genes` gives."""
    with suppress(ValueError):
        if (
            _store.read_logs(results.adata, _layer(results), np.arange(results.adata.n_vars) == 0).stored.kind
            == "scaled"
        ):
            return "scaled expression"
    return "log-normalised expression"


def read_genes(results: Results, positions: np.ndarray) -> tuple[Matrix, np.ndarray] | None:
    """Return some genes' logs, from the hierarchy's layer, and the column of each; None if they cannot be read."""
    mask = np.zeros(results.adata.n_vars, bool)
    mask[positions] = True
    try:
        matrix = _store.read_logs(results.adata, _layer(results), mask).matrix
    except ValueError:
        return None
    return matrix, np.cumsum(mask)[positions] - 1


def _layer(results: Results) -> str | None:
    hierarchy = results.current.get(results.key)
    return hierarchy.settings["layer"] if hierarchy else None
