"""From a user's options to a checked representation or noise model."""
