"""Gathers the facts about an environment, and runs each check of it."""

from __future__ import annotations

import os
import platform
import re
import subprocess
from typing import Any, Iterator, NamedTuple

from ipu_tensorflow_addons import _version
from ipu_tensorflow_addons._support import isolation
from ipu_tensorflow_addons.cli.doctor import versions
from ipu_tensorflow_addons.sdk import flags, hardware, limits, stack

PASSED, FAILED, NOT_RUN = "passed", "failed", "not run"

_PROBES_MODULE = "ipu_tensorflow_addons.cli.doctor.probes"
_PROBES = {
  "import": "imports",
  "xla": "xla",
  "gradient": "gradient",
  "strings": "strings",
}
_SECONDS = 300
_LINES_OF_LOG = 4
_ENABLE = "Source the `enable` script of the SDK that TensorFlow came with."
# What a failure says, and its fix.
_FIXES = {
  r"Poplar package mismatch|libpoplar|libpvti|popdist": _ENABLE,
  r"signal 4\b|to use AVX": "Install a TensorFlow that is built for this CPU. "
  "In an SDK, the amd_znver1 wheel needs no AVX-512.",
  r"Unknown flag.*XLA_FLAGS": "Correct or unset XLA_FLAGS and TF_XLA_FLAGS.",
  r"KERAS_BACKEND|No module named '(jax|torch)'": "Set "
  "KERAS_BACKEND=tensorflow.",
  r"tf_keras|TF_USE_LEGACY_KERAS": "Unset TF_USE_LEGACY_KERAS.",
  r"did not finish|signal 9\b": "Free some memory and CPU, and try again.",
}


class Finding(NamedTuple):
  name: str
  status: str = PASSED
  detail: str = ""
  fix: str = ""


def examine() -> tuple[dict[str, Any], list[Finding]]:
  """Returns the facts by name, and what each check found."""
  try:
    ipus, counting = hardware.count_ipus(), Finding("ipus")
    simulated = bool(hardware.simulated_ipus())
  except ValueError as error:
    ipus, simulated = None, False
    counting = Finding("ipus", FAILED, str(error), "Correct or unset it.")
  poplar = _poplar_version()
  facts = {
    "ipu_tensorflow_addons": _version.__version__,
    "python": platform.python_version(),
    "tensorflow": stack.tensorflow_version(),
    "tensorflow_build": "Poplar SDK" if stack.has_sdk() else "stock",
    **{name: stack.installed(name) for name in versions.COMPANIONS},
    "poplar_sdk": poplar,
    "flags": os.environ.get("TF_POPLAR_FLAGS", ""),
    "simulated_ipus" if simulated else "ipus": ipus,
  }
  conflict = versions.conflict()
  findings = [
    Finding("versions", FAILED, *conflict) if conflict else Finding("versions"),
    _check_sdk(poplar),
    _check_flags(),
    counting,
  ]
  return facts, [*findings, *_probe(conflict[1] if conflict else "")]


def _poplar_version() -> str | None:
  try:
    answer = subprocess.run(
      ["popc", "--version"], capture_output=True, timeout=_SECONDS, check=False
    )
  except (OSError, subprocess.TimeoutExpired):
    return None
  text = answer.stdout.decode(errors="replace")
  found = re.search(r"POPLAR version (\S+)", text)
  return found[1] if found else None


def _check_sdk(poplar: str | None) -> Finding:
  if stack.has_sdk() and not poplar:
    why = "TensorFlow is built for IPUs, but no `popc` on PATH runs."
    return Finding("sdk", FAILED, why, _ENABLE)
  if poplar and not stack.has_sdk():
    why = f"Poplar {poplar} is enabled, but this TensorFlow cannot use IPUs."
    fix = "Install the SDK's TensorFlow and Keras wheels, or do not enable it."
    return Finding("sdk", FAILED, why, fix)
  if poplar and (why := limits.why_sdk_is_too_old(poplar)):
    fix = "Enable a later SDK, and install its TensorFlow and Keras wheels."
    return Finding("sdk", FAILED, why, fix)
  return Finding("sdk")


def _check_flags() -> Finding:
  try:
    flags.check()
  except flags.FlagsError as error:
    fix = "Correct or unset TF_POPLAR_FLAGS."
    return Finding("flags", FAILED, str(error), fix)
  return Finding("flags")


def _probe(fix_of_versions: str) -> Iterator[Finding]:
  imports = True
  with isolation.Worker(_SECONDS) as worker:
    for name, function in _PROBES.items():
      if not imports:
        yield Finding(name, NOT_RUN)
        continue
      try:
        worker.call(_PROBES_MODULE, function)
        yield Finding(name)
      except isolation.Failure as failure:
        imports = name != "import"
        evidence = f"{failure}\n{failure.log}"
        fixes = (fix for p, fix in _FIXES.items() if re.search(p, evidence))
        fix = next(fixes, fix_of_versions or _reinstall())
        yield Finding(name, FAILED, _summary(failure), fix)


def _summary(failure: isolation.Failure) -> str:
  lines = str(failure).splitlines()[:_LINES_OF_LOG]
  if not failure.log.startswith("Traceback"):
    lines += failure.log.splitlines()[-_LINES_OF_LOG:]
  return "\n".join(line for line in lines if line.strip())


def _reinstall() -> str:
  pins = map("==".join, versions.tensorflows().items())
  install = (
    "install the SDK's TensorFlow and Keras wheels again"
    if stack.has_sdk()
    else "run " + versions.pip("install", "--force-reinstall", *pins)
  )
  return (
    "Rebuild any library or custom op that was built for another TensorFlow. "
    f"If there is none, {install}"
  )
