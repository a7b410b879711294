"""Where cells lie: distances, reductions and nearest neighbours."""

from .expression import Expression
from .metrics import METRICS, GeneSpace, Metric
from .pca import Components, pca
from .representation import REDUCTIONS, Embedding, Reduction, Representation
from .space import Points, Space

__all__ = [
    "METRICS",
    "REDUCTIONS",
    "Components",
    "Embedding",
    "Expression",
    "GeneSpace",
    "Metric",
    "Points",
    "Reduction",
    "Representation",
    "Space",
    "pca",
]
