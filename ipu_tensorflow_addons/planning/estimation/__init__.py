"""Estimates what each layer of a Keras model would cost on an IPU."""
