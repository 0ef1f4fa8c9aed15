"""Runs Keras 2.6 programs on a later Keras. It knows nothing of IPUs.

`installation.install` is the one entry point. Most other modules declare the
patches for one kind of thing that such programs write.
"""
