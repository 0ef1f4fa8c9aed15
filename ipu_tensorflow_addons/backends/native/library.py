"""Loads the native library, and decides when its kernels may run."""

from __future__ import annotations

import contextlib
import contextvars
import ctypes
import functools
import os
from pathlib import Path
from types import ModuleType
from typing import Iterator, NamedTuple

import tensorflow as tf

from ipu_tensorflow_addons.backends import graphs
from ipu_tensorflow_addons.backends.portable import autodiff
from ipu_tensorflow_addons.compat import tf_internals
from ipu_tensorflow_addons.sdk import stack

PATH = Path(__file__).with_name("kernels.so")
# In the order of the library's `Instructions`, from the least to the most.
INSTRUCTIONS = ("portable", "avx2", "avx512")

_VARIABLE = "IPU_ADDONS_KERNELS"
_SETTINGS = ("auto", "plain", *INSTRUCTIONS)
# The last of the C API's functions to be added, in TensorFlow 2.6.
_NEWEST_FUNCTION = "TF_GetInputTensorFromVariable"

_is_plain = contextvars.ContextVar("is_plain", default=False)


class Library(NamedTuple):
  """The library's operations, and the best of `INSTRUCTIONS` for this CPU."""

  ops: ModuleType
  best: int


@functools.lru_cache(maxsize=None)
def load() -> Library | str:
  """Returns the library, or else the reason that there is none."""
  if stack.has_sdk():
    return "the native ones are not for a Poplar SDK"
  if not PATH.exists() or not PATH.stat().st_size:
    return "the native ones were not built"
  try:
    # The library finds TensorFlow's functions only if they are global.
    mode = os.RTLD_GLOBAL | os.RTLD_NOLOAD
    getattr(ctypes.CDLL("libtensorflow_framework.so.2", mode), _NEWEST_FUNCTION)
    # TensorFlow must be the first to open it, or it would find no operations.
    ops = tf.load_op_library(str(PATH))
    ops.IpuAddonsKernel  # noqa: B018
  except (AttributeError, OSError, tf.errors.OpError) as error:
    return f"the native ones do not load: {error}"
  return Library(ops, ctypes.CDLL(str(PATH)).ipu_addons_best_instructions())


def _setting() -> str:
  setting = os.environ.get(_VARIABLE, "").strip().lower() or "auto"
  if setting not in _SETTINGS:
    raise ValueError(
      f"{_VARIABLE} must be one of {_SETTINGS}, not {setting!r}."
    )
  return setting


def instructions() -> int | None:
  """Returns the index of the `INSTRUCTIONS` in use, or None if none are."""
  setting = _setting()
  library = "" if setting == "plain" else load()
  if isinstance(library, str):
    return None
  if setting == "auto":
    return library.best
  return min(library.best, INSTRUCTIONS.index(setting))


def describe() -> str:
  """Says which kernels run on this machine's CPU, for logs and reports."""
  if (index := instructions()) is not None:
    return f"native ({INSTRUCTIONS[index]})"
  return (
    f"plain ({_VARIABLE} says so)"
    if _setting() == "plain"
    else f"plain ({load()})"
  )


def threads() -> int:
  """Returns how many threads TensorFlow lets one operation use."""
  told = tf.config.threading.get_intra_op_parallelism_threads()
  if not told and os.environ.get("TF_NUM_INTRAOP_THREADS", "").isdecimal():
    told = int(os.environ["TF_NUM_INTRAOP_THREADS"])
  return max(told, 1) if told else len(os.sched_getaffinity(0))


@contextlib.contextmanager
def plain_forms() -> Iterator[None]:
  """Keeps this thread's operations in their plain forms."""
  token = _is_plain.set(True)
  try:
    yield
  finally:
    _is_plain.reset(token)


def serves(dtype: tf.DType) -> bool:
  """Returns whether a kernel may compute the next operation, in this dtype.

  A graph that has one may yet be compiled or exported. `lowering` sees to that.
  """
  if instructions() is None or dtype != tf.float32 or _is_plain.get():
    return False
  if not tf.executing_eagerly() and (
    not tf.compat.v1.executing_eagerly_outside_functions()
    or graphs.is_under_xla()
    or graphs.is_vectorized()
    or graphs.is_in_a_dataset()  # It serializes its own graph.
    or tf_internals.save_context.in_save_context()
  ):
    return False
  return _is_on_a_cpu() and not autodiff.is_in_forward_mode()


def _is_on_a_cpu() -> bool:
  """Returns whether there is only a CPU, or the caller has asked for it."""
  if all(
    x.device_type.endswith("CPU") for x in tf.config.get_visible_devices()
  ):
    return True
  return (
    tf.DeviceSpec.from_string(
      tf_internals.device_util.current() or ""
    ).device_type
    == "CPU"
  )
