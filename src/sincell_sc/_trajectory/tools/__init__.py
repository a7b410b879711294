"""The `tl` functions of the default tree."""
