"""A pytest plugin for absl's and TensorFlow's tests, and for the IPU model."""

from __future__ import annotations

import sys

import pytest

from ipu_tensorflow_addons import ipu_model
from ipu_tensorflow_addons.sdk import flags
from ipu_tensorflow_addons.testing import placement


def pytest_configure() -> None:
  try:
    flags.check()
  except flags.FlagsError as error:
    raise pytest.UsageError(str(error)) from None
  if flags.use_ipu_model() or placement.on_simulated_pod():
    ipu_model.install(simulated_pod=placement.on_simulated_pod())


def pytest_report_header() -> list[str]:
  return placement.header()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
  # tf.test.TestCase.test_session is a helper that only looks like a test.
  items[:] = [item for item in items if not _is_tensorflows_own(item)]

  # absltest.main() would have done this. Until then, reading a flag raises.
  absl_flags = sys.modules.get("absl.flags")
  if absl_flags:
    absl_flags.FLAGS.mark_as_parsed()


def _is_tensorflows_own(item: pytest.Item) -> bool:
  if item.name != "test_session" or not isinstance(item, pytest.Function):
    return False
  return bool(item.function.__module__.startswith("tensorflow."))
