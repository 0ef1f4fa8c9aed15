"""Reads TF_POPLAR_FLAGS."""

import os


def use_ipu_model() -> bool:
  """Whether the IPU model is asked for.

  Like the SDK's own Python code, this only looks for the flag's name.
  """
  return "--use_ipu_model" in os.environ.get("TF_POPLAR_FLAGS", "")
