"""Reads TF_POPLAR_FLAGS as IPU TensorFlow does.

The variable holds flags, such as `--use_ipu_model --ipu_model_tiles=8`, or the
path of a file of them. A function that takes an `environment` answers for a
process with those variables.
"""

from __future__ import annotations

import os
import re
import warnings
from pathlib import Path
from typing import Dict, Mapping, Union

from ipu_tensorflow_addons._support import limits

Flags = Dict[str, Union[bool, int, str]]

VARIABLE = "TF_POPLAR_FLAGS"

# Every flag. The type of its default is the type of its value.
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

_SYNTHETIC_DATA_CATEGORIES = (
  "infeed",
  "outfeed",
  "seed",
  "hostembedding",
  "parameters",
)
_MAX_FILE_BYTES = 2**20
_MIN_POLL_MILLISECONDS = 100
# One flag: -name='literal text', -name="text with escapes", or a plain -word.
_FLAG = re.compile(
  r"""[ \t\r\n]*(?: (?P<name>-[\w-]*=) (?: '(?P<literal>[^']*)'?
                                         | "(?P<escaped>(?:\\.|[^"\\])*)"? )
                  | (?P<plain>-[^ \t\r\n]*) )""",
  re.VERBOSE | re.DOTALL,
)


class FlagsError(ValueError):
  """IPU TensorFlow would abort on these flags."""


def use_ipu_model(environment: Mapping[str, str] = os.environ) -> bool:
  """Returns whether the IPU model is asked for.

  Like the SDK's own Python code, this only looks for the flag's name.
  """
  return "--use_ipu_model" in environment.get(VARIABLE, "")


def with_ipu_model(environment: Mapping[str, str] = os.environ) -> str:
  """Returns the environment's flags, with the one that selects the model."""
  return "--use_ipu_model " + _flag_text(environment.get(VARIABLE, ""))


def from_environment(environment: Mapping[str, str] = os.environ) -> Flags:
  """Returns every flag's value, as `parse` does."""
  return parse(environment.get(VARIABLE, ""))


def check(environment: Mapping[str, str] = os.environ) -> None:
  """Raises FlagsError unless every word of TF_POPLAR_FLAGS has its effect.

  An SDK passes over some mistakes. In a test, one of them could choose another
  device than the user meant, and the test would pass there.
  """
  text = environment.get(VARIABLE, "")
  words, ignored = _split(_flag_text(text))
  for word in words:
    name = _flag_name(word)
    if name and _flag_value(word, name) is None:
      is_switch = isinstance(DEFAULTS[name], bool)
      form = f"--{name}" if is_switch else f"--{name}=INTEGER"
      raise FlagsError(f"Cannot read {word} in TF_POPLAR_FLAGS. Write {form}.")
  flags = parse(text)
  if ignored:
    raise FlagsError(
      f"TF_POPLAR_FLAGS would be ignored from {ignored.split()[0]!r} on. Write "
      "each flag as --name or --name=value."
    )
  if flags["use_ipu_model"] != use_ipu_model(environment):
    raise FlagsError(
      "IPU TensorFlow's Python and its compiler would disagree about "
      "--use_ipu_model. For the model, put it in TF_POPLAR_FLAGS itself, not "
      "in a file. Otherwise leave it out."
    )


def parse(text: str) -> Flags:
  """Returns every flag's value, given the flags or the path of a file of them.

  As with an SDK, a value that cannot be read only causes a warning, and then
  unknown flags go unnoticed.

  Raises:
    FlagsError: IPU TensorFlow would abort.
  """
  flags = dict(DEFAULTS)
  unknown = []
  has_bad_value = False
  words, _ = _split(_flag_text(text))
  for word in words:
    name = _flag_name(word)
    if name is None:
      unknown.append(word)
    elif (value := _flag_value(word, name)) is not None:
      flags[name] = value
    else:
      has_bad_value = True
      warnings.warn(
        f"Couldn't interpret value of {word} in TF_POPLAR_FLAGS.", stacklevel=2
      )
  if unknown and not has_bad_value:
    raise FlagsError(
      f"Unknown flag in TF_POPLAR_FLAGS: {' '.join(unknown)}. Write each as "
      "--name or --name=value, with underscores in the name."
    )
  _check_synthetic_data(flags)
  flags["on_demand_device_poll_time"] = max(
    int(flags["on_demand_device_poll_time"]), _MIN_POLL_MILLISECONDS
  )
  return flags


def _flag_text(text: str) -> str:
  """Returns the variable's value, or the content of the file that it names."""
  if not text.strip() or text.lstrip().startswith("-"):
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
  """Returns the flags, unquoted, and the text that an SDK would ignore.

  An SDK stops reading at the first word that does not start with a dash.
  """
  words, end = [], 0
  while match := _FLAG.match(text, end):
    if match["plain"]:
      words.append(match["plain"])
    elif match["escaped"]:
      value = re.sub(r"\\(.)", r"\1", match["escaped"], flags=re.DOTALL)
      words.append(match["name"] + value)
    else:
      words.append(match["name"] + (match["literal"] or ""))
    end = match.end()
  return words, text[end:].strip()


def _flag_name(word: str) -> str | None:
  """Returns the flag that an SDK takes a word for, judging by its start."""
  for name, default in DEFAULTS.items():
    prefix = f"--{name}" if isinstance(default, bool) else f"--{name}="
    if word.startswith(prefix):
      return name
  return None


def _flag_value(word: str, name: str) -> bool | int | str | None:
  """Returns the value that a word gives its flag, or None if it is invalid."""
  suffix = word[len(f"--{name}") :]
  if isinstance(DEFAULTS[name], bool):
    return {"": True, "=true": True, "=false": False}.get(suffix)
  value = suffix[len("=") :]
  if isinstance(DEFAULTS[name], int):
    return int(value) if re.fullmatch(r"[+-]?[0-9]+", value) else None
  return value


def _check_synthetic_data(flags: Flags) -> None:
  listed = str(flags["synthetic_data_categories"]).split(",")
  categories = [category for category in listed if category]
  for category in categories:
    if category not in _SYNTHETIC_DATA_CATEGORIES:
      raise FlagsError(
        f"Unknown synthetic data category {category!r} in TF_POPLAR_FLAGS. "
        f"Use some of {','.join(_SYNTHETIC_DATA_CATEGORIES)}."
      )
  uses_synthetic_data = categories or flags["use_synthetic_data"]
  if flags["synthetic_data_initializer"] and not uses_synthetic_data:
    raise FlagsError(
      "--synthetic_data_initializer in TF_POPLAR_FLAGS needs "
      "--use_synthetic_data or --synthetic_data_categories."
    )
