"""New cells on a stored tree, from their genes."""
