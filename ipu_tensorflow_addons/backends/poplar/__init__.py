"""Lowers the operations to IPU TensorFlow's.

The functions assume arguments that `ops` has checked, and are described there.
Each one imports what it lowers to when it is called, because those modules
exist only with a Poplar SDK.
"""
