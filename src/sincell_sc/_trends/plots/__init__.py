"""The `pl` functions of trends."""
