"""Fixtures of inputs, outputs and gradients, for other implementations."""
