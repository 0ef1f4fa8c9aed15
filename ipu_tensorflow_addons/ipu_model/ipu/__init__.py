"""`tensorflow.python.ipu`, with a module for each of the SDK's."""
