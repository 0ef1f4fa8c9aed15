"""Tells when IPU TensorFlow is tracing a program to export it for serving.

An export compiles its program for an IPU, but traces it on no device and under
no strategy. Only the exporter's place on the call stack shows what it is for.
"""

from __future__ import annotations

import inspect
from typing import Collection

_EXPORTERS = (
  "tensorflow.python.ipu.ops.application_compile_op",
  "tensorflow.python.ipu.serving",
)
# The exporters' arguments for the functions that will run on the host.
_HOST_STEPS = ("preprocessing_step", "postprocessing_step")


def is_exporting(traced: Collection[str]) -> bool:
  """Returns whether the IPU's part of an export is being traced.

  Args:
    traced: The names of the functions that are being traced.
  """
  found, frame = False, inspect.currentframe()
  while frame is not None:
    if (
      frame.f_globals.get("__name__") in _EXPORTERS
      or frame.f_code.co_name == "export_for_ipu_serving"
    ):
      found = True
      steps = map(frame.f_locals.get, _HOST_STEPS)
      if any(getattr(step, "__name__", None) in traced for step in steps):
        return False
    frame = frame.f_back
  return found
