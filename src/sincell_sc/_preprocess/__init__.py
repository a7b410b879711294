"""Preprocessing: normalisation, the choice of genes, and checks of the cells' quality."""
