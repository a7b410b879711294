"""Clusters of cells with their support, and the graph of shared neighbours."""
