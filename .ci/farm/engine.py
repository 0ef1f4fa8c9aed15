"""Runs BuildGrid as engine.yml describes."""

from __future__ import annotations

import contextlib
import socket
import string
import sys
from pathlib import Path
from typing import Iterator

import processes


def _free_address() -> str:
  with socket.socket() as probe:
    probe.bind(("127.0.0.1", 0))
    return f"127.0.0.1:{probe.getsockname()[1]}"


@contextlib.contextmanager
def serve(dsn: str, directory: Path) -> Iterator[tuple[str, processes.Service]]:
  """Yields the engine's address and process, once it is listening."""
  bgd, log = Path(sys.executable).with_name("bgd"), directory / "engine.log"
  processes.run([bgd, "migrate", "apply", dsn], log)

  address = _free_address()
  template = string.Template(Path(__file__).with_suffix(".yml").read_text())
  (directory / "engine.yml").write_text(
    template.substitute(address=address, dsn=dsn)
  )
  with processes.service(
    [bgd, "server", "start", "-v", "--pid-file=engine.pid", "engine.yml"],
    log,
    cwd=directory,
  ) as server:
    server.wait_until((directory / "engine.pid").exists)
    yield address, server
