"""Works out how to call the Bazel that started the sweep, as its user did."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import NamedTuple, Sequence

from ipu_tensorflow_addons._support.command import UserError
from tools.sweep import clients, options

# These are about the program that is run, and not about tests.
_ONLY_FOR_RUN = re.compile(
  r"--(no)?(omit_run_args|portable_paths|run|run_\w+|script_path)(=.*)?", re.S
)
_SWEEP_LABEL = re.compile(r"(.*tools/|.*:)?sweep")
_HOW_TO_START = "Start it with `tools/bazel run //tools/sweep`."


class Origin(NamedTuple):
  """A command line of the form `BAZEL STARTUP_OPTIONS run FLAGS TARGET`.

  Attributes:
    bazel: The program, and its startup options.
    flags: Those of the flags that `bazel test` takes too.
  """

  bazel: list[str]
  flags: list[str]


def workspace() -> Path:
  """Returns the root of the workspace in which `bazel run` was called."""
  if "BUILD_WORKSPACE_DIRECTORY" not in os.environ:
    raise UserError(_HOW_TO_START)
  return Path(os.environ["BUILD_WORKSPACE_DIRECTORY"])


def state_directory() -> Path | None:
  """Returns our directory in Bazel's output base, if Bazel built this sweep."""
  found = re.match(r"(.*)/execroot/.*/sweep\.runfiles/", __file__)
  return Path(found[1], "ipu_addons") if found else None


def find(targets: Sequence[str]) -> Origin:
  """Returns the origin of this sweep, which was given `targets`."""
  state = state_directory()
  if state is None:  # It runs from its sources, so there were no options.
    return Origin([str(workspace() / "tools/bazel")], [])
  command = clients.recorded(state / "record_clients")
  if not command:
    raise UserError(
      "The sweep cannot find the `bazel run` command that started it, and so "
      f"cannot give the tests that command's options. {_HOW_TO_START}"
    )
  return parse(command, targets)


def parse(command: Sequence[str], targets: Sequence[str]) -> Origin:
  """Returns the origin that a `bazel run` command line stands for.

  Args:
    command: Its words, starting with Bazel itself.
    targets: Those that the sweep was given, which are no flag's value.

  Raises:
    UserError: The command has a startup option that cannot be used again.
  """
  start = command.index("run")
  bazel, rest = command[:start], command[start + 1 :]
  if "--batch" in bazel and "-jar" in bazel:  # The client has become the JVM.
    raise UserError(
      "With --batch, Bazel stays locked while the sweep runs, and so could run "
      "no test. Leave that option out. If a script such as conda's `bazel` "
      "adds it, use `tools/bazel`."
    )
  for previous, word in zip(bazel, bazel[1:]):
    if previous == "--bazelrc":
      _check_rereadable(word)
    elif word.startswith("--bazelrc="):
      _check_rereadable(word.partition("=")[2])
  run_words, _ = options.split_at_dashes(rest)
  return Origin(list(bazel), _test_flags(run_words, targets))


def _check_rereadable(rc_file: str) -> None:
  """Refuses an rc file, such as a pipe, that can be read only once."""
  is_stream = rc_file.startswith(("/dev/fd/", "/dev/stdin", "/proc/self/"))
  if is_stream or not (rc_file == os.devnull or os.path.isfile(rc_file)):
    raise UserError(
      f"The sweep starts Bazel again, which cannot read {rc_file} a second "
      "time. Give --bazelrc an ordinary file."
    )


def _test_flags(words: Sequence[str], targets: Sequence[str]) -> list[str]:
  """Returns the flags among the words between `run` and `--`.

  Only Bazel knows which flags take the next word as their value. Here any word
  after a flag is its value, but for the sweep's own label and its `targets`.
  """
  flags: list[list[str]] = []  # Each is one word, or a name and a value.
  for previous, word in zip(["run", *words], words):
    is_label = _SWEEP_LABEL.fullmatch(word) or word in targets
    if word.startswith("-"):
      flags.append([word])
    elif options.may_take_value(previous) and not is_label:
      flags[-1].append(word)
  for_tests = (flag for flag in flags if not _ONLY_FOR_RUN.fullmatch(flag[0]))
  return [word for flag in for_tests for word in flag]
