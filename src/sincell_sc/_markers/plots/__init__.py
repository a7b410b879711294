"""The `pl` functions of marker and gene set tests."""
