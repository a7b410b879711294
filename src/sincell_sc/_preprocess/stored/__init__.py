"""The stored results of preprocessing."""
