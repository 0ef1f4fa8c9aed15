"""A pytest plugin for absl's and TensorFlow's tests, on any device.

Bazel's runner always loads it, and `plugin` does when it is asked for a device.
Both have imported it by then, hence PYTEST_DONT_REWRITE.
"""

from __future__ import annotations

import sys
from typing import Any

import pytest

from ipu_tensorflow_addons.sdk import flags
from ipu_tensorflow_addons.testing import placement


def pytest_configure(config: pytest.Config) -> None:
  config.addinivalue_line(
    "markers", "exhaustive: runs in exhaustive_tests, and not in all_tests"
  )
  try:
    flags.check()
  except flags.FlagsError as error:
    raise pytest.UsageError(str(error)) from None


def pytest_report_header() -> list[str]:
  return placement.header()


def pytest_terminal_summary(terminalreporter: Any) -> None:
  # Only TensorFlow can load them, so the header cannot know.
  library = sys.modules.get("ipu_tensorflow_addons.backends.native.library")
  kernels = library.describe() if library else "none of ours were imported"
  terminalreporter.write_line(f"kernels: {kernels}")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
  items[:] = [item for item in items if not _is_tensorflow_helper(item)]

  # absltest.main() would have done this. Until then, reading a flag raises.
  absl_flags = sys.modules.get("absl.flags")
  if absl_flags:
    absl_flags.FLAGS.mark_as_parsed()


def _is_tensorflow_helper(item: pytest.Item) -> bool:
  """Returns whether this is `tf.test.TestCase.test_session`, a mere helper."""
  if item.name != "test_session" or not isinstance(item, pytest.Function):
    return False
  return bool(item.function.__module__.startswith("tensorflow."))
