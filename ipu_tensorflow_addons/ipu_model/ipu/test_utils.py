"""`ipu.test_utils`: decorators for tests that need hardware."""

from __future__ import annotations

import functools
import os
import unittest
from typing import Any, Callable

from ipu_tensorflow_addons.ipu_model import unmodelled
from ipu_tensorflow_addons.ipu_model.ipu import options
from ipu_tensorflow_addons.sdk import flags

ReportHelper = unmodelled.stand_in("ReportHelper", "pva reports")

__test__ = False  # Its names only look like tests to pytest.


def get_ci_num_ipus() -> int:
  return int(os.environ.get("TF_IPU_COUNT") or 0)


def has_ci_ipus() -> bool:
  return get_ci_num_ipus() > 0


def _preceded_by(check: Callable[[], None], func: Any = None) -> Any:
  def decorate(test: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(test)
    def checked(*args: Any, **kwargs: Any) -> Any:
      check()
      return test(*args, **kwargs)

    return checked

  return decorate if func is None else decorate(func)


def skip_if_not_enough_ipus(self: Any, num_ipus: int) -> None:
  if get_ci_num_ipus() < num_ipus:
    raise unittest.SkipTest(
      f"Requested {num_ipus} IPUs, but only {get_ci_num_ipus()} are available."
    )


def test_uses_ipus(
  num_ipus: int, allow_ipu_model: bool = False, func: Any = None
) -> Any:
  def check() -> None:
    if not allow_ipu_model:
      skip_if_not_enough_ipus(None, num_ipus)
    if get_ci_num_ipus() >= num_ipus and flags.use_ipu_model():
      raise AssertionError(
        "TF_IPU_COUNT claims hardware, but TF_POPLAR_FLAGS has "
        "--use_ipu_model. Unset one of them."
      )

  return _preceded_by(check, func)


def test_may_use_ipus_or_model(num_ipus: int, func: Any = None) -> Any:
  return test_uses_ipus(num_ipus, allow_ipu_model=True, func=func)


def skip_on_hw(func: Callable[..., Any]) -> Any:
  def check() -> None:
    if has_ci_ipus():
      raise unittest.SkipTest("This test does not run on hardware.")

  return _preceded_by(check, func)


def skip_with_asan(reason: str) -> Any:
  if not isinstance(reason, str):
    raise TypeError(f"`reason` must be a string, but is {reason!r}.")
  return unittest.skipIf("ASAN_OPTIONS" in os.environ, reason)


def add_hw_ci_connection_options(opts: Any) -> None:
  opts.device_connection.type = options.DeviceConnectionType.ON_DEMAND
  opts.device_connection.enable_remote_buffers = True
