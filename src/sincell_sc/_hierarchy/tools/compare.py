"""Comparing hierarchies."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ... import _store
from ..._checks import listing
from ..._graph import Graph
from ..similarity import compare_graphs
from ..stored import read_hierarchy
from ..support import warn_if_undefined

if TYPE_CHECKING:
    from anndata import AnnData


def compare_hierarchies(
    adata: AnnData,
    keys: Sequence[str] | None = None,
    *,
    others: Mapping[str, AnnData | tuple[AnnData, str]] | None = None,
    shared_cells: bool = False,
    exact: bool = False,
    key_added: str = "compare_hierarchies",
) -> None:
    """Compare hierarchies by 1 - Spearman's correlation of their path lengths.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.hierarchy`.
    keys
        The `key_added` of each hierarchy of `adata` to compare; by default all.
    others
        Hierarchies of other objects, aligned by cell name: `{name: other}` or `{name: (other, key)}`.
    shared_cells
        Allow `others` to have other cells, and compare the paths between the cells that all have.
    exact
        Compare all pairs of cells, for up to 10,000 cells. Otherwise, above 500 cells, a fixed sample of pairs is
        compared, which errs by about 0.01 or less.
    key_added
        The name of the result.

    Returns
    -------
    Sets `uns[key_added]`; read it with :func:`~sincell_sc.get.compare_hierarchies`.

    References
    ----------
    - Juliá, Telenti and Rausell 2015: Sincell's comparison of hierarchies.

    Examples
    --------
    >>> import sincell_sc as scs
    >>> adata = scs.datasets.myoblasts()
    >>> scs.tl.hierarchy(adata, method="mst", mask_var="vignette", key_added="mst")
    >>> scs.tl.hierarchy(adata, method="imc", mask_var="vignette", key_added="imc")
    >>> scs.tl.compare_hierarchies(adata, ["mst", "imc"])
    >>> distances = scs.get.compare_hierarchies(adata)
    >>> print(distances.loc["mst", "imc"] < 0.5)
    True
    """
    _store.check_writable(adata, key_added, "tl.compare_hierarchies")
    own = _store.stored_keys(adata, "tl.hierarchy") if keys is None else [keys] if isinstance(keys, str) else list(keys)
    foreign = {
        name: other if isinstance(other, tuple) else (other, "hierarchy") for name, other in (others or {}).items()
    }
    names = [*own, *map(str, foreign)]
    if len(names) < 2 or len(set(names)) < len(names):
        raise ValueError(
            f"A comparison needs two or more hierarchies with different names; got {listing(names) or 'none'}. "
            "Build them with `scs.tl.hierarchy(adata, key_added=...)`."
        )
    places = [(adata, key) for key in own] + list(foreign.values())
    records, graphs = zip(*(_read_whole(*place) for place in places), strict=True)
    cells = _align([owner.obs_names for owner, _ in places], shared_cells) if foreign else None

    similarity, pairs = compare_graphs(graphs, cells, exact)
    warn_if_undefined(similarity[np.triu_indices(len(names), 1)])
    settings = {"names": names, "exact": pairs.exact, "n_pairs": len(pairs.targets)}
    data = {"distances": 1 - similarity}
    _store.write(
        adata, key_added, call="tl.compare_hierarchies", settings=settings, data=data, parents=records[: len(own)]
    )


def _read_whole(adata: AnnData, key: str) -> tuple[_store.Record, Graph]:
    record, graph = read_hierarchy(adata, key)
    record.check_whole(adata)
    return record, graph


def _align(names: list[pd.Index], shared_cells: bool) -> list[np.ndarray]:
    """Return the positions, in each object, of the cells that all have."""
    shared = names[0]
    for index in names:
        if not index.is_unique:
            raise ValueError(
                f"Hierarchies are aligned by cell name, but {listing(index[index.duplicated()].unique(), 5)} repeat. "
                "Call `adata.obs_names_make_unique()`."
            )
        shared = shared[shared.isin(index)]
    unshared = [name for index in names for name in index[~index.isin(shared)]]
    if unshared and not shared_cells:
        raise ValueError(
            f"The hierarchies are on different cells: {listing(unshared, 5)} are not in all of them. "
            f"Pass `shared_cells=True` to compare the {len(shared)} cells that are."
        )
    return [index.get_indexer(shared) for index in names]
