"""Gene sets: reading them from what users bring, and finding their genes among the names of a data set."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pandas as pd

from .._checks import check_count, listing, warn
from .gene_lists import index_genes

if TYPE_CHECKING:
    from anndata import AnnData

#: A dict from name to genes, a table with the columns `source` and `target`, the path of a GMT file, or one list.
GeneSets: TypeAlias = Mapping[str, Iterable[str]] | pd.DataFrame | str | PathLike[str] | Collection[str]

#: Largest GMT file. All of MSigDB takes 30 MB.
MAX_GMT_BYTES = 500_000_000

_GMT_FORMAT = "Each line of a GMT file holds a set's name, a description and its genes, separated by tabs."
# As in "CDK1,0.8". After a colon only a fraction is a weight, since "HGNC:1722" is a name.
_WEIGHT = re.compile(r"\s*([,;|=]\s*[-+]?\d*[.,]?|:[-+]?\d*\.)\d+([eE][-+]?\d+)?$")
_NO_GENE = re.compile(r"|.*(\s|://).*|na|n/a|null|none|desc(ription)?", re.IGNORECASE)


@dataclass(frozen=True)
class MatchedSets:
    """The sets of a usable size, each as rising positions in the gene names; and the names of the others."""

    members: dict[str, np.ndarray]
    skipped: list[str]


def read_gene_sets(gene_sets: GeneSets) -> dict[str, list[str]]:
    """Return each set's genes, in the order given, without repeats, blanks or surrounding spaces."""
    pairs: Iterable[tuple[Any, Any]]
    if isinstance(gene_sets, str | PathLike):
        pairs = _read_gmt(Path(gene_sets).expanduser())
    elif isinstance(gene_sets, pd.DataFrame):
        pairs = _read_table(gene_sets)
    elif isinstance(gene_sets, Mapping) or (
        isinstance(gene_sets, pd.Series) and any(map(pd.api.types.is_list_like, gene_sets))
    ):
        pairs = gene_sets.items()
    elif pd.api.types.is_list_like(gene_sets):
        pairs = [("gene_set", gene_sets)]
    else:
        raise TypeError(
            f"`gene_sets` is a {type(gene_sets).__name__}. Pass a dict from name to genes, a table with the columns "
            "`source` and `target`, or the path of a GMT file."
        )
    sets: dict[str, list[str]] = {}
    for label, listed in pairs:
        name = str(label).strip()
        genes = _distinct_genes(name, listed)
        if set(sets.setdefault(name, genes)) != set(genes):
            raise ValueError(f"Two different gene sets are named {name!r}. Rename or remove one of them.")
    if not any(sets.values()):
        raise ValueError("`gene_sets` holds no genes. Pass at least one set that has some.")
    return sets


def match_gene_sets(
    sets: Mapping[str, list[str]],
    names: Iterable[str],
    *,
    min_size: int,
    max_size: int | None = None,
    among: str = "the genes of the data",
    adata: AnnData | None = None,
    gene_symbols: str | None = None,
) -> MatchedSets:
    """Find each set's genes in `names`, which messages call `among`. A name that repeats gives all its positions.

    Genes are also found by their symbols in `adata`. Sets with too few or too many positions are skipped; if that
    leaves none, it is an error. Letter case counts, and a set that is written in another gets a warning.
    """
    min_size = check_count("min_size", min_size)
    most = np.inf if max_size is None else check_count("max_size", max_size, least=min_size)
    positions = index_genes(names, adata, gene_symbols)
    spelling = {gene.casefold(): gene for gene in positions}

    found = {name: sorted({at for gene in genes for at in positions.get(gene, ())}) for name, genes in sets.items()}
    miscased = {
        name: others
        for name, genes in sets.items()
        if len(others := [gene for gene in genes if gene not in positions and gene.casefold() in spelling])
        > len(found[name])
    }
    members = {name: np.array(at, np.int64) for name, at in found.items() if min_size <= len(at) <= most}
    if not members:
        if miscased:
            raise ValueError(f"{_too_few(found, min_size, max_size, among)} {_case_advice(miscased, spelling)}")
        raise ValueError(f"{_too_few(found, min_size, max_size, among)} {_size_advice(sets, found, positions)}")
    if lost := {name: genes for name, genes in miscased.items() if len(genes) + len(found[name]) >= min_size}:
        warn(f"Most genes of the sets {listing(lost, 5)} were not found. {_case_advice(lost, spelling)}")
    return MatchedSets(members, [name for name in sets if name not in members])


def _read_gmt(path: Path) -> list[tuple[str, list[str]]]:
    if not path.exists() or path.is_dir():
        raise FileNotFoundError(f"There is no file {str(path)!r}. Pass the path of a GMT file, a dict or a table.")
    if path.stat().st_size > MAX_GMT_BYTES:
        raise ValueError(f"{path.name} is over the limit of {MAX_GMT_BYTES // 10**6} MB for a GMT file. Split it.")
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise ValueError(f"{path.name} is not UTF-8 text. Unpack it, or save it again as UTF-8.") from None
    sets: list[tuple[str, list[str]]] = []
    for number, line in enumerate(text.split("\n"), 1):
        fields = [field.strip().strip('"') for field in line.split("\t")]  # spreadsheets add the quotes
        if not any(fields) or fields[0].startswith("#"):
            continue
        if len(fields) == 1 or not fields[0]:
            fault = "has no tab" if fields[0] else "starts without a name"
            raise ValueError(f"Line {number} of {path.name} {fault}: {line[:60]!r}. {_GMT_FORMAT}")
        if not sets and {"source", "target"} <= {field.lower() for field in fields}:
            raise ValueError(f"{path.name} is a table, not a GMT file. Read it with `pandas.read_table` and pass that.")
        if any(fields[1:]):  # else a title, which a spreadsheet has padded with tabs
            sets.append((fields[0], fields[1:]))
    sets = _without_descriptions(sets)
    if not any(any(genes) for _, genes in sets):
        raise ValueError(f"{path.name} lists no genes. {_GMT_FORMAT}")
    return [(name, [gene if gene.isalnum() else _WEIGHT.sub("", gene) for gene in genes]) for name, genes in sets]


def _without_descriptions(sets: list[tuple[str, list[str]]]) -> list[tuple[str, list[str]]]:
    """Drop each set's first field, unless it may be a gene. A description that is kept matches no gene, and is idle.

    The exception is a file that describes every set by a word of its name, as "MYC" does "MYC_TARGETS".
    """
    is_prose = [bool(_NO_GENE.fullmatch(_WEIGHT.sub("", first))) or first == name for name, (first, *_) in sets]
    is_described = all(
        prose or first in re.split(r"[\s_]", name) or first == str(sum(map(bool, rest)))
        for prose, (name, (first, *rest)) in zip(is_prose, sets, strict=True)
    )
    return [(name, fields[prose or is_described :]) for prose, (name, fields) in zip(is_prose, sets, strict=True)]


def _read_table(table: pd.DataFrame) -> Iterable[tuple[Any, Any]]:
    columns = [str(column).strip().lower() for column in table.columns]
    if columns.count("source") != 1 or columns.count("target") != 1:
        raise ValueError(
            "A table of gene sets needs one column `source` (the set) and one column `target` (the gene); this one "
            f"has {listing(table.columns) or 'none'}. Rename them."
        )
    source, target = (table.iloc[:, columns.index(name)].to_numpy(object) for name in ("source", "target"))
    sets: dict[str, list[Any]] = {}
    for name, gene in zip(source[pd.notna(source)], target[pd.notna(source)], strict=True):
        sets.setdefault(str(name).strip(), []).append(gene)
    return sets.items()


def _distinct_genes(name: str, listed: Any) -> list[str]:
    genes = list(listed) if pd.api.types.is_list_like(listed) else None
    if genes is None or any(not isinstance(gene, str) and pd.api.types.is_list_like(gene) for gene in genes):
        raise TypeError(f"The gene set {name!r} is not a list of gene names. Pass sets as {{name: [gene, ...]}}.")
    cleaned = (gene.strip() if isinstance(gene, str) else _identifier(gene) for gene in genes)
    return list(dict.fromkeys(filter(None, cleaned)))


def _identifier(gene: Any) -> str:
    """Spell a numeric identifier, which pandas makes a float if its column has gaps."""
    return "" if pd.isna(gene) else str(gene).removesuffix(".0")


def _too_few(found: dict[str, list[int]], min_size: int, max_size: int | None, among: str) -> str:
    sizes = [len(at) for at in found.values()]
    wanted = f"at least min_size={min_size}" + ("" if max_size is None else f" and at most max_size={max_size}")
    if len(found) == 1:
        return f"The gene set {listing(found)} has {sizes[0]} of {among}, but needs {wanted}."
    return f"None of the {len(found):,} gene sets has {wanted} of {among}; the largest has {max(sizes)}."


def _case_advice(miscased: dict[str, list[str]], spelling: dict[str, str]) -> str:
    gene = max(miscased.values(), key=len)[0]
    return (
        f"The names match if letter case is ignored: a set has {gene!r} where the data has "
        f"{spelling[gene.casefold()]!r}. Use sets for this species, or bring both to one case."
    )


def _size_advice(sets: Mapping[str, list[str]], found: dict[str, list[int]], names: Iterable[str]) -> str:
    if any(found.values()):
        return "Change the size limits, or use more genes."
    largest: list[str] = max(sets.values(), key=len)
    return (
        f"The sets name genes like {listing(largest, 3)} and the data like {listing(names, 3)}. "
        "Use the same kind of identifier in both."
    )
