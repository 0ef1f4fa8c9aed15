"""The version, which build_pip_package may prefix with TensorFlow's."""

from __future__ import annotations

__version__ = "0.2.0"


def check_tensorflow(wheel_version: str, tensorflow_version: str) -> None:
  """Refuses a TensorFlow whose minor version the wheel was not built for."""
  built_for, tied, _ = wheel_version.partition("+")
  if tied and built_for.split(".")[:2] != tensorflow_version.split(".")[:2]:
    raise ImportError(
      f"This ipu_tensorflow_addons was built for TensorFlow {built_for}, but "
      f"TensorFlow {tensorflow_version} is installed. Build the wheel with "
      f"TF_VERSION {tensorflow_version}, or with none, and install it again."
    )
