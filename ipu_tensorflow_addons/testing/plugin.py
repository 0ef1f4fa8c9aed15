"""The pytest plugin that the wheel installs, for tests that need IPUs.

pytest loads it for every project in the environment. So it changes nothing
until an option, a variable or a test asks for the IPU model or for IPUs, and it
keeps to hooks that pytest 6 has.

  tensorflow_plugin.py   The header, and absl's and TensorFlow's test cases.
  hardware_cases.py      Reserves IPUs for each case that is marked.
  dispatching.py         Orders those cases, and watches for faulty IPUs.
  tries.py               Withholds their failures, and makes the extra runs.
  crashes.py             Withholds the crashes of pytest-xdist's workers.
  shared_fixtures.py     Sets wider fixtures up anew after a failure.
  teardowns.py           Withholds the errors in their teardowns.
  configurations.py      Gives each case a fresh configuration.
  hardware_summary.py    Counts those cases, and writes the report.
"""

from __future__ import annotations

import argparse
import os
from typing import Iterator

import pytest

from ipu_tensorflow_addons._support import command, import_hook
from ipu_tensorflow_addons.pod import faults, reservations
from ipu_tensorflow_addons.sdk import flags, hardware, stack
from ipu_tensorflow_addons.startup import children, hooks
from ipu_tensorflow_addons.testing import (
  configurations,
  crashes,
  dispatching,
  hardware_cases,
  hardware_summary,
  ipus_mark,
  placement,
  shared_fixtures,
  teardowns,
  tensorflow_plugin,
  tries,
)


def pytest_addoption(parser: pytest.Parser) -> None:
  add = parser.getgroup("ipu", "tests for IPUs").addoption
  add(
    "--ipu-model",
    action="store_true",
    help="run on the IPU model. Cases that need IPUs are counted as not run.",
  )
  add(
    "--simulate-ipus",
    type=command.count_of("IPUs", hardware.MAX_SIMULATED_IPUS),
    metavar="N",
    help="run the cases that need IPUs on a simulated pod of N.",
  )
  add(
    "--exclude-ipus",
    type=command.ids,
    metavar="A,B",
    help="leave out the IPUs with these ids, and every group that has them.",
  )
  add(
    "--ipu-compare-with",
    metavar="REF",
    help="report the changes since this commit's run, and not the last one.",
  )
  add(
    "--ipu-report",
    type=command.path,
    metavar="DIR",
    help="write a sweep's report on the cases that need IPUs.",
  )


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
  """Prepares the device before any conftest.py can import TensorFlow."""
  _start(early_config, early_config.known_args_namespace)


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
  config.addinivalue_line("markers", ipus_mark.DESCRIPTION)
  _start(config, config.option)  # In case a conftest.py has named this plugin.
  inventory = hardware_summary.Inventory(config)
  config.pluginmanager.register(inventory)
  if not hasattr(config, "workerinput"):  # As pytest-xdist's workers have.
    service = config.pluginmanager.get_plugin(dispatching.__name__)
    assert service
    summary = hardware_summary.HardwareSummary(config, inventory, service)
    config.pluginmanager.register(summary)
    config.pluginmanager.register(crashes.Crashes(config, service))
  if flags.use_ipu_model() or hardware.simulated_ipus():
    config.pluginmanager.import_plugin(tensorflow_plugin.__name__)


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> Iterator[None]:
  if any(map(ipus_mark.is_on, items)):
    tensorflow_plugin.pytest_collection_modifyitems(items)
  yield


def _start(config: pytest.Config, options: argparse.Namespace) -> None:
  """Chooses the device and adds the plugins for it, unless that is done."""
  if config.pluginmanager.has_plugin(hardware_cases.__name__):
    return
  try:
    _choose_device(options)
    _exclude_ipus(options.exclude_ipus)
    is_simulated = placement.has_simulated_pod()
    if is_simulated:
      faults.read()
  except (ValueError, command.UserError) as error:
    raise pytest.UsageError(str(error)) from None

  service = dispatching.Dispatching(config)
  follower = tries.Tries(service)
  fixtures = shared_fixtures.SharedFixtures()
  cases = hardware_cases.HardwareCases(
    follower, fixtures, lambda: fresh.reset()
  )
  fresh = configurations.FreshConfigurations(
    cases.steer, is_on=options.ipu_model or is_simulated
  )
  config.pluginmanager.register(service, dispatching.__name__)
  config.pluginmanager.register(follower)
  config.pluginmanager.register(fixtures)
  config.pluginmanager.register(teardowns.Teardowns(follower, fixtures))
  config.pluginmanager.register(fresh)
  config.pluginmanager.register(cases, hardware_cases.__name__)

  has_sdk = stack.has_sdk()
  if not has_sdk and (is_simulated or flags.use_ipu_model()):
    import_hook.before_tensorflow(
      lambda: hooks.install_model(simulated_pod=is_simulated)
    )
  if has_sdk or is_simulated or flags.use_ipu_model():
    import_hook.before_tensorflow(ipus_mark.add_to_decorators)
    import_hook.before_tensorflow(fresh.watch)


def _exclude_ipus(ids: list[int] | None) -> None:
  if ids and not flags.use_ipu_model():
    reservations.check_excluded(ids, hardware.devices())
    os.environ[reservations.EXCLUDED_IPUS] = ",".join(map(str, ids))


def _choose_device(options: argparse.Namespace) -> None:
  """Sets the variables that the options stand for, which children inherit.

  Raises:
    ValueError: The options cannot be used together, or with this TensorFlow.
  """
  if options.simulate_ipus:
    if options.ipu_model or flags.use_ipu_model():
      raise ValueError(
        "--simulate-ipus cannot be used with --ipu-model, or with "
        "--use_ipu_model in TF_POPLAR_FLAGS. Choose one."
      )
    if stack.has_sdk():
      raise ValueError(
        "--simulate-ipus needs stock TensorFlow, and this is a Poplar SDK's. "
        "Leave it out, or use --ipu-model."
      )
    os.environ[hardware.SIMULATED_IPUS] = str(options.simulate_ipus)
    os.environ.update(children.with_model())
  elif options.ipu_model:
    os.environ[flags.VARIABLE] = flags.with_ipu_model()
    # The SDK's decorators refuse the model while this claims hardware.
    os.environ.pop(hardware.IPU_COUNT, None)
    if not stack.has_sdk():
      os.environ.update(children.with_model())
