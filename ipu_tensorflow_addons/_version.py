"""The version of this package.

Given a TF_VERSION, build_pip_package ties the wheel to that TensorFlow, and
rewrites the version here as `TF_VERSION+VERSION`.
"""

from __future__ import annotations

__version__ = "0.2.0"


def tied_tensorflow(wheel_version: str) -> str | None:
  """Returns the version of TensorFlow that a wheel is tied to, if any."""
  tensorflow_version, plus, _ = wheel_version.partition("+")
  return tensorflow_version if plus else None


def check_tensorflow(wheel_version: str, tensorflow_version: str) -> None:
  """Refuses a TensorFlow whose minor version the wheel was not built for."""
  built_for = tied_tensorflow(wheel_version)
  if (
    built_for and built_for.split(".")[:2] != tensorflow_version.split(".")[:2]
  ):
    raise ImportError(
      f"This ipu_tensorflow_addons was built for TensorFlow {built_for}, but "
      f"TensorFlow {tensorflow_version} is installed. Build the wheel with "
      f"TF_VERSION {tensorflow_version}, or with none, and install it again."
    )
