"""Runs Keras 2.6 programs on a later Keras. It knows nothing of IPUs."""
