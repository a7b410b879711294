"""The stored results of lineages."""
