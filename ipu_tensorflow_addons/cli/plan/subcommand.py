"""`ipu-addons plan`: cuts a model into pipeline stages, and shows why."""

from __future__ import annotations

import argparse
import functools
import json
import re
from pathlib import Path
from typing import Callable

from ipu_tensorflow_addons._support import command, files, isolation, limits
from ipu_tensorflow_addons._support.command import UserError
from ipu_tensorflow_addons.cli import common
from ipu_tensorflow_addons.planning import formats, ipus

# A last resort, for a stall that `saved_models` cannot interrupt by itself.
_WORKER_SECONDS = 1800


def _proportion(text: str) -> float:
  if not re.fullmatch(r"\d*\.?\d+", text) or not 0 < float(text) <= 1:
    raise argparse.ArgumentTypeError(
      f"expected a number above 0 and at most 1, not {text!r}"
    )
  return float(text)


def _shape(text: str) -> list[int]:
  """Parses sizes such as `224,224,3`, `224x224x3` or `(224, 224, 3)`."""
  sizes = re.split(r"\s*[,x]\s*", text.lower().strip("[](), "))
  if sizes == [""]:
    return []  # Each sample is a scalar.
  parse_size = command.count_of("elements")
  return [parse_size(size) for size in sizes]


def _ending_in(*suffixes: str) -> Callable[[str], Path]:
  """Returns a parser of paths that have one of these suffixes."""

  def path(text: str) -> Path:
    if Path(text).suffix.lower() not in suffixes:
      raise argparse.ArgumentTypeError(
        f"expected a name that ends in {' or '.join(suffixes)}, not {text!r}"
      )
    return command.path_as_given(text)

  return path


def add_to(subcommands: common.Subcommands) -> None:
  """Adds `plan` to the command line."""
  parser = subcommands.add_parser(
    "plan",
    help="cut a model into a pipeline",
    description="Finds the best cut of a model's inference into one stage for "
    "each IPU. Its cycles and memory are estimates, and it needs no IPU.",
  )
  add = parser.add_argument
  add(
    "model",
    type=command.path_as_given,
    nargs="?",
    metavar="MODEL",
    help="a saved Keras model, or a profile in a .json file",
  )
  common.add_model_option(parser, "plan the model that this returns")
  add(
    "--ipus",
    type=command.count_of("IPUs", ipus.MAX_COUNT),
    metavar="N",
    help="how many stages to make",
  )
  add(
    "--batch-size",
    type=command.count_of("samples"),
    metavar="B",
    help="default: the model's own, or 1",
  )
  add(
    "--ipu",
    type=str.lower,
    choices=ipus.IPUS,
    help=f"default: the profile's own, or {ipus.DEFAULT}",
  )
  add(
    "--input-shape",
    type=_shape,
    action="append",
    metavar="SIZES",
    help="such as 224,224,3, for each input, if the model leaves sizes open",
  )
  add(
    "--cluster",
    type=command.path_as_given,
    metavar="FILE",
    help="JSON with the IPUs' clock, memory and links",
  )
  add(
    "--memory-proportion",
    type=_proportion,
    default=0.85,
    metavar="P",
    help="the share of memory that a stage may use (default: %(default)s)",
  )
  common.add_json_flag(parser)
  add(
    "--picture",
    type=_ending_in(".png", ".svg", ".pdf"),
    metavar="FILE",
    help="draw the plan",
  )
  add(
    "--save-profile",
    type=_ending_in(".json"),
    metavar="FILE",
    help="keep the profile, from which other plans take no TensorFlow",
  )
  parser.set_defaults(command=functools.partial(_run, parser))


def _run(
  parser: argparse.ArgumentParser, arguments: argparse.Namespace
) -> None:
  if not (arguments.ipus or arguments.cluster):
    parser.error("give the number of IPUs with --ipus")
  if not (arguments.model or arguments.source):
    parser.error("give a MODEL, or build one with --model")
  if arguments.source:  # A plan needs none of MODEL's weights.
    arguments.model = arguments.source.file
  with common.needing("numpy"):
    from ipu_tensorflow_addons.planning import checks, misfits
  try:
    _plan(arguments)
  except (limits.Refused, checks.FormatError, misfits.DoesNotFit) as error:
    raise UserError(error) from None


def _plan(arguments: argparse.Namespace) -> None:
  """Makes the plan, prints it, and writes the files that were asked for."""
  from ipu_tensorflow_addons.planning import report

  if arguments.picture:
    with common.needing("matplotlib"):
      from ipu_tensorflow_addons.planning import picture
  _check_paths(arguments)
  cluster = _read_cluster(arguments) if arguments.cluster else None
  profile = _read_profile(arguments)
  if arguments.save_profile:
    text = json.dumps(profile, indent=1)
    files.write_atomically(arguments.save_profile, text.encode())
  ipu = arguments.ipu or profile.get("ipu", ipus.DEFAULT)
  cluster = cluster or ipus.cluster(ipu, arguments.ipus)
  plan = report.plan(profile, cluster, arguments.memory_proportion)

  kind = "IPU" if arguments.cluster else f"{ipu} IPU"
  devices = command.plural(len(cluster["connection"]), kind)
  title = f"{arguments.model.name} on {devices}"
  if "batchSize" in profile:
    title += f", in batches of {profile['batchSize']}"
  if arguments.picture:
    image_format = arguments.picture.suffix.lstrip(".").lower()
    image = picture.draw(plan, profile, title, image_format)
    files.write_atomically(arguments.picture, image)
  if arguments.json:
    common.print_json(plan)
  else:
    print(title, *report.lines(plan), sep="\n")


def _check_paths(arguments: argparse.Namespace) -> None:
  """Refuses an input that is missing, or an output that would replace one.

  This comes before the slow work, and before anything is written.
  """
  taken = set()
  for path in filter(None, (arguments.model, arguments.cluster)):
    if not path.exists():
      raise UserError(f"There is no file at {path}.")
    if not path.is_dir():
      limits.require_regular_file(path)
    taken.add(path.resolve())
  for path in filter(None, (arguments.picture, arguments.save_profile)):
    if path.resolve() in taken or (path.exists() and not path.is_file()):
      raise UserError(f"{path} is in use. Write to another name.")
    if not path.parent.is_dir():
      raise UserError(f"There is no directory at {path.parent}.")
    taken.add(path.resolve())


def _read_cluster(arguments: argparse.Namespace) -> formats.IPUClusterInfo:
  """Reads the file of `--cluster`, which must agree with `--ipus`."""
  from ipu_tensorflow_addons.planning import checks

  cluster = checks.read(arguments.cluster, checks.cluster)
  count = len(cluster["connection"])
  if arguments.ipus not in (None, count):
    raise UserError(
      f"In {arguments.cluster}, `cluster.connection` has {count} IPUs, and not "
      f"{arguments.ipus}. Leave --ipus out."
    )
  return cluster


def _read_profile(arguments: argparse.Namespace) -> formats.ModelInfo:
  """Returns the profile that MODEL holds, or one estimated from a model."""
  from ipu_tensorflow_addons.planning import checks

  if arguments.model.suffix.lower() != ".json":
    profile = checks.profile(_estimate(arguments))
  elif arguments.input_shape:
    raise UserError("A profile's shapes are fixed. Give the model.")
  else:
    profile = checks.read(arguments.model, checks.profile)
  _check_flags_agree(arguments, profile)
  return profile


def _check_flags_agree(
  arguments: argparse.Namespace, profile: formats.ModelInfo
) -> None:
  """Refuses a batch size or an IPU other than the profile was made for."""
  for flag, given, own in (
    ("--batch-size", arguments.batch_size, profile.get("batchSize")),
    ("--ipu", arguments.ipu, profile.get("ipu")),
  ):
    if given and own and given != own:
      raise UserError(
        f"{arguments.model} was made for {flag} {own}, and not {given}. Leave "
        "the flag out, or make it again."
      )
  if arguments.batch_size and "batchSize" not in profile:
    raise UserError(
      f"{arguments.model} has no `batchSize`, and cannot be scaled. "
      "Leave --batch-size out."
    )


def _estimate(arguments: argparse.Namespace) -> formats.ModelInfo:
  """Estimates a saved model's profile in another process.

  That process keeps TensorFlow's logs, and any crash, to itself.
  """
  try:
    with isolation.Worker(_WORKER_SECONDS) as worker:
      return worker.call(
        f"{__package__}.saved_models",
        "profile_from_code" if arguments.source else "profile",
        common.as_json(arguments.source) or str(arguments.model.absolute()),
        arguments.batch_size,
        arguments.ipu or ipus.DEFAULT,
        arguments.input_shape,
      )
  except isolation.Failure as error:
    raise UserError(f"{arguments.model}: {common.reason(error)}") from None
