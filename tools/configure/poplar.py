"""Finds a Poplar installation, and reads its version and environment."""

from __future__ import annotations

import dataclasses
import os
import shutil
import subprocess
from pathlib import Path

from ipu_tensorflow_addons._support.command import UserError
from ipu_tensorflow_addons.sdk import versions
from ipu_tensorflow_addons.sdk.poplar import ask_popc

_SEARCH_PATHS = ("PATH", "LD_LIBRARY_PATH", "PYTHONPATH")
# What bash sets for itself, and what it is given only for the script to read.
_SHELL_STATE = ("_", "HOME", "OLDPWD", "PWD", "SHLVL")


@dataclasses.dataclass(frozen=True)
class Poplar:
  """A Poplar installation.

  Attributes:
    directory: Where `bin/popc` is. Its parent holds the SDK's wheels.
    enable_script: What bash sources to use it.
    version: The SDK's version, such as "3.3.0".
    environment: The variables that programs need in order to load it.
    fingerprint: Text that changes when the installation does.
  """

  directory: Path
  enable_script: Path
  version: str
  environment: dict[str, str]
  fingerprint: str

  def __str__(self) -> str:
    return f"Poplar {self.version} ({self.directory})"


def find(*, search_path: bool) -> Poplar | None:
  """Returns the Poplar that TF_POPLAR_BASE or TF_POPLAR_SANDBOX names.

  Args:
    search_path: Whether to look for `popc` on PATH if neither is set.
  """
  base = os.environ.get("TF_POPLAR_BASE")
  sandbox = os.environ.get("TF_POPLAR_SANDBOX")
  if base and sandbox:
    raise UserError(
      "TF_POPLAR_BASE and TF_POPLAR_SANDBOX are both set. Unset one."
    )
  if sandbox:
    root = Path(sandbox).expanduser().resolve()
    return _read(
      root / "poplar", root.parent / "activate.sh", "TF_POPLAR_SANDBOX"
    )
  popc = shutil.which("popc") if search_path else None
  if base:
    directory = _inside_sdk(Path(base).expanduser().resolve())
  elif popc:
    directory = Path(popc).resolve().parent.parent
  else:
    return None
  return _read(directory, directory / "enable.sh", "TF_POPLAR_BASE")


def _inside_sdk(directory: Path) -> Path:
  """Steps from the root of an SDK into its Poplar directory."""
  compilers = list(directory.glob("poplar*/bin/popc"))
  return compilers[0].parent.parent if len(compilers) == 1 else directory


def _read(directory: Path, enable_script: Path, variable: str) -> Poplar:
  """Describes an installation. Errors tell the user to correct `variable`."""
  popc = directory / "bin/popc"
  for required in (popc, enable_script):
    if not required.is_file():
      raise UserError(
        f"{required} does not exist, so this is not a Poplar installation. "
        f"Correct {variable}, or unset it to use stock TensorFlow."
      )
  environment = _enabled_environment(enable_script)
  version, output = ask_popc(popc, {**os.environ, **environment})
  if not version:
    raise UserError(
      f"`{popc} --version` gave no version. Check that the SDK is for this "
      f"operating system. It printed: {output.strip()}"
    )
  if why := versions.why_sdk_is_too_old(version):
    raise UserError(
      f"{why} Set {variable} to a later one than {directory}, or pass --stack "
      "current to use stock TensorFlow."
    )
  libraries = [
    (library.name, library.stat().st_size, library.stat().st_mtime_ns)
    for library in sorted(directory.glob("lib*/*"))
    if library.is_file()
  ]
  fingerprint = repr((str(directory), output, libraries))
  return Poplar(directory, enable_script, version, environment, fingerprint)


def _enabled_environment(script: Path) -> dict[str, str]:
  """Returns the variables that sourcing an `enable` script sets."""
  # Starting from so little leaves out POPLAR_SDK_ENABLED, with which the
  # script would do nothing, and shows exactly what it sets.
  inherited = (*_SEARCH_PATHS, "HOME")
  result = subprocess.run(
    ["bash", "-c", 'source "$1" >&2 && env -0', "bash", script],
    env={name: os.environ[name] for name in inherited if name in os.environ},
    stdin=subprocess.DEVNULL,
    capture_output=True,
    check=False,
  )
  if result.returncode or not result.stdout:
    raise UserError(
      f"Sourcing {script} failed, so the SDK may be incomplete. Unpack it "
      f"again. It printed: {os.fsdecode(result.stderr).strip()}"
    )
  environment = {}
  for entry in os.fsdecode(result.stdout).rstrip("\0").split("\0"):
    name, _, value = entry.partition("=")
    if name in _SEARCH_PATHS:
      # An empty entry would mean the current directory.
      value = ":".join(dict.fromkeys(filter(None, value.split(":"))))
    if name not in _SHELL_STATE:
      environment[name] = value
  return environment
