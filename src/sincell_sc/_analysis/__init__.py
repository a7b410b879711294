"""The default analysis in one call, and what it found in plain words."""
