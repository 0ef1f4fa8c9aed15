"""`ipu-addons goldens`: writes and checks fixtures."""

from __future__ import annotations

import argparse
import sys
import textwrap
from typing import TYPE_CHECKING, Any, Iterable

from ipu_tensorflow_addons._support import isolation
from ipu_tensorflow_addons.cli import common
from ipu_tensorflow_addons.cli.goldens import catalogue

if TYPE_CHECKING:
  from ipu_tensorflow_addons.cli.goldens import sets

_VERSION = 1
_SECONDS = 600  # For one calculation, with its compilation.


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
  generate.add_argument("directory", type=common.path, metavar="DIR")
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
  check.add_argument("directory", type=common.path, metavar="DIR")
  check.add_argument(
    "--against",
    type=common.path,
    metavar="DIR2",
    help="compare the results in DIR2 instead, which needs no TensorFlow",
  )
  common.add_json_flag(check)


def _run(arguments: argparse.Namespace) -> None:
  with common.needing("numpy"):
    from ipu_tensorflow_addons.cli.goldens import files

  action = _generate if arguments.action == "generate" else _check
  try:
    with isolation.Worker(_SECONDS) as worker:
      action(worker, arguments)
  except (files.GoldensError, OSError) as error:
    raise common.UserError(error) from None


def _generate(worker: isolation.Worker, arguments: argparse.Namespace) -> None:
  from ipu_tensorflow_addons.cli.goldens import sets

  directory = arguments.directory
  made = sets.generate(worker, directory, arguments.op, arguments.seed)
  print(f"stack: {made['stack']}\ndevice: {made['device']}")
  print(f"Wrote {len(made['folders'])} folders into {directory}")


def _check(worker: isolation.Worker, arguments: argparse.Namespace) -> None:
  from ipu_tensorflow_addons.cli.goldens import files, sets

  directory, heading = arguments.directory, []
  contents = files.read_contents(directory)
  if arguments.against:
    files.require_directory(arguments.against)
    rows = sets.compare(arguments.against, directory, contents)
  else:
    heading = sets.start(worker)
    rows = sets.recompute(worker, directory, contents)
  failed = (_print_json if arguments.json else _print_text)(heading, rows)
  sys.exit(1 if failed else 0)


def _reasons(row: sets.Row) -> list[str]:
  return list(
    dict.fromkeys(v.reason for v in row.verdicts.values() if v.reason)
  )


def _print_text(heading: Iterable[str], rows: Iterable[sets.Row]) -> bool:
  """Returns whether any folder failed."""
  for line in heading:
    print(line)
  failed = []
  for row in rows:
    verdicts = (f"{part} {v.status:<7}" for part, v in row.verdicts.items())
    shapes = (f"{name}={list(shape)}" for name, shape in row.shapes.items())
    print(f"{row.name} ", *verdicts, *(s.replace(" ", "") for s in shapes))
    for reason in _reasons(row):
      print(textwrap.indent(reason, "  "))
    sys.stdout.flush()
    failed.append(bool(_reasons(row)))
  print(f"{failed.count(False)} passed, {failed.count(True)} failed")
  return any(failed)


def _print_json(heading: Iterable[str], rows: Iterable[sets.Row]) -> bool:
  folders = {
    row.name: {
      "shapes": row.shapes,
      **{part: verdict.status for part, verdict in row.verdicts.items()},
      "reasons": _reasons(row),
    }
    for row in rows
  }
  failed = any(folder["reasons"] for folder in folders.values())
  ran_on = dict(line.split(": ", 1) for line in heading)
  common.print_json(
    {"version": _VERSION, "ok": not failed, **ran_on, "folders": folders}
  )
  return failed
