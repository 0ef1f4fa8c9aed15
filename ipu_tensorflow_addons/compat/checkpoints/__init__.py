"""Restores Keras 3 models from checkpoints. Only Keras 3 imports these."""
