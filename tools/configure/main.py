"""Installs an environment, and records it for Bazel. `configure` runs this.

Usage: main WORKSPACE [ARGUMENTS]
"""

from __future__ import annotations

import argparse
import os
import sys
from pathlib import Path

from ipu_tensorflow_addons._support import command
from tools.configure import bazelrc, environment, options
from tools.configure.recipe import Recipe, choose_recipe


def _absolute(path: str | Path) -> Path:
  return Path(os.path.abspath(os.path.expanduser(path)))


def _users_options(arguments: argparse.Namespace) -> list[str]:
  """Returns the rc lines for the user's variables, caches and executor."""
  names = [name for name in sorted(os.environ) if name.startswith("IPUOF_")]
  names += arguments.environment_variables
  # Given only a name, Bazel passes on whatever value it has at the time.
  variables = [
    f"{name}={os.environ[name]}" if name in os.environ else name
    for name in names
  ]
  variables += [f"{name}={value}" for name, value in arguments.env]
  if "TMPDIR" in os.environ:
    variables.insert(0, "TMPDIR")

  lines = [
    bazelrc.option(flag, variable)
    for variable in variables
    for flag in ("action_env", "test_env")
  ]
  if arguments.disk_cache:
    lines.append(
      bazelrc.option("disk_cache", str(_absolute(arguments.disk_cache)))
    )
  if arguments.remote_executor:
    lines.append(bazelrc.option("remote_executor", arguments.remote_executor))
  if arguments.remote_cache:
    lines.append(bazelrc.option("remote_cache", arguments.remote_cache))
  return lines


def _environment_options(
  recipe: Recipe, venv: Path, arguments: argparse.Namespace
) -> list[str]:
  """Returns the rc lines that tools/rules reads, and Poplar's variables."""
  identity = environment.identity(recipe, venv)
  settings = {"python": str(venv / "bin/python"), "identity": identity}
  if arguments.remote_executor or arguments.remote_cache:
    # Python's path is part of a test's cache key.
    shared = environment.shared_link(venv, identity)
    settings.update(python=str(shared / "bin/python"), environment=str(venv))
  if arguments.simulate_ipus:
    settings["simulated_ipus"] = str(arguments.simulate_ipus)
  variables = {}
  if recipe.poplar:
    settings["enable_poplar"] = str(recipe.poplar.enable_script)
    variables = recipe.poplar.environment
  lines = [
    bazelrc.option("define", f"ipu_addons_{name}={value}")
    for name, value in settings.items()
  ]
  for name, value in sorted(variables.items()):
    lines.append(bazelrc.option("test_env", f"{name}={value}"))
  return lines


def main() -> None:
  workspace, arguments = Path(sys.argv[1]), options.parse(sys.argv[2:])
  rc_file = workspace / ".bazelrc.user"
  venv_path = _absolute(arguments.venv_path or workspace / "venv")

  # Refuse all that can be refused before installing anything.
  users_options = _users_options(arguments)
  if not arguments.no_user_bazelrc:
    bazelrc.users_text(rc_file)
  venv = environment.at(venv_path, rc_file, rebuild=arguments.rm_venv)
  recipe = choose_recipe(arguments.wheels, arguments.stack, venv.python())
  if recipe.poplar and arguments.simulate_ipus:
    raise command.UserError(
      "--simulate-ipus needs stock TensorFlow, but a Poplar SDK was found. "
      "Add --stack current, or leave the option out."
    )

  def record(built: Path) -> None:
    if not arguments.no_user_bazelrc:
      lines = _environment_options(recipe, built, arguments) + users_options
      bazelrc.update(rc_file, lines)

  venv.provide(recipe, record)
  command.say(f"Configured {recipe}, with {recipe.poplar or 'no Poplar SDK'}.")
  command.say(f"The environment is {venv_path}")
  if arguments.simulate_ipus:
    command.say(f"Hardware tests get {arguments.simulate_ipus} simulated IPUs.")


if __name__ == "__main__":
  command.run("configure", main)
