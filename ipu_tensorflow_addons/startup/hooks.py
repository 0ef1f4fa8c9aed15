"""Gives a process the model or the IPUs that its environment promises."""

from __future__ import annotations

import functools
import os
from typing import Any, Callable

from ipu_tensorflow_addons._support import command, import_hook
from ipu_tensorflow_addons.pod import leases, steering
from ipu_tensorflow_addons.pod.steering import IPUConfig
from ipu_tensorflow_addons.sdk import hardware, stack
from ipu_tensorflow_addons.startup import children


def install() -> None:
  """Arranges the work for when TensorFlow is imported, if it ever is."""
  import_hook.before_tensorflow(_prepare_tensorflow)


def _prepare_tensorflow() -> None:
  holds_ipus = bool(steering.held_ipus())
  model_ipus = os.environ.get(children.MODEL_IPUS)
  if holds_ipus and hardware.simulated_ipus():
    install_model(simulated_pod=True)
  elif model_ipus:
    install_model(int(model_ipus) or None)
    children.load_stand_ins()
  if holds_ipus and (hardware.simulated_ipus() or stack.has_sdk()):
    intercept_configurations(steering.confine)
  if holds_ipus:
    _log_skips_for_want_of_ipus()


def _log_skips_for_want_of_ipus() -> None:
  """Has unittest print such a skip, which a sweep must not take for a pass."""
  import unittest  # It is too slow for the start of every Python.

  add_skip = unittest.TestResult.addSkip

  def add_and_print(result: Any, test: Any, reason: str) -> None:
    if hardware.SKIPPED_FOR_TOO_FEW.search(str(reason)):
      command.say(f"{test} was skipped: {reason}")
    add_skip(result, test, reason)

  unittest.TestResult.addSkip = add_and_print  # type: ignore[assignment]


def install_model(ipus: int | None = None, simulated_pod: bool = False) -> None:
  """Does as `ipu_model.install`, from within a program's `import`.

  Raises:
    SystemExit: If that fails. A program that caught an ImportError there would
      go on to run on the host, and be taken to have run on the model.
  """
  try:
    # Bazel leaves the model out of a target that has `tensorflow = False`.
    from ipu_tensorflow_addons import ipu_model

    ipu_model.install(ipus, simulated_pod=simulated_pod)
  except Exception as error:
    raise SystemExit(
      f"The built-in IPU model could not be installed: {error}"
    ) from error


def intercept_configurations(steer: Callable[[IPUConfig], IPUConfig]) -> None:
  """Passes every configuration of the IPU system through `steer`."""
  from tensorflow.python.ipu import config, utils

  configure = config.configure_ipu_system

  @functools.wraps(configure)
  def steered(config: IPUConfig, *args: Any, **kwargs: Any) -> Any:
    config = steer(config)
    leases.sign(reset_configuration)
    return configure(config, *args, **kwargs)

  config.configure_ipu_system = utils.configure_ipu_system = steered


def reset_configuration() -> None:
  """Drops the configuration in force, and detaches from its IPUs."""
  from tensorflow.python.ipu import config

  config.reset_ipu_configuration()
