"""The operations as IPU TensorFlow's. They assume checked arguments.

Each function imports what it lowers to when it is called, because those
modules exist only with a Poplar SDK.
"""
