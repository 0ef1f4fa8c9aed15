"""Reads TF_POPLAR_FLAGS as IPU TensorFlow does."""

from __future__ import annotations

import os
import re
import warnings
from pathlib import Path
from typing import Dict, Union

from ipu_tensorflow_addons._support import limits

Flags = Dict[str, Union[bool, int, str]]

DEFAULTS: Flags = {
  "allow_nans": False,
  "disable_poplar_version_check": False,
  "dump_schedule_as_dot": False,
  "enable_hlo_verifier": False,
  "executable_cache_path": "",
  "fallback_scheduler": False,
  "help": False,
  "ipu_model_tiles": -1,
  "log_cycle_count": -1,
  "max_compilation_threads": -1,
  "max_infeed_threads": -1,
  "null_data_feed": False,
  "on_demand_device_poll_time": 1000,
  "on_demand_device_timeout": 3600000,
  "show_progress_bar": "auto",
  "sync_replica_start": False,
  "synthetic_data_categories": "",
  "synthetic_data_initializer": "",
  "tensor_map_file_path": "",
  "use_ipu_model": False,
  "use_on_demand": False,
  "use_synthetic_data": False,
  "while_loop_brute_force_max_trip_count": 128,
}

_CATEGORIES = ("infeed", "outfeed", "seed", "hostembedding", "parameters")
_MAX_FILE_BYTES = 2**20
_SHORTEST_POLL = 100
_FLAG = re.compile(
  r"""[ \t\r\n]*(?: (?P<name>-[\w-]*=) (?: '(?P<literal>[^']*)'?
                                         | "(?P<escaped>(?:\\.|[^"\\])*)"? )
                  | (?P<plain>-[^ \t\r\n]*) )""",
  re.VERBOSE | re.DOTALL,
)


class FlagsError(ValueError):
  """IPU TensorFlow would abort on these flags."""


def use_ipu_model() -> bool:
  """Whether the IPU model is asked for.

  Like the SDK's own Python code, this only looks for the flag's name.
  """
  return "--use_ipu_model" in os.environ.get("TF_POPLAR_FLAGS", "")


def with_ipu_model() -> str:
  """Returns the environment's flags, with the one that selects the model."""
  return "--use_ipu_model " + _contents(os.environ.get("TF_POPLAR_FLAGS", ""))


def from_environment() -> Flags:
  return parse(os.environ.get("TF_POPLAR_FLAGS", ""))


def check() -> None:
  """Raises FlagsError unless every word of TF_POPLAR_FLAGS has its effect.

  An SDK passes over some mistakes. In a test, one of them could choose another
  device than the user meant, and the test would pass there.
  """
  text = os.environ.get("TF_POPLAR_FLAGS", "")
  words, rest = _split(_contents(text))
  for word in words:
    name = _name_in(word)
    if name and _value(word[2 + len(name) :], DEFAULTS[name]) is None:
      is_switch = isinstance(DEFAULTS[name], bool)
      form = f"--{name}" if is_switch else f"--{name}=INTEGER"
      raise FlagsError(f"Cannot read {word} in TF_POPLAR_FLAGS. Write {form}.")
  flags = parse(text)
  if rest:
    raise FlagsError(
      f"TF_POPLAR_FLAGS would be ignored from {rest.split()[0]!r} on. Write "
      "each flag as --name or --name=value."
    )
  if flags["use_ipu_model"] != use_ipu_model():
    raise FlagsError(
      "IPU TensorFlow's Python and its compiler would disagree about "
      "--use_ipu_model. For the model, put it in TF_POPLAR_FLAGS itself, not "
      "in a file. Otherwise leave it out."
    )


def parse(text: str) -> Flags:
  """Returns every flag's value, given the flags or a file of them."""
  flags, unknown, misread = dict(DEFAULTS), [], False
  for word in _split(_contents(text))[0]:
    name = _name_in(word)
    value = (
      None if name is None else _value(word[2 + len(name) :], DEFAULTS[name])
    )
    if name is None:
      unknown.append(word)
    elif value is None:
      misread = True
      warnings.warn(
        f"Couldn't interpret value of {word} in TF_POPLAR_FLAGS.", stacklevel=2
      )
    else:
      flags[name] = value
  if unknown and not misread:
    raise FlagsError(
      f"Unknown flag in TF_POPLAR_FLAGS: {' '.join(unknown)}. Write each as "
      "--name or --name=value, with underscores in the name."
    )
  _check_synthetic_data(flags)
  poll = "on_demand_device_poll_time"
  return {**flags, poll: max(int(flags[poll]), _SHORTEST_POLL)}


def _contents(text: str) -> str:
  if text.lstrip()[:1] in ("", "-"):
    return text
  try:
    content = limits.read_bytes(Path(text), _MAX_FILE_BYTES)
  except (OSError, limits.Refused) as error:
    raise FlagsError(
      "TF_POPLAR_FLAGS does not start with '-', so it names a file: "
      f"{str(error).rstrip('.')}. Flags start with '--'."
    ) from None
  return content.decode("utf-8-sig", "replace")


def _split(text: str) -> tuple[list[str], str]:
  """Returns the flags, and the text from the first word that has no dash."""
  words, end = [], 0
  while match := _FLAG.match(text, end):
    unescaped = re.sub(r"\\(.)", r"\1", match["escaped"] or "", flags=re.DOTALL)
    words.append(
      match["plain"] or match["name"] + (match["literal"] or unescaped)
    )
    end = match.end()
  return words, text[end:].strip()


def _name_in(word: str) -> str | None:
  for name, default in DEFAULTS.items():
    if word.startswith(
      f"--{name}" if isinstance(default, bool) else f"--{name}="
    ):
      return name
  return None


def _value(suffix: str, default: bool | int | str) -> bool | int | str | None:
  if isinstance(default, bool):
    return {"": True, "=true": True, "=false": False}.get(suffix)
  if isinstance(default, int):
    return int(suffix[1:]) if re.fullmatch(r"=[+-]?[0-9]+", suffix) else None
  return suffix[1:]


def _check_synthetic_data(flags: Flags) -> None:
  categories = list(
    filter(None, str(flags["synthetic_data_categories"]).split(","))
  )
  for category in categories:
    if category not in _CATEGORIES:
      raise FlagsError(
        f"Unknown synthetic data category {category!r} in TF_POPLAR_FLAGS. "
        f"Use some of {','.join(_CATEGORIES)}."
      )
  if flags["synthetic_data_initializer"] and not (
    categories or flags["use_synthetic_data"]
  ):
    raise FlagsError(
      "--synthetic_data_initializer in TF_POPLAR_FLAGS needs "
      "--use_synthetic_data or --synthetic_data_categories."
    )
