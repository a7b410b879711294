"""The only layer that knows where things lie in an AnnData: inputs, result records and their staleness."""

from .counts import read_counts
from .depth import read_depth
from .inputs import (
    HIGHLY_VARIABLE,
    RAW,
    MaskVar,
    cell_positions,
    find_group,
    gene_mask,
    gene_position,
    read_column,
    read_embedding,
    read_labels,
    read_matrix,
)
from .records import Record, check_writable, fingerprint, read, result_behind, stored_keys, write
from .symbols import mitochondrial_genes, read_symbols
from .values import read_kind, read_logs

__all__ = [
    "HIGHLY_VARIABLE",
    "RAW",
    "MaskVar",
    "Record",
    "cell_positions",
    "check_writable",
    "find_group",
    "fingerprint",
    "gene_mask",
    "gene_position",
    "mitochondrial_genes",
    "read",
    "read_column",
    "read_counts",
    "read_depth",
    "read_embedding",
    "read_kind",
    "read_labels",
    "read_logs",
    "read_matrix",
    "read_symbols",
    "result_behind",
    "stored_keys",
    "write",
]
