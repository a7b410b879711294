"""From a user's list of genes, in memory or in a file, to positions in `var`."""

from __future__ import annotations

import csv
import gzip
import os
import re
from collections import Counter
from collections.abc import Container, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
import pandas as pd

from .._checks import listing, warn
from .symbols import read_symbols, without_genome

if TYPE_CHECKING:
    from anndata import AnnData

GeneList: TypeAlias = str | os.PathLike[str] | Iterable[str]

_MAX_CHARACTERS = 50_000_000
_VERSIONED_ID = r".*(ENS[A-Z]*G\d{11}).*"
# "x" and "V1" are what R calls an unnamed column, and "0" what pandas does.
_HEADER = re.compile(r"(gene|feature|marker)?s?[ _.]?(name|symbol|id|list)?s?|x|v1|0", re.IGNORECASE)


def index_genes(names: Iterable[str], adata: AnnData | None, gene_symbols: str | None) -> dict[str, list[int]]:
    """Return the positions in `names` of all that a user may call them. `adata` has these genes, and their symbols.

    A gene's name comes first, then its symbol, then that without a genome's name, and last its unversioned ID.
    """
    names = [str(name) for name in names]
    known = pd.Index(names if adata is None else adata.var_names, dtype=object).astype(str)
    symbols = known if adata is None else read_symbols(adata, gene_symbols)
    ids = known if adata is None else pd.Index(adata.var.get("gene_ids", known)).astype(str)
    positions: dict[str, list[int]] = {}
    for spellings in (known, symbols, without_genome(symbols), ids.str.replace(_VERSIONED_ID, r"\1", regex=True)):
        spelled = dict(zip(known, spellings, strict=True))
        found: dict[str, list[int]] = {}
        for position, name in enumerate(names):
            found.setdefault(str(spelled.get(name, name)), []).append(position)
        positions |= {spelling: at for spelling, at in found.items() if spelling not in positions}
    return positions


def match_gene_list(
    genes: GeneList, names: pd.Index, *, adata: AnnData | None = None, gene_symbols: str | None = None
) -> np.ndarray:
    """Return each gene's place in the list, from 0, or NaN. Letter case counts only where it tells genes apart."""
    exact = index_genes(names, adata, gene_symbols)
    spellings = Counter(name.lower() for name in exact)
    folded = {name.lower(): name for name in exact if spellings[name.lower()] == 1}
    if isinstance(genes, str | os.PathLike):
        listed = _read_gene_list(Path(genes).expanduser(), {name.lower(): at for name, at in exact.items()})
    elif isinstance(genes, Iterable) and not isinstance(genes, pd.DataFrame):
        listed = [str(gene) for gene in (sorted(genes) if isinstance(genes, set | frozenset) else genes)]
    else:
        raise TypeError(f"`genes` is a {type(genes).__name__}. Pass a list of names, or the path of a file.")

    matches = {gene: gene if gene in exact else folded.get(gene.lower()) for gene in listed}
    found = list(dict.fromkeys(name for name in matches.values() if name is not None))
    missing = [gene for gene, name in matches.items() if name is None]
    if not found:
        raise ValueError(
            f"None of the listed genes ({listing(missing, 3) or 'the list is empty'}) is in `adata.var_names` "
            f"({listing(names, 3)}). Pass names of that kind."
        )
    if missing:
        warn(f"{len(missing)} of the {len(matches)} listed genes are not in `adata.var_names`: {listing(missing)}.")
    places = np.full(len(names), np.nan)
    for place, name in reversed(list(enumerate(found))):
        places[exact[name]] = place
    return places


def _read_gene_list(path: Path, known: dict[str, list[int]]) -> list[str]:
    """Return the names in the one column, or the one row, of a file that holds `known` (lower-case) genes."""
    if not path.is_file():
        raise FileNotFoundError(f"genes={str(path)!r} is not a file. Pass a path, or a list of names.")
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rt", encoding="utf-8-sig") as file:
            text = file.read(_MAX_CHARACTERS + 1)
    except (UnicodeDecodeError, gzip.BadGzipFile, EOFError):
        raise ValueError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8', with one gene a line.") from None
    if len(text) > _MAX_CHARACTERS:
        raise ValueError(f"{path} has over {_MAX_CHARACTERS:,} characters, too many for a list of genes.")
    lines = [line.strip(" ") for line in text.splitlines() if not line.startswith("#")]

    def count_known(fields: Iterable[str]) -> int:
        return sum(field.lower() in known for field in fields)

    try:
        splits = [_split(lines, separator) for separator in "\t,; "]
    except csv.Error as error:
        raise ValueError(f"{path} cannot be read ({error}). Save it with one gene a line.") from None
    rows = max(splits, key=lambda rows: sum(map(count_known, rows)))
    with_genes = [number for number, row in enumerate(rows) if count_known(row)]
    if not with_genes:
        return [row[0] for row in rows]
    if len(with_genes) == 1 and count_known(rows[with_genes[0]]) > 1:
        return [field for field in rows[with_genes[0]] if field and not _is_header(field, known)]

    hits = Counter(column for row in rows for column, field in enumerate(row) if field.lower() in known)
    column, *others = [column for column, count in hits.most_common() if 10 * count >= max(hits.values())]
    listed = [row[column] for row in rows if len(row) > column and row[column]]
    for other in others:  # the same genes again, as row names or under their IDs, are harmless
        pairs = (
            [known.get(row[at].lower()) for at in (column, other)] for row in rows if len(row) > max(column, other)
        )
        if any(one and another and set(one).isdisjoint(another) for one, another in pairs):
            raise ValueError(
                f"{path} has genes in columns {min(column, other) + 1} and {max(column, other) + 1}. "
                "Keep one column, with one gene a line."
            )
    first = next(number for number, name in enumerate(listed) if name.lower() in known)
    headers = [number for number in range(first) if _is_header(listed[number], known)]
    has_title = first > 0 and " " in listed[0]
    return listed[headers[-1] + 1 if headers else int(has_title) :]


def _split(lines: list[str], separator: str) -> list[list[str]]:
    rows = (next(csv.reader([line], delimiter=separator, skipinitialspace=True), []) for line in lines)
    return [row for row in ([field.strip().strip("'") for field in row] for row in rows) if any(row)]


def _is_header(field: str, known: Container[str]) -> bool:
    return field.lower() not in known and bool(_HEADER.fullmatch(field))
