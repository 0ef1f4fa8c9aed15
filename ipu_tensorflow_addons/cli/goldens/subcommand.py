"""`ipu-addons goldens`: writes and checks fixtures."""

from __future__ import annotations

import argparse
import sys
import textwrap
from typing import TYPE_CHECKING, Iterable, Mapping

from ipu_tensorflow_addons._support import command, isolation
from ipu_tensorflow_addons.cli import common
from ipu_tensorflow_addons.cli.goldens import catalogue

if TYPE_CHECKING:
  from ipu_tensorflow_addons.cli.goldens import sets

_JSON_VERSION = 1
_WORKER_SECONDS = 600  # For one calculation, with its compilation.


def _seed(text: str) -> int:
  if not text.isdecimal() or int(text) >= 2**32:
    raise argparse.ArgumentTypeError(f"expected 0 to 2**32 - 1, not {text!r}")
  return int(text)


def add_to(subcommands: common.Subcommands) -> None:
  """Adds `goldens` to the command line."""
  parser = subcommands.add_parser(
    "goldens",
    help="write or check fixtures for other implementations",
    description="A set of fixtures has folders of inputs, outputs and "
    "gradients, as .npy files.",
  )
  actions = parser.add_subparsers(required=True, metavar="ACTION")

  generate = actions.add_parser("generate", help="write a set")
  generate.set_defaults(command=_generate)
  generate.add_argument("directory", type=command.path_as_given, metavar="DIR")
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
  check.set_defaults(command=_check)
  check.add_argument("directory", type=command.path_as_given, metavar="DIR")
  check.add_argument(
    "--against",
    type=command.path_as_given,
    metavar="DIR2",
    help="compare the results in DIR2 instead, which needs no TensorFlow",
  )
  common.add_json_flag(check)


def _generate(arguments: argparse.Namespace) -> None:
  with common.needing("numpy"):
    from ipu_tensorflow_addons.cli.goldens import sets

  directory = arguments.directory
  with isolation.Worker(_WORKER_SECONDS) as worker:
    manifest = sets.generate(worker, directory, arguments.op, arguments.seed)
  print(f"stack: {manifest['stack']}\ndevice: {manifest['device']}")
  print(f"Wrote {len(manifest['folders'])} folders into {directory}")


def _check(arguments: argparse.Namespace) -> None:
  with common.needing("numpy"):
    from ipu_tensorflow_addons.cli.goldens import files, sets

  contents = files.read_contents(arguments.directory)
  report = _print_json if arguments.json else _print_text
  if arguments.against:
    files.require_directory(arguments.against)
    rows = sets.compare(arguments.against, arguments.directory, contents)
    all_passed = report({}, rows)
  else:
    with isolation.Worker(_WORKER_SECONDS) as worker:
      computed_on = sets.start(worker)
      rows = sets.recompute(worker, arguments.directory, contents)
      all_passed = report(computed_on, rows)
  sys.exit(0 if all_passed else 1)


def _print_text(
  computed_on: Mapping[str, str], rows: Iterable[sets.Row]
) -> bool:
  """Prints each row as it comes, and returns whether all passed."""
  for key, name in computed_on.items():
    print(f"{key}: {name}")
  passed = failed = 0
  for row in rows:
    verdicts = [
      f"{part} {verdict.status:<7}" for part, verdict in row.verdicts.items()
    ]
    shapes = [
      f"{name}=[{','.join(map(str, shape))}]"
      for name, shape in row.shapes.items()
    ]
    print(f"{row.name} ", *verdicts, *shapes)
    for reason in row.reasons:
      print(textwrap.indent(reason, "  "))
    sys.stdout.flush()
    if row.reasons:
      failed += 1
    else:
      passed += 1
  print(f"{passed} passed, {failed} failed")
  return not failed


def _print_json(
  computed_on: Mapping[str, str], rows: Iterable[sets.Row]
) -> bool:
  """Prints the rows as one JSON object, and returns whether all passed."""
  folders = {
    row.name: {
      "shapes": row.shapes,
      **{part: verdict.status for part, verdict in row.verdicts.items()},
      "reasons": row.reasons,
    }
    for row in rows
  }
  ok = not any(folder["reasons"] for folder in folders.values())
  common.print_json(
    {"version": _JSON_VERSION, "ok": ok, **computed_on, "folders": folders}
  )
  return ok
