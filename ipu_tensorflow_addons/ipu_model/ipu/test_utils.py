"""`ipu.test_utils`: decorators for tests that need hardware."""

from __future__ import annotations

import functools
import os
import unittest
from typing import Any, Callable

from ipu_tensorflow_addons.ipu_model.ipu import config
from ipu_tensorflow_addons.sdk import flags, hardware

_Test = Callable[..., Any]

__test__ = False  # Its names only look like tests to pytest.


def get_ci_num_ipus() -> int:
  """Returns how many real IPUs TF_IPU_COUNT says that there are."""
  return int(os.environ.get(hardware.IPU_COUNT) or 0)


def has_ci_ipus() -> bool:
  return get_ci_num_ipus() > 0


def skip_if_not_enough_ipus(self: object, num_ipus: int) -> None:
  """Skips the test that calls it, unless there are `num_ipus` real IPUs."""
  if get_ci_num_ipus() < num_ipus:
    raise unittest.SkipTest(
      f"Requested {num_ipus} IPUs, but only {get_ci_num_ipus()} are available."
    )


def test_uses_ipus(
  num_ipus: int, allow_ipu_model: bool = False, func: _Test | None = None
) -> Callable[..., Any]:
  """Decorates a test to be skipped unless it can have `num_ipus` IPUs."""

  def check() -> None:
    if not allow_ipu_model:
      skip_if_not_enough_ipus(None, num_ipus)
    if get_ci_num_ipus() >= num_ipus and flags.use_ipu_model():
      raise AssertionError(
        "TF_IPU_COUNT claims hardware, but TF_POPLAR_FLAGS has "
        "--use_ipu_model. Unset one of them."
      )

  if func is None:
    return functools.partial(_preceded_by, check)
  return _preceded_by(check, func)


def test_may_use_ipus_or_model(
  num_ipus: int, func: _Test | None = None
) -> Callable[..., Any]:
  """Decorates a test that can use the model if there are too few IPUs."""
  return test_uses_ipus(num_ipus, allow_ipu_model=True, func=func)


def skip_on_hw(func: _Test) -> _Test:
  """Decorates a test to be skipped if there are real IPUs."""

  def check() -> None:
    if has_ci_ipus():
      raise unittest.SkipTest("This test does not run on hardware.")

  return _preceded_by(check, func)


def skip_with_asan(reason: str) -> Callable[[_Test], _Test]:
  """Returns a decorator that skips a test under AddressSanitizer."""
  if not isinstance(reason, str):
    raise TypeError(f"`reason` must be a string, but is {reason!r}.")
  return unittest.skipIf("ASAN_OPTIONS" in os.environ, reason)


def add_hw_ci_connection_options(opts: config.IPUConfig) -> None:
  """Sets a configuration to wait for IPUs that other tests are using."""
  opts.device_connection.type = config.DeviceConnectionType.ON_DEMAND
  opts.device_connection.enable_remote_buffers = True


def _preceded_by(check: Callable[[], None], test: _Test) -> _Test:
  """Returns a test that calls `check` first, each time that it runs."""

  @functools.wraps(test)
  def checked(*args: Any, **kwargs: Any) -> Any:
    check()
    return test(*args, **kwargs)

  return checked
