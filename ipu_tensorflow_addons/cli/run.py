"""`ipu-addons run`: runs an IPU program on an IPU model."""

from __future__ import annotations

import argparse
import contextlib
import functools
import os
import re
import runpy
import sys
from importlib import machinery, util
from pathlib import Path
from typing import Iterator, Sequence

from ipu_tensorflow_addons import ipu_model
from ipu_tensorflow_addons._support import command
from ipu_tensorflow_addons.cli import common, launching
from ipu_tensorflow_addons.sdk import flags, instances, stack
from ipu_tensorflow_addons.startup import children

# The modules whose frames come before the program's in a traceback.
_LAUNCHERS = (__name__, "runpy")


def add_to(subcommands: common.Subcommands) -> None:
  """Adds `run` to the command line."""
  parser = subcommands.add_parser(
    "run",
    help="run a program on the IPU model",
    description="Runs a script or a module as Python would, with a model of "
    "IPU TensorFlow in place of a Poplar SDK.",
  )
  parser.add_argument(
    "--ipus",
    type=command.count_of("IPUs"),
    metavar="N",
    help="refuse a program that asks for more IPUs (default: no limit)",
  )
  parser.add_argument(
    "--ops",
    action="append",
    default=[],
    type=command.path,
    metavar="FILE",
    help="first run this Python file, which has stand-ins for C++ operations",
  )
  launching.add_options(parser)
  parser.add_argument(
    "-m",
    action="store_true",
    dest="is_module",
    help="SCRIPT is the name of a module, as for `python -m`",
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
  # poprun takes a whole command.
  if (
    launching.is_asked(arguments)
    and re.fullmatch(r"python[\d.]*", os.path.basename(program[0]))
    and program[1:]
  ):
    arguments.is_module = program[1] == "-m" and len(program) > 2
    program = program[2 if arguments.is_module else 1 :]
  name = program[0]
  if not arguments.is_module and not os.path.exists(name):
    raise command.UserError(f"There is no script at {name}.")
  for file in arguments.ops:
    if not file.is_file():
      raise command.UserError(f"There is no file of stand-ins at {file}.")
  if launching.is_asked(arguments):
    sys.exit(_launch(arguments, program))

  sys.argv = program
  # Python put our own directory first on the path, and would put the program's.
  del sys.path[0]
  if arguments.is_module and not _is_importable(name.partition(".")[0]):
    raise command.UserError(
      f"There is no module named {name}, here or on Python's path."
    )
  with instances.joined() if arguments.joined else contextlib.nullcontext():
    try:
      _use_ipu_model(arguments.ipus, arguments.ops)
    except (flags.FlagsError, ImportError) as error:
      raise command.UserError(error) from None
    with _showing_errors_as_python_would():
      children.load_stand_ins()
      if arguments.is_module:
        sys.path.insert(0, os.getcwd())
        runpy.run_module(name, run_name="__main__", alter_sys=True)
      else:
        sys.path.insert(0, os.path.dirname(os.path.realpath(name)))
        runpy.run_path(name, run_name="__main__")


def _launch(arguments: argparse.Namespace, program: list[str]) -> int:
  """Runs this command as each instance, and returns the status of the run."""
  if stack.has_sdk():
    raise command.UserError("With a Poplar SDK, start instances with `poprun`.")
  options = [f"--ops={file}" for file in arguments.ops]
  if arguments.ipus:
    options.append(f"--ipus={arguments.ipus}")
  if (arguments.instances or 1) > 1:
    options.append("--joined")
  if arguments.is_module:
    options.append("-m")
  run = [sys.executable, "-m", "ipu_tensorflow_addons", "run"]
  return launching.launch(arguments, [*run, *options, "--", *program])


def _is_importable(name: str) -> bool:
  """Returns whether `python -m` would find a module that is in no package."""
  is_here = machinery.PathFinder.find_spec(name, [os.getcwd()])
  return bool(name and (is_here or util.find_spec(name)))


def _use_ipu_model(ipus: int | None, ops: Sequence[Path]) -> None:
  """Selects Poplar's IPU Model if there is an SDK, and else installs ours.

  Any Python that the program starts gets the same.
  """
  flags.from_environment()  # Refuses the flags that an SDK would abort on.
  if stack.has_sdk():
    os.environ[flags.VARIABLE] = flags.with_ipu_model()
  else:
    os.environ.update(children.with_model(ipus))
    os.environ.update(children.with_stand_ins(ops))
    if instances.current().size == 1:  # The program may import mpi4py.
      os.environ.update({**launching.ONE_MACHINE, **os.environ})
  command.say(
    f"ipu-addons: running on {stack.describe_ipu_model()}, not on IPUs "
    f"({stack.describe()})."
  )
  ipu_model.install(ipus)


@contextlib.contextmanager
def _showing_errors_as_python_would() -> Iterator[None]:
  """Prints a program's traceback from the program's own first frame."""
  try:
    yield
  except Exception as error:
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals.get("__name__") in _LAUNCHERS:
      frames = frames.tb_next
    if not frames and isinstance(error, ImportError):
      raise command.UserError(f"{error}.") from None
    sys.excepthook(type(error), error.with_traceback(frames), frames)
    missing = (
      getattr(error, "name", None) if isinstance(error, ImportError) else ""
    )
    keras = getattr(sys.modules.get("keras"), "__version__", "")
    if "keras" in (missing or "").split(".") and keras.startswith("3"):
      command.say(f"ipu-addons: this is Keras 3. {stack.KERAS_2_ADVICE}")
    sys.exit(1)
