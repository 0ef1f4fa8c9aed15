"""A pytest plugin that sends the tests' output straight to Bazel's log.

Captured output would be lost in a crash or timeout. But capturing is also what
makes a test fail when it reads stdin, so this keeps that part of it.
"""

from __future__ import annotations

import sys
from typing import Generator

import pytest
from _pytest.capture import DontReadFromInput


@pytest.hookimpl(wrapper=True, tryfirst=True)  # Before capturing starts.
def pytest_load_initial_conftests(
  early_config: pytest.Config, args: list[str]
) -> Generator[None, None, None]:
  """Turns capturing off, unless the command line chooses a way to capture."""
  options = early_config.known_args_namespace
  # A debugger needs the terminal that `bazel run` gives it.
  if options.capture in ("fd", "sys") and not sys.stdin.isatty():
    sys.stdin = DontReadFromInput()
  # An ini file's way of capturing gives way, but not one from --test_arg.
  given = early_config.invocation_params.args
  if not any(argument.startswith("--capture") for argument in given):
    options.capture = "no"
    args.append("--capture=no")
  return (yield)
