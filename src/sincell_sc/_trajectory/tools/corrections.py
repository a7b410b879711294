"""A user's corrections of the branches."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from ..._compute.blas import serial_blas
from ..inputs import Analysis, as_names

if TYPE_CHECKING:
    from anndata import AnnData


def drop_branches(adata: AnnData, branches: str | Sequence[str], *, key: str = "hierarchy") -> None:
    """Cut off terminal branches that you know to be no path of differentiation, such as an arm of dividing cells.

    Their cells count as cells of the fork that the branch left from, in branch labels, pseudotime and fates. The other
    branches keep their names and support. :func:`~sincell_sc.tl.branches` brings back what was dropped.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.branches`.
    branches
        Their names in :func:`~sincell_sc.get.branches`.
    key
        The `key_added` of the hierarchy.

    Returns
    -------
    Updates the branches, and marks the cells in `obs[f"{key}_dropped"]`. A pseudotime, and all that rests on it, must
    then be computed again.

    Examples
    --------
    >>> import sincell_sc as scs
    >>> adata = scs.datasets.simulate("fork", n_cells=300, n_genes=200)
    >>> scs.tl.hierarchy(adata)
    >>> scs.tl.branches(adata, groupby="true_branch")
    >>> scs.tl.drop_branches(adata, "b2")
    >>> list(scs.get.branches(adata)["kind"])
    ['line']
    """
    if not (unwanted := as_names(branches)):
        raise ValueError("`branches` is empty. Pass names from `scs.get.branches(adata)`.")
    analysis = Analysis.of(adata, key, "A backbone", 1)
    with serial_blas():
        analysis.drop(unwanted)
    analysis.write()


def rename_branches(adata: AnnData, names: Mapping[str, str], *, key: str = "hierarchy") -> None:
    """Give branches, and the lineages that end in them, names of your own.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.branches`.
    names
        The new name for each old one: that of a branch, of a lineage, or of one end of a line.
    key
        The `key_added` of the hierarchy.

    Returns
    -------
    Updates the branches and the lineages of every pseudotime. Results that bear a lineage's old name, such as fates and
    trends, must then be computed again.

    Examples
    --------
    >>> import sincell_sc as scs
    >>> adata = scs.datasets.simulate("fork", n_cells=300, n_genes=200)
    >>> scs.tl.hierarchy(adata)
    >>> scs.tl.pseudotime(adata, "b0", groupby="true_branch")
    >>> scs.tl.rename_branches(adata, {"b1": "Erythroid", "b2": "Myeloid"})
    >>> sorted(scs.get.lineages(adata).index)
    ['Erythroid', 'Myeloid']
    """
    if not isinstance(names, Mapping) or not all(isinstance(new, str) and new.strip() for new in names.values()):
        raise ValueError("`names` gives a new name for each old one, such as {'B2': 'Erythroid'}.")
    analysis = Analysis.of(adata, key, "A backbone", 1)
    with serial_blas():
        analysis.rename({str(old): new for old, new in names.items()})
    analysis.write()
