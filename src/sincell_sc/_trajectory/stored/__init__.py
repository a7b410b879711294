"""The stored results of trajectories."""
