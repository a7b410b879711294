"""Where cells lie: distances, reductions and nearest neighbours."""

from .expression import Expression
from .metrics import METRICS, GeneSpace
from .pca import Components, pca
from .representation import REDUCTIONS, Embedding, Representation
from .space import Points, Space

__all__ = [
    "METRICS",
    "REDUCTIONS",
    "Components",
    "Embedding",
    "Expression",
    "GeneSpace",
    "Points",
    "Representation",
    "Space",
    "pca",
]
