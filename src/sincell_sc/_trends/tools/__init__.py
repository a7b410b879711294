"""The `pp` and `tl` functions of trends."""
