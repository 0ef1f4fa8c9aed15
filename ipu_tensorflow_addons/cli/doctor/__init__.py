"""Finds what is wrong with an environment, and says how to fix it."""
