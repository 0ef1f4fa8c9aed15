"""Gathers the facts about an environment, and runs each check of it."""

from __future__ import annotations

import os
import platform
import re
from typing import Dict, Iterator, NamedTuple, Union

from ipu_tensorflow_addons import _version
from ipu_tensorflow_addons._support import isolation
from ipu_tensorflow_addons.cli.doctor import distributions
from ipu_tensorflow_addons.sdk import flags, hardware, poplar, stack, versions

PASSED, FAILED, NOT_RUN = "passed", "failed", "not run"

# What is installed and set, by name. None stands for what is absent.
Facts = Dict[str, Union[str, int, None]]

_PROBES_MODULE = "ipu_tensorflow_addons.cli.doctor.probes"
# The name of each check, and the function of that module which makes it.
_PROBES = {
  "import": "import_layers",
  "kernels": "run_kernels",
  "xla": "compile_with_xla",
  "gradient": "differentiate",
  "strings": "pass_strings_through_a_queue",
}
_PROBE_SECONDS = 300
_LINES_OF_LOG = 4

_ENABLE_SDK = "Source the `enable` script of the SDK that TensorFlow came with."
# A pattern to search a probe's failure for, and the fix if it is found.
_KNOWN_FAILURES = {
  f"{poplar.PACKAGE_MISMATCH}|libpoplar|libpvti|popdist": _ENABLE_SDK,
  r"signal 4\b|to use AVX": (
    "Install a TensorFlow that is built for this CPU. In an SDK, the "
    f"{poplar.AMD_BUILD} wheel needs no AVX-512."
  ),
  r"Unknown flag.*XLA_FLAGS": "Correct or unset XLA_FLAGS and TF_XLA_FLAGS.",
  r"KERAS_BACKEND|No module named '(jax|torch)'": (
    "Set KERAS_BACKEND=tensorflow."
  ),
  r"tf_keras|TF_USE_LEGACY_KERAS": (
    "Unset TF_USE_LEGACY_KERAS, or install the tf_keras of this TensorFlow."
  ),
  r"IPU_ADDONS_KERNELS": "Correct or unset IPU_ADDONS_KERNELS.",
  r"did not finish|signal 9\b": "Free some memory and CPU, and try again.",
}


class Finding(NamedTuple):
  """The result of one check. A failure always has a `detail` and a `fix`."""

  name: str
  status: str = PASSED
  detail: str = ""
  fix: str = ""


def examine() -> tuple[Facts, list[Finding]]:
  """Returns the facts about this environment, and what each check found."""
  poplar_version = poplar.ask_popc().version
  ipu_facts, ipus_finding = _count_ipus()
  facts: Facts = {
    "ipu_tensorflow_addons": _version.__version__,
    "python": platform.python_version(),
    "tensorflow": stack.tensorflow_version(),
    "tensorflow_build": "Poplar SDK" if stack.has_sdk() else "stock",
    **{name: stack.installed(name) for name in distributions.COMPANIONS},
    "poplar_sdk": poplar_version,
    "flags": os.environ.get(flags.VARIABLE, ""),
    **ipu_facts,
  }
  versions_finding = _check_versions()
  return facts, [
    versions_finding,
    _check_sdk(poplar_version),
    _check_flags(),
    ipus_finding,
    *_run_probes(default_fix=versions_finding.fix or _how_to_reinstall()),
  ]


def _count_ipus() -> tuple[Facts, Finding]:
  try:
    name = "simulated_ipus" if hardware.simulated_ipus() else "ipus"
    return {name: hardware.count_ipus()}, Finding("ipus")
  except ValueError as error:
    fix = "Correct or unset it."
    return {"ipus": None}, Finding("ipus", FAILED, str(error), fix)


def _check_versions() -> Finding:
  if conflict := distributions.find_conflict():
    return Finding("versions", FAILED, conflict.detail, conflict.fix)
  return Finding("versions")


def _check_sdk(poplar_version: str | None) -> Finding:
  """Checks that Poplar is enabled if, and only if, TensorFlow can use it."""
  if not poplar_version:
    if not stack.has_sdk():
      return Finding("sdk")
    why = "TensorFlow is built for IPUs, but no `popc` on PATH runs."
    return Finding("sdk", FAILED, why, _ENABLE_SDK)
  if not stack.has_sdk():
    why = (
      f"Poplar {poplar_version} is enabled, but this TensorFlow cannot use "
      "IPUs."
    )
    fix = "Install the SDK's TensorFlow and Keras wheels, or do not enable it."
    return Finding("sdk", FAILED, why, fix)
  if why := versions.why_sdk_is_too_old(poplar_version):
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


def _run_probes(default_fix: str) -> Iterator[Finding]:
  """Tries TensorFlow out in another process, where a crash is only a finding.

  Args:
    default_fix: The advice for a failure that is not in `_KNOWN_FAILURES`.
  """
  can_import = True
  with isolation.Worker(_PROBE_SECONDS) as worker:
    for name, function in _PROBES.items():
      if not can_import:
        yield Finding(name, NOT_RUN)
        continue
      try:
        detail = worker.call(_PROBES_MODULE, function)
      except isolation.Failure as failure:
        if name == "import":
          can_import = False
        fix = _known_fix(failure) or default_fix
        yield Finding(name, FAILED, _summarise(failure), fix)
      else:
        yield Finding(name, detail=detail or "")


def _known_fix(failure: isolation.Failure) -> str | None:
  for pattern, fix in _KNOWN_FAILURES.items():
    if re.search(pattern, f"{failure}\n{failure.log}"):
      return fix
  return None


def _summarise(failure: isolation.Failure) -> str:
  """Returns the start of the error and, after a crash, the end of the log."""
  lines = str(failure).splitlines()[:_LINES_OF_LOG]
  if not failure.log.startswith("Traceback"):
    lines += failure.log.splitlines()[-_LINES_OF_LOG:]
  return "\n".join(line for line in lines if line.strip())


def _how_to_reinstall() -> str:
  if stack.has_sdk():
    install = "install the SDK's TensorFlow and Keras wheels again"
  else:
    found = distributions.tensorflows()
    pins = [f"{name}=={version}" for name, version in found.items()]
    pip = distributions.pip_command("install", "--force-reinstall", *pins)
    install = f"run {pip}"
  return (
    "Rebuild any library or custom op that was built for another TensorFlow. "
    f"If there is none, {install}"
  )
