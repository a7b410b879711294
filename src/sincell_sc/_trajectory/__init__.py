"""The verdict, the branches and the pseudotime of a hierarchy."""
