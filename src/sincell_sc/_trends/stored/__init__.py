"""The stored results of trends."""
