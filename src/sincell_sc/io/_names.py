"""What the names in a table say: which lines are neither genes nor cells, and which axis holds the cells."""

import re
from collections.abc import Sequence

from .._checks import listing


def _any_of(*patterns: str) -> re.Pattern[str]:
    """Return a pattern for a whole name, in which "~" stands for whatever people and R put between words."""
    return re.compile(rf"#?\s*({'|'.join(patterns).replace('~', '[-_. ]?')})", re.IGNORECASE)


#: Headers of a column of names.
GENE_LABEL = _any_of(
    "((approved|external|ncbi|official)~)?(gene|feature|symbol|ensembl|entrez|hgnc|mgi|transcript|tracking|target)"
    "(~(gene|transcript|short|stable|id|name|symbol|version))*s?"
)
_CELL_LABEL = _any_of("(cell|sample|barcode|well|obs)s?(~(id|name|barcode)s?)?")
#: What pandas and R call row names that were saved and read again.
_INDEX_LABEL = _any_of(r"index|id|unnamed: 0(\.\d)?|\.\.\.1|no\.|row~names")
ROW_LABEL = _any_of(_INDEX_LABEL.pattern, r"(rows?~)?(ids?|names?)?|x(\.\d)?")
#: Headers of gene symbols, the surest first. GTEx and GCT files have them under "Description".
SYMBOL_LABELS = (_any_of(".*symbols?"), _any_of(".*(gene|feature).*names?"), _any_of("genes?|name|description"))

_GENE_FACT = _any_of(
    "(.*~)?length(~k?bp?)?|(eff~|gene~)?len|(ncbi|refseq|locus|probe)~id|(gene~)?width|gene~size|base~mean",
    "chr|chrom|chromosome(~name)?|seqnames?|strand|(gene~|tx~|chrom~)?(start|end|stop)(~pos(ition)?)?",
    "gc~(content|percent)|(percent(age)?|pct)~(gene~)?gc.*|(gene~)?biotype|gene~type|n~cells(~by~counts)?",
)
_CELL_FACT = _any_of(
    "((seurat~)?clusters?|leiden|louvain|cell~type|batch|plate|donor|patient|replicate|condition|group|label)(~id)?",
    "day|time(~point)?|stage|age|pseudotime|orig~ident|size~factors?|lib(rary)?~size|total~(counts|reads|umis?).*",
    "n~(umi|counts?|genes?|features?|reads)(~rna|~by~counts)?|(percent|pct)~(counts~)?(mt|mito|ribo)|(umap|tsne)~[12]",
)
_TALLY = _any_of(
    "x?__[a-z_]+",  # HTSeq; R puts an X in front
    "(n~)?(unmapped|multimapping|no~feature|ambiguous)|too~low~aqual|not~aligned|alignment~not~unique",
    "assigned|unassigned~(unmapped|multimapping|no~features|ambiguity)",
)
_SUMMARY = _any_of("(grand~|sub)?totals?|sum|mean|average")
_MEASURE = _any_of("unstranded|stranded~(first|second)|tpm|fpkm|(est|expected)~counts?|num~reads")

ENSEMBL_ID = re.compile(r"ENS[A-Z]*[GT]\d{6,}.*")
_GENE_NAME = _any_of(ENSEMBL_ID.pattern, r"ACTB|GAPDH|MALAT1|B2M|RP[LS]\d+|MT-(CO|ND)\d|gene~\d+")
_CELL_NAME = re.compile(r".*[ACGT]{8}.*|.*\.[bs]am|((?i:cell|sample|well)[_ ]?|c)\d+")

ONE_SAMPLE = "it holds one sample, counted in several ways. Join one column of each sample into a table."


def is_label(name: str) -> bool:
    """Say whether `name` heads a column of names."""
    return any(pattern.fullmatch(name) for pattern in (GENE_LABEL, _CELL_LABEL, ROW_LABEL))


def is_tally(name: str) -> bool:
    """Say whether `name` is an aligner's count of the reads that went to no gene."""
    return _TALLY.fullmatch(name) is not None


def is_fact(name: str) -> bool:
    """Say whether `name` is something known of each gene or each cell, such as its length or its cluster."""
    return any(pattern.fullmatch(name) for pattern in (_GENE_FACT, _CELL_FACT))


def is_never_values(name: str) -> bool:
    """Say whether `name` is neither a cell nor a gene, on whichever axis it stands."""
    return any(pattern.fullmatch(name) for pattern in (_GENE_FACT, GENE_LABEL, _INDEX_LABEL))


def is_cell(name: str) -> bool:
    """Say whether a name among the cells is one. "patient" may be, but "GC" is the genes' share of G and C."""
    return not is_never_values(name) and name.lower() != "gc"


def is_gene(name: str) -> bool:
    """Say whether a name among the genes is one."""
    return not is_never_values(name) and not any(each.fullmatch(name) for each in (_CELL_FACT, _CELL_LABEL, _TALLY))


def check_names(names: Sequence[str]) -> None:
    """Refuse lines that are computed from the others."""
    if summaries := list(filter(_SUMMARY.fullmatch, names)):
        raise ValueError(f"{listing(summaries)} is a summary, not a cell or a gene. Remove or rename it.")
    if len(list(filter(_MEASURE.fullmatch, names))) > 1:
        raise ValueError(ONE_SAMPLE)


def find_cells(rows: Sequence[str], columns: Sequence[str], headers: Sequence[str]) -> str:
    """Return "rows" or "columns", if the names agree. `headers` are those of the columns that describe the rows."""
    for_rows = _hold_cells(rows) or _hold_genes(columns) or any(map(_CELL_LABEL.fullmatch, headers))
    for_columns = _hold_cells(columns) or _hold_genes(rows) or any(map(GENE_LABEL.fullmatch, headers))
    if for_rows != for_columns:
        return "rows" if for_rows else "columns"
    raise ValueError(
        f"its names do not tell whether the cells are the {len(rows):,} rows ({listing(rows, 2)}) or the "
        f'{len(columns):,} columns ({listing(columns, 2)}). Set `cells` to "columns" or to "rows".'
    )


def _hold_genes(names: Sequence[str]) -> bool:
    return any(_GENE_NAME.fullmatch(name) or is_tally(name) for name in names)


def _hold_cells(names: Sequence[str]) -> bool:
    return 2 * len(list(filter(_CELL_NAME.fullmatch, names))) > len(names)
