"""Preprocessing that scanpy lacks, and the steps of a hierarchy on their own."""

from .._clustering.tools import snn
from .._hierarchy.tools.replicates import replicates
from .._hierarchy.tools.steps import distances, reduce
from .._integration.tools import integrate
from .._preprocess.tools.declare import declare
from .._preprocess.tools.normalize import normalize
from .._preprocess.tools.quality import flag_outliers, metadata_pca
from .._preprocess.tools.top_genes import top_genes

__all__ = [
    "declare",
    "distances",
    "flag_outliers",
    "integrate",
    "metadata_pca",
    "normalize",
    "reduce",
    "replicates",
    "snn",
    "top_genes",
]
