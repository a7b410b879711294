"""The stored results of marker and gene set tests."""
