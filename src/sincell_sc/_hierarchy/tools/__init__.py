"""The `pp` and `tl` functions of hierarchies."""
