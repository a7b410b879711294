"""The `pp` and `tl` functions of markers."""
