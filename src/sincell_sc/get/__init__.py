"""Stored results as tables and graphs."""

from .._clustering.tables import cluster, cluster_sweep, cluster_table
from .._conditions.tables import condition_samples, conditions
from .._fates.tables import commitment, fates, fork_genes
from .._hierarchy.tables import compare_hierarchies, gene_set_association, hierarchy, support
from .._integration.tables import integrate, integration_quality
from .._lineages.tables import lineage_branches, lineage_curves, lineage_edges, lineages
from .._markers.tables import enrichment, markers
from .._nmf.tables import (
    cell_correlation,
    gene_network,
    gene_network_edges,
    nmf,
    nmf_cells,
    nmf_consensus,
    nmf_expression,
    nmf_genes,
    nmf_groups,
)
from .._preprocess.tables import flag_outliers, metadata_pca, top_genes
from .._switches.tables import switches
from .._trajectory.tables import backbone, branches, pseudotime, structure
from .._trends.tables import trend_cells, trend_clusters, trend_fits, trend_knots, trend_test, trends

__all__ = [
    "backbone",
    "branches",
    "cell_correlation",
    "cluster",
    "cluster_sweep",
    "cluster_table",
    "commitment",
    "compare_hierarchies",
    "condition_samples",
    "conditions",
    "enrichment",
    "fates",
    "flag_outliers",
    "fork_genes",
    "gene_network",
    "gene_network_edges",
    "gene_set_association",
    "hierarchy",
    "integrate",
    "integration_quality",
    "lineage_branches",
    "lineage_curves",
    "lineage_edges",
    "lineages",
    "markers",
    "metadata_pca",
    "nmf",
    "nmf_cells",
    "nmf_consensus",
    "nmf_expression",
    "nmf_genes",
    "nmf_groups",
    "pseudotime",
    "structure",
    "support",
    "switches",
    "top_genes",
    "trend_cells",
    "trend_clusters",
    "trend_fits",
    "trend_knots",
    "trend_test",
    "trends",
]
