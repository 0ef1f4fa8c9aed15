"""Decides whether wheels fit each other, the SDK, the Python and the CPU."""

from __future__ import annotations

import re
from pathlib import Path

from packaging.specifiers import SpecifierSet

from ipu_tensorflow_addons._support.command import UserError
from ipu_tensorflow_addons.sdk import versions
from ipu_tensorflow_addons.sdk.poplar import AMD_BUILD, INTEL_BUILD
from tools.configure import wheels
from tools.configure.interpreter import Interpreter
from tools.configure.poplar import Poplar
from tools.configure.wheels import Wheel


def cpu_features() -> set[str]:
  """Returns the words of /proc/cpuinfo, among them the vendor and the flags."""
  return set(Path("/proc/cpuinfo").read_text().split())


def check(
  tensorflow: Wheel,
  keras: Wheel,
  poplar: Poplar | None,
  python: Interpreter,
  cpu: set[str],
) -> None:
  """Raises a UserError that names both sides of the first mismatch."""
  if not re.match("tensorflow|tf_nightly", tensorflow.project):
    raise UserError(
      f"The first wheel must be TensorFlow's, but is {tensorflow}."
    )
  if not keras.project.startswith("keras"):
    raise UserError(f"The second wheel must be Keras's, but is {keras}.")
  for wheel in (tensorflow, keras):
    if problem := _sdk_problem(wheel, poplar):
      raise UserError(problem)
    if problem := _machine_problem(wheel, python, cpu):
      raise UserError(problem)
  needed = _keras_versions(tensorflow)
  if not needed.contains(keras.version, prereleases=True):
    raise UserError(
      f"TensorFlow {tensorflow.version} needs Keras {needed}, but {keras} is "
      f"Keras {keras.version}. Give wheels that belong together."
    )


def choose_from_sdk(
  poplar: Poplar, python: Interpreter, cpu: set[str]
) -> tuple[Wheel, Wheel]:
  """Returns the SDK's TensorFlow and Keras wheels for this Python and CPU."""
  sdk = poplar.directory.parent
  own_build = AMD_BUILD if "AuthenticAMD" in cpu else INTEL_BUILD

  def choose(pattern: str) -> Wheel:
    candidates = [wheels.read(path) for path in sorted(sdk.glob(pattern))]
    if not candidates:
      raise UserError(
        f"The SDK in {sdk} has no {pattern}. Give the wheels: "
        "bash configure TF_WHEEL KERAS_WHEEL"
      )
    # If none fits, `check` explains what is wrong with the best.
    return min(
      candidates,
      key=lambda wheel: (
        bool(_sdk_problem(wheel, poplar)),
        bool(_machine_problem(wheel, python, cpu)),
        own_build not in wheel.path.name,
      ),
    )

  return choose("tensorflow-2.*.whl"), choose("keras-*.whl")


def _sdk_problem(wheel: Wheel, poplar: Poplar | None) -> str | None:
  """Returns why a wheel cannot be used with this SDK, or with none."""
  if poplar is None:
    if not wheel.for_ipus:
      return None
    return (
      f"{wheel} is built for IPUs and needs its Poplar SDK. "
      "Set TF_POPLAR_BASE to the SDK's directory."
    )
  if not wheel.for_ipus:
    return (
      f"{wheel} is a stock build, which cannot use {poplar}. Give the SDK's "
      "wheels, or unset TF_POPLAR_BASE and TF_POPLAR_SANDBOX."
    )
  release = versions.sdk_release(poplar.version)
  if wheel.sdk_version and versions.sdk_release(wheel.sdk_version) != release:
    return (
      f"{wheel} is from SDK {wheel.sdk_version}, but the SDK is {poplar}. "
      "Use wheels and Poplar from the same SDK."
    )
  return None


def _machine_problem(
  wheel: Wheel, python: Interpreter, cpu: set[str]
) -> str | None:
  """Returns why a wheel cannot be used with this Python or this CPU."""
  if wanted := _other_python_wanted(wheel, python):
    return (
      f"{wheel} is for {wanted}, but this is {python}. Set PYTHON_BIN_PATH to "
      "a Python that fits, or give another wheel."
    )
  if INTEL_BUILD in wheel.path.name and "avx512f" not in cpu:
    return (
      f"{wheel} needs AVX-512, which this CPU lacks. Use the {AMD_BUILD} wheel."
    )
  return None


def _other_python_wanted(wheel: Wheel, python: Interpreter) -> str | None:
  """Describes the Python that a wheel is for, unless this one will do."""
  if not python.supports(wheel.parsed_tags):
    minor = re.match(r"cp3(\d+)", wheel.tags)
    return f"Python 3.{minor[1]} ({wheel.tags})" if minor else wheel.tags
  if python.version not in wheel.pythons:
    return f"Python {wheel.pythons}"
  return None


def _keras_versions(tensorflow: Wheel) -> SpecifierSet:
  """Returns the versions of Keras that a TensorFlow wheel works with."""
  for requirement in tensorflow.requirements:
    if requirement.name.lower() == "keras":
      return requirement.specifier
  return versions.keras_for(tensorflow.version)
