from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from .. import _store, get
from .._checks import check_count
from .._matrix import dense
from .._plotting.style import MUTED, axes, plain
from ._cell_heatmap import draw_group_bar, draw_heatmap, sample_cells

if TYPE_CHECKING:
    from anndata import AnnData
    from matplotlib.axes import Axes

_MOST_GENES = 100


def nmf_genes(
    adata: AnnData,
    *,
    k: int | None = None,
    by: str = "score",
    n_genes: int = 6,
    max_cells: int = 1000,
    key: str = "nmf",
    ax: Axes | None = None,
) -> Axes:
    """Draw the top genes of each group over the cells. Those that pass the marker rule are in bold.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.nmf`.
    k
        Any surveyed K; by default the chosen one.
    by
        Rank by `"score"`, `"loading"`, `"mean"` or `"log2fc"`.
    n_genes
        The number of genes of each group. Those with a loading under the median, whose scores are mostly noise, are
        taken last.
    max_cells
        The most cells to draw; of more, a random sample.
    key
        The `key_added` of the factorisation.
    ax
        The axes to draw on.

    Returns
    -------
    The axes.
    """
    n_genes = check_count("n_genes", n_genes, most=_MOST_GENES)
    ranked = get.nmf_genes(adata, k=k, by=by, key=key).dropna(subset="group")
    faint = ranked["loading"] < ranked.attrs["loading_threshold"]
    genes = ranked.assign(faint=faint).sort_values(["group", "faint"]).groupby("group", observed=True).head(n_genes)
    if genes.empty:
        raise ValueError("`adata` has none of the genes that were fitted. Pass data that has them.")
    table = get.nmf_cells(adata, k=k, key=key).reset_index(drop=True)
    fitted = table["group"].notna().to_numpy()
    cells = table.iloc[sample_cells(fitted, max_cells)].sort_values(["group", "share"], ascending=[True, False])

    mask = np.zeros(adata.n_vars, bool)
    mask[genes.index] = True
    values = dense(_store.read_matrix(adata, get.nmf(adata, key=key).attrs["layer"], mask)[cells.index.to_numpy()])
    values = values[:, np.searchsorted(np.flatnonzero(mask), genes.index)].T
    highest = np.quantile(values, 0.99, axis=1, method="higher", keepdims=True)

    ax = axes(ax, (6.4, min(max(3.2, 0.8 + 0.15 * len(genes)), 60)))
    scaled = values / np.where(highest > 0, highest, 1)
    draw_heatmap(ax, scaled, "Scaled value", fitted.sum(), cmap="Blues", vmin=0, vmax=1)
    draw_group_bar(ax, adata, cells["group"].array, key)
    for line, groups in ((ax.axhline, genes["group"]), (ax.axvline, cells["group"])):
        for border in np.flatnonzero(np.diff(groups.cat.codes)):
            line(border + 0.5, color=MUTED, linewidth=0.6)
    ax.set_yticks(range(len(genes)), [plain(name) for name in genes["gene"]], fontsize="small")
    ax.tick_params(length=0)
    for label, selected in zip(ax.get_yticklabels(), genes["selected"], strict=True):
        label.set_fontweight("bold" if selected else "normal")
    return ax
