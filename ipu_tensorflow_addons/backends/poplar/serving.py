"""Tells when IPU TensorFlow is tracing a program to export it for serving.

An export compiles its program for an IPU, but traces it on no device and under
no strategy, so TensorFlow's state does not show what it is for. Nor is there a
documented function through which every export passes, and which a patch could
wrap. So this is the one place in the back ends that reads the call stack.
"""

from __future__ import annotations

import inspect
import traceback
from typing import Collection

_EXPORTER_MODULES = (
  "tensorflow.python.ipu.ops.application_compile_op",
  "tensorflow.python.ipu.serving",
)
_KERAS_EXPORTER = "export_for_ipu_serving"
# The exporters' arguments for the functions that will run on the host.
_HOST_STEPS = ("preprocessing_step", "postprocessing_step")


def is_called_by_exporter(function_names: Collection[str]) -> bool:
  """Returns whether an exporter on the call stack is tracing the IPU's part.

  Args:
    function_names: The names of the functions that are being traced.
  """
  exporters = [
    frame
    for frame, _ in traceback.walk_stack(inspect.currentframe())
    if frame.f_globals.get("__name__") in _EXPORTER_MODULES
    or frame.f_code.co_name == _KERAS_EXPORTER
  ]
  host_steps = [
    frame.f_locals.get(name) for frame in exporters for name in _HOST_STEPS
  ]
  is_host_step = any(
    getattr(step, "__name__", None) in function_names for step in host_steps
  )
  return bool(exporters) and not is_host_step
