"""The command line of `ipu-addons convert`, and its report."""

from __future__ import annotations

import argparse
import functools
import os
import tempfile
from pathlib import Path
from typing import Any

from ipu_tensorflow_addons._support import command, isolation
from ipu_tensorflow_addons._support.command import UserError
from ipu_tensorflow_addons.cli import common

# By the suffix of NEW. Any name that ends in a slash is a SavedModel's too.
_FORMATS = {
  "": "saved_model",
  ".keras": "keras",
  ".onnx": "onnx",
  ".saved_model": "saved_model",
  ".savedmodel": "saved_model",
  ".tflite": "tflite",
}
_WORKER_SECONDS = 7200


def add_to(subcommands: common.Subcommands) -> None:
  """Adds `convert` to the command line."""
  parser = subcommands.add_parser(
    "convert",
    help="write an old model in a new format, and prove it the same",
    description="Writes a model in another format. It then loads the result in "
    "that format's own runtime, and keeps it only if the outputs are the same.",
  )
  add = parser.add_argument
  add(
    "old",
    type=command.path_as_given,
    metavar="OLD",
    help="an h5 or .keras file, a SavedModel of Keras 2's, or a checkpoint",
  )
  add(
    "new",
    metavar="NEW",
    help="a .keras, .onnx or .tflite file, or a new directory for a SavedModel",
  )
  add("--stock", action="store_true", help="use only Keras's own layers")
  add(
    "--keep",
    action="append",
    default=[],
    metavar="NAME",
    help="with --stock, leave the layers of this name or class as they are",
  )
  common.add_model_option(parser, "load OLD's weights into its model")
  add(
    "--hand-on-masks",
    action="store_true",
    help="with --model, say that it has the masks that it was trained with",
  )
  add(
    "--sample",
    type=command.path,
    metavar="INPUTS.npz",
    help="compare on these inputs (default: random ones)",
  )
  common.add_json_flag(parser)
  parser.set_defaults(command=functools.partial(_run, parser))


def _format_of(name: str) -> str | None:
  suffix = Path(name).suffix.lower()
  is_directory = name.endswith("/") or not suffix[1:2].isalpha()
  return _FORMATS.get(suffix) or ("saved_model" if is_directory else None)


def _run(
  parser: argparse.ArgumentParser, arguments: argparse.Namespace
) -> None:
  format_ = _format_of(arguments.new)
  if format_ is None:
    parser.error(
      "NEW must end in .keras, .onnx or .tflite, or for a SavedModel have no "
      "suffix"
    )
  if arguments.keep and not arguments.stock:
    parser.error("--keep needs --stock")
  new = command.path_as_given(arguments.new)
  _check_paths(arguments, new, is_directory=format_ == "saved_model")
  target = Path(os.path.realpath(new))
  target.parent.mkdir(parents=True, exist_ok=True)
  with tempfile.TemporaryDirectory(
    dir=target.parent, prefix=".new-"
  ) as scratch:
    request = {
      "old": str(arguments.old.absolute()),
      "format": format_,
      "stock": arguments.stock,
      "keep": arguments.keep,
      "hand_on_masks": arguments.hand_on_masks,
      "source": common.as_json(arguments.source),
      "sample": arguments.sample and str(arguments.sample),
      "scratch": scratch,
    }
    try:
      with isolation.Worker(_WORKER_SECONDS) as worker:
        result, report = worker.call(
          f"{__package__}.conversion", "convert", request
        )
    except isolation.Failure as error:
      raise UserError(f"{arguments.old}: {common.reason(error)}") from None
    os.replace(result, target)
  report = {"version": 1, "old": str(arguments.old), "new": str(new), **report}
  if arguments.json:
    common.print_json(report)
  else:
    print(*_lines(report), sep="\n")


def _check_paths(
  arguments: argparse.Namespace, new: Path, is_directory: bool
) -> None:
  """Refuses an input that is missing, or a NEW that would replace one."""
  old = arguments.old
  if not (old.exists() or Path(f"{old}.index").exists()):
    raise UserError(f"There is no file or checkpoint at {old}.")
  others = list(
    filter(None, [arguments.sample, arguments.source and arguments.source.file])
  )
  for path in others:
    if not path.is_file():
      raise UserError(f"There is no file at {path}.")
  for path in (old, *others):
    is_same = path.resolve() == new.resolve() or (
      path.exists() and new.exists() and path.samefile(new)
    )
    if is_same or path.resolve() in new.resolve().parents:
      raise UserError(f"{new} is, or is inside, {path}. Write to another name.")
  if is_directory and new.exists() and (not new.is_dir() or any(new.iterdir())):
    raise UserError(f"{new} is in use. Remove it, or write to another name.")
  if not is_directory and new.exists() and not new.is_file():
    raise UserError(f"{new} is not a file. Write to another name.")


def _lines(report: dict[str, Any]) -> list[str]:
  """Returns the report as text."""
  rows = [("Layer", "Was", "Became")]
  for layer in report["layers"]:
    became = " ".join([f"{layer['became']}.", *layer["notes"]]).rstrip(".")
    name = "".join(filter(str.isprintable, layer["name"]))
    rows.append((name, layer["was"], became))
  name_width, class_width = (max(len(row[i]) for row in rows) for i in (0, 1))
  return [
    *(f"{a:{name_width}}  {b:{class_width}}  {c}" for a, b, c in rows),
    f"Optimizer: {report['optimizer']}",
    *report["notes"],
    f"Largest differences under {report['runtime']}, on {report['inputs']}:",
    *(
      f"{output['name']}: {output['difference']:.2g} (allowed: "
      f"{output['tolerance']:.2g})"
      for output in report["outputs"]
    ),
    f"Wrote {report['new']}.",
  ]
