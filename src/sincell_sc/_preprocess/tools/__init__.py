"""The `pp` functions of preprocessing."""
