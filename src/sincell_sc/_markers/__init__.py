"""Tests of genes between groups of cells, and of gene sets among their results."""
