"""Finds the one sentence that matters in an error from Keras or TensorFlow."""

from __future__ import annotations

import re

_MAX_LENGTH = 300


def root_of(error: BaseException) -> BaseException:
  """Returns the error that began a chain.

  Keras wraps an error in others, each with a whole config in its text.
  """
  while error.__cause__ or (
    error.__context__ and not error.__suppress_context__
  ):
    error = error.__cause__ or error.__context__  # type: ignore[assignment]
  return error


def first_sentence(error: BaseException) -> str:
  """Returns the start of an error's message, as one line with no full stop."""
  if isinstance(error, RecursionError):
    return "it is nested too deeply"
  # Keras 3 names the layer, and then gives the cause in bold.
  text = re.sub(r"\.\s+\x1b\[1m", ": ", str(error).strip())
  text = re.sub(r"(?<=[a-z,]) *\n *(?=[a-z])", " ", text)  # A wrapped line.
  text = re.split(r"\.\s|\.$|\n|\x1b| for '\{\{node", text)[0][:_MAX_LENGTH]
  return "".join(filter(str.isprintable, text))
