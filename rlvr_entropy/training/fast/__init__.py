"""Sampling and scoring without waste."""
