"""The stored results of markers."""
