"""From genes to the space of cell states."""
