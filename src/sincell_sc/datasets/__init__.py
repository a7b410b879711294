"""Data to try the package on: one real set, and simulations with a known truth."""

from ._myoblasts import myoblasts
from ._simulate import simulate

__all__ = ["myoblasts", "simulate"]
