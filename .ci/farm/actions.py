"""Runs an action: inputs from the CAS, the command, outputs to the CAS."""

from __future__ import annotations

import contextlib
import dataclasses
import logging
import math
import os
import subprocess
import tempfile
import threading
import time
from pathlib import Path

import grpc
import processes
from buildgrid._protos.build.bazel.remote.execution.v2.remote_execution_pb2 import (  # noqa: E501
  Action,
  ActionResult,
  Command,
)
from buildgrid._protos.google.rpc import code_pb2
from buildgrid._protos.google.rpc.status_pb2 import Status
from buildgrid.server.client import cas
from google.protobuf import any_pb2


def _outputs(command: Command) -> list[str]:
  # Which fields Bazel fills depends on its version.
  return list(command.output_paths) or [
    *command.output_files,
    *command.output_directories,
  ]


def _wait(
  process: subprocess.Popen[bytes], seconds: float, cancelled: threading.Event
) -> int:
  """Returns the status code of the wait, not of the process."""
  deadline = time.monotonic() + seconds
  while not cancelled.is_set():
    with contextlib.suppress(subprocess.TimeoutExpired):
      process.wait(0.1)
      return code_pb2.OK
    if time.monotonic() > deadline:
      return code_pb2.DEADLINE_EXCEEDED
  return code_pb2.CANCELLED


def _store(
  uploader: cas.Uploader, directory: Path, name: str, result: ActionResult
) -> None:
  path = directory / name
  if path.is_dir():
    digest = uploader.upload_tree(str(path))
    result.output_directories.add(path=name, tree_digest=digest)
  elif path.exists():
    result.output_files.add(
      path=name,
      digest=uploader.upload_file(str(path)),
      is_executable=os.access(path, os.X_OK),
    )


@dataclasses.dataclass
class Runner:
  channel: grpc.Channel
  home: Path
  variables: dict[str, str]

  def run(
    self, payload: any_pb2.Any, cancelled: threading.Event
  ) -> tuple[ActionResult, Status]:
    action, result = Action.FromString(payload.value), ActionResult()
    result.execution_metadata.worker = self.home.name
    try:
      with tempfile.TemporaryDirectory(dir=self.home) as scratch:
        code = self._run_in(Path(scratch), action, result, cancelled)
      return result, Status(code=code)
    except Exception as error:  # Whatever it is, Bazel should hear of it.
      logging.exception("Could not run an action.")
      return result, Status(code=code_pb2.INTERNAL, message=repr(error))

  def _run_in(
    self,
    scratch: Path,
    action: Action,
    result: ActionResult,
    cancelled: threading.Event,
  ) -> int:
    root, stdout, stderr = scratch / "root", scratch / "out", scratch / "err"
    with cas.download(self.channel) as downloader:
      command = downloader.get_message(action.command_digest, Command())
      downloader.download_directory(action.input_root_digest, str(root))
    directory = root / command.working_directory
    for name in _outputs(command):
      (directory / name).parent.mkdir(parents=True, exist_ok=True)

    variables = {v.name: v.value for v in command.environment_variables}
    # When a test writes no XML, a second action does, with the same variables.
    title = Path(command.arguments[0]).name, variables.get("TEST_TARGET", "-")
    clock = result.execution_metadata
    clock.execution_start_timestamp.GetCurrentTime()
    with stdout.open("wb") as out, stderr.open("wb") as err, processes.tethered(
      command.arguments,
      cwd=directory,
      env={**variables, **self.variables},
      stdout=out,
      stderr=err,
    ) as process:
      logging.info("started %s %s", *title)
      code = _wait(process, action.timeout.seconds or math.inf, cancelled)
      clock.execution_completed_timestamp.GetCurrentTime()
    result.exit_code = process.returncode
    logging.info("ended %s %s with %d", *title, result.exit_code)

    with cas.upload(self.channel) as uploader:
      result.stdout_digest.CopyFrom(uploader.upload_file(str(stdout)))
      result.stderr_digest.CopyFrom(uploader.upload_file(str(stderr)))
      for name in _outputs(command):
        _store(uploader, directory, name, result)
    return code
