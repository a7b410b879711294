"""Cell-state hierarchies (Juliá, Telenti and Rausell 2015) and their support."""

from .recipe import Hierarchy, Recipe
from .similarity import PathReference

__all__ = ["Hierarchy", "PathReference", "Recipe"]
