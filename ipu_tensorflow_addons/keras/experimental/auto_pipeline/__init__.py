"""Cuts a Keras model into one pipeline stage for each IPU, for inference."""
