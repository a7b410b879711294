"""Fate probabilities, and the genes that lean towards a fate before its fork."""
