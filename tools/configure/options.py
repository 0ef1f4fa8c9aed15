"""The command line of `configure`. It needs nothing installed."""

from __future__ import annotations

import argparse
import re
import sys
from typing import Callable, Sequence

from ipu_tensorflow_addons._support import command
from ipu_tensorflow_addons.sdk.hardware import MAX_SIMULATED_IPUS

_DESCRIPTION = """\
Installs TensorFlow and Keras into a virtual environment, checks that they
import, and records the environment in .bazelrc.user for Bazel's tests. It
works on the Bazel workspace that it is run in.
"""

_EPILOG = """\
environment variables:
  TF_POPLAR_BASE     a Poplar SDK, or the poplar-* directory inside one
  TF_POPLAR_SANDBOX  a Poplar source build, which has poplar/bin/popc
  PYTHON_BIN_PATH    the Python to use

examples:
  bash configure                        current TensorFlow, with Keras 3
  bash configure --stack tf_keras       current TensorFlow, with Keras 2
  bash configure --stack tf2.6          stock TensorFlow 2.6, with Keras 2.6
  bash configure TF_WHEEL KERAS_WHEEL   stock wheels of your choice
  bash configure -r requirements.txt    your own libraries too
  TF_POPLAR_BASE=DIR bash configure     an SDK, with the wheels that fit
  TF_POPLAR_BASE=DIR bash configure TF_WHEEL KERAS_WHEEL
"""


def _variable_name(text: str) -> str:
  if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", text):
    raise argparse.ArgumentTypeError(f"{text!r} is not a variable's name")
  return text


def _assignment(text: str) -> tuple[str, str]:
  name, equals, value = text.partition("=")
  if not equals:
    raise argparse.ArgumentTypeError(f"expected NAME=VALUE, not {text!r}")
  return _variable_name(name), value


def _variable_names(text: str) -> list[str]:
  return [_variable_name(name) for name in text.replace(",", " ").split()]


def _pod_size(text: str) -> int:
  if not text.isdecimal() or not 1 <= int(text) <= MAX_SIMULATED_IPUS:
    raise argparse.ArgumentTypeError(
      f"expected a number from 1 to {MAX_SIMULATED_IPUS}, not {text!r}"
    )
  return int(text)


def _url(*schemes: str) -> Callable[[str], str]:
  """Returns a parser of URLs that have one of these schemes."""

  def checked(text: str) -> str:
    scheme, colon, rest = text.strip().partition(":")
    if scheme.lower() not in schemes or not re.fullmatch(r"/+[^/\s]\S*", rest):
      raise argparse.ArgumentTypeError(
        f"expected a URL such as grpc://HOST:PORT, whose scheme is one of "
        f"{', '.join(schemes)}, not {text!r}"
      )
    return scheme.lower() + colon + rest

  return checked


def _parser() -> command.Parser:
  parser = command.Parser(
    "configure",
    advice="See `bash configure --help`.",
    usage="bash configure [TF_WHEEL KERAS_WHEEL] [options]",
    description=_DESCRIPTION,
    epilog=_EPILOG,
  )
  add = parser.add_argument_group("what to install").add_argument
  add(
    "wheels",
    nargs="*",
    metavar="TF_WHEEL KERAS_WHEEL",
    help="the two wheels: paths, or patterns that match one file each",
  )
  add("--tf-whl-path", metavar="WHEEL", help="another way to give TF_WHEEL")
  add("--keras-whl-path", metavar="WHEEL", help="likewise for KERAS_WHEEL")
  add(
    "--stack",
    type=str.lower,
    choices=["current", "tf_keras", "tf2.6"],
    help="locked stock versions, in place of wheels or an SDK",
  )
  add(
    "-r",
    "--requirement",
    type=command.path,
    action="append",
    default=[],
    dest="requirements",
    metavar="FILE",
    help="your own requirements, less TensorFlow and Keras; may be repeated",
  )

  add = parser.add_argument_group("the virtual environment").add_argument
  add(
    "--venv-path",
    metavar="PATH",
    help="where it goes (default: venv in our checkout, and otherwise in your "
    "cache); one of your own is reused",
  )
  add("--rm-venv", action="store_true", help="build it again from nothing")

  add = parser.add_argument_group("what goes in .bazelrc.user").add_argument
  add(
    "--env",
    type=_assignment,
    action="append",
    default=[],
    metavar="NAME=VALUE",
    help="a variable for tests; may be repeated",
  )
  add(
    "--environment-variables",
    type=_variable_names,
    action="extend",
    default=[],
    metavar="A,B",
    help="variables of this shell to pass to tests",
  )
  add("-c", "--disk-cache", metavar="DIR", help="a directory for Bazel's cache")
  add(
    "--simulate-ipus",
    type=_pod_size,
    metavar="N",
    help="run hardware tests on a simulated pod of N IPUs",
  )
  add(
    "--remote-executor",
    type=_url("grpc", "grpcs", "unix"),
    metavar="URL",
    help="a remote execution service to run tests on",
  )
  add(
    "--remote-cache",
    type=_url("grpc", "grpcs", "http", "https", "unix"),
    metavar="URL",
    help="a remote cache to share results through",
  )
  add("--no-user-bazelrc", action="store_true", help="leave the file alone")

  add = parser.add_argument_group("with no network").add_argument
  add(
    "--offline",
    action="store_true",
    help="give Bazel stand-ins for the modules that it would download",
  )
  return parser


def parse(arguments: Sequence[str]) -> argparse.Namespace:
  """Returns the options, with `wheels` either empty or [TensorFlow, Keras]."""
  parser = _parser()
  options = parser.parse_intermixed_args(arguments)
  named = list(filter(None, [options.tf_whl_path, options.keras_whl_path]))
  if named and options.wheels:
    parser.error("give the wheels by position or by option, not both ways")
  options.wheels = options.wheels or named
  if len(options.wheels) not in (0, 2):
    parser.error(
      "expected two wheels, TensorFlow's and Keras's, but got "
      f"{len(options.wheels)}: {', '.join(options.wheels)}"
    )
  if options.wheels and options.stack:
    parser.error("give either wheels or --stack, not both")
  return options


if __name__ == "__main__":
  parse(sys.argv[1:])
