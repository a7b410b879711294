"""The `pp` and `tl` functions of preprocessing."""
