"""A throwaway PostgreSQL, the only database that BuildGrid's queue accepts."""

from __future__ import annotations

import contextlib
import os
import pwd
import subprocess
import tempfile
from pathlib import Path
from typing import Any, Iterator

import processes

_TOOLBOX = Path(__file__).parents[2] / "tools/toolbox/run"


@contextlib.contextmanager
def serve(directory: Path) -> Iterator[str]:
  """Yields the connection string of an empty database."""
  log = directory / "database.log"
  # Not in `directory`, which may be too deep for a socket or shut to `nobody`.
  with tempfile.TemporaryDirectory(prefix="farm-", dir="/tmp") as scratch:
    options: dict[str, Any] = {"cwd": scratch, "env": {"TZ": "GMT"}}
    prefix = Path(os.environ["IPU_ADDONS_CACHE"], "postgresql-17")
    # PostgreSQL needs an ordinary user, who cannot read root's cache.
    if os.geteuid() == 0:
      nobody = pwd.getpwnam("nobody")
      os.chown(scratch, nobody.pw_uid, nobody.pw_gid)
      options.update(user=nobody.pw_uid, group=nobody.pw_gid, extra_groups=[])
      prefix = Path(scratch, "postgresql")
    install = ["tools.toolbox.conda", str(prefix), "postgresql=17"]
    processes.run(["bash", _TOOLBOX, *install], log, umask=0o022)

    create = ["--username=farm", "--auth=trust", "--encoding=UTF8", "--no-sync"]
    processes.run([prefix / "bin/initdb", *create, "data"], log, **options)
    listen = ["--listen_addresses=", f"--unix_socket_directories={scratch}"]
    with processes.service(
      [prefix / "bin/postgres", "-D", "data", "--fsync=off", *listen],
      log,
      **options,
    ) as server:
      probe = [str(prefix / "bin/pg_isready"), "-qUfarm", "-dpostgres"]
      server.wait_until(
        lambda: subprocess.call([*probe, "-h", scratch], **options) == 0
      )
      yield f"postgresql+psycopg2://farm@/postgres?host={scratch}&port=5432"
