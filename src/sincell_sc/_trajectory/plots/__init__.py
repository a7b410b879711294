"""The `pl` functions of the default tree."""
