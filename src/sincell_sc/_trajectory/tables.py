"""The verdict, branches and pseudotime as tables."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from .. import _store
from .._space.axes import leading_axes
from .stored.backbone import read_backbone, read_branches
from .stored.layout import read_drawing
from .stored.pseudotime import read_pseudotime
from .stored.structure import Structure, read_structure

if TYPE_CHECKING:
    import pandas as pd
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
    `cell_cycle` says that the cycle is the only structure. `parts` has a row for each part in `obs[f"{key}_part"]`:
    `n_cells`, its own `verdict`, and `n_joined`, the number of groups that a root or `connect=True` joined into it.
    """
    return read_structure(adata, key)


def branches(adata: AnnData, *, rejected: bool = False, key: str = "hierarchy") -> pd.DataFrame:
    """Return the branches of the backbone.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.branches`.
    rejected
        Add the branches that resampling did not support or that you dropped, and the column `kept`. Their `source` is
        the kept branch that they left from.
    key
        The `key_added` of the hierarchy.

    Returns
    -------
    One row a branch, indexed by its name in `obs`: the tips and forks `source` and `target`, `n_cells`, `support`,
    `kind` (`"terminal"`, `"inner"`, `"cycle"`, `"line"` or `"point"`), `length` in standard deviations of the noise,
    `part`, `gap`, which says that the branch crosses a stretch without cells, and `end_given`, which says that its tip
    is one of the `ends`. `uncertain` marks a support near `min_support`. `caveat` says what else could explain the
    branch, from `top_sample_share`, `doublet_share`, and `depth_ratio`, `mito_ratio` and `cycle_shift`, which compare
    its cells with all others. `attrs` holds the settings and `attrs["held_fixed"]` what no resample drew afresh.
    """
    table = read_branches(adata, key).data["table"].set_index("branch")
    table = table if rejected else table[table["kept"]].drop(columns="kept")
    table.attrs = read_backbone(adata, key).settings
    return table


def backbone(adata: AnnData, *, basis: str | None = None, key: str = "hierarchy") -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return plane coordinates for drawing the backbone over its cells.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.branches`, or a subset of it.
    basis
        An embedding to lay the backbone over. By default the backbone is spread out with its true lengths, and the
        cells are scattered at random around their places on it.
    key
        The `key_added` of the hierarchy.

    Returns
    -------
    The cells' `x` and `y`; and the points of every branch in order, rejected ones too, with `branch`, `x` and `y`.
    What has no place is NaN: a new cell that was not placed, or in an embedding a part of which `adata` has no cells.
    """
    names = branches(adata, rejected=True, key=key).index
    embedding = None
    if basis is not None:
        embedding = leading_axes(_store.read_embedding(adata, basis, argument="basis"), 2)
    drawing = read_drawing(adata, key, embedding)
    lines = pd.DataFrame(np.concatenate(drawing.lines), columns=["x", "y"])
    lines.insert(0, "branch", names.repeat([len(line) for line in drawing.lines]))
    return pd.DataFrame(drawing.cells, index=adata.obs_names, columns=["x", "y"]), lines


def pseudotime(adata: AnnData, *, key: str = "hierarchy") -> pd.DataFrame:
    """Return each cell's pseudotime with its interval.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.pseudotime`, or a subset of it.
    key
        The `key_added` of the pseudotime, which by default is that of the hierarchy.

    Returns
    -------
    One row a cell, with `pseudotime` and, if it was resampled, `low` and `high`. `attrs` holds the `root` by name,
    the interval's `level`, and in `held_fixed` what the resamples did not draw afresh. If the root is a column of
    sampling times, `attrs["agreement"]` is Spearman's correlation of the pseudotime with it, and else None.
    """
    record = read_pseudotime(adata, key)
    suffixes = {"pseudotime": ""} | ({"low": "_low", "high": "_high"} if record.settings["level"] else {})
    table = pd.DataFrame({name: record.slot(adata, "obs", record.key + suffix) for name, suffix in suffixes.items()})
    table.attrs = read_backbone(adata, record.settings["key"]).settings | {
        name: record.settings.get(name) for name in ("root", "level", "agreement")
    }
    return table
