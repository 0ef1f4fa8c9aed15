"""`ipu-addons run`: runs an IPU program on an IPU model."""

from __future__ import annotations

import argparse
import functools
import os
import runpy
import sys

from ipu_tensorflow_addons import ipu_model
from ipu_tensorflow_addons._support import command
from ipu_tensorflow_addons.cli import common
from ipu_tensorflow_addons.sdk import flags, stack


def add_to(subcommands: common.Subcommands) -> None:
  """Adds `run` to the command line."""
  parser = subcommands.add_parser(
    "run",
    help="run a program on the IPU model",
    description="Runs SCRIPT as `python SCRIPT ARGS` would, with a model of "
    "IPU TensorFlow in place of a Poplar SDK.",
  )
  parser.add_argument(
    "--ipus",
    type=command.count_of("IPUs"),
    metavar="N",
    help="refuse a program that asks for more IPUs (default: no limit)",
  )
  parser.add_argument(
    "program", nargs=argparse.REMAINDER, metavar="SCRIPT [ARGS]"
  )
  parser.set_defaults(command=functools.partial(_run, parser))


def _run(
  parser: argparse.ArgumentParser, arguments: argparse.Namespace
) -> None:
  program = arguments.program
  if program[:1] == ["--"]:
    program = program[1:]
  if not program:
    parser.error("give the SCRIPT to run")
  script = program[0]
  if not os.path.exists(script):
    raise command.UserError(f"There is no script at {script}.")

  sys.argv = program
  # Python put our own directory first on the path, and would put the script's.
  del sys.path[0]
  try:
    _use_ipu_model(arguments.ipus)
  except (flags.FlagsError, ImportError) as error:
    raise command.UserError(error) from None
  sys.path.insert(0, os.path.dirname(os.path.realpath(script)))
  _run_script(script)


def _use_ipu_model(ipus: int | None) -> None:
  """Selects Poplar's IPU Model if there is an SDK, and else installs ours."""
  flags.from_environment()  # Refuses the flags that an SDK would abort on.
  if stack.has_sdk():
    os.environ[flags.VARIABLE] = flags.with_ipu_model()
  command.say(
    f"ipu-addons: running on {stack.describe_ipu_model()}, not on IPUs "
    f"({stack.describe()})."
  )
  ipu_model.install(ipus)


def _run_script(script: str) -> None:
  """Runs a script. As under Python, a traceback starts at its own frame."""
  try:
    runpy.run_path(script, run_name="__main__")
  except Exception as error:
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename != script:
      frames = frames.tb_next
    sys.excepthook(type(error), error.with_traceback(frames), frames)
    sys.exit(1)
