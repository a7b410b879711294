"""Saying what a matrix holds."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, get_args

from ... import _store
from ..._checks import check_choice, check_number
from ..._store.inputs import layer_name, read_cells, sample_cells, stored_matrix
from ..._store.statements import statement_key, write_statement
from ..._store.values import Kind

if TYPE_CHECKING:
    from anndata import AnnData


def declare(adata: AnnData, kind: Kind, *, base: float | None = None, layer: str | None = None) -> None:
    """Say what `X` or a layer holds, for every tool. The values stay as they are.

    Tools read this from the values, so it is needed only where those leave no trace of it, as with log2 values of a
    gene panel. The statement outlasts saving and subsetting, and lapses when the values are transformed.

    Parameters
    ----------
    adata
        Annotated data.
    kind
        `"counts"`, whole or fractional, are divided by each cell's depth and logged. `"normalized"` values, such as
        TPM, are logged. `"log"` values are brought to the natural logarithm. `"scaled"` values are taken as they are.
    base
        The base of `"log"` values; by default e.
    layer
        The layer that is described instead of `X`, or `".raw"` for `adata.raw`.

    Returns
    -------
    Sets `uns["declare"]`, or `uns[f"declare_{layer}"]`.

    References
    ----------
    - Luecken and Theis 2019, Mol Syst Biol 15:e8746: which stage of the data suits which analysis.

    Examples
    --------
    >>> import sincell_sc as scs
    >>> adata = scs.datasets.myoblasts()
    >>> adata.X = adata.X * 1.442695  # log2(1 + FPKM), with no record of the base
    >>> scs.pp.declare(adata, "log", base=2)
    """
    _store.check_writable(adata, statement_key("declare", layer), "pp.declare")
    check_choice("kind", kind, get_args(Kind))
    if kind == "log":
        base = math.e if base is None else check_number("base", base, 1, above=True)
    elif base is not None:
        raise ValueError(f'`base` belongs to "log", not to {kind!r}. Leave it out.')
    values = stored_matrix(adata, layer)
    if kind in {"counts", "normalized"} and read_cells(values, sample_cells(adata.n_obs)).min() < 0:
        raise ValueError(f'{layer_name(layer)} holds negative values, so it is not {kind!r}. Pass "log" or "scaled".')
    write_statement(adata, layer, kind, base)
