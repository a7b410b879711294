"""The only layer that knows where things lie in an AnnData: inputs, result records and their staleness."""

from .inputs import (
    HIGHLY_VARIABLE,
    MaskVar,
    cell_positions,
    gene_mask,
    gene_position,
    log_base,
    read_column,
    read_embedding,
    read_labels,
    read_matrix,
    warn_if_not_logged,
)
from .records import Record, check_writable, fingerprint, read, stored_keys, write

__all__ = [
    "HIGHLY_VARIABLE",
    "MaskVar",
    "Record",
    "cell_positions",
    "check_writable",
    "fingerprint",
    "gene_mask",
    "gene_position",
    "log_base",
    "read",
    "read_column",
    "read_embedding",
    "read_labels",
    "read_matrix",
    "stored_keys",
    "warn_if_not_logged",
    "write",
]
