"""`ipu-addons convert`: writes an old model in a new format, and proves it.

subcommand.py   Checks the paths, and prints the report. It has no TensorFlow.
conversion.py   Loads, rewrites and exports the model, in a second process.
runtimes.py     Runs the result in a third, which has only that format's
runtime.
"""
