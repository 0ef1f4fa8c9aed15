"""Rebuilds on Keras 3 a model that Keras 2 saved.

Keras 3's own reader takes only h5 files. It has no op layers, wires nested
models and tensor arguments wrongly, and lets the functions that changed between
the two generations change a model's results.
"""
