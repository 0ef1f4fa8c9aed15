"""Rewrites models in Keras's own layers, which run on any of its back ends.

A *rule* is a function `(rewrite, inputs, **arguments)`. It does what one call
of one of our layers did, on symbolic tensors, and returns the outputs.
"""
