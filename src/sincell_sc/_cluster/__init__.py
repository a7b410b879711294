"""Clusterings of cells, as labels and as graphs."""

from .clustering import CLUSTERINGS, Clustering
from .communities import communities
from .linkage import LINKAGES
from .medoids import kmedoids

__all__ = ["CLUSTERINGS", "LINKAGES", "Clustering", "communities", "kmedoids"]
