"""A pytest plugin for absl's and TensorFlow's tests, and for the IPU model.

Bazel's runner always loads it. Under plain pytest, a `conftest.py` names it in
`pytest_plugins`.
"""

from __future__ import annotations

import sys

import pytest

from ipu_tensorflow_addons.sdk import flags, stack
from ipu_tensorflow_addons.testing import import_hook, placement


def pytest_configure(config: pytest.Config) -> None:
  config.addinivalue_line(
    "markers", "exhaustive: runs in exhaustive_tests, and not in all_tests"
  )
  try:
    flags.check()
  except flags.FlagsError as error:
    raise pytest.UsageError(str(error)) from None
  wants_model = flags.use_ipu_model() or placement.on_simulated_pod()
  if wants_model and not stack.has_sdk():
    import_hook.before_tensorflow(_install_model)


def pytest_report_header() -> list[str]:
  return placement.header()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
  items[:] = [item for item in items if not _is_tensorflow_helper(item)]

  # absltest.main() would have done this. Until then, reading a flag raises.
  absl_flags = sys.modules.get("absl.flags")
  if absl_flags:
    absl_flags.FLAGS.mark_as_parsed()


def _install_model() -> None:
  """Installs the built-in IPU model, or fails the test.

  This runs within a test's `import`. A test that caught an ImportError there
  would go on to pass on the host, under a header that names the model.
  """
  try:
    # Bazel leaves the model out of a target that has `tensorflow = False`.
    from ipu_tensorflow_addons import ipu_model

    ipu_model.install(simulated_pod=placement.on_simulated_pod())
  except Exception as error:
    pytest.fail(f"The built-in IPU model could not be installed: {error}")


def _is_tensorflow_helper(item: pytest.Item) -> bool:
  """Returns whether this is `tf.test.TestCase.test_session`, a mere helper."""
  if item.name != "test_session" or not isinstance(item, pytest.Function):
    return False
  return bool(item.function.__module__.startswith("tensorflow."))
