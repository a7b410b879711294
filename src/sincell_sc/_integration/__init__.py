"""Batch correction, and measures of how well it mixed the batches."""
