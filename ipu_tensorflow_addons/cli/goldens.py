"""`ipu-addons goldens`: writes and checks fixtures."""

from __future__ import annotations

import argparse
import sys
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Any, Iterable

from ipu_tensorflow_addons.goldens import catalogue
from ipu_tensorflow_addons.testing import isolation

if TYPE_CHECKING:
  from ipu_tensorflow_addons.goldens import sets

_SECONDS = 600  # For one calculation, with its compilation.


def _path(text: str) -> Path:
  return Path(text).expanduser()


def _seed(text: str) -> int:
  if not text.isdecimal() or int(text) >= 2**32:
    raise argparse.ArgumentTypeError(f"expected 0 to 2**32 - 1, not {text!r}")
  return int(text)


def add_to(commands: Any) -> None:
  parser = commands.add_parser(
    "goldens",
    help="write or check fixtures for other implementations",
    description="A set of fixtures has folders of inputs, outputs and "
    "gradients, as .npy files.",
  )
  parser.set_defaults(command=_run)
  actions = parser.add_subparsers(
    required=True, metavar="ACTION", dest="action"
  )

  generate = actions.add_parser("generate", help="write a set")
  generate.add_argument("directory", type=_path, metavar="DIR")
  generate.add_argument(
    "--op",
    type=str.lower,
    choices=catalogue.OPERATIONS,
    default=catalogue.TENSORDOT,
    metavar="NAME",
    help="one of %(choices)s (default: %(default)s)",
  )
  generate.add_argument(
    "--seed", type=_seed, default=123456, help="default: %(default)s"
  )

  check = actions.add_parser("check", help="recompute a set, and compare")
  check.add_argument("directory", type=_path, metavar="DIR")
  check.add_argument(
    "--against",
    type=_path,
    metavar="DIR2",
    help="compare the results in DIR2 instead, which needs no TensorFlow",
  )


def _run(arguments: argparse.Namespace) -> None:
  try:  # Not at the top, so that `doctor` works without NumPy.
    from ipu_tensorflow_addons.goldens import files, sets
  except ImportError as error:
    sys.exit(f"ipu-addons: error: {error}. Run `pip install numpy`.")

  directory = arguments.directory
  try:
    with isolation.Worker(_SECONDS) as worker:
      if arguments.action == "generate":
        made = sets.generate(worker, directory, arguments.op, arguments.seed)
        print(f"stack: {made['stack']}\ndevice: {made['device']}")
        print(f"Wrote {len(made['folders'])} folders into {directory}")
        return
      contents = files.read_contents(directory)
      if arguments.against:
        files.require_directory(arguments.against)
        rows = sets.compare(arguments.against, directory, contents)
      else:
        print(*sets.start(worker), sep="\n")
        rows = sets.recompute(worker, directory, contents)
      failed = _show(rows)
  except (files.GoldensError, OSError) as error:
    sys.exit(f"ipu-addons: error: {error}")
  except KeyboardInterrupt:
    sys.exit(130)
  print(f"{len(contents.folders) - failed} passed, {failed} failed")
  sys.exit(1 if failed else 0)


def _show(rows: Iterable[sets.Row]) -> int:
  """Returns how many folders failed."""
  failed = 0
  for row in rows:
    verdicts = (f"{part} {v.status:<7}" for part, v in row.verdicts.items())
    shapes = (f"{name}={list(shape)}" for name, shape in row.shapes.items())
    print(f"{row.name} ", *verdicts, *(s.replace(" ", "") for s in shapes))
    reasons = dict.fromkeys(v.reason for v in row.verdicts.values() if v.reason)
    for reason in reasons:
      print(textwrap.indent(reason, "  "))
    sys.stdout.flush()
    failed += bool(reasons)
  return failed
