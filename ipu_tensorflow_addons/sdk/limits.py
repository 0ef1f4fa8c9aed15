"""The limits on versions that no package's metadata states."""

from __future__ import annotations

import re

from packaging.version import Version

# Our calls use `indices_are_sorted` and `QuarterTensor`, which came with it.
OLDEST_SDK = Version("3.1")

# The first TensorFlow that is free of each limit, or that declares it.
_LIMITS = {
  "numpy<1.24": (2, 7),  # It removed np.object.
  "numpy<2": (2, 18),  # It changed the binary interface.
  "protobuf<3.21": (2, 12),  # It refuses code from an older protoc.
}


def sdk_release(version: str) -> tuple[int, ...]:
  """Returns the major and minor number, on which an SDK's parts agree.

  They can differ in the rest: wheels named gc2.5.1 came with Poplar 2.5.0.
  """
  return tuple(map(int, re.findall(r"\d+", version)[:2]))


def why_sdk_is_too_old(version: str) -> str:
  """Returns why we cannot use this version of the SDK, or nothing if we can."""
  if sdk_release(version) >= OLDEST_SDK.release:
    return ""
  return (
    f"This is Poplar SDK {version}, but ipu_tensorflow_addons calls operations "
    f"that need SDK {OLDEST_SDK} or later."
  )


def undeclared(tensorflow: str) -> list[str]:
  """Returns the requirements without which this TensorFlow does not work."""
  release = Version(tensorflow).release[:2]
  limits = [limit for limit, free in _LIMITS.items() if release < free]
  if release < (2, 16):
    limits.append("keras=={}.{}.*".format(*release))
  elif "numpy<2" in limits:
    limits.append("keras<3.16")  # It saves no weights without NumPy 2.
  return limits
