"""Entropy control for any training loop."""
