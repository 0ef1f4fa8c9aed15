"""How to recognise an SDK's parts, for the doctor and for `configure`."""

from __future__ import annotations

import re
import subprocess
from pathlib import Path
from typing import Mapping, NamedTuple

# The folders that only Graphcore's builds of TensorFlow and Keras have.
TENSORFLOW_IPU_FOLDER = "tensorflow/python/ipu"
KERAS_IPU_FOLDER = "keras/ipu"

# An SDK has a TensorFlow wheel for each of these CPUs, with this in its name.
# Intel's needs AVX-512. AMD's runs on Intel's CPUs too.
AMD_BUILD = "amd_znver1"
INTEL_BUILD = "intel_skylake512"

# What IPU TensorFlow prints as it aborts, if it finds another SDK's Poplar.
PACKAGE_MISMATCH = "Poplar package mismatch"

_POPC_SECONDS = 300


class PopcAnswer(NamedTuple):
  """What Poplar's compiler says of itself.

  Attributes:
    version: The SDK's version, such as "3.3.0", or None if it gave none.
    output: All that it printed, or the reason why it did not run.
  """

  version: str | None
  output: str


def ask_popc(
  popc: str | Path = "popc", environment: Mapping[str, str] | None = None
) -> PopcAnswer:
  """Runs `popc --version`, by default from PATH and with our variables."""
  try:
    output = subprocess.run(
      [popc, "--version"],
      env=environment,
      stdout=subprocess.PIPE,
      stderr=subprocess.STDOUT,
      text=True,
      errors="replace",
      timeout=_POPC_SECONDS,
      check=False,
    ).stdout
  except (OSError, subprocess.TimeoutExpired) as error:
    return PopcAnswer(None, str(error))
  version = re.search(r"POPLAR version (\d+\.\d+\.\d+\S*)", output)
  return PopcAnswer(version[1] if version else None, output)
