"""Tools: each computes a result and stores it in the AnnData."""

from .._analysis.tools import trajectory
from .._clustering.tools import cluster
from .._conditions.tools import conditions
from .._fates.tools import fates, fork_genes
from .._hierarchy.tools.compare import compare_hierarchies
from .._hierarchy.tools.gene_sets import gene_set_association
from .._hierarchy.tools.hierarchy import hierarchy
from .._hierarchy.tools.support import support
from .._lineages.tools import lineages, place_on_lineages
from .._markers.tools.enrichment import enrichment
from .._markers.tools.markers import markers
from .._nmf.tools import gene_network, nmf
from .._placing.tools import place
from .._switches.tools import switches
from .._trajectory.tools.corrections import drop_branches, rename_branches
from .._trajectory.tools.order import pseudotime
from .._trajectory.tools.tree import branches, structure
from .._trends.tools.clusters import trend_clusters
from .._trends.tools.knots import trend_knots
from .._trends.tools.tests import trend_test
from .._trends.tools.trends import trends

__all__ = [
    "branches",
    "cluster",
    "compare_hierarchies",
    "conditions",
    "drop_branches",
    "enrichment",
    "fates",
    "fork_genes",
    "gene_network",
    "gene_set_association",
    "hierarchy",
    "lineages",
    "markers",
    "nmf",
    "place",
    "place_on_lineages",
    "pseudotime",
    "rename_branches",
    "structure",
    "support",
    "switches",
    "trajectory",
    "trend_clusters",
    "trend_knots",
    "trend_test",
    "trends",
]
