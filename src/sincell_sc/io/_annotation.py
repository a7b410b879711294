"""From a table's values and the columns beside them to an AnnData."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import sparse

from .._checks import listing, warn
from ._names import ENSEMBL_ID, ROW_LABEL, SYMBOL_LABELS, is_cell, is_fact, is_gene, is_label
from ._numbers import is_missing, is_number

if TYPE_CHECKING:
    from anndata import AnnData


def name_rows(notes: pd.DataFrame) -> pd.DataFrame:
    """Return the columns of text beside a table's values, with the one that names the rows as the index."""
    columns = [(str(header), column) for header, column in notes.items()]
    for header, column in columns[1:]:
        if not (is_label(header) or is_fact(header)) and column.map(is_number).mean() > 0.5:
            raise ValueError(f"the column {header!r} starts with text and goes on with numbers. Mend or remove it.")
    counters = [
        at for at, (header, each) in enumerate(columns) if ROW_LABEL.fullmatch(header) and each.str.isdigit().all()
    ]
    names = [
        at
        for at, (header, column) in enumerate(columns)
        if at not in counters and not is_fact(header) and (at == 0 or is_label(header) or _are_names(column))
    ]
    names.sort(key=lambda at: (not _are_names(columns[at][1]), not is_label(columns[at][0])))
    chosen = [*names, *counters, None][0]
    index = [str(number) for number in range(len(notes))] if chosen is None else list(columns[chosen][1])
    kept = {
        header or "name": column.to_numpy()
        for at, (header, column) in enumerate(columns)
        if at != chosen and (at not in counters or header.lower() == "id")
    }
    return pd.DataFrame(kept, pd.Index(index, dtype=object, name=None if chosen is None else columns[chosen][0]))


def annotate(matrix: sparse.csr_matrix, obs: pd.DataFrame, var: pd.DataFrame) -> AnnData:
    """Return cells x genes, with the lines that describe either moved from the matrix to `obs` and `var`."""
    from anndata import AnnData

    cells = np.array([is_cell(name) for name in obs.index])
    genes = np.array([is_gene(name) for name in var.index])
    if not cells.any() or not genes.any():
        raise ValueError("it has only tallies and annotation. Check that it is a table of expression values.")
    of_cells = dict(zip(var.index[~genes], matrix[:, ~genes][cells].T.toarray(), strict=True))
    of_genes = dict(zip(obs.index[~cells], matrix[~cells][:, genes].toarray(), strict=True))
    matrix = matrix[cells][:, genes] if of_cells or of_genes else matrix
    return AnnData(
        matrix if 2 * matrix.nnz < cells.sum() * genes.sum() else matrix.toarray(),
        obs=_finish(obs[cells], "cell").assign(**of_cells),
        var=_finish(_by_symbol(var[genes]), "gene").assign(**of_genes),
    )


def _are_names(column: pd.Series) -> bool:
    """Say whether most entries differ, as names do and groups do not."""
    return 2 * column.nunique() > len(column)


def _by_symbol(var: pd.DataFrame) -> pd.DataFrame:
    """Name the genes by their symbols if a column has them, and keep their IDs in "gene_ids", as for 10x output."""
    table = var.reset_index(allow_duplicates=True)
    table = table.loc[:, ~table.columns.duplicated()]
    headers = [header for label in SYMBOL_LABELS for header in table if label.fullmatch(header)]
    symbol = next((header for header in headers if _are_symbols(table[header])), None)
    others = [header for header in table if header != symbol and (header == table.columns[0] or is_label(header))]
    identifier = next((header for header in others if header == table.columns[0] or "id" in header.lower()), None)
    if symbol is None or identifier is None:
        return var
    names = table[symbol].mask(table[symbol].map(is_missing), table[identifier])
    return table.drop(columns=[symbol, identifier]).assign(gene_ids=table[identifier]).set_axis(list(names))


def _are_symbols(column: pd.Series) -> bool:
    given = column[~column.map(is_missing).astype(bool)]
    return _are_names(given) and given.str.contains(f" |^{ENSEMBL_ID.pattern}").mean() <= 0.5


def _finish(frame: pd.DataFrame, kind: str) -> pd.DataFrame:
    """Return the annotation with unique names, and with numbers where a column of facts holds nothing else."""
    from anndata.utils import make_index_unique

    index = pd.Index(list(frame.index), dtype=object)
    if "" in index:
        raise ValueError(f"{kind} number {list(index).index('') + 1:,} has no name. Fill it in.")
    if not index.is_unique:
        warn(f"The {kind} names {listing(index[index.duplicated()].unique())} are repeated, so they were numbered.")
    frame = frame.set_axis(make_index_unique(index)).rename(columns=lambda header: header.replace("/", "_"))
    for header in filter(is_fact, frame.columns):
        with suppress(ValueError):
            frame[header] = pd.to_numeric(frame[header])
    return frame
