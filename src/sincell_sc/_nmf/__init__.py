"""Consensus non-negative matrix factorisation, its summaries, and the gene correlation network."""
