"""Reads TF_POPLAR_FLAGS as IPU TensorFlow does."""

from __future__ import annotations

import os
import re
import warnings
from pathlib import Path
from typing import Dict, Iterator, Union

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


def parse(text: str) -> Flags:
  """Returns every flag's value, given the flags or a file of them."""
  flags, unknown, misread = dict(DEFAULTS), [], False
  for word in _words(_contents(text)):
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
    return Path(text).read_text("utf-8-sig", "replace")
  except OSError as error:
    raise FlagsError(
      f"TF_POPLAR_FLAGS does not start with '-', so it names a file, but "
      f"{text!r} cannot be opened: {error.strerror}. Flags start with '--'."
    ) from None


def _words(text: str) -> Iterator[str]:
  """Stops at the first word that does not start with a dash."""
  match = _FLAG.match(text)
  while match:
    unescaped = re.sub(r"\\(.)", r"\1", match["escaped"] or "", flags=re.DOTALL)
    yield match["plain"] or match["name"] + (match["literal"] or unescaped)
    match = _FLAG.match(text, match.end())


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
