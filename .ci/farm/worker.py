"""Usage: worker.py ADDRESS IPUS HOME. Takes actions by the Remote Workers API.

It stands for a machine with a pod of IPUS simulated IPUs, and runs one action
at a time, with no sandbox. It writes HOME/pid once it has joined the engine.
"""

from __future__ import annotations

import concurrent.futures
import logging
import os
import sys
import threading
import time
from pathlib import Path

import actions
import grpc
from buildgrid._protos.google.devtools.remoteworkers.v1test2 import (
  bots_pb2,
  bots_pb2_grpc,
)

from ipu_tensorflow_addons._support import command, files

_HEARTBEAT_SECONDS = 1
# The engine holds an idle worker's call for most of this, waiting for work.
_POLL_SECONDS = 5
# With a deadline this short, it answers at once.
_JOIN_SECONDS = 3


class Session:
  """The time from joining the engine until it forgets this worker."""

  def __init__(self, channel: grpc.Channel, name: str, ipus: int) -> None:
    state = bots_pb2.BotSession(bot_id=name, status=bots_pb2.OK)
    # The engine matches values exactly, so "at least" is a list of them.
    host = state.worker.devices.add(handle="host")
    for power in range(ipus.bit_length()):
      host.properties.add(key="ipus", value=str(2**power))
    self._bots = bots_pb2_grpc.BotsStub(channel)
    self._state = self._bots.CreateBotSession(
      bots_pb2.CreateBotSessionRequest(bot_session=state), timeout=_JOIN_SECONDS
    )

  def serve(self, runner: actions.Runner) -> None:
    while True:
      if self._state.leases:
        self._fulfil(self._state.leases[0], runner)
      self._update()

  def _update(self) -> None:
    request = bots_pb2.UpdateBotSessionRequest(
      name=self._state.name, bot_session=self._state
    )
    try:
      self._state = self._bots.UpdateBotSession(request, timeout=_POLL_SECONDS)
    except grpc.RpcError as error:
      # A busy machine is no reason to drop an action or its result.
      if error.code() != grpc.StatusCode.DEADLINE_EXCEEDED:
        raise

  def _fulfil(self, lease: bots_pb2.Lease, runner: actions.Runner) -> None:
    """Runs the lease's action, unless the engine withdraws it first."""
    cancelled = threading.Event()
    with concurrent.futures.ThreadPoolExecutor() as pool:
      outcome = pool.submit(runner.run, lease.payload, cancelled)
      try:
        while not concurrent.futures.wait([outcome], _HEARTBEAT_SECONDS).done:
          self._update()
          if [held.id for held in self._state.leases] != [lease.id]:
            return
      finally:
        cancelled.set()
    result, status = outcome.result()
    lease = self._state.leases[0]
    lease.result.Pack(result)
    lease.status.CopyFrom(status)
    lease.state = bots_pb2.COMPLETED


def main() -> None:
  address, ipus, home = sys.argv[1], int(sys.argv[2]), Path(sys.argv[3])
  logging.basicConfig(format="%(asctime)s %(message)s", level=logging.INFO)
  # Reports tell pods on one machine apart by this name.
  pod = home / f"pod-{ipus}"
  pod.mkdir(parents=True)
  channel = grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)])
  variables = {
    "IPU_ADDONS_SIMULATED_IPUS": str(ipus),
    "IPU_ADDONS_POD": str(pod),
  }
  runner = actions.Runner(channel, home, variables)
  while True:
    try:
      session = Session(channel, home.name, ipus)
      files.write_atomically(home / "pid", b"%d\n" % os.getpid())
      session.serve(runner)
    except grpc.RpcError as error:
      logging.warning("Joining again, after: %s", error.details())
      time.sleep(1)


if __name__ == "__main__":
  command.run("worker", main)
