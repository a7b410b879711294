"""Preprocessing on arrays: normalisation, gene ranking, quality flags, graphs and batch correction."""
