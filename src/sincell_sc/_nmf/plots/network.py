"""The figure of the gene network."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ... import _store
from ..._checks import check_count
from ..._graph import Graph, spanning_forest
from ..._graph.layout import igraph_layout, shelve
from ..._plotting.cells import cell_axes, draw_edges
from ..._plotting.colors import named_colors
from ..._plotting.labels import label_points
from ..._plotting.options import figure
from ..._plotting.style import FAINT, MUTED, axes, legend, palette
from ..stored import read_network

if TYPE_CHECKING:
    from anndata import AnnData
    from matplotlib.axes import Axes

    from ..network import Network

_NEGATIVE = "#e8998d"


@figure
def gene_network(
    adata: AnnData,
    *,
    color: str | None = None,
    max_genes: int = 150,
    n_labels: int = 12,
    key: str = "gene_network",
    ax: Axes | None = None,
) -> Axes:
    """Draw the best connected genes and the edges between them, with the hubs larger and negative edges in red.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.gene_network`.
    color
        A `var` column of groups to colour the genes by; by default their connected parts.
    max_genes
        The most genes to draw: the hubs, each with its strongest partner.
    n_labels
        The number of hubs to name.
    key
        The `key_added` of the network.
    ax
        The axes to draw on.

    Returns
    -------
    The axes.
    """
    max_genes = check_count("max_genes", max_genes, 2, 2_000)
    n_labels = check_count("n_labels", n_labels, least=0)
    record, network = read_network(adata, key)
    groups = None if color is None else pd.Categorical(_store.read_column(adata, color, "color", axis="var"))
    ax = cell_axes(axes(ax, (7, 4.8)))
    if not len(network.first):
        message = f"No edge is above the threshold of {record.settings['threshold']:g}"
        ax.text(0.5, 0.5, message, ha="center", transform=ax.transAxes)
        return ax

    genes, n_joined = _top_genes(network, max_genes)
    place = np.full(adata.n_vars, -1)
    place[genes] = np.arange(len(genes))
    shown = (place[network.first] >= 0) & (place[network.second] >= 0)
    first = place[network.first[shown]]
    second = place[network.second[shown]]
    positive = network.correlation[shown] > 0
    graph = Graph.from_edges(len(genes), (first, second, np.ones(len(first))))
    positions = _layout(graph)
    for edges, shade in ((positive, FAINT), (~positive, _NEGATIVE)):
        draw_edges(ax, positions[first[edges]], positions[second[edges]], color=shade, linewidth=0.6, zorder=1)

    if groups is None:
        parts = graph.components()
        n_colored = min(8, int(np.sum(np.bincount(parts) > 2)))
        rank = np.argsort(np.argsort(-np.bincount(parts), kind="stable"))
        colors = np.array([*palette(n_colored), MUTED])[np.minimum(rank[parts], n_colored)]
    else:
        shades = named_colors(groups.categories)
        colors = np.array([*shades, MUTED])[groups.codes[genes]]
        legend(ax, list(groups.categories), shades, color)
    area = 12 + 110 * network.connectivity[genes] / network.connectivity[genes].max()
    ax.scatter(*positions.T, s=area * min(1, 150 / len(genes)), c=colors, edgecolors="white", linewidths=0.5, zorder=2)
    count = f"{len(genes):,}" + (f" of {n_joined:,}" if len(genes) < n_joined else "")
    ax.set_title(f"{count} connected genes, {record.settings['method']} network", fontsize="medium")
    label_points(ax, positions[:n_labels], list(_store.read_symbols(adata)[genes[:n_labels]]))
    return ax


def _top_genes(network: Network, most: int) -> tuple[np.ndarray, int]:
    """Return up to `most` genes by falling connectivity, none without a partner, and how many have an edge."""
    ends = np.append(network.first, network.second), np.append(network.second, network.first)
    order = np.lexsort((-np.tile(np.abs(network.correlation), 2), ends[0]))
    joined, strongest = np.unique(ends[0][order], return_index=True)
    pairs = np.column_stack([joined, ends[1][order[strongest]]])
    genes = pd.unique(pairs[np.argsort(-network.connectivity[joined], kind="stable")].ravel())[:most]
    inside = np.isin(ends[0], genes) & np.isin(ends[1], genes)
    genes = np.unique(ends[0][inside])
    return genes[np.argsort(-network.connectivity[genes], kind="stable")], len(joined)


def _layout(graph: Graph) -> np.ndarray:
    """Lay out each connected part by itself, with an area in proportion to its genes, and set them side by side."""
    parts = graph.components()
    (first, second, length) = graph.edges()
    positions = np.zeros((graph.n_nodes, 2))
    for part in range(parts.max() + 1):
        inside = parts == part
        local = np.cumsum(inside) - 1
        own = inside[first]
        alone = Graph.from_edges(int(inside.sum()), (local[first[own]], local[second[own]], length[own]))
        placed = igraph_layout(alone, spanning_forest(alone), "kamada_kawai", 2)
        positions[inside] = placed / np.ptp(placed, axis=0).max() * (inside.sum() - 1) ** 0.6
    return -shelve(positions, parts, 1.2)[:, ::-1]  # the shelves run long, and a figure is wide
