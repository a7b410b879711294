"""Cell-state hierarchies (Juliá, Telenti and Rausell 2015) and their support."""

from .recipe import METHODS, Hierarchy, Recipe
from .similarity import PathReference

__all__ = ["METHODS", "Hierarchy", "PathReference", "Recipe"]
