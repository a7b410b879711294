"""What a condition does to the cells along a trajectory, with samples as the replicates."""
