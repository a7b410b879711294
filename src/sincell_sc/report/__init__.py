"""One HTML page of the results, for readers without Python."""

from ._write import write

__all__ = ["write"]
