"""Installs an environment, and records it for Bazel. `configure` runs this."""

from __future__ import annotations

import argparse
import dataclasses
import os
import sys
from pathlib import Path

from ipu_tensorflow_addons._support import command
from tools.configure import (
  bazelrc,
  environment,
  offline,
  options,
  requirements,
  workspaces,
)
from tools.configure.recipe import Recipe, choose_recipe


def _absolute(path: str | Path) -> Path:
  return Path(os.path.abspath(os.path.expanduser(path)))


def _users_options(arguments: argparse.Namespace) -> list[str]:
  """Returns the rc lines for the user's variables, caches and executor."""
  # Given only a name, Bazel passes on whatever value it has at the time. So the
  # partition is that of the job that runs the tests.
  variables = [name for name in sorted(os.environ) if name.startswith("IPUOF_")]
  variables += [
    f"{name}={os.environ[name]}" if name in os.environ else name
    for name in arguments.environment_variables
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


def _find_workspace(arguments: argparse.Namespace) -> workspaces.Workspace:
  """Returns the workspace that this is run in, or else our own."""
  found = workspaces.around(Path.cwd())
  if not found and arguments.requirements:
    raise command.UserError(
      f"{Path.cwd()} is in no Bazel workspace. Run this in yours, once it has "
      "a MODULE.bazel or a WORKSPACE."
    )
  return found or workspaces.ours()


def main() -> None:
  arguments = options.parse(sys.argv[1:])
  workspace = _find_workspace(arguments)
  rc_file = workspace.root / ".bazelrc.user"
  venv_path = _absolute(arguments.venv_path or workspace.default_venv)

  # Refuse all that can be refused before installing anything.
  users_options = _users_options(arguments)
  if not arguments.no_user_bazelrc:
    bazelrc.users_text(rc_file)
  if arguments.offline and not offline.has_stand_ins():
    raise command.UserError(
      "--offline needs a checkout. Run `bash PATH/TO/configure --offline`."
    )
  venv = environment.at(venv_path, rc_file, rebuild=arguments.rm_venv)
  recipe = dataclasses.replace(
    choose_recipe(arguments.wheels, arguments.stack, venv.python()),
    is_for_our_workspace=workspace.is_ours,
    users=requirements.read(arguments.requirements),
  )
  if recipe.poplar and arguments.simulate_ipus:
    raise command.UserError(
      "--simulate-ipus needs stock TensorFlow, but a Poplar SDK was found. "
      "Add --stack current, or leave the option out."
    )

  def record(built: Path) -> None:
    if not arguments.no_user_bazelrc:
      lines = workspace.options_for_tests()
      lines += _environment_options(recipe, built, arguments) + users_options
      bazelrc.update(rc_file, lines)
      bazelrc.ensure_imported(workspace.root, rc_file.name)

  venv.provide(recipe, record)
  if arguments.offline:
    bazelrc.ensure_imported(workspace.root, offline.RC_FILE)
  offline.refresh(workspace.root)

  if names := recipe.users.provided:
    command.say(f"The requirements on {', '.join(names)} were left out.")
  for needed in recipe.users.raised:
    command.say(f"Our test runner needs {needed}, which replaced your version.")
  command.say(f"Configured {recipe}, with {recipe.poplar or 'no Poplar SDK'}.")
  command.say(f"The workspace is {workspace.root}")
  command.say(f"The environment is {venv_path}")
  if arguments.simulate_ipus:
    command.say(f"Hardware tests get {arguments.simulate_ipus} simulated IPUs.")


if __name__ == "__main__":
  command.run("configure", main)
