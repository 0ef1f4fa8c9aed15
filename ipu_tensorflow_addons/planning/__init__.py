"""Cuts a profile of a model into pipeline stages. It needs no TensorFlow."""
