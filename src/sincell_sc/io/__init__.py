"""Reading data in the forms that labs exchange, and writing files that other labs can open."""

from ._read import read
from ._write import write

__all__ = ["read", "write"]
