"""Recovers the user's options, from real processes and from command lines."""

import subprocess
import sys

import pytest

from ipu_tensorflow_addons._support.command import UserError
from tools.sweep import clients, origin

# Like Bazel's client, it waits for a build and then becomes the program.
CLIENT = 'echo; read; exec "$0" -c "$PROGRAM"'
PROGRAM = """
import pathlib, runpy
print(runpy.run_path({module!r})["recorded"](pathlib.Path({state!r}))[3:])
"""


def test_each_program_finds_its_own_clients_command(tmp_path):
  state = tmp_path / "state"
  state.mkdir()
  (state / "99999999-1").touch()
  program = PROGRAM.format(module=clients.__file__, state=str(state))
  commands = [[sys.executable, option, "run"] for option in ("--a=b, c", "")]
  processes = [
    subprocess.Popen(
      ["/bin/bash", "-c", CLIENT, *command],
      cwd=tmp_path,
      env={"PROGRAM": program},
      stdin=subprocess.PIPE,
      stdout=subprocess.PIPE,
      text=True,
    )
    for command in commands
  ]
  for process in processes:
    process.stdout.readline()  # Until then, /proc may not have its command.
  clients.record(tmp_path, state)
  printed = [process.communicate("\n")[0].strip() for process in processes]
  assert printed == list(map(str, commands))
  assert len(list(state.iterdir())) == 2
  assert clients.recorded(state) == []


@pytest.mark.parametrize(
  ("words", "flags"),
  [
    ("//tools/sweep -- --ipus 2 -- --jobs=1", ""),
    ("--config ci -k //tools/sweep -c opt", "--config ci -k -c opt"),
    ("-k tools/sweep --test_env=A=b", "-k --test_env=A=b"),
    (
      "-k :sweep -s //my:tests --platforms //my:ipu",
      "-k -s --platforms //my:ipu",
    ),
    (
      "--run_under time --run_env=A=b --runs_per_test=2 sweep",
      "--runs_per_test=2",
    ),
  ],
)
def test_the_options_that_tests_get(words, flags):
  bazel = [
    "/bin/bazel",
    "--nohome_rc",
    "--bazelrc",
    __file__,
    "--bazelrc=/dev/null",
  ]
  found = origin.parse([*bazel, "run", *words.split()], ["//my:tests"])
  assert found == (bazel, flags.split())


@pytest.mark.parametrize(
  ("startup", "words"),
  [
    ("--bazelrc=/dev/fd/63", "ordinary file"),
    ("--bazelrc /dev/stdin", "ordinary file"),
    ("-jar A-server.jar --batch", "Leave that option out"),
  ],
)
def test_options_that_cannot_be_repeated_are_refused(startup, words):
  with pytest.raises(UserError, match=words):
    origin.parse(["bazel", *startup.split(), "run", "//tools/sweep"], [])
