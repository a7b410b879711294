"""Named arrays with one row a gene, and how those of blocks of genes or of several tests are joined."""

from typing import TypeAlias

import numpy as np

Columns: TypeAlias = dict[str, np.ndarray]


def stack(columns: list[Columns], axis: int) -> Columns:
    """Join the results of blocks of genes (axis 0) or of targets (axis 1)."""
    if len(columns) == 1:
        return columns[0]
    return {name: np.concatenate([part[name] for part in columns], axis) for name in columns[0]}


def side_by_side(columns: list[Columns]) -> Columns:
    """Join results that each hold one vector over the genes."""
    return {name: np.column_stack([part[name] for part in columns]) for name in columns[0]}
