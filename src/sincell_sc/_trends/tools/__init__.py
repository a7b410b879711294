"""The `tl` functions of trends."""
