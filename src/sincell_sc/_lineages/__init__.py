"""Slingshot (Street et al. 2018): a tree of clusters, a principal curve along each of its paths, and their support."""

from .clusters import Clusters
from .fit import Lineages, fit_lineages
from .recipe import CurveRecipe, TreeRecipe
from .tree import Tree, cluster_tree

__all__ = [
    "Clusters",
    "CurveRecipe",
    "Lineages",
    "Tree",
    "TreeRecipe",
    "cluster_tree",
    "fit_lineages",
]
