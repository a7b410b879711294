"""Figures of stored results."""

from .._clustering.plots import cluster
from .._conditions.plots import conditions
from .._fates.plots import fate_groups, fate_polygon, fate_time, fates, fork_genes
from .._hierarchy.plots.hierarchy import hierarchy, reduce
from .._hierarchy.plots.support import compare_hierarchies, gene_set_association, support
from .._lineages.plots import lineages
from .._markers.plots.enrichment import enrichment
from .._markers.plots.markers import markers
from .._nmf.plots.groups import nmf, nmf_cells, nmf_groups
from .._nmf.plots.heatmaps import cell_correlation, nmf_consensus, nmf_genes
from .._nmf.plots.network import gene_network
from .._nmf.plots.scatter import cell_scatter
from .._preprocess.plots import flag_outliers, metadata_pca, top_genes
from .._switches.plots import switches
from .._trajectory.plots.branches import branches
from .._trajectory.plots.order import pseudotime, structure
from .._trends.plots.curves import trend_clusters, trend_heatmap, trends
from .._trends.plots.tests import trend_knots, trend_test

__all__ = [
    "branches",
    "cell_correlation",
    "cell_scatter",
    "cluster",
    "compare_hierarchies",
    "conditions",
    "enrichment",
    "fate_groups",
    "fate_polygon",
    "fate_time",
    "fates",
    "flag_outliers",
    "fork_genes",
    "gene_network",
    "gene_set_association",
    "hierarchy",
    "lineages",
    "markers",
    "metadata_pca",
    "nmf",
    "nmf_cells",
    "nmf_consensus",
    "nmf_genes",
    "nmf_groups",
    "pseudotime",
    "reduce",
    "structure",
    "support",
    "switches",
    "top_genes",
    "trend_clusters",
    "trend_heatmap",
    "trend_knots",
    "trend_test",
    "trends",
]
