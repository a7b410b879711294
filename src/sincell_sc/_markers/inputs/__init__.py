"""From a user's options to checked arrays of markers."""
