from __future__ import annotations

from typing import TYPE_CHECKING

from .._store.structure import Structure, read_structure

if TYPE_CHECKING:
    from anndata import AnnData


def structure(adata: AnnData, *, key: str = "hierarchy") -> Structure:
    """Return the verdict on whether there is a trajectory.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.structure`.
    key
        The `key_added` of the hierarchy.

    Returns
    -------
    An object with `verdict` (`"continuum"`, `"discrete"` or `"none"`), `pvalue`, `effect_size`, `n_parts`,
    `continuous_share`, the `statistic` and its `null` values, `held_fixed`, and a `sentence` for a methods section.
    """
    return read_structure(adata, key)
