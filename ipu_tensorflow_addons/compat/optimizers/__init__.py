"""Keras 2's optimizer interface, on each generation of Keras."""
