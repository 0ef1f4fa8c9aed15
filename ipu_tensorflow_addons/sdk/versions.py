"""Which versions go together, where no package's metadata says so."""

from __future__ import annotations

import re

from packaging.specifiers import SpecifierSet
from packaging.version import Version

# Our calls use `indices_are_sorted` and `QuarterTensor`, which came with it.
OLDEST_SDK = Version("3.1")
OLDEST_TENSORFLOW = Version("2.6")

_FIRST_TENSORFLOW_WITH_KERAS_3 = (2, 16)
# Each limit, and the first TensorFlow that is free of it or that declares it.
_UNDECLARED_LIMITS = {
  "numpy<1.24": (2, 7),  # NumPy 1.24 removed np.object.
  "numpy<2": (2, 18),  # NumPy 2 changed the binary interface.
  "protobuf<3.21": (2, 12),  # Protobuf 3.21 refuses code from an older protoc.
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


def keras_for(tensorflow: Version) -> SpecifierSet:
  """Returns the versions of Keras that go with a TensorFlow.

  Before Keras 3, the two kept their versions in step. An SDK's TensorFlow wheel
  does not say so.
  """
  if tensorflow.release[:2] >= _FIRST_TENSORFLOW_WITH_KERAS_3:
    return SpecifierSet(">=3")
  return SpecifierSet(f"=={tensorflow.major}.{tensorflow.minor}.*")


def undeclared_requirements(tensorflow: str) -> list[str]:
  """Returns requirements that a TensorFlow has, but that its wheel may omit."""
  version = Version(tensorflow)
  release = version.release[:2]
  requirements = [
    limit for limit, ended in _UNDECLARED_LIMITS.items() if release < ended
  ]
  if release < _FIRST_TENSORFLOW_WITH_KERAS_3:
    requirements.append(f"keras{keras_for(version)}")
  elif "numpy<2" in requirements:
    requirements.append("keras<3.16")  # It saves no weights without NumPy 2.
  elif release <= (2, 22):
    # TensorFlow sets an attribute on np.issubdtype, which NumPy 2.6 has in C.
    requirements.append("numpy<2.6")
  return requirements
