"""Prepares a Python process for its IPUs, with no change to its program.

A test that holds IPUs must attach to those and no others, and a child of a
program on the built-in model needs the model too. The parent puts `site` on
PYTHONPATH, so that Python runs `site/sitecustomize.py` as it starts.

  children.py   The variables that a parent sets.
  hooks.py      What the child then does when it first imports TensorFlow.
"""
