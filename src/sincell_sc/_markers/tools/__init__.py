"""The `tl` functions that test genes and gene sets."""
