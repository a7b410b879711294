"""The `pl` functions of hierarchies."""
