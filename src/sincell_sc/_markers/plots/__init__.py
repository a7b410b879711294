"""The `pl` functions of markers."""
