"""When genes turn on and off along a lineage: sigmoids, fitted to pools of cells."""
