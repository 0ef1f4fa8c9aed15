"""`ipu-addons run`: runs an IPU program on the built-in model."""

from __future__ import annotations

import argparse
import os
import runpy
import sys
from typing import Any

from ipu_tensorflow_addons import ipu_model
from ipu_tensorflow_addons.cli import common
from ipu_tensorflow_addons.sdk import flags, stack


def add_to(commands: Any) -> None:
  parser = commands.add_parser(
    "run",
    help="run a program on the IPU model",
    description="Runs SCRIPT as `python SCRIPT ARGS` would, with a model of "
    "IPU TensorFlow in place of a Poplar SDK.",
  )
  parser.add_argument(
    "--ipus",
    type=common.count_of("IPUs"),
    metavar="N",
    help="refuse a program that asks for more IPUs (default: no limit)",
  )
  parser.add_argument(
    "program", nargs=argparse.REMAINDER, metavar="SCRIPT [ARGS]"
  )
  parser.set_defaults(command=lambda arguments: _run(parser, arguments))


def _run(
  parser: argparse.ArgumentParser, arguments: argparse.Namespace
) -> None:
  program = arguments.program[arguments.program[:1] == ["--"] :]
  if not program:
    parser.error("give the SCRIPT to run")
  script = program[0]
  if not os.path.exists(script):
    raise common.UserError(f"There is no script at {script}.")

  sys.argv = program
  # Ours is the console script's directory, or the current one.
  del sys.path[0]
  try:
    flags.from_environment()
    if stack.has_sdk():
      model = "Poplar's IPU Model"
      os.environ["TF_POPLAR_FLAGS"] = flags.with_ipu_model()
    else:
      model = "the built-in IPU model"
    print(
      f"ipu-addons: running on {model}, not on IPUs ({stack.describe()}).",
      file=sys.stderr,
      flush=True,
    )
    ipu_model.install(arguments.ipus)
  except (flags.FlagsError, ImportError) as error:
    raise common.UserError(error) from None

  sys.path.insert(0, os.path.dirname(os.path.realpath(script)))
  try:
    runpy.run_path(script, run_name="__main__")
  except Exception as error:
    # Python would show only the program's own frames.
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename != script:
      frames = frames.tb_next
    sys.excepthook(type(error), error.with_traceback(frames), frames)
    sys.exit(1)
